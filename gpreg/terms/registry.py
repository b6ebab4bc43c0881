"""Every kind of term."""

from __future__ import annotations

from typing import Any

from gpreg.selection import SpikeSlab
from gpreg.terms.base import Term, Training
from gpreg.terms.gp import GP
from gpreg.terms.nonlinear import Nonlinear


def terms_of(training: Training, first: int) -> tuple[Term, ...]:
    """With their default priors, and their parameters in the slots from `first` on."""
    spec, terms = training.design.spec, []
    kinds: Any = (
        (Nonlinear, spec.nonlinear),
        (GP, spec.gps + spec.random),
        (SpikeSlab, [spec.spike_slab]),
    )
    for kind, specs in kinds:
        for each in filter(None, specs):
            terms.append(kind.of(each, training, first))
            first = terms[-1].slots.stop
    return tuple(terms)
