"""A smooth process at only as many of its sites as each θ needs, for a Gaussian response.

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
from gpreg._cython.solvers.kriged import ROUNDING_STEPS, Kriged
from gpreg._cython.solvers.solver import Solver
from gpreg._memory import require_room_for_covariance
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.demand import MANY_EVALUATIONS, Demand
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.rank import estimated_rank
from gpreg.solvers.singular import gaussian_draws
from gpreg.solvers.structures.base import Query, Request, SolvedColumns, Structure
from gpreg.solvers.structures.nodes import Nodes

# The variance left out, summed over the sites in units of their noise, is at most √nodes times the
# plan's tolerance times this, and never more than LOOSEST × √nodes.
PER_TOLERANCE, LOOSEST = 4, 0.02
LEAST_ERROR = 1e-11  # of the variance, over √nodes, that rounding allows
TYPICAL_ROOT = 20  # of the number of nodes, for an estimate of that number
# A θ that needs so many times the planned nodes is ruled out, since its cost would have no bound.
# One that comes within the margin of that gets a new plan.
ROOM, MARGIN = 1.8, 1.4
SEARCH_ROOM = 2  # times the typical nodes, that a search plans for
FEW_NODES = 350  # which are quick enough to be always allowed
WIDEST = 0.7  # the share of the sites, beyond which nodes save little
OVERHEAD = 6e7  # operations to choose any nodes
SETS_IN_A_RUN, SETS_IN_A_SEARCH = 20, 3  # of nodes: that a sampler visits, and that a search keeps
NEW_SETS = 0.2  # for each step of a search
ROUNDED_UP = 1.3  # the nodes of a sampler's typical set, over those that its θ needs
KEPT_NUMBERS = 4e7  # in the sets that a sampler keeps


@dataclass(frozen=True, eq=False)
class LowRank(Structure):
    """The nodes are those for θ with its length-scales rounded down and its signal-to-noise ratio
    rounded up, so that one set serves many θ. A saved fit chooses its nodes again, so the rules for
    rounding and choosing are part of the format."""

    kind = "low_rank"
    solvers: ClassVar = {
        "low_rank": "a Gaussian response with some noise and no missing covariates, one plain "
        "gp() with the kernel 'se', and a basis for each other term"
    }
    tolerance: float
    # If given, the length-scales are rounded to these ratios, of which a long run needs few sets.
    ratios: Floats
    typical: int = 0  # nodes
    most: int = 0

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        if request.solver not in ("auto", "low_rank") or request.weights is None:
            return
        tolerance = min(PER_TOLERANCE * request.tolerance, LOOSEST)
        # Only the one whose basis would be the widest is worth holding in this way.
        for process in [each for each in request.processes if _can_hold(each)][:1]:
            own = cls((process,), tolerance, np.zeros(0))
            if request.is_met_by([process]) and own._is_precise_enough(request.demand):
                own = own._planned(request.demand)
                if request.solver == "low_rank" or own.typical <= WIDEST * len(process.support[0]):
                    yield own

    def _planned(self, demand: Demand) -> LowRank:
        typical, most = self._needed(demand)
        if demand.evaluations < MANY_EVALUATIONS:
            own, most = replace(self, typical=typical), max(most, SEARCH_ROOM * typical)
        else:
            # In the ratios of the shortest, so that an input which hardly matters seldom decides.
            shortest = self._shortest(demand)[self._slots]
            own = replace(self, ratios=shortest * (demand.values[self._slots] / shortest).min())
            own = replace(own, typical=int(ROUNDED_UP * own._needed(demand)[0]))
        return replace(own, most=max(int(ROOM * most), FEW_NODES))

    def resolves(self, demand: Demand) -> bool:
        typical, most = self._needed(demand)
        within = self.most >= self.count or MARGIN * most <= self.most
        as_planned = typical <= max(2 * self.typical, FEW_NODES)
        return within and as_planned and self._is_precise_enough(demand)

    def _is_precise_enough(self, demand: Demand) -> bool:
        return demand.error(self.processes[0], self.tolerance) >= LEAST_ERROR

    def _shortest(self, demand: Demand) -> Floats:
        return replace(demand, headroom=1).shortest(self._slots)

    def _needed(self, demand: Demand) -> list[int]:
        """The nodes for its typical values, and for its shortest."""
        both, slots = np.array([demand.values, self._shortest(demand)]), self._slots
        if self.ratios.size:
            both[:, slots] = self.ratios * (both[:, slots] / self.ratios).min(axis=1, keepdims=True)
        error = demand.error(self.processes[0], self.tolerance)
        return [self._rank(values, error) for values in both]

    def _rank(self, values: Floats, error: float) -> int:
        error = np.clip(error, LEAST_ERROR, self.tolerance / len(self.processes[0].support[0]))
        return estimated_rank(self.processes[0], values, min(TYPICAL_ROOT * error, 0.1))

    def record(self) -> dict[str, Any]:
        return {"tolerance": self.tolerance, "ratios": self.ratios, "most": self.most}

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        ratios, most = np.asarray(record["ratios"], float), record["most"]
        own = cls(held, record["tolerance"], ratios, int(most / ROOM), most)
        suits = weights is not None and len(held) == 1 and _can_hold(held[0])
        return own if suits and ratios.size in (0, len(own._slots)) else None

    @cached_property
    def _slots(self) -> list[int]:
        return sorted(set(self.processes[0].layout.factors[0].slots))

    @cached_property
    def numbering(self) -> tuple[Integers, Integers]:
        site, first = distinct_rows(self.processes[0].x)
        return site.astype(np.intc), first

    @cached_property
    def _sets(self) -> dict[object, Nodes | None]:
        return {}

    def nodes(self, scales: tuple[float, ...], ratio: float, precisions: bytes) -> Nodes | None:
        """For these length-scales, this signal-to-noise ratio and sites with precisions in these
        proportions, as single floats. None if that needs more nodes than the `most`."""
        key = scales, ratio, precisions
        # Chains share the sets, and each step here leaves them fit for another thread to read.
        nodes = self._sets.pop(key, None) or self._choose(*key)
        self._sets[key] = nodes
        room = KEPT_NUMBERS // (self.count * self.typical + 1) if self.ratios.size else 0
        for old in list(self._sets)[: -max(int(room), SETS_IN_A_SEARCH)]:
            self._sets.pop(old, None)
        return nodes

    def _choose(self, scales: tuple[float, ...], ratio: float, precisions: bytes) -> Nodes | None:
        layout = self.processes[0].layout
        values, error = np.ones(max(layout.slots) + 1), max(self.tolerance / ratio, LEAST_ERROR)
        values[self._slots] = scales
        # Judged by the least that any θ needs which rounds to these.
        longer, weaker = np.exp(ROUNDING_STEPS)
        if self.most < self.count and self._rank(longer * values, weaker * error) > self.most:
            return None
        correlation = partial(layout.compile().matrix, values)
        weights = np.frombuffer(precisions, np.float32).astype(float)
        return Nodes.among(self.inputs, weights, correlation, error)

    def compile(self, nugget: float) -> Kriged:
        layout = self.processes[0].layout
        sd_slot = layout.amplitudes[0][0]
        own = self._slots, sd_slot, self.ratios, self.nodes
        return Kriged(layout.compile(), self.count, nugget, *own)

    def merge(self, means: Floats, weights: Floats, last: int) -> tuple[Floats, Integers]:
        return means, np.zeros(0, np.intc)

    def use_merged(self, sites: Covariance, means: Floats, widths: Integers) -> None:
        cast(Kriged, sites).merge(means)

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
        m, n = float(self.typical), len(self.processes[0].support[0])
        return m**3 / 3 + m**2 * (columns + 110) + m * (columns + 10) ** 2 + 30 * n

    def setup(self, columns: float, evaluations: int) -> float:
        """A search also passes over the sites at each θ, which a sampler does once for a set."""
        m, n = float(self.typical), len(self.processes[0].support[0])
        passes = 4 * n * m * (columns + 5)
        choosing = OVERHEAD + n * m * (3.5 * m + 500) + m**3 + passes
        if self.ratios.size:
            return SETS_IN_A_RUN * choosing
        return max(NEW_SETS * evaluations, 1) * choosing + evaluations * passes

    def numbers(self) -> float:
        most = min(self.most, len(self.processes[0].support[0]))
        return 3.0 * most * (most + len(self.processes[0].support[0]))

    def __str__(self) -> str:
        return f"low rank ({self.count:,} distinct inputs)"


def _can_hold(process: Process) -> bool:
    layout = process.layout
    smooth = [each.name for each in layout.factors] == ["se"]
    return smooth and layout.is_plain and not layout.reads_list and not process.moving.any()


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
        means = self.sites.solved_at_nodes(self.sites.nodes.observed(observed.T)).T @ cross.T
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
