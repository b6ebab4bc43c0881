"""`gp(time, by=z)` beside a time to an event: an effect that varies over follow-up.

It acts at every time at which a row is at risk, so it is no part of the row's one η. The linear
term z holds its average, and the family's baseline holds the rest.
"""

from __future__ import annotations

from dataclasses import replace

from gpreg.errors import FormulaError
from gpreg.formula.expression import Expression
from gpreg.formula.kernels import read_kernel
from gpreg.formula.spec import Spec, Summand, TermSpec
from gpreg.formula.terms import expand_terms
from gpreg.terms.gp import GPSpec


def with_varying_effects(spec: Spec) -> Spec:
    """With such terms moved to the response, and a linear term for each."""
    time = spec.response.expression
    if not spec.response.family.timed:
        return spec
    timed = [term for term in spec.terms if time in term.mentions(inputs_only=True)]
    varying = tuple((term.label, _multiplier(term, time)) for term in timed)
    if len({by for _, by in varying}) < len(varying):
        raise FormulaError(f"Two terms let one effect vary with {time.text}. Keep one.")
    if not varying:
        return spec
    summands = (*spec.summands, *(Summand((by,)) for _, by in varying))
    return replace(
        spec,
        response=replace(spec.response, varying=varying),
        terms=tuple(term for term in spec.terms if term not in timed),
        summands=summands,
        linear=expand_terms(summands),
    )


def _multiplier(term: TermSpec, time: Expression) -> Expression:
    kernels = [read_kernel(options, term.label) for options in ({}, {"kernel": "matern32"})]
    plain = [GPSpec(label=term.label, inputs=(time,), kernel=own, by=term.by) for own in kernels]
    if term not in plain:
        raise FormulaError(
            f"{term.label} reads the response. An effect that varies over follow-up is written "
            f"gp({time.text}, by=z), with no other input and no option but name=."
        )
    if term.by is None:
        raise FormulaError(
            f"{term.label} would be the baseline hazard, which the response has already. Leave "
            f"it out, or write gp({time.text}, by=z) for an effect that varies over follow-up."
        )
    return term.by
