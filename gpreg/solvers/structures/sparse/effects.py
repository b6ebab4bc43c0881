"""The structure by which an optimiser holds large crossed and nested random effects."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from gpreg._cython.solvers.covariance import Covariance, Delegated
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.structures.base import Query, Request, SolvedColumns, Structure
from gpreg.solvers.structures.sparse.iterated import MOST_BATCHES, PROBES
from gpreg.solvers.structures.sparse.panels import Panels
from gpreg.solvers.structures.sparse.pattern import Pattern, Points
from gpreg.solvers.structures.sparse.system import SLOW_DIRECTIONS, System, slow_effects

FEW = 30  # effects, which cost little as columns of Φ
AFFORDABLE = (
    1.5e9  # operations, up to which an exact factor is preferred even to quicker iterations
)
# The operations that take as long as: an entry of a site in the passes over them; an entry of a
# sparse product; and an entry of a vector in all the steps of conjugate gradients.
PASSES, SPARSE, STEPS = 1500, 25, 600
SCREENING = 8  # times the usual rows, since its steps are cheap and the levels need rows in common
OVERHEAD = 4e6  # operations that take as long as its calls of NumPy
NUGGET = 1e-11  # for a correlation of ±1
DRAWN_CELLS = 4_000_000


def _size(process: Process) -> int:
    return (int(process.x[:, -1].max()) + 1) * process.layout.dimension


@dataclass(frozen=True, eq=False)
class SparseEffects(Structure):
    kind, queries_every_site, can_draw = "sparse_effects", True, False
    batches: int = 1  # of probes, if it iterates

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        every = [each for each in request.processes if _can_hold(each)]
        large = [each for each in every if _size(each) > FEW]
        for held in (large, every)[: 1 + (large != every)]:
            if request.solver == "auto" and len(large) > 1 and request.is_met_by(held):
                yield request.remembered(cls(request.ordered(held)))

    def record(self) -> dict[str, Any]:
        return {"batches": self.batches}

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        suits = len(held) > 1 and all(map(_can_hold, held)) and record["batches"] <= MOST_BATCHES
        return cls(held, record["batches"]) if suits else None

    @cached_property
    def terms(self) -> list[Process]:
        """In the pattern's order."""
        return sorted(self.processes, key=_size, reverse=True)

    @cached_property
    def codes(self) -> list[Floats]:
        """Of each term's levels that have rows."""
        return [np.unique(each.x[:, -1]) for each in self.terms]

    def points(self, inputs: list[Floats], wanted: Collection[str]) -> Points:
        """From each term's inputs. It is absent at a level that it has not seen."""
        levels, columns, present = [], [], []
        for process, codes, x in zip(self.terms, self.codes, inputs, strict=True):
            levels.append(np.searchsorted(codes, x[:, -1]).clip(max=codes.size - 1))
            present.append((codes[levels[-1]] == x[:, -1]) & (process.label in wanted))
            columns.append(np.where(present[-1][:, None], x[:, :-1], 0))
        return Points(levels, columns, np.column_stack(present))

    @cached_property
    def numbering(self) -> tuple[Integers, Integers]:
        site, first = distinct_rows(*(each.x for each in self.terms))
        order = np.argsort(self.terms[0].x[first, -1], kind="stable")
        return np.argsort(order).astype(np.intc)[site], first[order]

    @cached_property
    def pattern(self) -> Pattern:
        inputs = [each.x[self.numbering[1]] for each in self.terms]
        return Pattern(self.points(inputs, [each.label for each in self.terms]))

    @cached_property
    def _panels(self) -> Panels | None:
        """None if it iterates."""
        panels = Panels.covering(self.pattern.reach)
        most = max(AFFORDABLE, self._iterating(PROBES))
        return panels if self._factoring(panels) <= most else None

    def _factoring(self, panels: Panels) -> float:
        pairs = np.square(np.diff(self.pattern.links.starts), dtype=float).sum()
        return float(panels.operations + SPARSE * pairs)

    def _iterating(self, columns: float) -> float:
        pattern = self.pattern
        entries = pattern.links.rows.size + pattern.couplings[0].rows.size + 5 * pattern.rest
        return STEPS * entries * columns

    @cached_property
    def _method(self) -> Panels | list[Floats]:
        return self._panels or slow_effects(self.pattern)

    def roots(self, values: Floats) -> list[Floats]:
        """Of each term's covariance matrix."""
        layouts = (each.layout.plain for each in self.terms)
        matrices = (each.compile().matrix(values, np.eye(each.dimension)) for each in layouts)
        return [
            np.asarray(np.linalg.cholesky(each + np.diag(NUGGET * each.diagonal() + 1e-200)))
            for each in matrices
        ]

    def system(self, values: Floats, precisions: Floats) -> System:
        """The last is kept, since a fit asks for the same one at every prediction."""
        roots = self.roots(values)
        for each in self._kept[:]:
            same = all(map(np.array_equal, roots, each.roots))
            if same and np.allclose(precisions, each.precisions, rtol=1e-14, atol=0):
                return each
        new = System(self.pattern, roots, precisions.copy(), self._method, self.batches)
        self._kept[:] = [new]
        return new

    @cached_property
    def _kept(self) -> list[System]:
        return []

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which can be large."""
        return {"processes": self.processes, "batches": self.batches}

    def compile(self, nugget: float) -> Covariance:
        return Delegated(_Delegate(self), self.count, 0, 1 + self.kernel_slots[-1])

    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query:
        return _Query(self, rows, labels)

    def estimated_log_determinant(self, solver: Solver) -> tuple[float, float]:
        return _system_of(solver).reduced.estimated_log_determinant()

    def sharpened(self, solver: Solver) -> Structure:
        if (wanted := _system_of(solver).reduced.batches_wanted()) <= self.batches:
            return self
        other = replace(self, batches=wanted)
        vars(other).update(numbering=self.numbering, pattern=self.pattern, _method=self._method)
        return other

    def noise_share(self, solver: Solver, diagonal: Callable[[], Floats]) -> float:
        return float(self.count - sum(map(np.trace, _system_of(solver).learned)))

    def slopes(
        self,
        solver: Solver,
        nugget: float,
        noise_share: float,
        values: Floats,
        left: SolvedColumns,
        right: SolvedColumns,
    ) -> Floats:
        from scipy.sparse import csc_array

        system, sites, out = _system_of(solver), self.pattern.sites, np.zeros(values.size)
        starts = np.arange(self.count + 1)
        for k, process in enumerate(self.terms):
            adders = [csc_array((z, sites.levels[k], starts)) for z in sites.inputs[k].T]
            a, b = (
                np.reshape([[own @ x for x in side.solved.T] for own in adders], (len(adders), -1))
                for side in (left, right)
            )
            inverse, layout = np.linalg.inv(system.roots[k]), process.layout.plain
            weight = inverse.T @ system.learned[k] @ inverse - a @ b.T
            out += layout.compile().gradient(
                values, np.eye(layout.dimension), (weight + weight.T) / 2, NUGGET
            )
        return out

    def operations(self, columns: float) -> float:
        entries = self.pattern.term.size
        passes = self.count * (entries * (PASSES + 4 * SPARSE * columns) + (columns + 10) ** 2)
        passes += OVERHEAD
        if not self._panels:
            return passes + self._iterating(PROBES + columns)
        solves = 4 * columns * self._panels.offsets[-1]
        return float(passes + self._factoring(self._panels) + solves)

    def numbers(self) -> float:
        pattern = self.pattern
        probed = 10 * (PROBES + SLOW_DIRECTIONS) * pattern.rest
        own = 4 * self._panels.offsets[-1] if self._panels else probed
        return float(own + 6 * self.count * pattern.term.size**2)

    def screening_rows(self, count: int) -> Integers:
        """Whole levels of the first term, which tell its sd from the noise."""
        level = self.pattern.sites.levels[0][self.site]
        order = np.random.default_rng(0).permutation(self.pattern.counts[0])
        enough = np.searchsorted(np.bincount(level)[order].cumsum(), SCREENING * count) + 1
        return np.flatnonzero(np.isin(level, order[: max(enough, FEW)]))

    def __str__(self) -> str:
        method = "" if self._panels else ", by iteration"
        return f"sparse effects ({sum(self.pattern.counts):,} levels{method})"


def _can_hold(process: Process) -> bool:
    return process.layout.effects is not None and not process.moving.any()


def _system_of(solver: Solver) -> System:
    return cast(_Delegate, cast(Delegated, solver.sites).delegate).system


class _Delegate:
    """P = D − DT cov(v) T'D. Matrices come and go transposed."""

    system: System

    def __init__(self, structure: SparseEffects) -> None:
        self.structure = structure

    def factor(self, values: Floats, precisions: Floats) -> float:
        try:
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                self.system = self.structure.system(values, precisions)
        except np.linalg.LinAlgError:
            return np.nan
        return self.system.log_determinant

    def solve(self, vectors: Floats) -> Floats:
        residuals = self.system.residuals(vectors, self.system.means(vectors))
        return np.multiply(residuals, self.system.precisions, out=residuals)

    def add_gram(self, gram: Floats, scale: float, vectors: Floats) -> Floats:
        """As a penalised sum of squares, whose error is the square of the solve's."""
        residuals = self.system.residuals(vectors, means := self.system.means(vectors))
        residuals *= np.sqrt(self.system.precisions)
        white = self.system.prior_root.T @ means
        return scale * gram + residuals @ residuals.T + white.T @ white

    def invert(self) -> Floats:
        precisions = self.system.precisions
        return precisions - precisions**2 * self.system.variances(self.structure.pattern.sites)


