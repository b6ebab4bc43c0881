"""A half-integer Matérn process on one input, which is Markov: exact, in linear time."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gpreg._cython.solvers.kalman import Filter
from gpreg._cython.solvers.markov import Markov
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.process import Process
from gpreg.solvers.structures.base import Query, Request, Structure

ORDERS = {"matern12": 1, "matern32": 2, "matern52": 3}
CELLS = 2_000_000  # draws × points held at once


@dataclass(frozen=True, eq=False)
class StateSpace(Structure):
    kind, queries_every_site = "state_space", True
    solvers: ClassVar = {
        "state_space": "one plain gp() on one complete input with a matern12, matern32 or matern52 "
        "kernel, and a basis for each other term"
    }
    order: int

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        for process in request.processes if request.solver in ("auto", "state_space") else ():
            if request.is_met_by([process]) and (
                own := cls._holding(process, request.demand.values)
            ):
                yield request.remembered(own)

    def record(self) -> dict[str, Any]:
        return {"order": self.order}

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        own = cls._holding(held[0], values)
        return own if own and len(held) == 1 and own.order == record["order"] else None

    @classmethod
    def _holding(cls, process: Process, values: Floats) -> StateSpace | None:
        layout = process.layout
        if not layout.is_plain or layout.dimension > 1 or len(layout.factors) > 1:
            return None
        (factor,) = layout.factors
        order = ORDERS.get(factor.name)
        if factor.name == "matern" and factor.shape_slot is not None:
            order = {0.5: 1, 1.5: 2, 2.5: 3}.get(values[factor.shape_slot])
        return cls((process,), order) if order and not process.moving.any() else None

    @cached_property
    def numbering(self) -> tuple[Integers, Integers]:
        x = self.processes[0].x[:, 0]
        if (np.diff(x) > 0).all():
            return np.arange(x.size, dtype=np.intc), np.arange(x.size)
        _, first, site = np.unique(x, return_index=True, return_inverse=True)
        return site.astype(np.intc), first

    @property
    def slots(self) -> tuple[int, int]:
        """Of the sd and the length-scale."""
        layout = self.processes[0].layout
        return layout.amplitudes[0][0], layout.factors[0].slots[0]

    def compile(self, nugget: float) -> Markov:
        return Markov(self.order, _gaps(self.inputs[:, 0]), *self.slots, nugget)

    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query:
        return _Query(self, self.processes[0].inputs(rows)[:, 0], max(nugget, 1e-11))

    def operations(self, columns: float) -> float:
        return self.count * (400 * self.order + 150 * columns + 3 * columns**2)

    def numbers(self) -> float:
        return 20.0 * self.count

    def screening_rows(self, count: int) -> Integers:
        """A run of neighbours shows short length-scales, and scattered rows show long ones."""
        first = self.numbering[1]
        run = min(max(8 * count, first.size // 25), first.size // 2)
        middle = (first.size - run) // 2
        return np.union1d(first[middle : middle + run], super().screening_rows(count // 2))

    @property
    def learning_rate(self) -> float:
        return 1.0

    def __str__(self) -> str:
        return f"state space ({self.count:,} distinct inputs)"


def _gaps(x: Floats) -> Floats:
    return np.diff(x, prepend=-np.inf)


class _Query(Query):
    """The new points join the sites, unobserved."""

    def __init__(self, structure: StateSpace, x: Floats, nugget: float) -> None:
        self.structure, self.nugget = structure, nugget
        sites, order = structure.inputs[:, 0], np.argsort(x)
        before = np.searchsorted(sites, x[order])
        self.new = np.empty(x.size, np.intp)
        self.new[order] = before + np.arange(x.size)
        self.observed = np.ones(sites.size + x.size, bool)
        self.observed[self.new] = False
        self.gaps = _gaps(np.insert(sites, before, x[order]))
        self.filter = Filter(structure.order, self.gaps)

    def _among_sites(self, values: Floats, others: float) -> Floats:
        out = np.full((len(values), self.observed.size), others)
        for row, own in zip(out, values, strict=True):
            row[self.observed] = own
        return out

    def _prepare(self, own: Filter, values: Floats, noise: Floats) -> None:
        sd, lengthscale = values[list(self.structure.slots)]
        own.prepare(sd, lengthscale, noise, self.nugget)

    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        self._prepare(self.filter, values, self._among_sites(noise[None], np.inf)[0])
        means = [
            self.filter.smooth(self._among_sites(each[None], 0.0))[0, self.new] for each in observed
        ]
        return np.array(means), self.filter.conditional_variances()[self.new] if variance else None

    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Matheron's rule: a prior draw, less its conditional mean given noisy copies of it."""
        prior = Filter(self.structure.order, self.gaps)
        self._prepare(prior, values, np.zeros(self.gaps.size))
        self._prepare(self.filter, values, self._among_sites(noise[None], np.inf)[0])
        sds, out = np.sqrt(self._among_sites(noise[None], 0.0)), np.empty((count, self.new.size))
        for part in np.array_split(out, min(count, count * self.gaps.size // CELLS + 1)):
            draws, errors = rng.standard_normal((2, len(part), self.gaps.size))
            prior.colour(draws)
            part[:] = (draws - self.filter.smooth(draws + sds * errors))[:, self.new]
        return out
