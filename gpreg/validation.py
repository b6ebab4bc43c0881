"""Score a formula on rows that its fits have not seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers, Mask, Seed
from gpreg.design import Design, build_design
from gpreg.design.data.source import DataSource
from gpreg.errors import DataError, check_count, warn
from gpreg.model import fit
from gpreg.parallel import blas_threads, count_jobs, run_all, streams
from gpreg.results.comparing import criteria
from gpreg.results.notebook import display
from gpreg.terms.registry import parse


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The scores of `Results.score`, out of sample. ``cv["log_score"]`` gives an overall one.

    `scores` and `se` are over all rows, `by_fold` has a line for each fold, and `pointwise` has
    each row's fold and scores, which are NaN if it could not be scored.
    """

    scores: pd.Series
    se: pd.Series
    by_fold: pd.DataFrame
    pointwise: pd.DataFrame

    def __getitem__(self, score: str) -> float:
        return float(self.scores[score])

    def __repr__(self) -> str:
        return f"{self._heading}\n{self._table.to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        return display(self._heading, self._table)

    @property
    def _table(self) -> pd.DataFrame:
        return pd.DataFrame({"score": self.scores, "se": self.se})

    @property
    def _heading(self) -> str:
        return (
            f"{len(self.by_fold)}-fold cross-validation, {self.by_fold['rows'].sum():,} of "
            f"{len(self.pointwise):,} rows scored"
        )


def cross_validate(
    formula: str,
    data: Any,
    folds: int = 10,
    group: str | None = None,
    *,
    seed: Seed = None,
    n_jobs: int | None = None,
    **options: Any,
) -> CrossValidation:
    """Refit the formula without each fold in turn, and score that fold.

    Parameters
    ----------
    folds
        Their number; with fewer rows or groups than this, each is a fold. Without `group`, each
        level of a categorical response is spread evenly among them.
    group
        A column whose groups are held out whole. Standard errors then count groups, not rows.
        If it is also the formula's group, held-out subjects are predicted as unseen ones.
    seed
        With one seed, formulas for the same response and rows get the same folds.
    n_jobs
        Cores in total, as for :func:`fit`. Each fold is fitted on one.
    options
        As for :func:`fit`.

    A row with a level that no other fold has cannot be predicted. It is left unscored, with a
    warning, and without `group` it is never held out.
    """
    check_count("folds", folds, 2)
    n_jobs, table = count_jobs(n_jobs), DataSource(data)
    if isinstance(data, Mapping | pd.DataFrame):  # so that the design's index holds positions
        data = pd.DataFrame(data).reset_index(drop=True)
    reading = {key: options[key] for key in ("missing", "weights", "context") if key in options}
    design = build_design(parse(formula, options.get("context")), data, **reading)
    used, rng = design.index.to_numpy(), np.random.default_rng(seed)
    units = np.arange(used.size) if group is None else _groups(table, group, used)
    fold = _deal(units, design, group is None, int(folds), rng)
    scorable = _predictable(design, fold)
    if not scorable.any():
        raise DataError(
            "Every row has a level that occurs in no other fold, so none can be predicted. "
            "A column that makes the groups cannot also be a factor in the formula."
        )
    frame = design.frame.reset_index(drop=True)
    quietly: dict[str, Any] = options | {"progress": False}

    def score_fold(task: tuple[int, np.random.Generator]) -> pd.DataFrame:
        test = (fold == task[0]) & scorable
        train = frame[~test if group is None else fold != task[0]]
        if design.response.family.unordered:  # a level with no rows here is no mistake
            train = train.assign(**{name: _used(train[name]) for name in design.left.reads})
        result = fit(formula, train, seed=task[1], n_jobs=1, **quietly)
        response = result.posterior.design.encode_response(frame[test])
        return criteria.row_scores(result.posterior, result.get_prediction(frame[test]), response)

    numbers = np.unique(fold[scorable]).tolist()
    with blas_threads(1):
        parts = run_all(score_fold, zip(numbers, streams(rng, len(numbers)), strict=True), n_jobs)
    scores = pd.concat(parts).reindex(frame.index).set_axis(table.index[used])
    return _gather(scores, fold, units, design.response.frequencies)


def _used(column: pd.Series) -> pd.Series:
    return column.cat.remove_unused_categories() if column.dtype == "category" else column


def _groups(table: DataSource, group: str, used: Integers) -> Integers:
    if not isinstance(group, str):
        raise DataError("group= must be the name of a column of the data.")
    codes = pd.factorize(table.read_ids([group])[group][used])[0]
    if codes.min() < 0:
        raise DataError(f"The group {group!r} is missing in {(codes < 0).sum():,} row(s).")
    if codes.max() == 0:
        raise DataError(f"The group {group!r} has one value, so nothing can be held out.")
    return np.asarray(codes)


def _deal(
    units: Integers, design: Design, stratify: bool, folds: int, rng: np.random.Generator
) -> Integers:
    """Each row's fold, from dealing the shuffled units round like cards."""
    order = rng.permutation(units.max() + 1)
    if stratify and design.response.levels:
        order = order[np.argsort(design.response.values[order], kind="stable")]
    return (np.argsort(order) % folds)[units]


def _predictable(design: Design, fold: Integers) -> Mask:
    """The rows each of whose levels, in the response and the factors, occurs in another fold."""
    factors = [factor for factor in design.encoder.factors.values() if factor.levels]
    columns = [factor.evaluate(design.columns)[:, 0] for factor in factors]
    columns += [design.response.values] * bool(design.response.levels)
    predictable = np.ones(fold.size, bool)
    for codes in columns:
        predictable &= pd.Series(fold).groupby(codes).transform("nunique").to_numpy() != 1
    return predictable


def _gather(
    scores: pd.DataFrame, fold: Integers, units: Integers, counts: Floats
) -> CrossValidation:
    scored = scores.notna().all(axis=1).to_numpy()
    if not scored.all():
        warn(
            f"{(~scored).sum():,} of {scored.size:,} rows were not scored, because the other folds "
            "lack one of their levels, or are complete in a column where they are missing."
        )

    def mean_and_error(rows: Mask) -> tuple[pd.Series, pd.Series]:
        shares = counts[rows] / counts[rows].sum()
        mean = scores[rows].mul(shares, axis=0).sum()
        parts = (scores[rows] - mean).mul(shares, axis=0).groupby(units[rows]).sum()
        return mean, np.sqrt(len(parts) * parts.var())

    lines = {}
    for number in np.unique(fold[scored]):
        rows = scored & (fold == number)
        mean, error = mean_and_error(rows)
        lines[number] = {"rows": rows.sum(), **mean, **error.add_suffix("_se")}
    by_fold = pd.DataFrame.from_dict(lines, "index").rename_axis("fold")
    return CrossValidation(*mean_and_error(scored), by_fold, scores.assign(fold=fold))
