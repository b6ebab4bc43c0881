"""Vecchia's approximation, for more distinct inputs than a dense matrix can afford."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpreg._cython.solvers.vecchia import Kriging, VecchiaCovariance
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.demand import Demand
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.singular import gaussian_draws
from gpreg.solvers.structures.base import Query, Request, Structure
from gpreg.solvers.structures.blocks import Blocks

FEWEST_NODES = 1024
# What the nodes miss is treated as independent between sites. That is harmless while its variance
# times the precision of a cell's rows stays below this.
MOST_MISSED = 0.1
MOST_CORRELATED = 3000  # new rows whose residuals are drawn jointly


def _tree(points: Floats, **options: Any) -> Any:
    from scipy.spatial import cKDTree

    return cKDTree(points, **options)


def _nearest(tree: Any, points: Floats, count: int) -> Integers:
    """Nearest first."""
    return tree.query(points, range(1, min(count, tree.n) + 1))[1]


class _Graph(NamedTuple):
    site: Integers
    first: Integers
    nodes: Floats
    starts: Integers  # of each cell among the sites
    near: Integers  # the nodes of each cell
    side: int


@dataclass(frozen=True, eq=False)
class Vecchia(Structure):
    """The sites are split into compact cells, with a node at the centre of each.

    With a `reach` of 0, every site is instead kriged from all of a few nodes, which are some of the
    sites. That suits long length-scales, and many inputs, where all nodes are about as near.
    """

    kind, exact, queries_every_site = "vecchia", False, True
    solvers: ClassVar = {
        "vecchia": "one plain gp() with complete inputs, and a basis for each other term"
    }
    scales: Floats  # of the inputs, for measuring nearness
    cells: int
    reach: int = 1  # multiplies the width of the strips, and the neighbours of a new point

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        for process in request.processes[:1] if request.solver in ("auto", "vecchia") else ():
            if request.is_met_by([process]) and _can_hold(process):
                yield cls._holding(process, request.demand)

    def record(self) -> dict[str, Any]:
        return {"scales": self.scales, "cells": self.cells, "reach": self.reach}

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        own = cls(held, np.asarray(record["scales"], float), record["cells"], record["reach"])
        suits = len(held) == 1 and _can_hold(held[0]) and own.scales.size == held[0].x.shape[1]
        return own if suits and (own.reach > 0 or own.cells <= len(held[0].x)) else None

    @classmethod
    def _holding(cls, process: Process, demand: Demand) -> Vecchia:
        """With enough nodes for these parameters."""
        values, signal_to_noise = demand.values, demand.signal_to_noise
        kernel, x = process.layout.compile(), process.x
        scales = np.minimum(kernel.scales(values), 100 * np.ptp(x, axis=0))
        shuffled = x[np.random.default_rng(0).permutation(len(x))]
        probes, cells = shuffled[-40:], FEWEST_NODES
        while cells < len(x) - len(probes):
            missed = 0.0
            near = _nearest(_tree(shuffled[:cells] / scales), probes / scales, _neighbours(x))
            for probe, own in zip(probes, near, strict=True):
                covariance = kernel.matrix(values, np.vstack([shuffled[own], probe]), nugget=1e-9)
                missed += np.linalg.cholesky(covariance)[-1, -1] ** 2 / covariance[-1, -1]
            # Centres of cells miss about half as much as scattered nodes do.
            if missed / len(probes) / 2 * signal_to_noise / cells <= MOST_MISSED:
                break
            cells *= 2
        # Along one input a strip would be only ten nodes, too few to carry a slow trend.
        reach = max(12 * FEWEST_NODES // cells, 1) if x.shape[1] == 1 else 1
        return cls((process,), scales, min(cells, len(x)), reach)

    def resolves(self, demand: Demand) -> bool:
        """Whether it has the nodes, and roughly the geometry, of one made for the demand."""
        other = self._holding(self.processes[0], demand)
        return other.cells <= self.cells and np.ptp(np.log(other.scales / self.scales)) < 0.7

    def exact_form(self) -> Structure:
        return Blocks(self.processes)

    def variants(self) -> list[Vecchia]:
        options = [(self.count, reach) for reach in (1, 2, 4, 12)]
        options += [(self.cells, self.reach)] * (self.cells < self.count)
        options += [(cells, 0) for cells in (64 << k for k in range(7)) if 2 * cells < self.count]
        others = (replace(self, cells=cells, reach=reach) for cells, reach in options)
        return sorted(others, key=lambda each: each.operations(0))

    def finer(self) -> Vecchia:
        """With twice the nodes or, once every site is one, twice the reach."""
        if self.cells < self.count:
            return replace(self, cells=min(2 * self.cells, self.count))
        return replace(self, reach=2 * self.reach)

    @cached_property
    def _graph(self) -> _Graph:
        x = self.processes[0].x
        site, first = distinct_rows(x)
        if not self.reach:
            nodes = np.asfortranarray(x[_farthest_first(x / self.scales, self.cells)])
            return _Graph(
                site.astype(np.intc), first, nodes, *self._all_nodes(first.size), self.cells
            )
        order = _tree(x[first] / self.scales, leafsize=1).indices
        cells = min(self.cells, first.size)
        starts = (np.arange(cells + 1) * first.size // cells).astype(np.intc)
        centres = np.add.reduceat(x[first[order]], starts[:-1]) / np.diff(starts)[:, None]
        axis = np.argmax(centres.std(axis=0) / self.scales)
        nodes = centres[np.argsort(centres[:, axis], kind="stable")]
        near = _nearest(_tree(nodes / self.scales), centres / self.scales, _neighbours(x))
        # A strip is as wide as most neighbourhoods. The last is filled with copies of a node.
        strips = max(cells // (self.reach * (int(np.quantile(np.ptp(near, axis=1), 0.8)) + 1)), 1)
        side = -(-cells // strips)
        nodes = np.pad(nodes, ((0, -cells % side), (0, 0)), mode="edge")
        return _Graph(
            np.argsort(order).astype(np.intc)[site],
            first[order],
            np.asfortranarray(nodes),
            starts,
            _within_two_blocks(near[:, :1] if cells == first.size else near, side),
            side,
        )

    def _all_nodes(self, points: int) -> tuple[Integers, Integers]:
        """One run of points, regressed on every node."""
        return np.array([0, points], np.intc), np.arange(self.cells, dtype=np.intc)[None]

    @property
    def numbering(self) -> tuple[Integers, Integers]:
        return self._graph.site, self._graph.first

    def compile(self, nugget: float) -> VecchiaCovariance:
        graph = self._graph
        sites = Kriging(self.inputs, graph.starts, graph.near)
        return VecchiaCovariance(self.processes[0].layout.compile(), graph.nodes, graph.side, sites)

    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query:
        x, graph = self.processes[0].inputs(rows), self._graph
        if not self.reach:
            return _Query(self, x, Kriging(x, *self._all_nodes(len(x))))
        near = _nearest(
            _tree(graph.nodes[: graph.starts.size - 1] / self.scales),
            x / self.scales,
            min((2 + (self.cells >= self.count)) * self.reach * _neighbours(x), 100),
        )
        starts = np.arange(len(x) + 1, dtype=np.intc)
        return _Query(self, x, Kriging(x, starts, _within_two_blocks(near, graph.side)))

    def operations(self, columns: float) -> float:
        if not self.reach:
            m, d = self.cells, self.processes[0].x.shape[1]
            return 3 * m**3 + len(self.processes[0].x) * m * (4 * m + 100 + 2 * d + 10 * columns)
        graph, k = self._graph, self._graph.near.shape[1]
        solves = (columns + 1) * (8 * len(graph.nodes) * graph.side + self.count * 20 * k)
        return (
            len(graph.nodes) * (10 * graph.side**2 + 400 * graph.side + 300 * k**2)
            + 50 * k**2 * self.count
            + solves
        )

    def numbers(self) -> float:
        graph = self._graph
        return 6.0 * len(graph.nodes) * graph.side + self.count * (graph.near.shape[1] + 10)

    def screening_rows(self, count: int) -> Integers:
        """A patch of neighbours shows short length-scales, and scattered rows show long ones."""
        middle = self.count // 2
        patch = self.numbering[1][middle : middle + count // 2]
        return np.union1d(patch, super().screening_rows(count))

    def __str__(self) -> str:
        nodes = min(self.cells, self.count)
        return f"Vecchia ({nodes:,} nodes for {self.count:,} distinct inputs)"


def _can_hold(process: Process) -> bool:
    return process.layout.is_plain and not process.moving.any()


def _farthest_first(points: Floats, count: int) -> Integers:
    """Each point chosen is the farthest from those before it."""
    chosen, distances = np.zeros(count, np.intp), np.full(len(points), np.inf)
    for k in range(1, count):
        gaps = points - points[chosen[k - 1]]
        np.minimum(distances, np.einsum("ij,ij->i", gaps, gaps), out=distances)
        chosen[k] = distances.argmax()
    return chosen


def _neighbours(x: Floats) -> int:
    return min(10 * x.shape[1], 50)


def _within_two_blocks(near: Integers, side: int) -> Integers:
    """Keep the nodes in the nearest one's block, and in whichever next block holds more.

    They come in increasing order, padded with −1.
    """
    steps = near // side - near[:, :1] // side
    towards = np.where((steps == 1).sum(axis=1) > (steps == -1).sum(axis=1), 1, -1)
    kept, last = (steps == 0) | (steps == towards[:, None]), np.iinfo(np.intc).max
    ordered = np.sort(np.where(kept, near, last), axis=1)[:, : kept.sum(axis=1).max()]
    return np.where(ordered == last, -1, ordered).astype(np.intc)


class _Query(Query):
    def __init__(self, structure: Vecchia, x: Floats, new: Kriging) -> None:
        self.sites, self.new, self.x = structure.compile(0.0), new, x
        self.kernel = structure.processes[0].layout.compile()

    def _prepare(self, values: Floats, noise: Floats) -> Floats:
        self.sites.condition(values, 1 / np.maximum(noise, 1e-100))
        return self.sites.krige(values, self.new)

    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        residuals = self._prepare(values, noise)
        means = self.sites.means(self.new, np.ascontiguousarray(observed))
        return means, residuals**2 + self.sites.spread(self.new) if variance else None

    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """The residuals matter far from the nodes, where they are correlated as the prior is."""
        residuals = self._prepare(values, noise)
        if len(self.x) <= MOST_CORRELATED:
            white = gaussian_draws(self.kernel.matrix(values, self.x), count, rng)
            white /= np.sqrt(self.kernel.variance(values, self.x))
        else:
            white = rng.standard_normal((count, len(self.x)))
        return residuals * white + [self.sites.deviation(self.new, rng) for _ in range(count)]
