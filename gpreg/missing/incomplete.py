"""What gaps add to a problem: models of the covariates, and inputs that move."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.design import Design, Rows
from gpreg.errors import DataError
from gpreg.families import Family, Response
from gpreg.missing import CovariateModels
from gpreg.solvers.process import distinct_rows


def covariate_models(
    design: Design, used: Integers | slice, rows: Rows, chosen: Collection[str]
) -> CovariateModels:
    """`rows` are the design's `used` ones, with their gaps unfilled. `chosen` have priors given."""
    response = design.response.take(used)
    gaps = [
        replace(
            gap,
            values=gap.values[used],
            unit=distinct_rows(gap.unit[used, None])[0],
            flexible=gap.flexible
            and not any(_is_linear_parameter(gap.name, key) for key in chosen),
        )
        for gap in design.gaps
    ]
    frequencies = response.frequencies
    if np.any(frequencies[rows.incomplete] != 1):
        raise DataError(
            f"A row with a missing covariate has a frequency ({design.weights!r}) other "
            "than 1, but each of its cases needs an imputed value of its own. Repeat such "
            "rows instead of weighting them, or use missing='drop'."
        )
    return CovariateModels(gaps, rows.predictors, response.values, frequencies)


def _is_linear_parameter(column: str, key: str) -> bool:
    """A prior on a parameter of a column's linear regression asks for that regression."""
    term = f"mi({column})"
    return str(key).startswith(term) and not key.startswith(f"{term}.missing.")


def towards_response(family: Family, response: Response, values: Floats, eta: Floats) -> Floats:
    """Incomplete rows' η, moved roughly as their imputed values will move it.

    `values` are the family's parameters.
    """
    steps = np.linspace(-12, 12, 49)[:, None]
    first = np.arange(eta.size) < response.values.size  # the other linear predictors stay
    etas = eta + steps * first * family.amplitude / 4
    heights = family.compile(response).pointwise(np.tile(values, (len(steps), 1)), etas)
    best = np.argmax(np.nan_to_num(heights, nan=-np.inf) - np.square(steps) / 2, axis=0)
    return etas[np.resize(best, eta.size), np.arange(eta.size)]


def imputed_inputs(
    design: Design, used: Integers | slice, missing: Mask, label: str
) -> tuple[Mask, tuple[Integers, ...]]:
    """The rows in which a term reads a missing value, and the units of each gap it reads."""
    reads = design.term_columns[label]
    gaps = [v for v, gap in enumerate(design.gaps) if gap.name in reads]
    units = tuple(design.gaps[v].unit[used] for v in gaps)
    return np.asarray(missing[:, gaps].any(axis=1)), units


def input_extent(
    design: Design,
    covariates: CovariateModels | None,
    rows: Rows,
    missing: Mask,
    label: str,
    moving: Mask,
) -> Floats:
    """The least and greatest values that a term's inputs can take: (2, d)."""
    x = rows.inputs[label]
    if covariates and moving.any():
        some = np.flatnonzero(moving)[:: -(-moving.sum() // 50)]
        lower, upper = np.transpose(covariates.ranges)
        shares = np.random.default_rng(0).permuted(
            np.tile(np.linspace(0, 1, 21)[:, None], (some.size, lower.size)), axis=0
        )
        grid = lower + shares * (upper - lower)
        grid = np.where([bool(gap.levels) for gap in design.gaps], grid.round(), grid)
        repeated = np.repeat(some, 21)
        gaps = np.where(missing[repeated], grid, rows.gaps[repeated])
        reached = design.complete(rows.take(repeated), gaps).inputs[label]
        x = np.vstack([x, reached[np.isfinite(reached).all(axis=1)]])
    return np.array([x.min(axis=0), x.max(axis=0)])
