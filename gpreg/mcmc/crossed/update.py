"""Work out what each crossed term can imitate, and compile the update of them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, NamedTuple, Self

import numpy as np

from gpreg._cython.crossed.levels import Levels
from gpreg._cython.crossed.moves import CrossedMoves
from gpreg._cython.crossed.shifts import ColumnShift, NestedShift, Shift, ThetaShift
from gpreg._cython.mcmc.target import Target
from gpreg._types import Floats, Integers, Mask
from gpreg.mcmc.crossed.choice import cheapest_form, crossed_terms, sweep_operations
from gpreg.mcmc.crossed.pilot import Pilot, TermState, compile_levels, find_pilot
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.updates.base import ChainModel, Records, UpdateSpec
from gpreg.problem.problem import Problem
from gpreg.solvers.bases.crossed import Crossed
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import part

# The share of a column's sum of squares that a term cannot imitate. Above the first the two mix
# well without a shift, and below the second it is rounding.
DISTINCT, ROUNDING = 0.5, 1e-20


class _Columns(NamedTuple):
    """As in `ColumnShift`."""

    place: Integers
    loadings: Floats
    products: Floats
    leftover: Floats | None
    leftover_gram: Floats


class _Coordinate(NamedTuple):
    """As in `ThetaShift`."""

    coordinate: int
    unit: float
    loadings: Floats
    lift: float


@dataclass(frozen=True, eq=False)
class CrossedUpdate(UpdateSpec):
    problem: Problem
    pilot: Pilot
    imitations: _Imitations | None = None

    takes_stacked_eta = True
    name, large_records = "crossed", ("effects",)

    @classmethod
    def reform(cls, problem: Problem, tolerance: float) -> Problem:
        return cheapest_form(problem, tolerance)

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        return cls(problem, find_pilot(problem, tolerance)) if crossed_terms(problem) else None

    def piloted(self, problem: Problem) -> Problem:
        return problem.shifted(self.pilot.effect)

    def under(self, problem: Problem, plan: Plan, surrogate: Surrogate) -> Self:
        return replace(self, imitations=_Imitations(problem, plan, surrogate.weights))

    def operations(self) -> float:
        return sweep_operations(self.problem, len(self.pilot.states))

    def compile(
        self, chain: ChainModel, target: Target, adapting: bool, state: Any
    ) -> CrossedMoves:
        assert self.imitations
        return self.imitations.compile(target, adapting, state or self.pilot.states)

    def report(self, records: Records, values: Floats) -> Floats:
        slots = np.concatenate([each.slots for each in crossed_terms(self.problem)])
        values[:, slots] = np.concatenate([each["spreads"] for each in records])
        return values

    def coefficients(self, records: Records) -> list[Floats]:
        return [np.concatenate([each["effects"] for each in records])]


class _Imitations:
    """What each term can imitate, under one plan and one set of weights."""

    def __init__(self, problem: Problem, plan: Plan, weights: Floats) -> None:
        self.problem = problem
        self.weights = weights[: problem.offset.size].reshape(problem.predictors, -1)
        self.terms = terms = crossed_terms(problem)
        self.grams = [
            term.sums(self.weights[term.process.predictor], term.inputs) for term in terms
        ]
        self.inverses = [np.linalg.pinv(each, 1e-10, hermitian=True) for each in self.grams]
        self.columns = [self._columns(k, plan) for k in range(len(terms))]
        self.coordinates = [list(self._coordinates(k)) for k in range(len(terms))]
        self.nestings = list(_nestings(terms))

    def compile(self, target: Target, adapting: bool, states: Sequence[TermState]) -> CrossedMoves:
        parts = zip(self.terms, self.grams, states, strict=True)
        terms: list[Levels] = [compile_levels(self.problem, *each) for each in parts]
        shifts: list[Shift] = [
            NestedShift(terms[inner], terms[outer], *own) for inner, outer, own in self.nestings
        ]
        for term, columns in zip(terms, self.columns, strict=True):
            shifts += [ColumnShift(target, term, *columns)] if columns else []
        for term, coordinates in zip(terms, self.coordinates, strict=True):
            shifts += [ThetaShift(target, term, *each) for each in coordinates]
        return CrossedMoves(target, adapting, self.weights, terms, shifts)

    def _imitate(self, k: int, columns: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Regress the columns on a term, level by level. Returns the coefficients, the residuals,
        and the sums of squares of those and of the columns."""
        term = self.terms[k]
        weights = self.weights[term.process.predictor]
        loadings = self.inverses[k] @ term.sums(weights, columns)
        leftover = np.array(columns, order="F")
        for j in range(columns.shape[1]):
            leftover[:, j] -= term.times(loadings[..., j])
        squares = (np.einsum("i,ij,ij->j", weights, x, x) for x in (leftover, columns))
        return loadings, leftover, next(squares), next(squares)

    def _columns(self, k: int, plan: Plan) -> _Columns | None:
        problem, split = self.problem, plan.basis_columns
        predictor = self.terms[k].process.predictor
        loadings, leftover, left, whole = self._imitate(k, plan.matrix)
        chosen = left < DISTINCT * whole
        # Without an intercept the columns may add up to one, though none is like the term.
        chosen[split:] |= not problem.design.submodels[predictor].has_constant
        chosen[split:] &= self._never_imputed(problem.linear.integrated)
        for basis, span in zip(plan.bases, plan.spans, strict=True):
            alike = left[span].sum() < DISTINCT * whole[span].sum()
            process = basis.process
            chosen[span] = alike and not (process.moving.any() or process.layout.constrained)
        chosen &= plan.owners == predictor
        if not chosen.any():
            return None
        loadings, leftover = loadings[..., chosen], np.asfortranarray(leftover[:, chosen])
        exact = bool(np.all((left <= ROUNDING * whole)[chosen]))
        return _Columns(
            np.where(chosen, chosen.cumsum() - 1, -1).astype(np.intc),
            np.asfortranarray(loadings.reshape(-1, chosen.sum())),
            np.ascontiguousarray(np.tensordot(loadings, loadings, (0, 0)).transpose(0, 2, 1, 3)),
            None if exact else leftover,
            np.ascontiguousarray((leftover.T * self.weights[predictor] * (not exact)) @ leftover),
        )

    def _never_imputed(self, slots: Integers) -> Mask:
        """Of these coefficients' columns."""
        problem, design = self.problem, self.problem.design
        pairs = zip(design.gaps, problem.missing.any(axis=0), strict=True)
        imputed = {gap.name for gap, incomplete in pairs if incomplete}
        terms = (problem.parameters[slot].term for slot in slots)
        return np.array([imputed.isdisjoint(design.term_columns.get(t, ())) for t in terms], bool)

    def _coordinates(self, k: int) -> Iterator[_Coordinate]:
        """For the coefficients that are in θ, and for the first cutpoint, which the rest follow."""
        problem, sampled = self.problem, self.problem.linear.sampled
        cutpoints = np.flatnonzero(problem.kinds == "cutpoint")
        predictor = self.terms[k].process.predictor
        usable = self._never_imputed(sampled) & (problem.linear.owners[sampled] == predictor)
        columns = part(problem.eta.split[2].T, predictor, len(problem.rows)).T[:, usable]
        moved = [[slot] for slot in sampled[usable]]
        if cutpoints.size and predictor == 0:
            moved.append(cutpoints.tolist())
            columns = np.column_stack([columns, -np.ones(len(columns))])
        loadings, _, left, whole = self._imitate(k, columns)
        for j, slots in enumerate(moved):
            own = [problem.parameters[slot] for slot in slots]
            free = all(p.fixed is None and p.lower == -np.inf and p.upper == np.inf for p in own)
            if free and left[j] < ROUNDING * whole[j]:
                coordinate = int(np.searchsorted(problem.space.free, slots[0]))
                lift = float(own[0].kind == "cutpoint")
                yield _Coordinate(coordinate, own[0].scale, loadings[..., j].copy(), lift)


def _nestings(terms: Sequence[Crossed]) -> Iterator[tuple[int, int, tuple[Integers, int, int]]]:
    """A term, one in whose groups its own nest, and the rest of what `NestedShift` needs."""
    for (k, inner), (m, outer) in permutations(enumerate(terms), 2):
        parents = np.zeros(inner.copies, np.intc)
        parents[inner.level] = outer.level
        together = inner.process.predictor == outer.process.predictor
        if together and np.array_equal(parents[inner.level], outer.level):
            for a, b in np.ndindex(len(inner.points), len(outer.points)):
                if np.array_equal(inner.inputs[:, a], outer.inputs[:, b]):
                    yield k, m, (parents, a, b)
