"""A process at only as many of its sites as each θ needs, for a Gaussian response.

A basis of the same accuracy has more functions, and takes several products of their matrices for
each θ. This takes one factorisation.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, cast

import numpy as np

from gpreg._cython.solvers.covariance import Covariance
from gpreg._cython.solvers.kriged import Kriged
from gpreg._cython.solvers.solver import Solver
from gpreg._memory import require_room_for_covariance
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.demand import MANY_EVALUATIONS, Demand
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.rank import can_estimate, estimated_rank
from gpreg.solvers.singular import gaussian_draws
from gpreg.solvers.structures.base import Query, Request, SolvedColumns, Structure
from gpreg.solvers.structures.low_rank.nodes import KeptNodes, Nodes
from gpreg.solvers.structures.low_rank.rounding import Rounding

# The variance left out, summed over the sites in units of their noise, is at most √nodes times the
# plan's tolerance times this, and never more than LOOSEST × √nodes.
PER_TOLERANCE, LOOSEST = 4, 0.02
# What a rough kernel leaves out is spread thinly, like the noise itself. So it may be THIN over the
# rounding's power times as much, up to a limit.
THIN, ROUGHEST = 9, 6
LEAST_ERROR = 1e-11  # of the variance, over √nodes, that rounding allows
TYPICAL_ROOT = 20  # of the number of nodes, for an estimate of that number
# A θ that needs so many times the planned nodes is ruled out, since its cost would have no bound.
# One that comes within the margin of that gets a new plan.
ROOM, MARGIN = 1.8, 1.4
SEARCH_ROOM = 2  # times the typical nodes, that a search plans for
FEW_NODES = 350  # which are quick enough to be always allowed
WIDEST = 0.9  # the share of the sites, beyond which nodes save little
OVERHEAD = 6e7  # operations to choose any nodes
SETS_IN_A_RUN = 50  # of nodes, that a sampler visits with the finest steps
NEW_SETS = 0.2  # for each step of a search
ROUNDED_UP = 1.15  # the nodes of a set, over those that its θ needs, with the finest steps
SHORTEST_SHARE = 0.02  # of a run, at its shortest length-scales
KEPT_NUMBERS = 6e7  # in the sets that a sampler keeps


@dataclass(frozen=True, eq=False)
class LowRank(Structure):
    """The nodes are those for θ once it is rounded."""

    kind = "low_rank"
    solvers: ClassVar = {
        "low_rank": "a Gaussian response with some noise and no missing covariates, one plain gp() "
        "with the kernel 'se' or with another stationary kernel on up to three inputs, and a basis "
        "for each other term"
    }
    tolerance: float
    rounding: Rounding
    typical: int = 0  # nodes
    most: int = 0

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        if request.solver not in ("auto", "low_rank") or request.weights is None:
            return
        demand, tolerance = request.demand, min(PER_TOLERANCE * request.tolerance, LOOSEST)
        # Only the one whose basis would be the widest is worth holding in this way.
        for process in [each for each in request.processes if _can_hold(each)][:1]:
            if request.solver == "low_rank":  # which settles for what rounding allows, with room
                tolerance = np.clip(10 * LEAST_ERROR / demand.error(process, 1), tolerance, LOOSEST)
            if request.is_met_by([process]) and demand.error(process, tolerance) >= LEAST_ERROR:
                rounding = Rounding.for_search(process.layout, _roughest(process, demand))
                rough = np.clip(THIN / rounding.power, 1, ROUGHEST) if rounding.power else 1
                own = cls((process,), float(rough * tolerance), rounding)._planned(demand)
                if request.solver == "low_rank" or own.typical <= WIDEST * own._points:
                    yield own

    def _planned(self, demand: Demand) -> LowRank:
        if demand.evaluations < MANY_EVALUATIONS:
            typical, most = self._needed(demand)
            return self._allowing(max(most, SEARCH_ROOM * typical)).as_used(demand)
        (process,), evaluations = self.processes, demand.evaluations
        rounding = self.rounding.for_run(process, demand.values, _roughest(process, demand))
        own = replace(self, rounding=rounding).as_used(demand)
        # Longer steps leave fewer sets to choose, each with somewhat more nodes.
        choosing = own.setup(0, 0, evaluations) / (evaluations * own.operations(0))
        rounding = replace(rounding, coarseness=float(np.clip(1.5 * choosing**0.25, 1, 3)))
        return replace(own, rounding=rounding)._allowing(own._needed(demand)[1]).as_used(demand)

    def _allowing(self, nodes: int) -> LowRank:
        return replace(self, most=max(int(ROOM * nodes), FEW_NODES))

    def as_used(self, demand: Demand) -> LowRank:
        typical, most = self._needed(demand)
        share = SHORTEST_SHARE if self._serves_run else 0
        nodes = ROUNDED_UP**self.rounding.coarseness * np.cbrt(typical**3 + share * most**3)
        return replace(self, typical=min(int(nodes), self._points))

    def resolves(self, demand: Demand) -> bool:
        typical, most = self._needed(demand)
        within = self.most >= self.count or MARGIN * most <= self.most
        precise = demand.error(self.processes[0], self.tolerance) >= LEAST_ERROR
        return within and precise and typical <= max(2 * self.typical, FEW_NODES)

    def _needed(self, demand: Demand) -> tuple[int, int]:
        """The nodes for its typical values, and the most for either extreme."""
        (process,), sd = self.processes, self.processes[0].layout.amplitudes[0][0]
        longest, counts = demand.values if demand.longest is None else demand.longest, []
        for values in (demand.values, _roughest(process, demand), longest):
            error = demand.error(process, self.tolerance) * (demand.values[sd] / values[sd]) ** 2
            error = min(error, self.tolerance / self._points)
            counts.append(self._rank(self.rounding.in_ratios(values), error))
        return counts[0], max(counts)

    def _rank(self, values: Floats, error: float) -> int:
        share = min(TYPICAL_ROOT * max(error, LEAST_ERROR), 0.1)
        return estimated_rank(self.processes[0], values, share)

    @property
    def _points(self) -> int:
        """Its `count`, without numbering the rows for every candidate."""
        return len(self.processes[0].support[0])

    @property
    def _serves_run(self) -> bool:
        return bool(self.rounding.ratios.size)

    def record(self) -> dict[str, Any]:
        rounding = {key: getattr(self.rounding, key) for key in ("power", "ratios", "coarseness")}
        return {"tolerance": self.tolerance, "most": self.most, **rounding}

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        if weights is None or len(held) > 1 or not (_can_hold(held[0]) and record["coarseness"]):
            return None
        ratios, most = np.asarray(record["ratios"], float), record["most"]
        rounding = Rounding(held[0].layout, record["power"], ratios, record["coarseness"])
        own = cls(held, record["tolerance"], rounding, int(most / ROOM), most)
        return own if ratios.size in (0, len(rounding.scale_slots)) else None

    @cached_property
    def numbering(self) -> tuple[Integers, Integers]:
        site, first = distinct_rows(self.processes[0].x)
        return site.astype(np.intc), first

    @cached_property
    def _kept(self) -> KeptNodes:
        """A search seldom returns to a set, but predictions from a sampler's draws do."""
        return KeptNodes(KEPT_NUMBERS if self._serves_run else 0)

    def _summarised(self, means: Floats, *key: Any) -> Nodes | None:
        """Always afresh, so that the draws do not depend on which sets are still kept."""
        nodes = self._kept.keep(self._choose(*key), *key)
        return nodes and nodes.summarising(means)

    def _choose(self, scales: tuple[float, ...], ratio: float, precisions: bytes) -> Nodes | None:
        """For these length-scales and any shape, this signal-to-noise ratio and sites with
        precisions in these proportions, as single floats. None if that needs too many nodes."""
        layout, rounding = self.processes[0].layout, self.rounding
        values, error = np.ones(max(layout.slots) + 1), max(self.tolerance / ratio, LEAST_ERROR)
        values[rounding.scale_slots + rounding.shape_slots] = scales
        bounded = self.most < self.count
        if bounded and self._rank(*rounding.least_demanding(values, error)) > self.most:
            return None
        correlation = partial(layout.covariance, values)
        weights = np.frombuffer(precisions, np.float32).astype(float)
        return Nodes.among(self.inputs, weights, correlation, error)

    def compile(self, nugget: float) -> Kriged:
        kernel, choose = self.processes[0].layout.compile(), partial(self._kept.get, self._choose)
        return Kriged(kernel, self.count, nugget, self.rounding.compile(), choose)

    def merge(self, means: Floats, weights: Floats, last: int) -> tuple[Floats, KeptNodes]:
        return means, KeptNodes(KEPT_NUMBERS)

    def use_merged(self, sites: Covariance, means: Floats, further: Any) -> None:
        cast(Kriged, sites).merge(partial(further.get, partial(self._summarised, means)))

    def noise_share(self, solver: Solver, diagonal: Callable[[], Floats]) -> float:
        return cast(Kriged, solver.sites).noise_share()

    def slopes(
        self,
        solver: Solver,
        nugget: float,
        noise_share: float,
        values: Floats,
        left: SolvedColumns,
        right: SolvedColumns,
    ) -> Floats:
        return cast(Kriged, solver.sites).gradient(values, left.solved, right.solved)

    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query:
        return _Query(self, self.processes[0].inputs(rows), nugget)

    def operations(self, columns: float) -> float:
        m, n = float(self.typical), self._points
        return m**3 / 3 + m**2 * (columns + 110) + m * (columns + 10) ** 2 + 30 * n

    def variance_operations(self) -> float:
        m, n = float(self.typical), self._points
        return m**2 * (n + 2 * m) + 200 * m * n

    def setup(self, columns: float, width: int, evaluations: int) -> float:
        """A search passes over the sites at each θ. A sampler does so once for a set, but then it
        summarises all the columns that any θ may use."""
        m, n = float(self.typical), self._points
        choosing = OVERHEAD + n * m * (3.5 * m + 500) + m**3
        if self._serves_run:
            # The cross-products matter beside few nodes, whose θ wanders over even coarse steps.
            each = (choosing + 4 * n * m * (width + 5)) / self.rounding.coarseness**2
            return SETS_IN_A_RUN * (each + n * width**2)
        passes, sets = 4 * n * m * (columns + 5), max(NEW_SETS * evaluations, 1)
        return sets * (choosing + passes) + evaluations * (passes + OVERHEAD)

    def numbers(self) -> float:
        most = min(self.most, self._points)
        return 3.0 * most * (most + self._points)

    def __str__(self) -> str:
        return f"low rank ({self.count:,} distinct inputs)"


