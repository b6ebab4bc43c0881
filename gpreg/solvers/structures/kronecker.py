"""A process over curves and time, where every curve's response is seen at the same times.

Its covariance is then A ⊗ K, for A between the curves and K between the times. The subjects'
own processes add I ⊗ D, and curves that they share add 11' ⊗ M. So θ costs a few factorisations of
the sides of that table, and none of its cells.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.covariance import Covariance, Delegated
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers, Mask
from gpreg.design.arrays import Rows
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.singular import pivoted_root
from gpreg.solvers.structures.base import Query, Request, SolvedColumns, Structure
from gpreg.solvers.structures.kronecker_sum import KroneckerSum, Pairs, Tables

FEW_INPUTS = 3  # up to which a process is left to the bases
MOST_AXES = 6  # inputs that are tried as the time
MOST_LACKING = 1000  # cells
SCREENING_TIMES = 60
OVERHEAD = 5e6  # operations that the calls from Python are worth


class _Sides(NamedTuple):
    """A process's kernel as a product of one across the curves and one along the times."""

    across: Kernel | None  # None where it is 1 within any groups, and 0 between them
    along: Kernel
    is_time: Mask  # which of its columns the second reads

    def split(self, x: Floats) -> tuple[Floats, Floats]:
        return x[:, ~self.is_time], x[:, self.is_time]

    def between_curves(self, values: Floats, a: Floats, b: Floats | None = None) -> Floats:
        if self.across:
            return self.across.matrix(values, a, b)
        return np.asarray((a[:, None] == (a if b is None else b)).all(axis=2), float)


