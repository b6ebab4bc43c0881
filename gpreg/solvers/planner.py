"""Choose the cheapest plan that is accurate over the parameters in play."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpreg._types import Floats
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.solvers.basis import Basis, Polynomials, Table
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.structures.balanced import Balanced
from gpreg.solvers.structures.base import Structure
from gpreg.solvers.structures.blocks import Blocks
from gpreg.solvers.structures.state_space import StateSpace
from gpreg.solvers.structures.vecchia import Vecchia

SOLVERS = ("auto", "dense", "basis", "blocks", "state_space", "vecchia")
MOST_BYTES = 4e9  # that one solver may hold
AFFORDABLE = 3e12  # operations, or about a minute: within that no fit turns to Vecchia
MOST_COHORTS = 40
TAIL_SHARE = 0.02  # of evaluations in which any one basis is taken to be used in full


@dataclass(frozen=True)
class Demand:
    """What a plan must resolve: parameter values, and the largest signal-to-noise ratio.

    The ratio is a process's variance times the total precision of the rows.
    """

    values: Floats
    signal_to_noise: float
    headroom: float = 1.0  # allow for length-scales this many times shorter
    extremes: Floats | None = None  # than these values, if not the typical ones


class _Option(NamedTuple):
    basis: Basis
    columns: float  # in use at typical parameters


@dataclass(frozen=True)
class Planner:
    processes: tuple[Process, ...]
    fixed: Floats
    fixed_prior: Floats
    solver: str
    tolerance: float
    evaluations: int  # of θ, that the fit will make
    summarised: bool  # whether a plan that condenses the rows can do without holding Φ
    weights: Floats | None = field(default=None, kw_only=True)  # of the rows, if they never change
    _structures: dict[object, Structure] = field(default_factory=dict, init=False, repr=False)
    _settled: list[Structure] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise FormulaError(f"Unknown solver {self.solver!r}. {suggest(self.solver, SOLVERS)}")

    def plan(self, demand: Demand, outgrown: Plan | None = None) -> Plan:
        """The cheapest plan for the demand. Its polynomials are more than those of `outgrown`."""
        options = {}
        for process in self.processes:
            if option := self._expansion(process, demand, outgrown):
                options[process.label] = option
        plans = [self._costed(each, options) for each in self._candidates(options, demand)]
        cheapest = min((c for c, plan in plans if self._bytes(plan) <= MOST_BYTES), default=np.inf)
        others: Iterable[Structure] = self._settled
        if not others and self.solver in ("auto", "vecchia"):
            costly = cheapest * self.evaluations > AFFORDABLE
            others = self._approximations(options, demand) if costly else ()
        plans += [self._costed(each, options) for each in others]
        fitting = [(cost, plan) for cost, plan in plans if self._bytes(plan) <= MOST_BYTES]
        if not plans:
            raise FormulaError(
                f"solver={self.solver!r} cannot represent this model: it needs "
                f"{_NEEDS[self.solver]}. Use solver='auto'."
            )
        if not fitting:
            smallest = min((plan for _, plan in plans), key=self._bytes)
            raise DataError(
                f"This model needs {self._bytes(smallest) / 1e9:,.1f} GB, as {smallest}, and the "
                f"limit is {MOST_BYTES / 1e9:g} GB. Use solver='auto' with at most one term that "
                "is rough or has over three inputs, round the inputs so that more of them tie, or "
                "fit fewer rows."
            )
        return min(fitting, key=lambda pair: pair[0])[1]

    def settle(self, structure: Structure) -> None:
        """From now on this takes the place of Vecchia's approximation."""
        self._settled[:] = [structure.on(self.processes)]

    def suffices(self, plan: Plan, demand: Demand) -> bool:
        """Whether the plan resolves these values, with a little room."""
        error = self.tolerance / max(demand.signal_to_noise, 1)
        for basis in plan.bases:
            if isinstance(basis, Polynomials):
                needed = basis.sized_for(demand.values, error, min(demand.headroom, 1.2)).sizes
                if np.any(np.greater(needed, basis.sizes)):
                    return False
        if isinstance(structure := plan.structure, Vecchia):
            wanted = Vecchia.holding(structure.processes[0], demand.values, demand.signal_to_noise)
            return wanted is None or structure.serves(wanted)
        return True

    def _costed(
        self, structure: Structure | None, options: dict[str, _Option]
    ) -> tuple[float, Plan]:
        held = {process.label for process in structure.processes} if structure else set()
        used = [option for label, option in options.items() if label not in held]
        bases = tuple(option.basis for option in used)
        plan = Plan(bases, structure, self.fixed, self.fixed_prior, self.tolerance)
        if self.summarised and plan.site_count < len(self.fixed):
            # Among ties a nugget would pass for an effect of each site, and the noise, which the
            # ties keep above zero, does its job.
            plan = replace(plan, nugget=0.0)
        columns = sum(option.columns for option in used)
        typical = plan.operations(columns)
        widest = (columns - each.columns + each.basis.expected_columns for each in used)
        return typical + TAIL_SHARE * sum(plan.operations(each) - typical for each in widest), plan

    def _bytes(self, plan: Plan) -> float:
        return _bytes(plan, holds_rows=not (self.summarised and plan.condenses))

    @cached_property
    def _tables(self) -> dict[str, Table | None]:
        return {process.label: Table.covering(process) for process in self.processes}

    def _expansion(self, process: Process, demand: Demand, outgrown: Plan | None) -> _Option | None:
        """The cheaper of polynomials and an exact table."""
        options = []
        if table := self._tables[process.label]:
            options.append((table.operations(1), _Option(table, table.capacity)))
        if polynomials := Polynomials.covering(process):
            error = self.tolerance / max(demand.signal_to_noise, 1)
            extremes = demand.values if demand.extremes is None else demand.extremes
            roomy = polynomials.sized_for(extremes, error, demand.headroom)
            for old in outgrown.bases if outgrown else ():
                if isinstance(old, Polynomials) and old.process.label == process.label:
                    grown = (size + max(2, size // 8) for size in old.sizes)
                    roomy = replace(roomy, sizes=tuple(map(max, roomy.sizes, grown)))
            typical = polynomials.sized_for(demand.values, error).expected_columns
            cost = 3 * (typical**3 + TAIL_SHARE * roomy.expected_columns**3)
            options.append((0 if self.solver == "basis" else cost, _Option(roomy, typical)))
        return min(options, key=lambda pair: pair[0])[1] if options else None

    def _costliest_first(self, options: dict[str, _Option]) -> tuple[list[Process], int]:
        """The terms that a structure can hold, and how many of them have no basis."""
        free = [each for each in self.processes if each.layout.grid is None]
        free.sort(
            key=lambda each: -options[each.label].columns if each.label in options else -np.inf
        )
        return free, sum(each.label not in options for each in free)

    def _approximations(self, options: dict[str, _Option], demand: Demand) -> Iterator[Structure]:
        free, needy = self._costliest_first(options)
        for process in free[: needy <= 1]:
            if nearest := Vecchia.holding(process, demand.values, demand.signal_to_noise):
                yield nearest

    def _candidates(
        self, options: dict[str, _Option], demand: Demand
    ) -> Iterator[Structure | None]:
        """Exact structures that leave only terms that have a basis."""
        free, needy = self._costliest_first(options)
        if self.solver in ("auto", "state_space") and needy <= 1:
            for process in free[: needy or None]:
                if markov := StateSpace.holding(process, demand.values):
                    yield self._structures.setdefault(process, markov)
        if self.solver in ("auto", "basis") and not needy:
            yield None
        if self.solver == "dense":
            yield self._blocks(free, None) if free else None
        if self.solver == "auto":  # hold the costliest terms densely, one more at a time
            for count in range(max(needy, 1), len(free) + 1):
                last_resort = count == needy and StateSpace.holding(free[0], demand.values) is None
                if not any(map(_too_many_inputs, free[:count])) or last_resort or needy > 1:
                    yield self._blocks(free[:count], None)
        if self.solver in ("auto", "blocks"):
            for key in (each for each in free if each.layout.grouped):
                nested = [each for each in free if nests(each, key)]
                if all(each in nested for each in free[:needy]):
                    yield self._blocks(nested, key.label)
                yield from self._balanced(nested, key, free, needy)

    def _balanced(
        self, own: list[Process], key: Process, free: list[Process], needy: int
    ) -> Iterator[Balanced]:
        """For subjects on a few grids: with all the other curves, the plain ones or the levels'."""
        others = [each for each in free if not each.layout.grouped]
        if self.weights is None or not others or any(each.group != key.group for each in own):
            return
        blocks = self._blocks(own, key.label)
        if np.sum(blocks.twins == np.arange(blocks.twins.size)) > MOST_COHORTS:
            return
        plain = [each for each in others if not each.layout.by]
        by_level = [each for each in others if each.layout.by and not each.x[:, -1].all()]
        for shared in (others, *(some for some in (plain, by_level) if len(some) < len(others))):
            if shared and all(each in own + shared for each in free[:needy]):
                balanced = self._blocks(own + shared, key.label, Balanced)
                if len(balanced.cohorts) <= MOST_COHORTS and balanced.suits(self.weights):
                    yield balanced

    def _blocks(self, processes: list[Process], key: str | None, kind: type = Blocks) -> Any:
        """Remembered, since numbering the sites takes a pass over the rows."""
        held = tuple(process for process in self.processes if process in processes)
        return self._structures.setdefault((held, key), kind(held, key))


def _bytes(plan: Plan, holds_rows: bool) -> float:
    rows = holds_rows * len(plan.fixed)
    numbers = (rows + 3 * plan.site_count + 3 * (plan.width + 1)) * (plan.width + 1)
    return 8 * (numbers + (plan.structure.numbers() if plan.structure else 0))


def fits_in_memory(plan: Plan, holds_rows: bool) -> bool:
    return _bytes(plan, holds_rows) <= MOST_BYTES


_NEEDS = {
    "basis": "for each term a smooth kernel on one input, 'se' or 'periodic' on up to three, or "
    "few distinct inputs",
    "blocks": "a term with group= or a random effect, and a basis for each term not nested in it",
    "state_space": "one plain gp() on one complete input with a matern12, matern32 or matern52 "
    "kernel, and a basis for each other term",
    "vecchia": "one plain gp() with complete inputs, and a basis for each other term",
}


def _too_many_inputs(process: Process) -> bool:
    """For a dense matrix, judged without a pass over all the rows."""
    most = int(np.sqrt(MOST_BYTES / 24))
    return len(process.x) > most and distinct_rows(process.x[: 2 * most])[1].size > most


def nests(process: Process, key: Process) -> bool:
    """Whether each of its groups, and each unit of its imputed inputs, lies in one of the key's."""
    if not process.layout.grouped:
        return False
    blocks = key.x[:, -1:]
    parts = [process.x[:, -1:], *(unit[:, None].astype(float) for unit in process.units)]
    return all(distinct_rows(part)[1].size == distinct_rows(part, blocks)[1].size for part in parts)
