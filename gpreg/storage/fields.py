"""The type and range of a record's fields, checked before anything is built from them.

A rule is a `Kind`, a dict of rules for the fields of a table, or a list of one rule for each item.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from gpreg.formula.penalty import TUNINGS
from gpreg.solvers.registry import SOLVERS
from gpreg.storage.archive import Record

LARGEST_INT = int(np.iinfo(np.intc).max)
CRITERIA = ("map", "ml", "reml", "gcv")


class Kind(NamedTuple):
    description: str
    holds: Callable[[Any], Any]


class OrNull(NamedTuple):
    rule: Any


class ByKind(NamedTuple):
    """A table whose field "kind" says which others it has."""

    tables: dict[str, dict[str, Any]]


class Fixed(NamedTuple):
    """A list with a rule for each position."""

    rules: tuple[Any, ...]


def check_fields(record: Record) -> None:
    _check(record, _RECORD, "")


def _check(value: Any, rule: Any, place: str) -> None:
    match rule:
        case OrNull():
            if value is not None:
                _check(value, rule.rule, place)
        case ByKind():
            _check(value, {"kind": _one_of(*rule.tables)}, place)
            _check(value, rule.tables[value["kind"]], place)
        case Fixed():
            _check(value, _list_of(len(rule.rules)), place)
            for k, (item, own) in enumerate(zip(value, rule.rules, strict=True)):
                _check(item, own, f"{place}[{k}]")
        case dict():
            _check(value, _TABLE, place)
            for key, own in rule.items():
                name = f"{place}.{key}".lstrip(".")
                if key not in value:
                    raise KeyError(name)
                _check(value[key], own, name)
        case [own]:
            _check(value, _LIST, place)
            for k, item in enumerate(value):
                _check(item, own, f"{place}[{k}]")
        case Kind() if not rule.holds(value):
            found = "" if isinstance(value, np.ndarray) else f", and is {reprlib.repr(value)}"
            raise ValueError(f"{place} must be {rule.description}{found}")


def _one_of(*choices: Any) -> Kind:
    def holds(value: Any) -> bool:
        return any(type(value) is type(each) and value == each for each in choices)

    return Kind(f"one of {', '.join(map(repr, choices))}", holds)


def _list_of(length: int) -> Kind:
    return Kind(f"a list of {length}", lambda x: _LIST.holds(x) and len(x) == length)


def _whole(least: int, most: float = inf) -> Kind:
    span = f"from {least:,}" + (f" to {most:,}" if most < inf else "")
    return Kind(f"a whole number {span}", lambda x: type(x) is int and least <= x <= most)


def _number(description: str, holds: Callable[[float], bool]) -> Kind:
    return Kind(description, lambda x: type(x) in (int, float) and holds(x))


def _array(description: str, axes: int, holds: Callable[..., Any], kinds: str = "f") -> Kind:
    def all_hold(x: Any) -> bool:
        typed = isinstance(x, np.ndarray) and x.ndim == axes and x.dtype.kind in kinds
        return typed and bool(np.all(holds(x)))

    return Kind(f"an array of {description} with {axes} {'axes' if axes > 1 else 'axis'}", all_hold)


def _finite(axes: int) -> Kind:
    return _array("finite numbers", axes, np.isfinite)


def _floats(axes: int) -> Kind:
    return _array("numbers", axes, lambda _: True)


def _unsigned(axes: int) -> Kind:
    return _array("finite numbers from 0", axes, lambda x: (x >= 0) & (x < inf))


_TABLE = Kind("a table", lambda x: isinstance(x, dict))
_LIST = Kind("a list", lambda x: isinstance(x, list | tuple))
_TEXT = Kind("text", lambda x: isinstance(x, str))
_FLAG = _one_of(True, False)
_ANY = Kind("anything", lambda _: True)
_FINITE = _number("a finite number", isfinite)
_NUMBER = _number("a number", lambda x: x == x)
_POSITIVES = _array("positive, finite numbers", 1, lambda x: (x > 0) & (x < inf))
_PLACES = _array("whole numbers from 0", 1, lambda x: (x >= 0) & (x <= LARGEST_INT), "iu")
_CODES = _array("whole numbers from -1", 1, lambda x: x >= -1, "i")
_DIAGNOSTICS = _array("numbers from 0", 1, lambda x: ~(x < 0))  # NaN for a fixed parameter
# A name such as "U1000000000" would set the size of every label.
_LABEL_TYPE = Kind(
    "the name of a type of label",
    lambda x: isinstance(x, str) and not any(mark in x for mark in "(,") and _is_narrow(x),
)


def _is_narrow(name: str) -> bool:
    try:
        return np.dtype(name).itemsize <= 32
    except TypeError:  # one of pandas's own
        return True


_NAMES = {"names": _LIST}
_COLUMN, _INDEX = ByKind({}), ByKind({})  # each can hold the other
_COLUMN.tables.update(
    levels=_NAMES | {"levels": [_INDEX], "codes": [_CODES]},
    factor=_NAMES | {"codes": _CODES, "levels": _INDEX, "ordered": _FLAG},
    times=_NAMES
    | {
        "values": _array("times", 1, lambda _: True, "mM"),
        "zone": OrNull(_TEXT),
        "step": OrNull(_TEXT),
    },
    periods=_NAMES | {"values": _array("whole numbers", 1, lambda _: True, "i"), "step": _TEXT},
    intervals=_NAMES | {"left": _COLUMN, "right": _COLUMN, "closed": _TEXT},
    numbers=_NAMES | {"values": _array("numbers", 1, lambda _: True, "biuf")},
    labels=_NAMES | {"dtype": _LABEL_TYPE, "values": _LIST},
)
# Only an index may be a range, which is never written out and so could be of any length.
_INT64 = _whole(-(2**63), 2**63 - 1)
_INDEX.tables.update(_COLUMN.tables, range=_NAMES | {"range": Fixed((_INT64,) * 3)})
_FRAME = {"columns": [_TEXT], "index": _INDEX, "numbers": _floats(2), "others": [_COLUMN]}

_PRIOR = {"name": _TEXT, "shapes": [_NUMBER], "loc": _FINITE, "scale": _FINITE}
_PATH = {
    "lams": _unsigned(1),
    "relevances": _unsigned(2),
    "tune": _one_of(*TUNINGS),
    "scores": _floats(1),
    "errors": _DIAGNOSTICS,
    "chosen": _whole(0),
    "pilot": _unsigned(1),
    "lam2": _FINITE,
    "widening": OrNull(_FINITE),
}
_MODEL = {
    "formula": {
        "text": _TEXT,
        "constants": [Fixed((_TEXT, _ANY))],
        "needs": [_TEXT],
        "terms": OrNull(_TABLE),
    },
    "data": _FRAME,
    "conditioned_on": [_FRAME],
    "dropped": [Fixed((_TEXT, _whole(0)))],
    "subject_level": [Fixed((_TEXT, [_TEXT]))],
    "missing": _one_of("impute", "drop"),
    "weights": OrNull(_TEXT),
    "solver": _one_of(*SOLVERS),
    "reference_prior": _FLAG,
    "parameters": [
        {"name": _TEXT, "prior": OrNull(_PRIOR), "fixed": OrNull(_NUMBER), "chosen": _FLAG}
    ],
    "sparse": OrNull({"term": _TEXT, "relevances": _unsigned(1), "path": OrNull(_PATH)}),
    "moments": _finite(2),
}

_TERMS = {"terms": [_TEXT]}
_SHARE = _number("a number from 0 to below 1", lambda x: 0 <= x < 1)
_SIZE = _number("a finite number from 0", lambda x: 0 <= x < inf)
_BASIS = ByKind(
    {
        "chebyshev": {
            "term": _TEXT,
            "sizes": [_whole(1, LARGEST_INT)],
            "lower": _finite(1),
            "upper": _finite(1),
            "reach": _SIZE,
        },
        "table": {"term": _TEXT},
        "splines": {"term": _TEXT},
        "crossed": {"term": _TEXT},
        "interpolation": {
            "term": _TEXT,
            "reach": _SIZE,
            "shortest": _SIZE,
            "reference": _finite(1),
            "ends": _PLACES,
            "errors": _array("positive, finite numbers", 3, lambda x: (x > 0) & (x < inf)),
            **dict.fromkeys(["factors", "rungs"], _POSITIVES),
            **dict.fromkeys(["nodes", "centres", "of_kernel", "of_earlier"], _finite(2)),
        },
    }
)
_STRUCTURE = ByKind(
    {
        "blocks": _TERMS | {"key": OrNull(_TEXT)},
        "balanced": _TERMS | {"key": _TEXT},
        "kronecker": _TERMS | {"axis": _whole(0, LARGEST_INT)},
        "state_space": _TERMS | {"order": _whole(1, 3)},
        "banded": _TERMS | {"axis": _whole(0, LARGEST_INT), "period": _SIZE, "share": _SIZE},
        "sparse_effects": _TERMS | {"batches": _whole(1, LARGEST_INT)},
        "low_rank": _TERMS
        | {"tolerance": _SIZE, "ratios": _POSITIVES, "most": _whole(1, LARGEST_INT)}
        | {"coarseness": _SIZE, "power": _SIZE},
        "vecchia": _TERMS
        | {"scales": _POSITIVES, "cells": _whole(1, LARGEST_INT), "reach": _whole(0, LARGEST_INT)},
    }
)
_PLAN = {
    "bases": [_BASIS],
    "structure": OrNull(_STRUCTURE),
    "coefficient_prior": _finite(2),
    "tolerance": _number("a number between 0 and 1", lambda x: 0 < x < 1),
    "nugget": _SHARE,
}

# The ranges of parameters, some of which may be infinite, are the model's to say.
_SLOPES = {"values": _finite(1), "columns": _PLACES, "starts": _PLACES}
_SITES = {
    "of_rows": _PLACES,
    "values": _finite(2),
    "weights": OrNull(_POSITIVES),
    "root": OrNull(_finite(2)),
    "inputs": OrNull(_finite(3)),
}
_LATENT = {
    "parameters": _floats(2),
    "basis": _finite(2),
    "weights": _finite(1),
    "scales": _POSITIVES,
    "sites": OrNull(_SITES),
    "spread": OrNull({"parameters": _finite(2), "basis": _finite(2)}),
    "slopes": OrNull(_SLOPES),
    "classes": OrNull(_array("whole numbers from 0", 2, lambda x: x >= 0, "i")),
    "imputations": OrNull(
        {"parameters": _finite(2), "values": _finite(2), "linear": _finite(2), "coarse": _FLAG}
    ),
}
_CHAINS = {
    "draws": _floats(3),
    "imputed": _finite(3),
    "rhat": _DIAGNOSTICS,
    "ess_bulk": _DIAGNOSTICS,
    "warmup": _whole(0),
    "thin": _whole(1),
    "failures": _whole(0),
    "imputed_rhat": _number("a number from 0", lambda x: not x < 0),
}
_OPTIMUM = {
    "criterion": _one_of(*CRITERIA),
    "values": _floats(1),
    "llf": _FINITE,
    "covariance_root": _finite(2),
    "coefficient_root": _finite(2),
    "theta": _finite(1),
    "theta_covariance": _finite(2),
    "search_covariance": _finite(2),
    "height": _FINITE,
    "converged": _FLAG,
}
_INCLUSION = _array("probabilities", 1, lambda x: (x >= 0) & (x <= 1 + 1e-9))
_MEMBERSHIP = {
    "probabilities": _array("probabilities", 2, lambda x: (x >= 0) & (x <= 1)),
    "log_densities": _finite(2),
    "rhat": _CHAINS["imputed_rhat"],
}
_FIT = {
    "method": _one_of("mcmc", *CRITERIA, "penalised"),
    "notes": [_TEXT],
    "plain_reports": _FLAG,
    "plan": _PLAN,
    "latent": _LATENT,
    "chains": OrNull(_CHAINS),
    "optimum": OrNull(_OPTIMUM),
    "membership": OrNull(_MEMBERSHIP),
    "drawn": OrNull({"inclusion": _INCLUSION, "slopes": _SLOPES}),
}
_RECORD = {"model": _MODEL, "fit": _FIT}
