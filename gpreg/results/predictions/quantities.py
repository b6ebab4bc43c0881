"""What `which=` can ask for, each as a function of the linear predictors and the parameters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpreg.errors import NotAvailableError
from gpreg.families import first_predictor
from gpreg.posterior.posterior import Posterior
from gpreg.results.arguments import check_choice
from gpreg.results.predictions.mixture import Function


class Quantity(NamedTuple):
    function: Function
    levels: pd.Index | None = None  # of the response, if it has a last axis for them


def parameter_names(posterior: Posterior) -> list[str]:
    """Those that have a formula, or that could have had one."""
    response, family = posterior.design.response, posterior.family
    known = (*response.modelled, *family.parameter_names)
    return [name for name in family.formula_parameters(response.options) if name in known]


def quantity(posterior: Posterior, which: str, *others: str) -> Quantity:
    """`others` are further choices that the caller knows, for the error to list."""
    response, family = posterior.design.response, posterior.family
    check_choice(
        "which", which, ["mean", "linear", "cumulative", *others, *parameter_names(posterior)]
    )
    levels, copies = pd.Index(response.levels), family.copies(response)
    if which == "mean":
        return Quantity(family.expected, levels if family.per_level else None)
    if which == "cumulative":
        if not family.categorical or family.unordered:
            raise NotAvailableError("which='cumulative' needs a binary() or ordinal() response.")
        return Quantity(lambda *at: family.probabilities(*at).cumsum(axis=2), levels)
    if which == "linear" and family.unordered:
        own = levels[[str(level) in copies for level in response.levels]]
        return Quantity(lambda eta, _: np.atleast_3d(eta), own)
    if which == "linear":
        return Quantity(lambda eta, _: first_predictor(eta))
    if which in response.modelled:
        k = len(copies) + response.modelled.index(which)
        return Quantity(lambda eta, _: family.parameter_at(which, eta[..., k]))
    j = family.parameter_names.index(which)
    return Quantity(lambda eta, values: values[:, j, None] + 0 * first_predictor(eta))
