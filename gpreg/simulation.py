"""Draw a response from a model whose parameters are given."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Seed
from gpreg.design import Design, build_design
from gpreg.design.data.source import DataSource
from gpreg.errors import DataError, FormulaError
from gpreg.formula.spec import Spec
from gpreg.problem.prior_draws import draw_responses
from gpreg.problem.problem import Problem
from gpreg.terms.registry import parse

TINY = 1e-100  # the spread of a stand-in response, so that no bound on sigma follows from it


def simulate(
    formula: str,
    data: Any,
    params: Mapping[str, Any] | pd.Series,
    seed: Seed = None,
    *,
    weights: str | None = None,
    context: Mapping[str, Any] | None = None,
) -> pd.Series:
    """A response for each row of `data`, with fresh draws of any Gaussian processes.

    `params` gives a value to every parameter, by the names that a fit uses; a fit's own `params`
    will do. An ordinal response takes its levels from `levels=`, else from its column in the
    data, and else numbers them from 0. A nominal one needs one of the first two. A binomial one
    counts successes, and needs its trials.
    Censored responses come without censoring. A baseline hazard takes its clock from the times and
    events in the data, which only dist="gp" cannot do without.
    """
    spec, given = parse(formula, context), dict(params)
    spec.require("simulate")
    if spec.response.family.unordered:
        spec = _with_levels(spec, data, context)
    design = build_design(
        spec, data, missing="raise", weights=weights, context=context, with_response=False
    )
    levels = design.response.levels
    if spec.response.family.has_cutpoints and not levels:
        levels = _numbered_levels(design, given)
        with suppress(DataError):
            levels = build_design(spec, data, missing="raise", context=context).response.levels
    count = len(design.rows)  # numbers that tied would put a floor under a modelled noise
    stand_in = np.resize([0.0, 1.0], count) if levels else np.linspace(TINY, 2 * TINY, count)
    design = replace(design, response=replace(design.response, values=stand_in, levels=levels))
    if spec.response.family.timed and {*design.left.reads} <= {*DataSource(data).names}:
        design = build_design(spec, data, missing="raise", weights=weights, context=context)

    problem = Problem.of(design, given, "auto", impute=False)
    needed = (each for each in problem.parameters if each.kind != "latent")
    if unset := [each.name for each in needed if each.fixed is None]:
        raise FormulaError(f"simulate() needs a number in `params` for {', '.join(unset)}.")
    values = np.array([[each.fixed for each in problem.parameters]], float)
    rng = np.random.default_rng(seed)
    if baseline := problem.family.baseline:
        baseline.draw_curves(values[:, problem.family_slots], rng)
    draws = draw_responses(problem, values, rng)[0]
    return pd.Series(design.response.labelled(draws), design.index, name=design.response.name)


def _with_levels(spec: Spec, data: Any, context: Mapping[str, Any] | None) -> Spec:
    """Unordered levels name the parameters, so they must be known before the terms are."""
    left = spec.response
    if "levels" in dict(left.options):
        return spec
    if left.expression.column and left.expression.column not in DataSource(data).names:
        raise FormulaError(
            f"simulate() needs the levels of {left.expression.column!r}. List them in levels=."
        )
    levels = build_design(spec, data, missing="drop", context=context).response.levels
    return replace(spec, response=replace(left, options=(*left.options, ("levels", levels))))


def _numbered_levels(design: Design, params: Mapping[str, Any]) -> tuple[int, ...]:
    """Beside an intercept the first cutpoint is 0, whether `params` says so or not."""
    cutpoints = [
        cutpoint
        for name, value in params.items()
        if name.partition("[")[0] == "cutpoint"
        for cutpoint in np.atleast_1d(value)
    ]
    implied = design.intercept and 0 not in cutpoints
    return tuple(range(max(len(cutpoints) + implied + 1, 2)))
