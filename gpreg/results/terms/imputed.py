"""The imputed values: their summaries, their draws, and data sets completed with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.design import Design
from gpreg.design.gaps import Gap
from gpreg.errors import NotAvailableError, check_count
from gpreg.posterior.convergence import diagnose
from gpreg.posterior.posterior import Posterior
from gpreg.results.arguments import check_choice
from gpreg.results.estimates import draw_index

STATISTICS = ["mean", "median", "lower", "upper", "rhat", "ess"]


@dataclass(frozen=True, eq=False)
class ImputedColumn:
    """The draws of one column's missing values."""

    design: Design
    position: int  # among `design.gaps`
    draws: Floats  # (chains, draws, missing rows): numbers, or codes of levels

    @property
    def gap(self) -> Gap:
        return self.design.gaps[self.position]

    @cached_property
    def rows(self) -> Integers:
        return np.flatnonzero(np.isnan(self.gap.values))

    @property
    def pooled(self) -> Floats:
        return self.draws.reshape(-1, self.rows.size)

    @cached_property
    def probabilities(self) -> Floats:
        """Of each level of a factor, as (missing rows, levels)."""
        codes = range(len(self.gap.levels))
        return np.column_stack([(self.pooled == code).mean(axis=0) for code in codes])

    def typed(self, values: Floats) -> pd.Series:
        """Numbers or codes, as the column holds them."""
        return pd.Series(self.design.gap_column(self.position, values))

    def table(self) -> pd.DataFrame:
        if self.gap.levels:
            # Codes have no order, so the chains are compared on the likeliest level's indicator.
            likeliest = self.probabilities.argmax(axis=1).astype(float)
            uncertain = self.probabilities.max(axis=1) < 1
            checks = diagnose((self.draws == likeliest).astype(float), uncertain)
            estimates = [np.nan, self.typed(likeliest).astype(object), np.nan, np.nan]
        else:
            checks = diagnose(self.draws, np.ones(self.rows.size, dtype=bool))
            quantiles = np.quantile(self.pooled, [0.5, 0.025, 0.975], axis=0)
            estimates = [self.typed(each) for each in (self.pooled.mean(axis=0), *quantiles)]
        return pd.DataFrame(dict(zip(STATISTICS, [*estimates, *checks], strict=True)))


def imputed_columns(posterior: Posterior) -> list[ImputedColumn]:
    """Those with missing values; `mi()` may also name a complete one."""
    return [
        ImputedColumn(posterior.design, position, draws)
        for position, draws in enumerate(posterior.imputations)
        if draws.shape[2]
    ]


def find_column(columns: Sequence[ImputedColumn], name: str) -> ImputedColumn:
    named = {column.gap.name: column for column in require_imputed(columns)}
    check_choice("imputed column", name, named)
    return named[name]


def require_imputed(columns: Sequence[ImputedColumn]) -> Sequence[ImputedColumn]:
    if not columns:
        raise NotAvailableError("This fit imputed nothing: every row that it used is complete.")
    return columns


def summary_table(design: Design, columns: Sequence[ImputedColumn]) -> pd.DataFrame:
    if not columns:
        return pd.DataFrame(np.empty((0, len(STATISTICS))), _cells(design, columns), STATISTICS)
    return pd.concat([column.table() for column in columns]).set_axis(_cells(design, columns))


def draws_table(columns: Sequence[ImputedColumn]) -> pd.DataFrame:
    index = draw_index(require_imputed(columns)[0].draws)
    cells = [column.typed(values) for column in columns for values in column.pooled.T]
    table = pd.DataFrame(dict(enumerate(cells))).set_axis(index)
    return table.set_axis(_cells(columns[0].design, columns), axis=1)


def level_table(column: ImputedColumn) -> pd.DataFrame:
    if not column.gap.levels:
        raise NotAvailableError(
            f"{column.gap.name!r} was imputed as a number, so it has no levels. See imputed_draws."
        )
    levels = pd.Index(column.gap.levels, name=column.gap.name)
    return pd.DataFrame(column.probabilities, column.design.index[column.rows], levels, copy=True)


def completed(
    design: Design, columns: Sequence[ImputedColumn], m: int, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """Frames filled from joint draws that lie as far apart as they can."""
    check_count("m", m, 1)
    count = len(columns[0].pooled) if columns else m
    if m > count:
        raise ValueError(
            f"m is {m:,}, but the fit kept only {count:,} draws of each missing value."
        )
    frames = []
    for draw in (np.arange(m) * count // m + rng.integers(count)) % count:
        filled = dict(design.columns)
        for column in columns:
            observed = pd.Series(filled[column.gap.name]).dropna()
            drawn = column.typed(column.pooled[draw]).set_axis(column.rows)
            filled[column.gap.name] = pd.concat([observed, drawn]).sort_index().array
        frames.append(pd.DataFrame(filled, index=design.index))
    return frames


def _cells(design: Design, columns: Sequence[ImputedColumn]) -> pd.MultiIndex:
    """(row label, column). A multi-level label is one tuple."""
    rows = [row for column in columns for row in column.rows]
    names = [column.gap.name for column in columns for _ in column.rows]
    return pd.MultiIndex.from_arrays(
        [design.index[rows].to_flat_index(), names], names=["row", "column"]
    )
