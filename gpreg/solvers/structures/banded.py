"""A process whose length-scale is short beside the range of an input: exact, in linear time."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gpreg._cython.solvers.banded import PANEL_COLUMNS, Band, Reach
from gpreg._memory import require_room_for_covariance
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.demand import Demand
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.singular import gaussian_draws
from gpreg.solvers.structures.base import Query, Request, Structure

WIDEST = 0.6  # the share of the range that the kernel reaches, beyond which a band saves little
ROOM = 4  # times the planned reach. A θ beyond it is ruled out, and one near it gets a new plan.
FEW_SITES = 700  # for which even a whole matrix is quick, so that no θ is ruled out
PHASES = 2**32  # of a period that are told apart, which is far more than rounding disturbs
NEGLIGIBLE = 1e-14  # of a product of whitened covariances
RUN = 256  # new points that are predicted together, counting the sites among them


@dataclass(frozen=True, eq=False)
class Banded(Structure):
    """The band widens with the length-scale, until the kernel reaches ROOM times its `share`."""

    kind = "banded"
    solvers: ClassVar = {
        "banded": "one plain gp() with complete inputs and a kernel that falls with distance, and "
        "a basis for each other term"
    }
    axis: int  # the input along which the sites are sorted
    period: float  # or zero. With one, the sites are the distinct phases.
    share: float  # of the keys' range, that the kernel reaches at its longest
    typical: float = 1.0  # the same at typical values, if that is less

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        values = request.demand.values
        for process in request.processes if request.solver in ("auto", "banded") else ():
            slot = process.layout.period_slot
            if not (request.is_met_by([process]) and _can_hold(process)):
                continue
            if slot is None or slot in request.held:
                scales = process.layout.compile().scales(values)
                axis = int(np.argmax(np.ptp(process.extent, axis=0) / scales))
                own = cls((process,), axis, 0.0 if slot is None else values[slot], 1.0)
                typical = own._share_at(replace(request.demand, longest=None))
                own = replace(own, share=own._share_at(request.demand), typical=typical)
                own = request.remembered(own)
                saves = typical <= WIDEST and own.count > 3 * PANEL_COLUMNS
                if saves or request.solver == "banded":
                    yield own

    def resolves(self, demand: Demand) -> bool:
        return self._share_at(demand) <= 2 * self.share

    def _share_at(self, demand: Demand) -> float:
        """In steps, so that a structure already made will often do."""
        values = demand.values if demand.longest is None else demand.longest
        return float(2 ** (np.ceil(4 * np.log2(min(self._reach(values) / self._span, 1))) / 4))

    def record(self) -> dict[str, Any]:
        return {"axis": self.axis, "period": self.period, "share": self.share}

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        own = cls(held, record["axis"], record["period"], record["share"])
        slot = held[0].layout.period_slot
        suits = len(held) == 1 and _can_hold(held[0]) and own.axis < held[0].layout.dimension
        return own if suits and own.period == (0 if slot is None else values[slot]) else None

    @property
    def _span(self) -> float:
        return self.period / 2 or float(np.ptp(self.processes[0].extent[:, self.axis]))

    @property
    def _reach(self) -> Reach:
        return Reach(self.processes[0].layout.compile(), self.axis, self._span)

    def keys(self, x: Floats) -> Floats:
        """A circle is folded in two, so that its ends are neighbours."""
        x = x[:, self.axis]
        return np.abs(x % self.period - self.period / 2) if self.period else x.copy()

    @cached_property
    def numbering(self) -> tuple[Integers, Integers]:
        x = self.processes[0].x
        site, first = distinct_rows(
            np.rint(x / self.period * PHASES) % PHASES if self.period else x
        )
        order = np.argsort(self.keys(x[first]), kind="stable")
        return np.argsort(order).astype(np.intc)[site], first[order]

    def compile(self, nugget: float) -> Band:
        kernel, keys = self.processes[0].layout.compile(), self.keys(self.inputs)
        bounded = ROOM * self.share < 1 and self.count > FEW_SITES
        most = ROOM * self.share * self._span if bounded else np.inf
        return Band(kernel, self.inputs, keys, self._reach, nugget, most)

    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query:
        return _Query(self, self.processes[0].inputs(rows), self._reach, nugget)

    def _heights(self, share: float) -> Floats:
        """Of the band, in each site's column."""
        keys = self.keys(self.inputs)
        ends = np.searchsorted(keys, keys + share * self._span)
        return ends - np.arange(keys.size) + float(PANEL_COLUMNS)

    @cached_property
    def _typical_heights(self) -> Floats:
        return self._heights(min(self.share, self.typical))

    @cached_property
    def _tallest(self) -> float:
        return float(self._heights(self.share).max())

    def operations(self, columns: float) -> float:
        heights = self._typical_heights
        each = heights * (heights + 3 * columns + 110 + 2 * self.inputs.shape[1])
        return float(each.sum()) + self.count * (columns + 10) ** 2 + 5e4

    def numbers(self) -> float:
        return 3.0 * self.count * min(ROOM * self._tallest, self.count)

    def screening_rows(self, count: int) -> Integers:
        """A run of neighbours shows short length-scales, and scattered rows show long ones."""
        run = self.numbering[1][self.count // 2 :][:count]
        return np.union1d(run, super().screening_rows(count // 2))

    @property
    def learning_rate(self) -> float:
        return 1.0

    def __str__(self) -> str:
        return f"banded ({self.count:,} distinct inputs)"


def _can_hold(process: Process) -> bool:
    layout = process.layout
    falls = all(each.name not in ("linear", "periodic") for each in layout.factors)
    suits = layout.is_plain and not layout.reads_list and not process.moving.any()
    return suits and (falls or layout.period_slot is not None)


class _Query(Query):
    """A run of new points is correlated only with the sites within reach of it."""

    def __init__(self, structure: Banded, x: Floats, reach: Reach, nugget: float) -> None:
        self.band, self.kernel = structure.compile(nugget), structure.processes[0].layout.compile()
        self.sites, self.site_keys = structure.inputs, structure.keys(structure.inputs)
        self.reach, (self.number, first) = reach, distinct_rows(x)
        self.x = x[first]
        self.keys = structure.keys(self.x)
        order = np.argsort(self.keys)
        places = np.searchsorted(self.site_keys, self.keys[order]) + np.arange(order.size)
        self.runs = np.split(order, np.flatnonzero(np.diff(places // RUN)) + 1)

    def _covariances(self, values: Floats) -> Iterator[tuple[Integers, slice, Floats]]:
        """Each run that is within reach of any sites, those sites, and their covariances."""
        reach = self.reach(values) * np.array([-1, 1])
        for run in self.runs if len(self.x) else ():
            near = slice(*np.searchsorted(self.site_keys, self.keys[run[[0, -1]]] + reach))
            if near.start < near.stop:
                yield run, near, self.kernel.matrix(values, self.sites[near], self.x[run])

    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        self.band.condition(values, 1 / np.maximum(noise, 1e-100))
        solved, means = self.band.solved(observed.T).T, np.zeros((len(observed), len(self.x)))
        variances = self.kernel.variance(values, self.x)
        for run, near, cross in self._covariances(values):
            means[:, run] = solved[:, near] @ cross
            if variance:
                white = self.band.whitened(cross, near.start, NEGLIGIBLE**0.5)
                variances[run] -= np.einsum("ij,ij->j", white, white)
        return means[:, self.number], variances[self.number] if variance else None

    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        require_room_for_covariance(len(self.x))
        self.band.condition(values, 1 / np.maximum(noise, 1e-100))
        covariance = self.kernel.matrix(values, self.x)
        parts = [
            (run, near.start, self.band.whitened(cross, near.start, NEGLIGIBLE))
            for run, near, cross in self._covariances(values)
        ]
        for k, (run, start, white) in enumerate(parts):
            for other, later, across in parts[k:]:
                if (shared := min(start + len(white) - later, len(across))) <= 0:
                    break
                explained = white[later - start :][:shared].T @ across[:shared]
                covariance[run[:, None], other] -= explained
                covariance[other[:, None], run] = covariance[run[:, None], other].T
        return gaussian_draws(covariance, count, rng)[:, self.number]
