"""The update of the subjects' classes, as the sampler sees it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpreg._cython.classes.moves import ClassMoves, JumpingClassMoves, LatentClassMoves
from gpreg._cython.mcmc.target import Target
from gpreg._types import Floats, Integers
from gpreg.errors import FormulaError
from gpreg.mcmc.classes.allocating import class_bases, class_columns, compile_allocation
from gpreg.mcmc.classes.labels import relabelled
from gpreg.mcmc.classes.search import Partition, best_partitions
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.updates.base import ChainModel, Records, UpdateSpec
from gpreg.posterior.classes.assigning import class_term, classified, stated_classes
from gpreg.posterior.classes.membership import Membership
from gpreg.posterior.classes.predictor import ClassPredictor
from gpreg.posterior.components import Unknowns
from gpreg.posterior.predictor import Predictor
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan
from gpreg.terms.classes import ClassCurves


@dataclass(frozen=True, eq=False)
class Classifying(UpdateSpec):
    """The chains take the `starts` in turn, so that R-hat shows if they stay apart."""

    name = "classes"
    large_records = ("subject_densities",)
    term: ClassCurves
    starts: list[Integers]  # each subject's class
    modes: Sequence[Partition] = ()  # between which a chain may jump
    work: float = 0

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        if not problem.design.classes:
            return None
        term = class_term(problem)
        names = (problem.parameters[slot].name for slot in term.updated_slots)
        if chosen := [name for name in names if name in problem.chosen]:
            raise FormulaError(
                f"{chosen[0]} takes no prior of your own, since the classes are numbered only "
                "after the fit."
            )
        if ((stated := stated_classes(problem)) >= 0).any():
            return cls(term, [stated])
        modes = best_partitions(problem.complete_cases(), tolerance)
        return cls(term, [each.classes for each in modes], modes)

    def piloted(self, problem: Problem) -> Problem:
        return classified(problem, self.starts[0])

    def under(self, problem: Problem, plan: Plan, surrogate: Surrogate) -> Self:
        """Its work is a factorisation for each subject and class, and the solver's once more."""
        size = plan.bases[class_bases(plan)[0]].expected_columns
        factors = self.starts[0].size * self.term.classes.count * (size**3 / 3 + 2e4)
        return replace(self, work=factors + plan.operations())

    def operations(self) -> float:
        return self.work

    def prepare(self, chain: ChainModel, state: Any) -> tuple[ChainModel, Any]:
        state = state or (self.starts[chain.number % len(self.starts)], None)
        problem = classified(chain.problem, state[0])
        return chain._replace(problem=problem, plan=problem.adopt(chain.plan)), state

    def compile(self, chain: ChainModel, target: Target, adapting: bool, state: Any) -> ClassMoves:
        problem, plan, (classes, coefficients) = chain.problem, chain.plan, state
        allocation = compile_allocation(problem, plan, classes, coefficients, chain.rng)
        parts = target, allocation, plan.matrix[:, class_columns(plan)]
        if not problem.family.conjugate:
            return LatentClassMoves(*parts)
        if len(self.modes) < 2:
            return ClassMoves(*parts)
        partitions, thetas, shares, *_ = map(np.array, zip(*self.modes, strict=True))
        return JumpingClassMoves(*parts, partitions, thetas, shares)

    def aligned(self, records: Records, problem: Problem, plan: Plan) -> Records:
        return relabelled(records, problem, plan)

    def unknowns(self, records: Records) -> list[Unknowns]:
        return [Membership.of(records)]

    def report(self, records: Records, values: Floats) -> Floats:
        coefficients = np.concatenate([each["class_coefficients"] for each in records])
        values[:, self.term.updated_slots] = self.term.reported(coefficients)
        return values

    def predictor(self, plain: Predictor, records: Records, kept: Integers) -> Predictor:
        return ClassPredictor.of(plain, np.concatenate([each["classes"] for each in records])[kept])
