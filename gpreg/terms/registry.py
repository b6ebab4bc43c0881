"""Every kind of term. Nothing else lists them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpreg.formula.parser import read_formula
from gpreg.formula.spec import Spec, TermSpec
from gpreg.terms.base import Term, Training
from gpreg.terms.classes import ClassCurves, ClassCurvesSpec
from gpreg.terms.gp import GP, GPSpec
from gpreg.terms.nonlinear import Nonlinear, NonlinearSpec
from gpreg.terms.random import Random, RandomSpec
from gpreg.terms.related import Related, RelatedSpec
from gpreg.terms.shaped import Shaped, ShapedSpec
from gpreg.terms.spike_slab.inputs import SelectedGP, SelectedGPSpec
from gpreg.terms.spike_slab.spec import SpikeSlabSpec
from gpreg.terms.spike_slab.term import SpikeSlab
from gpreg.terms.varying import with_varying_effects

# By their names in a saved file, and in the order of their parameters.
KINDS: dict[str, tuple[type[TermSpec], type[Term]]] = {
    "nl": (NonlinearSpec, Nonlinear),
    "gp": (GPSpec, GP),
    "shaped": (ShapedSpec, Shaped),
    "random": (RandomSpec, Random),
    "related": (RelatedSpec, Related),
    "selected_gp": (SelectedGPSpec, SelectedGP),
    "spike_slab": (SpikeSlabSpec, SpikeSlab),
    "latent": (ClassCurvesSpec, ClassCurves),
}
_TERMS = dict(KINDS.values())


def parse(formula: str, context: Mapping[str, Any] | None = None) -> Spec:
    """Read a formula. `context` supplies the constants that its options name."""
    return with_varying_effects(read_formula(formula, context, list(_TERMS)))


def terms_of(training: Training, first: int) -> tuple[Term, ...]:
    """With their default priors, and their parameters in the slots from `first` on."""
    terms = []
    for predictor, side in enumerate(training.design.spec.sides):
        own = replace(training, predictor=predictor) if predictor else training
        for spec in side.terms:
            terms.append(_TERMS[type(spec)].of(spec, own, first))
            first = terms[-1].slots.stop
    return tuple(terms)