def _roughest(process: Process, demand: Demand) -> Floats:
    """The values with the shortest length-scales and the least shape."""
    (factor,) = process.layout.factors
    values = replace(demand, headroom=1).shortest([*factor.slots])
    if demand.longest is not None and factor.shape_slot is not None:
        values[factor.shape_slot] = demand.longest[factor.shape_slot]
    return values


def _can_hold(process: Process) -> bool:
    layout = process.layout
    falls = len(layout.factors) == 1 and layout.factors[0].name not in ("linear", "periodic")
    suits = falls and layout.is_plain and not layout.reads_list
    return suits and can_estimate(layout) and not process.moving.any()


class _Query(Query):
    """New points depend on the sites only through what those say about the nodes."""

    def __init__(self, structure: LowRank, x: Floats, nugget: float) -> None:
        self.sites, self.x = structure.compile(nugget), x
        self.kernel = structure.processes[0].layout.compile()

    def _cross(self, values: Floats, noise: Floats) -> Floats:
        self.sites.condition(values, 1 / noise)
        return self.kernel.matrix(values, self.x, self.sites.nodes.x)

    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        cross = self._cross(values, noise)
        means = self.sites.solved_at_nodes(self.sites.nodes.observed(observed)).T @ cross.T
        if not variance:
            return means, None
        explained = self.sites.whitened_rows(cross)
        squares = np.einsum("ij,ij->i", explained, explained)
        return means, self.kernel.variance(values, self.x) - squares

    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        require_room_for_covariance(len(self.x))
        explained = self.sites.whitened_rows(self._cross(values, noise))
        covariance = self.kernel.matrix(values, self.x) - explained @ explained.T
        return gaussian_draws(covariance, count, rng)
