"""The functions that a formula may call without `context`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.errors import warn
from gpreg.formula.imputed import is_number
from gpreg.formula.periods import period_in_days

State = dict[str, Any]


@dataclass(frozen=True)
class Spline:
    """Several numeric columns that make up one factor of a term."""

    values: Floats  # (n, k)
    fields: tuple[Any, ...]  # the name of each column


@dataclass(frozen=True)
class Coded:
    """The value of `C()`: a factor, and how it is to be coded."""

    values: pd.Categorical
    contrasts: Any = None
    levels: tuple[Any, ...] | None = None


def _log(x: Floats, base: float | None = None) -> Floats:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _ufunc(ufunc: np.ufunc, *operands: Floats) -> Any:
    if len(operands) != ufunc.nin:  # a further operand would be written to
        raise TypeError(f"it takes {ufunc.nin} argument(s), not {len(operands)}")
    return ufunc(*operands)


_NUMPY = {
    name: value
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) and value.nout == 1 and value.signature is None
}
_SAME_IN_R = "log10 log2 log1p exp exp2 expm1 sqrt abs sign floor sin cos tan sinh cosh tanh"
_R_NAMES = {"ceiling": "ceil", "pmin": "minimum", "pmax": "maximum"}
_R_NAMES |= {name: name for name in _SAME_IN_R.split()}
_R_NAMES |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}

UFUNCS: dict[str, np.ufunc] = {
    **{name: _NUMPY[numpy_name] for name, numpy_name in _R_NAMES.items()},
    **{f"np.{name}": ufunc for name, ufunc in _NUMPY.items()},
}

# Functions of numbers that treat each row by itself.
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "log": _log,
    "exp10": lambda x: 10.0**x,
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "ifelse": lambda test, yes, no: np.where(test, yes, no),
    **{name: partial(_ufunc, ufunc) for name, ufunc in UFUNCS.items()},
}


def _scale(state: State, x: Floats, center: Any = True, scale: Any = True) -> Floats:
    from formulaic.transforms import scale as transform

    return np.asarray(transform(x, center=center, scale=scale, _state=state))


def _poly(state: State, x: Floats, degree: int = 1, raw: bool = False) -> Spline:
    from formulaic.transforms import poly

    if not state:
        state["distinct"] = np.unique(x).size
        if not 1 <= degree < state["distinct"]:
            raise ValueError(f"the degree must be from 1 to {state['distinct'] - 1} for this data")
    values = np.asarray(poly(x, degree, raw=raw, _state=state))
    return Spline(values, tuple(range(1, degree + 1)))


def _spline(name: str, state: State, x: Floats, df: int | None = None, **options: Any) -> Spline:
    from formulaic.transforms import TRANSFORMS

    if not state and max(df or 0, options.get("degree", 0)) > x.size:
        raise ValueError(f"it has more columns than the data has rows ({x.size})")
    if "intercept" in options:  # R's name
        options["include_intercept"] = options.pop("intercept")
    transform: Any = TRANSFORMS[name]
    columns = transform(x, df=df, _state=state, **{"extrapolation": "extend", **options})
    return Spline(np.column_stack(list(columns.values())), tuple(columns))


def _cyclic(
    state: State, x: Floats, df: int | None = None, period: Any = None, **options: Any
) -> Spline:
    """A cyclic spline. The period "range", or an upper_bound, makes the two ends one point."""
    if str(period) == "range" or (period is None and "upper_bound" in options):
        return _spline("cc", state, x, df, **options)
    if not state:
        return _spline("cc", state, x, **(options | _cycle(x, df, period, options)))
    return _spline("cc", state, x, **options)


def with_period_in_days(column: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options of `cc()`, whose period may be text such as "1Y"."""
    if not isinstance(period := options.get("period"), str) or period == "range":
        return options
    days = period_in_days(period)
    if not isinstance(column, pd.DatetimeIndex | pd.TimedeltaIndex):
        raise ValueError(f"period={period!r} needs dates. Give a number in the column's own units")
    return options | {"period": days}


def _cycle(x: Floats, df: int | None, period: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The bounds of one turn, and the knots inside it."""
    lower, distinct = options.get("lower_bound", x.min()), np.unique(x)
    if period is None:
        if distinct.size < 2:
            raise ValueError("its column is constant")
        # The first value follows the last after the usual step, as January follows December.
        period = distinct[-1] + np.median(np.diff(distinct)) - lower
    elif not (is_number(period) and period > 0) or "upper_bound" in options:
        raise ValueError('period= must be a number above 0, or "range", and replaces upper_bound=')
    upper, knots = lower + period, options.get("knots")
    if (df is None) == (knots is None):
        raise ValueError("give either df= or knots=")
    if df is None:
        knots = np.setdiff1d(lower + (np.asarray(knots, dtype=float) - lower) % period, [lower])
    else:
        phases = np.unique(np.append(np.round((distinct - lower) / period % 1, 12), [0, 1]))
        if not (is_number(df) and df == int(df) and 1 <= df < phases.size):
            raise ValueError(f"df= must be from 1 to {phases.size - 1} for this data")
        constraints = options.get("constraints")  # each takes away a column
        count = int(df) + (0 if constraints is None else len(np.atleast_2d(constraints)))
        knots = lower + period * np.quantile(phases, np.linspace(0, 1, count + 1)[1:-1])
    return {"lower_bound": lower, "upper_bound": upper, "knots": knots}


def warn_if_extrapolating(name: str, state: State, x: Floats) -> None:
    lower, upper = state.get("lower_bound", -np.inf), state.get("upper_bound", np.inf)
    if name == "bs" and np.any((x < lower) | (x > upper)):
        warn(
            f"bs() is extrapolating beyond its training range, {lower:g} to {upper:g}, "
            "where its polynomial pieces may be far off.",
        )


# Functions of one numeric column that learn from the training rows and keep that in a state.
STATEFUL: dict[str, Callable[..., Any]] = {
    "scale": _scale,
    "standardize": _scale,
    "center": lambda state, x: _scale(state, x, scale=False),
    "poly": _poly,
    **{name: partial(_spline, name) for name in ("bs", "cr")},
    "cc": _cyclic,
}

SCALINGS = ("scale", "standardize", "center")
# Of dates, on their own clock and numbered as in pandas: from 1, but Monday is 0.
CALENDAR = {"month": "month", "weekday": "day_of_week", "dayofyear": "day_of_year"}
FACTOR_MAKERS = ("C", "factor", "as.factor")

# The codings that C() takes, under R's names and patsy's, and formulaic's class for each.
CONTRASTS = {
    name: f"{kind}Contrasts"
    for kind in ("Treatment", "Sum", "Helmert", "Diff", "Poly")
    for name in (kind, f"contr.{kind.lower()}")
}


def make_contrasts(name: str, *arguments: Any, **options: Any) -> Any:
    from formulaic.transforms import contrasts

    if "reference" in options:  # patsy's name
        options["base"] = options.pop("reference")
    return getattr(contrasts, CONTRASTS[name])(*arguments, **options)


FUNCTIONS = frozenset({"I", "c", *ELEMENTWISE, *STATEFUL, *CALENDAR, *FACTOR_MAKERS, *CONTRASTS})