class _Query(Query):
    def __init__(self, structure: SparseEffects, rows: Rows, labels: Collection[str]) -> None:
        inputs = [np.nan_to_num(each.inputs(rows)) for each in structure.terms]
        self.structure, self.points = structure, structure.points(inputs, labels)
        # For each term, the rows at levels that it has not seen, and their inputs.
        unseen = ~self.points.present & [each.label in labels for each in structure.terms]
        self.new = [(own, x[own]) for own, x in zip(unseen.T, inputs, strict=True)]

    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        system = self.structure.system(values, 1 / noise)
        means = (system.columns(self.points) @ system.means(observed)).T
        if not variance:
            return means, None
        variances = system.variances(self.points).clip(0)
        for root, (rows, x) in zip(system.roots, self.new, strict=True):
            variances[rows] += np.square(x[:, :-1] @ root).sum(axis=1)
        return means, variances

    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        system = self.structure.system(values, 1 / noise)
        columns, out = system.columns(self.points), np.empty((count, len(self.points.present)))
        for part in np.array_split(out, min(count * noise.size // DRAWN_CELLS + 1, count)):
            part[:] = (columns @ system.deviations(len(part), rng)).T
        for root, (rows, x) in zip(system.roots, self.new, strict=True):
            level, first = distinct_rows(x[:, -1:])
            white = rng.standard_normal((count, first.size, len(root)))
            out[:, rows] += np.einsum("sia,ia->si", white[:, level], x[:, :-1] @ root)
        return out
