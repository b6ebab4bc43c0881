"""Choose the cheapest plan that is accurate over the parameters in play."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.solvers.basis import Basis, Polynomials, Table
from gpreg.solvers.blocks import Blocks
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.structure import Structure

SOLVERS = ("auto", "dense", "basis", "blocks")
MOST_BYTES = 4e9  # that one solver may hold
TAIL_SHARE = 0.02  # of evaluations that are taken to use all of a basis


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
    _structures: dict[object, Structure] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise FormulaError(f"Unknown solver {self.solver!r}. {suggest(self.solver, SOLVERS)}")

    def plan(self, demand: Demand, outgrown: Plan | None = None) -> Plan:
        """The cheapest plan for the demand. Its polynomials are more than those of `outgrown`."""
        options = {}
        for process in self.processes:
            if option := self._expansion(process, demand, outgrown):
                options[process.label] = option
        best, lowest, smallest = None, np.inf, None
        for structure in self._candidates(options):
            held = {process.label for process in structure.processes} if structure else set()
            used = [option for label, option in options.items() if label not in held]
            bases = tuple(option.basis for option in used)
            plan = Plan(bases, structure, self.fixed, self.fixed_prior, self.tolerance)
            if smallest is None or _bytes(plan) < _bytes(smallest):
                smallest = plan
            if _bytes(plan) <= MOST_BYTES:
                cost = plan.operations(sum(option.columns for option in used))
                cost += TAIL_SHARE * plan.operations()
                if cost < lowest:
                    best, lowest = plan, cost
        if smallest is None:
            raise FormulaError(
                f"solver={self.solver!r} cannot represent this model: it needs "
                f"{_NEEDS[self.solver]}. Use solver='auto'."
            )
        if best is None:
            raise DataError(
                f"This model needs {_bytes(smallest) / 1e9:,.1f} GB, as {smallest}, and the limit "
                f"is {MOST_BYTES / 1e9:g} GB. Use solver='auto' with the 'se' kernel on up to "
                "three inputs a term, round the inputs so that more of them tie, or fit fewer rows."
            )
        return best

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

    def _candidates(self, options: dict[str, _Option]) -> Iterator[Structure | None]:
        """Structures that leave only terms that have a basis."""
        free = [each for each in self.processes if each.layout.grid is None]
        free.sort(
            key=lambda each: -options[each.label].columns if each.label in options else -np.inf
        )
        needy = sum(each.label not in options for each in free)
        if self.solver in ("auto", "basis") and not needy:
            yield None
        if self.solver == "dense":
            yield self._blocks(free, None) if free else None
        if self.solver == "auto":  # hold the costliest terms densely, one more at a time
            yield from (
                self._blocks(free[:count], None) for count in range(max(needy, 1), len(free) + 1)
            )
        if self.solver in ("auto", "blocks"):
            for key in (each for each in free if each.layout.grouped):
                nested = [each for each in free if _nests(each, key)]
                if all(each in nested for each in free[:needy]):
                    yield self._blocks(nested, key.label)

    def _blocks(self, processes: list[Process], key: str | None) -> Structure:
        """Remembered, since numbering the sites takes a pass over the rows."""
        held = tuple(process for process in self.processes if process in processes)
        return self._structures.setdefault((held, key), Blocks(held, key))


_NEEDS = {
    "basis": "for each term a smooth kernel on one input, 'se' or 'periodic' on up to three, or "
    "few distinct inputs",
    "blocks": "a term with group= or a random effect, and a basis for each term not nested in it",
}


def _nests(process: Process, key: Process) -> bool:
    """Whether each of its groups, and each unit of its imputed inputs, lies in one of the key's."""
    if not process.layout.grouped:
        return False
    blocks = key.x[:, -1:]
    parts = [process.x[:, -1:], *(unit[:, None].astype(float) for unit in process.units)]
    return all(distinct_rows(part)[1].size == distinct_rows(part, blocks)[1].size for part in parts)


def _bytes(plan: Plan) -> float:
    rows, width = len(plan.fixed), plan.width + 1
    numbers = (rows + 3 * plan.site_count + 3 * width) * width
    return 8 * (numbers + (plan.structure.numbers() if plan.structure else 0))