@dataclass(frozen=True, eq=False)
class Kronecker(Structure):
    """Each row is a site. The first process is the product, and any others depend on time alone, or
    on time and the subject."""

    kind, queries_every_site = "kronecker", True
    axis: int  # the first process's input that is the time

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        if request.solver != "auto" or request.weights is None or np.ptp(request.weights):
            return
        for process in request.processes:
            for axis in _axes(process):
                alone = request.remembered(cls((process,), axis))
                if not alone._is_nearly_full:
                    continue
                own = [
                    each
                    for each in request.processes
                    if each is not process and request.remembered(cls((process, each), axis))._suits
                ]
                whole = request.remembered(cls((process, *own), axis))
                if request.is_met_by(whole.processes) and whole._suits:
                    yield whole

    def record(self) -> dict[str, Any]:
        return {"axis": self.axis}

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        if weights is None or np.ptp(weights) or record["axis"] not in _axes(held[0]):
            return None
        whole = cls(held, record["axis"])
        return whole if whole._suits else None

    @cached_property
    def _times(self) -> tuple[Integers, Integers]:
        return distinct_rows(self.processes[0].x[:, [self.axis]])

    @cached_property
    def _curves(self) -> tuple[Integers, Integers]:
        """Subjects with the same curve are told apart by their groups, or else by their order."""
        product, own = self.processes[0], [e for e in self.processes if e.layout.grouped]
        curve = distinct_rows(*np.split(product.x, [self.axis, self.axis + 1], axis=1)[::2])[0]
        if own:
            return distinct_rows(curve[:, None], own[0].x[:, -1:])
        repeat = pd.Series(curve).groupby([curve, self._times[0]]).cumcount().to_numpy()
        return distinct_rows(curve[:, None], repeat[:, None])

    @property
    def shape(self) -> tuple[int, int]:
        return self._curves[1].size, self._times[1].size

    @cached_property
    def cells(self) -> Pairs:
        """Each row's curve and time."""
        return Pairs(self._curves[0], self._times[0])

    @cached_property
    def _rows(self) -> Integers:
        """The row in each cell, or −1."""
        rows = np.full(self.shape, -1)
        rows[self.cells] = np.arange(self.count)
        return rows

    @cached_property
    def seen(self) -> Mask:
        return self._rows >= 0

    @property
    def _is_nearly_full(self) -> bool:
        most = self.count + min(MOST_LACKING, self.count)
        return 2 * self._times[1].size <= most and int(np.prod(self.shape)) <= most

    @cached_property
    def _suits(self) -> bool:
        """Whether the rows are different cells, and each subject has one curve and the same kernel
        over the times as the others."""
        if not self._is_nearly_full or self.seen.sum() < self.count:
            return False
        (curve, _), (time, firsts) = self._curves, self._times
        for each in self.processes[1:]:
            x, group = np.split(each.x, [each.x.shape[1] - each.layout.grouped], axis=1)
            if not np.array_equal(x[firsts[time]], x):
                return False
            if group.size and not np.array_equal(distinct_rows(group)[0], curve):
                return False
        return True

    @cached_property
    def numbering(self) -> tuple[Integers, Integers]:
        count = len(self.processes[0].x)
        return np.arange(count, dtype=np.intc), np.arange(count)

    def tables(self, vectors: Floats) -> Floats:
        """(k, curves, times) from (k, rows), with zeros in the cells that have no row."""
        padded = np.pad(vectors, ((0, 0), (0, 1)))
        return padded.take(self._rows, axis=1)

    def sides(self) -> list[_Sides]:
        """Of each process, for use by one thread."""
        product, *others = (each.layout for each in self.processes)
        sides = [_Sides(*product.sides(self.axis), np.arange(product.dimension) == self.axis)]
        for each in others:
            is_time = np.arange(each.centre.size) < each.centre.size - each.grouped
            along = replace(each, centre=each.centre[is_time], grouped=False).compile()
            sides.append(_Sides(None, along, is_time))
        return sides

    @cached_property
    def points(self) -> list[tuple[Floats, Floats]]:
        """Each process's inputs for the table's curves, and for its times."""
        return [
            (sides.split(each.x[self._curves[1]])[0], sides.split(each.x[self._times[1]])[1])
            for each, sides in zip(self.processes, self.sides(), strict=True)
        ]

    @cached_property
    def lacking(self) -> Integers:
        return np.argwhere(~self.seen)

    def compile(self, nugget: float) -> Delegated:
        size = len(self.processes) * int(np.prod(self.shape))
        return Delegated(_Factor(self, nugget), self.count, size, 1 + max(self.kernel_slots))

    def merge(self, means: Floats, weights: Floats, last: int) -> tuple[Floats, None]:
        return means, None

    def use_merged(self, sites: Covariance, means: Floats, further: Any) -> None:
        cast(Delegated, sites).merge(Tables.of(self.tables(means.T), self.seen))

    def slopes(
        self,
        solver: Solver,
        nugget: float,
        noise_share: float,
        values: Floats,
        left: SolvedColumns,
        right: SolvedColumns,
    ) -> Floats:
        factor: _Factor = cast(Delegated, solver.sites).delegate
        across, along, own, shared = factor.inverse.weights(
            *(self.tables(e.solved.T) for e in (left, right))
        )
        (product, *others), ((curves, times), *points) = factor.sides, self.points
        assert product.across
        out = product.across.gradient(values, curves, across)
        out += product.along.gradient(values, times, along)
        for process, each, (_, x) in zip(self.processes[1:], others, points, strict=True):
            out += each.along.gradient(values, x, own if process.layout.grouped else shared)
        return out

    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query:
        return _Query(self, rows, labels, nugget)

    def operations(self, columns: float) -> float:
        curves, times = self.shape
        vectors, rank = columns + curves * times - self.count, min(times, 50)
        sides = 10 * curves**3 + times**3 / 1.5 + times**2 * (2 * vectors + curves + 3 * rank + 200)
        return OVERHEAD + sides + curves * rank * vectors**2

    def numbers(self) -> float:
        curves, times = self.shape
        return 5.0 * (curves**2 + times**2) + 3 * (curves * times - self.count) * curves * times

    def screening_rows(self, count: int) -> Integers:
        """Every curve, at fewer times."""
        time, firsts = self._times
        ranks = self.processes[0].x[firsts, self.axis].argsort().argsort()
        return np.flatnonzero(ranks[time] % max(firsts.size // SCREENING_TIMES, 1) == 0)

    def __str__(self) -> str:
        return "common grid ({:,} curves at {:,} points)".format(*self.shape)


def _axes(process: Process) -> list[int]:
    """The inputs that may be the time: not a curve's columns, which share a length-scale."""
    layout = process.layout
    if layout.by or layout.grouped or layout.reads_list or layout.dimension <= FEW_INPUTS:
        return []
    return layout.axes[:MOST_AXES]


class _Factor:
    """The work of a compiled `Covariance`, nearly all of which is in large matrix products."""

    def __init__(self, structure: Kronecker, nugget: float) -> None:
        self.structure, self.nugget, self.sides = structure, nugget, structure.sides()
        self.slots = [sorted(each.layout.slots) for each in structure.processes]
        self._kept: list[dict[bytes, Any]] = [{} for _ in self.sides]
        self._last: tuple[Floats, Tables] | None = None

    def _matrices(self, k: int, values: Floats) -> Any:
        """A and K's root, or another process's covariance over the times. A chain moves a few
        processes at a time, so those of its last two θ are kept."""
        kept, key = self._kept[k], values[self.slots[k]].tobytes()
        if (found := kept.pop(key, None)) is None:
            sides, (curves, times) = self.sides[k], self.structure.points[k]
            found = sides.along.matrix(values, times)
            if not k:
                found = sides.between_curves(values, curves), pivoted_root(found)[0]
        self._kept[k] = dict([*kept.items()][-1:]) | {key: found}
        return found

    def invert_at(self, values: Floats, noise: float) -> KroneckerSum:
        across, along = self._matrices(0, values)
        own, shared = (np.zeros((along.shape[1],) * 2, order="F") for _ in range(2))
        for k, process in enumerate(self.structure.processes[1:], 1):
            total = own if process.layout.grouped else shared
            total += self._matrices(k, values)
        sizes = across.diagonal().max() * np.square(along).sum(axis=0) + own.diagonal()
        own[np.diag_indices_from(own)] += noise + self.nugget * (sizes + shared.diagonal()).max()
        return KroneckerSum(across, along, own, shared, self.structure.lacking)

    def factor(self, values: Floats, precisions: Floats) -> float:
        """Returns log det (I + precisions × the covariance), or NaN."""
        self.values = values.copy()
        try:
            self.inverse = self.invert_at(values, 1 / precisions[0])
        except np.linalg.LinAlgError:
            return np.nan
        return float(self.inverse.log_determinant + precisions.size * np.log(precisions[0]))

    def solve(self, vectors: Floats) -> Floats:
        return self.inverse.solve(self.structure.tables(vectors))[:, *self.structure.cells]

    def add_gram(self, within: Floats, scale: float, vectors: Floats) -> Floats:
        if not (self._last and np.array_equal(vectors, self._last[0])):
            tables = Tables.of(self.structure.tables(vectors), self.structure.seen)
            self._last = vectors.copy(), tables
        return self.add_merged_gram(within, scale, self._last[1], np.arange(len(vectors)))

    def add_merged_gram(
        self, within: Floats, scale: float, tables: Tables, chosen: Integers
    ) -> Floats:
        return scale * np.triu(within) + self.inverse.gram(tables, chosen)

    def invert(self) -> Floats:
        return self.inverse.diagonal(self.structure.cells)

    def colour(self, white: Floats) -> Floats:
        whole, total = self.structure, np.zeros(self.structure.shape)
        noises = white.reshape(-1, *whole.shape)
        for sides, points, noise in zip(self.sides, whole.points, noises, strict=True):
            across, along = _roots(sides, self.values, *points)
            total += across.T @ noise[: len(across), : len(along)] @ along
        return total[whole.cells]


def _roots(sides: _Sides, values: Floats, curves: Floats, times: Floats) -> tuple[Floats, Floats]:
    matrices = sides.between_curves(values, curves), sides.along.matrix(values, times)
    return pivoted_root(matrices[0])[0], pivoted_root(matrices[1])[0]


class _Query(Query):
    """A row's covariance with the table, through one process, is a product a ⊗ κ. Those factors
    are found once for each of the rows' distinct curves and times."""

    def __init__(
        self, whole: Kronecker, rows: Rows, labels: Collection[str], nugget: float
    ) -> None:
        self.whole, self.factor = whole, _Factor(whole, nugget)
        self.sides = self.factor.sides
        self.wanted = [k for k, each in enumerate(whole.processes) if each.label in labels]
        inputs = [np.nan_to_num(whole.processes[k].inputs(rows)) for k in self.wanted]
        parts = [self.sides[k].split(x) for k, x in zip(self.wanted, inputs, strict=True)]
        (curve, curves), (time, times) = (distinct_rows(*x) for x in zip(*parts, strict=True))
        self.pairs = Pairs(curve, time)
        self.points = {
            k: (a[curves], b[times]) for k, (a, b) in zip(self.wanted, parts, strict=True)
        }

    def _factors(self, values: Floats) -> list[tuple[Floats, Floats]]:
        """a and κ for each wanted process."""
        return [
            (
                self.sides[k].between_curves(values, curves, self.whole.points[k][0]),
                self.sides[k].along.matrix(values, times, self.whole.points[k][1]),
            )
            for k, (curves, times) in self.points.items()
        ]

    def _carried(self, factors: list[tuple[Floats, Floats]], tables: Floats) -> Floats:
        """The rows' covariances with the cells, times each table."""
        out = np.zeros((len(tables), self.pairs.curve.size))
        for across, along in factors:
            for own, table in zip(out, tables, strict=True):
                own += self.pairs.products(across, along @ table.T)
        return out

    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        inverse = self.factor.invert_at(values, noise[0])
        factors = self._factors(values)
        means = self._carried(factors, inverse.solve(self.whole.tables(observed)))
        if not variance:
            return means, None
        left = np.square(self._carried(factors, inverse.corrections)).sum(axis=0)
        for k, (curves, times) in self.points.items():
            across = self.sides[k].across
            size = across.variance(values, curves)[self.pairs.curve] if across else 1
            left += size * self.sides[k].along.variance(values, times)[self.pairs.time]
        return means, left - inverse.explained(factors, self.pairs)

    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Matheron's rule, from prior draws over the table's curves and times and the rows'."""
        (curves, times), out = self.whole.shape, np.zeros((count, self.pairs.curve.size))
        tables = np.sqrt(noise[0]) * rng.standard_normal((count, curves, times))
        for k, (sides, points) in enumerate(zip(self.sides, self.whole.points, strict=True)):
            if k in self.points:
                points = cast(Any, map(np.vstack, zip(points, self.points[k], strict=True)))
            across, along = _roots(sides, values, *points)
            for own, table in zip(out, tables, strict=True):
                drawn = across.T @ rng.standard_normal((len(across), len(along)))
                table += drawn[:curves] @ along[:, :times]
                if k in self.points:
                    own += self.pairs.products(drawn[curves:], along[:, times:].T)
        inverse = self.factor.invert_at(values, noise[0])
        return out - self._carried(self._factors(values), inverse.solve(tables))
