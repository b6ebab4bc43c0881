"""Random effects, as in `(1 + t | g)`: coefficients that vary between groups."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from math import comb
from typing import Any, Self

import numpy as np

from gpreg._types import Floats
from gpreg.design import GPTerm
from gpreg.design.aliasing import is_constant
from gpreg.design.linear import plan_blocks
from gpreg.design.processes import TermCoding, TermLearner
from gpreg.errors import DataError, FormulaError, warn
from gpreg.formula.groups import Bar, group_text
from gpreg.formula.parser import Readers, read_pieces, split_sum
from gpreg.formula.spec import Atom, Summand, TermSpec, Wildcard
from gpreg.formula.terms import MAX_INTERACTIONS, expand_terms
from gpreg.formula.tokens import join
from gpreg.kernels import KernelLayout
from gpreg.kernels.parameters import sd_parameter
from gpreg.priors import Distribution, Parameter
from gpreg.terms.base import Training
from gpreg.terms.gp import GP

FAR_FROM_ZERO = 10  # sds


@dataclass(frozen=True, kw_only=True)
class RandomSpec(TermSpec):
    """Those of one grouping."""

    label: str
    intercept: bool
    summands: tuple[Summand, ...]
    group: tuple[str, ...]
    correlated: bool = True

    @classmethod
    def read_bar(cls, bar: Bar, reader: Readers) -> list[Self]:
        intercept, summands, text = True, [], ""
        for removed, tokens in split_sum(bar.effects):
            text += " - " if removed else " + "
            if len(tokens) == 1 and tokens[0].text in ("0", "1"):
                intercept = (tokens[0].text == "1") != removed
                text += tokens[0].text
                continue
            pieces = read_pieces(tokens, reader)
            linear = tuple(piece for piece in pieces if isinstance(piece, Atom | str))
            if len(linear) < len(pieces) or Wildcard() in linear:
                raise FormulaError(
                    f"Only named linear terms can be random effects, unlike {join(tokens)}. "
                    "For a curve in each group, write gp(t, group=g)."
                )
            summands.append(Summand(linear, removed))
            words = (p if isinstance(p, str) else p.text for p in linear)
            text += "".join(
                f" {word} " if word in ("+", "-", "*", "%in%") else word for word in words
            )
        text = text[3:] if text.startswith(" + ") else "-" + text[3:]
        text += " | " if bar.correlated else " || "
        if not (intercept or expand_terms(summands)):
            raise FormulaError(f"({text}{group_text(bar.groups[0])}) has no effects in it.")
        return [
            cls(
                label=f"({text}{group_text(g)})",
                intercept=intercept,
                summands=tuple(summands),
                group=g,
                correlated=bar.correlated,
            )
            for g in bar.groups
        ]

    @classmethod
    def together(cls, terms: Sequence[Self]) -> Sequence[Self]:
        """Two variances for one effect of one grouping could not be told apart."""
        distinct = tuple(dict.fromkeys(terms))
        owners: dict[Hashable, str] = {}
        for term in distinct:
            for effect in [*[()] * term.intercept, *expand_terms(term.summands)]:
                first = owners.setdefault((frozenset(term.group), frozenset(effect)), term.label)
                if first != term.label:
                    name = ":".join(atom.text for atom in effect) or "the intercept"
                    raise FormulaError(
                        f"{first} and {term.label} both let {name} vary between the same groups. "
                        "Keep it in one; (0 + t | g) has no intercept."
                    )
        return distinct

    def learn(self, learner: TermLearner) -> None:
        terms = learner.plan.effects.get(self.label, [])
        blocks = plan_blocks(
            terms, learner.factors, has_constant=self.intercept, reserved=("Intercept",)
        )
        for block in blocks:
            for name, x in zip(block.names, block.evaluate(learner.values).T, strict=True):
                if is_constant(x[~np.isnan(x)]) and (self.intercept or not np.nansum(x)):
                    raise DataError(f"In {self.label}, {name!r} is constant. Leave it out.")
                tied_to_zero = not (self.intercept and self.correlated)
                if tied_to_zero and abs(np.nanmean(x)) > FAR_FROM_ZERO * np.nanstd(x) > 0:
                    warn(
                        f"As in lme4, {self.label} depends on where {name!r} is zero, which is far "
                        f"from its values. Write center({name}), or let the slope be correlated "
                        "with an intercept."
                    )
        names = ("Intercept",) * self.intercept + tuple(n for b in blocks for n in b.names)
        if self.correlated and comb(len(names), 2) > MAX_INTERACTIONS:
            raise FormulaError(
                f"{self.label} expands to {len(names):,} effects, which have over "
                f"{MAX_INTERACTIONS:,} correlations. Use fewer, or || for independent ones."
            )
        group = learner.subjects[self.group].grouping
        term = GPTerm(self.label, names, (), True, ("",) * len(names), group=group)
        coding = TermCoding((), self.intercept, tuple(blocks), self.group)
        if self.correlated or len(names) == 1:
            learner.add_process(term, coding)
            return
        for j, name in enumerate(names):
            label = f"{self.label}[{name}]"
            own = replace(term, label=label, inputs=(name,), units=("",), scales=(name,))
            learner.add_process(own, replace(coding, only=j))


class Random(GP):
    heading = "Random effects"

    @staticmethod
    def layout(
        spec: Any, gp: GPTerm, x: Floats, first: int, training: Training
    ) -> tuple[KernelLayout, list[Parameter]]:
        d, centre, given = len(gp.inputs), np.zeros(x.shape[1]), training.given
        # A prior of the user's describes the intercept as it is reported, at zero.
        at_zero = f"{gp.term}.sd[Intercept]", f"{gp.term}.cor"
        described = f"{gp.term}.sd" in given or any(str(k).startswith(at_zero) for k in given)
        if gp.inputs[0] == "Intercept" and not described:
            centre[1:d] = x[:, 1:d].mean(axis=0)
        layout = KernelLayout((), centre, grouped=True, effects=first)
        return layout, _parameters(gp, x[:, :d], training.amplitude)


def _parameters(term: GPTerm, z: Floats, amplitude: float) -> list[Parameter]:
    """An sd for each column, then the correlations row by row."""
    names, parameters = term.inputs, []
    for name, spread, size in zip(names, z.std(axis=0), np.abs(z).max(axis=0), strict=True):
        several = len(names) > 1 or term.label != term.term  # || has a term for each column
        full = f"{term.term}.sd" + f"[{name}]" * several
        parameters.append(sd_parameter(term, amplitude / float(spread or size or 1), full))
    prior = Distribution("beta", (2.0, 2.0), loc=-1.0, scale=2.0)
    for p, name in enumerate(names):
        for other in names[:p]:
            full = f"{term.label}.cor" + f"[{other}, {name}]" * (len(names) > 2)
            parameters.append(
                Parameter(full, "correlation", term.term, 0.0, prior, lower=-1, upper=1)
            )
    return parameters
