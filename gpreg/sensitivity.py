"""How the estimates depend on an assumption about the missing values that data cannot test."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpreg.design import build_design
from gpreg.errors import FormulaError, suggest
from gpreg.model import fit
from gpreg.results.arguments import check_alpha
from gpreg.terms.registry import parse


def sensitivity(
    formula: str,
    data: Any,
    slopes: Iterable[float],
    *,
    column: str | None = None,
    constant: str | None = None,
    alpha: float = 0.05,
    **options: Any,
) -> pd.DataFrame:
    """Refit a not-at-random model at each of several fixed slopes.

    Parameters
    ----------
    formula
        One with ``mi(x, mechanism="mnar")``.
    slopes
        Changes in the log odds that x is missing, per unit of x. Zero is missing at random.
    column
        The column whose slope varies, if several are missing not at random.
    constant
        Instead, a name that the formula uses for the slope: ``"s"`` for
        ``mi(x, mechanism="mnar", slope=s)``. This works with ``priors="reference"`` too.
    options
        As for :func:`fit`.

    Returns
    -------
    The `median`, `sd` and 1 − alpha interval (`lower`, `upper`), indexed by (parameter, slope).
    """
    check_alpha(alpha)
    values = _read_slopes(slopes)
    if constant is None:
        option, key = "priors", f"mi({_find_column(formula, data, column, options)}).missing.slope"
    else:
        option, key = "context", constant
    given = options.get(option) or {}
    if not isinstance(given, Mapping):
        raise FormulaError(
            f"With {option}={given!r}, write mi(x, mechanism='mnar', slope=s) in the formula "
            "and pass constant='s'."
        )
    if constant is not None and (column is not None or not _needs(formula, given, constant)):
        raise FormulaError(
            f"constant={constant!r} needs mi(x, mechanism='mnar', slope={constant}) in the "
            "formula, and no column=."
        )
    tables = {}
    for slope in values:
        options[option] = {**given, key: slope}
        result = fit(formula, data, **options)
        limits = result.conf_int(alpha)
        tables[slope] = pd.DataFrame(
            {"median": result.params, "sd": result.bse, "lower": limits[0], "upper": limits[1]}
        )
    table = pd.concat(tables, names=["slope", "parameter"]).swaplevel()
    return table.loc[table.index.unique("parameter")]


def _read_slopes(slopes: Iterable[float]) -> list[float]:
    try:
        values = [] if isinstance(slopes, str) else [float(slope) for slope in slopes]
    except (TypeError, ValueError):
        values = []
    if not values or not np.isfinite(values).all():
        raise ValueError(f"slopes must be finite numbers, such as [-1, 0, 1], not {slopes!r}.")
    return list(dict.fromkeys(values))


def _needs(formula: str, context: Mapping[str, Any], constant: str) -> bool:
    """Whether the formula's meaning depends on this constant."""
    return parse(formula, {**context, constant: 1.0}) != parse(formula, {**context, constant: 2.0})


def _find_column(formula: str, data: Any, column: str | None, options: Mapping[str, Any]) -> str:
    context = options.get("context")
    spec = parse(formula, context)
    design = build_design(
        spec, data, missing="impute", weights=options.get("weights"), context=context
    )
    names = [gap.name for gap in design.gaps if gap.mechanism == "mnar" and gap.slope is None]
    if not names:
        raise FormulaError(
            "sensitivity() needs mi(x, mechanism='mnar') in the formula, with no slope= of its own."
        )
    if column is None and len(names) > 1:
        raise FormulaError(f"Choose whose slope to vary with column=: {', '.join(names)}.")
    if column is not None and column not in names:
        raise FormulaError(f"{column!r} has no not-at-random slope. {suggest(column, names)}")
    return column or names[0]
