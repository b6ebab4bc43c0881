"""The right side of a formula, with its wildcards expanded against the data's column names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

from gpreg.design.curves import Curve
from gpreg.design.data.integers import labels_in
from gpreg.design.data.source import DataSource
from gpreg.design.expressions.evaluator import Evaluator
from gpreg.design.usable import wildcard_resolver
from gpreg.errors import FormulaError
from gpreg.formula.expression import Expression
from gpreg.formula.imputed import merge_marks
from gpreg.formula.parser import parse_given
from gpreg.formula.spec import Atom, CurveSpec, ImputedSpec, Spec, TermSpec, Wildcard
from gpreg.formula.terms import Resolver, expand_terms


class RightSide:
    """Expressions are known by their text, and other terms by their label."""

    def __init__(
        self, spec: Spec, table: DataSource, weights: str | None, context: Mapping[str, Any]
    ) -> None:
        self.table, self.context = table, context
        self.evaluators: dict[str, Evaluator] = {}
        self._resolve = wildcard_resolver(spec.sides[0], table.names, weights)
        self._resolvers: dict[str, Resolver] = {}  # for each term, that of its own formula
        self.linear: list[list[tuple[str, ...]]] = []  # each linear predictor's terms
        self.side_offsets: list[tuple[str, ...]] = []
        self.named_effects: set[str] = set()  # beside a constant
        self.mentioned: list[str] = []
        for side in spec.sides:
            self._read_side(side, weights)
        self.terms = [term for terms in self.linear for term in terms]
        self.offsets = self.side_offsets[0]  # the others are linear columns
        resolve = self._resolvers
        self.inputs = {
            gp.label: tuple(dict.fromkeys(self._inputs(gp))) for gp in spec.terms if gp.inputs
        }
        self.effects = {
            each.label: list(map(self._register, expand_terms(each.summands, resolve[each.label])))
            for each in spec.terms
            if each.summands
        }
        multipliers = {gp.label: [self._register([gp.by])] for gp in spec.terms if gp.by}
        # What multiplies each Gaussian term: these may be factors, as linear terms may.
        self.multiplying = {
            label: tuple(dict.fromkeys(key for term in terms for key in term))
            for label, terms in (multipliers | self.effects).items()
        }
        main = set(self.terms)  # these are always in the model, so no other term is offered them
        self.offered = {
            term.label: [
                key
                for key in self._register(
                    x for atom in term.atoms for x in resolve[term.label](atom)
                )
                if (key,) not in main
            ]
            for term in spec.terms
        }
        everywhere = [*self.terms, *self.multiplying.values(), *self.offered.values()]
        everywhere += self.side_offsets[1:]
        self.factors = tuple(dict.fromkeys(key for keys in everywhere for key in keys))
        groups = [*(term.group for term in spec.terms), *(mark.group for mark in spec.imputed)]
        self.groups = tuple(dict.fromkeys(filter(None, groups)))
        self.ids = tuple(dict.fromkeys(name for group in self.groups for name in group))
        self.computed = {term.label: self._computed(term) for term in spec.computed}
        table.require(self.mentioned)

        self.every_evaluator = [*self.evaluators.values(), *self.computed.values()]
        self.covariates = tuple(dict.fromkeys(n for e in self.every_evaluator for n in e.reads))
        self.marks: dict[str, ImputedSpec] = {}  # by column
        self.given: dict[str, list[tuple[Evaluator, ...]]] = {}  # each column's own terms
        self._read_marks(spec)
        self.labels = self._labels(spec)

    def reads(self, keys: Iterable[str]) -> tuple[str, ...]:
        """The data columns that these expressions read."""
        return tuple(dict.fromkeys(name for key in keys for name in self.evaluators[key].reads))

    def term_reads(self, label: str) -> tuple[str, ...]:
        """The data columns along which a term has an effect to report."""
        if label in self.computed:
            return self.computed[label].reads
        return self.reads([*self.input_keys(label), *self.multiplying.get(label, ())])

    def input_keys(self, label: str) -> list[str]:
        """The expressions behind a `gp()`'s inputs."""
        parts = ((x,) if isinstance(x, str) else x.keys for x in self.inputs.get(label, ()))
        return [key for part in parts for key in part]

    @property
    def given_reads(self) -> tuple[str, ...]:
        """The data columns that `given=` reads."""
        evaluators = (each for terms in self.given.values() for term in terms for each in term)
        return tuple(dict.fromkeys(name for each in evaluators for name in each.reads))

    @property
    def limits(self) -> tuple[str, ...]:
        """The data columns that bound missing values."""
        return tuple(name for mark in self.marks.values() for name in mark.limits if name)

    def evaluator(self, atom: Atom) -> Evaluator:
        return Evaluator(cast(Expression, atom), self.table.names, self.context)

    def _read_side(self, side: Spec, weights: str | None) -> None:
        names = self.table.names
        resolve = wildcard_resolver(side, names, weights) if self.linear else self._resolve
        self._resolvers |= {term.label: resolve for term in side.terms}
        linear = wildcard_resolver(side, names, weights, linear=True)
        written = [piece for summand in side.summands for piece in summand.pieces]
        wild = any(isinstance(piece, Wildcard) for piece in written)
        terms = expand_terms(side.summands, linear) if wild else side.linear
        self.linear.append([self._register(term) for term in terms])
        self.side_offsets.append(self._register(side.offsets))
        if side.has_constant:
            self.named_effects |= {term[0].text for term in side.linear if len(term) == 1}
        # A mistyped name after a minus sign would otherwise leave its column in the model.
        atoms = (atom for piece in written if not isinstance(piece, str) for atom in linear(piece))
        columns = (atom.column for atom in atoms if isinstance(atom, Expression))
        self.mentioned += [name for name in columns if name is not None]

    def _labels(self, spec: Spec) -> tuple[str, ...]:
        """The names whose values the formula tells apart, however close they are."""
        given = (each for terms in self.given.values() for term in terms for each in term)
        expressions = [each.expression for each in [*self.every_evaluator, *given]]
        response = spec.response.expression
        trees = (each.tree for each in [*expressions, response] if each.column is None)
        names = [name for tree in trees for name in labels_in(tree)]
        if response.column and spec.response.family.categorical:
            names.append(response.column)
        return tuple(dict.fromkeys([*self.ids, *names]))

    def _inputs(self, gp: TermSpec) -> Iterator[str | Curve]:
        resolve = self._resolvers[gp.label]
        for each in gp.inputs:
            if isinstance(each, CurveSpec):
                keys = self._register(x for atom in each.columns for x in resolve(atom))
                yield Curve.of(each, keys, gp.label)
            else:
                yield from self._register(resolve(each))

    def _register(self, atoms: Iterable[Atom]) -> tuple[str, ...]:
        distinct = {atom.text: atom for atom in atoms}
        for key, atom in distinct.items():
            if key not in self.evaluators:
                self.evaluators[key] = self.evaluator(atom)
        return tuple(distinct)

    def _computed(self, term: TermSpec) -> Evaluator:
        """The term at its starting values."""
        for name in term.parameters:
            if name in self.table.names:
                raise FormulaError(
                    f"In {term.label}, the parameter {name!r} has the name of a column of the "
                    "data. Rename the parameter."
                )
        assert term.expression
        starts = dict(zip(term.parameters, term.starts, strict=True))
        return Evaluator(term.expression, self.table.names, {**self.context, **starts})

    def _read_marks(self, spec: Spec) -> None:
        marks = (replace(m, column=each) for m in spec.imputed for each in self._resolve(m.column))
        for mark in merge_marks(marks):
            name = cast(Expression, mark.column).label
            self.table.require([name])
            if name not in self.covariates:  # it was subtracted
                continue
            self.marks[name] = mark
            if mark.given is None:
                continue
            terms = expand_terms(parse_given(mark.label, mark.given, self.context), self._resolve)
            self.given[name] = [tuple(map(self.evaluator, term)) for term in terms]
            reads = {read for term in self.given[name] for each in term for read in each.reads}
            if name in reads:
                raise FormulaError(f"In {mark.label}, given= cannot use {name!r} itself.")
            if len(outcome := spec.response.expression.names) == 1 and outcome[0] in reads:
                raise FormulaError(
                    f"In {mark.label}, given= cannot use the response {outcome[0]!r}. The model "
                    "already lets the response inform each imputed value."
                )
