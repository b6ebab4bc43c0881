"""The loop that enlarges a plan until it resolves whatever was found under it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeVar

from gpreg.errors import DataError
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import Planner


class Planned(Protocol):
    @property
    def plan(self) -> Plan: ...


Found = TypeVar("Found", bound=Planned)


def refine(
    planner: Planner,
    found: Found,
    unmet: Callable[[Found], Demand | None],
    find_again: Callable[[Found, Plan], Found],
    insist: bool = True,
) -> Found:
    """`unmet` says what a result demands that its plan lacks, if anything.

    Each plan is larger than the last, so this ends. If none fits in memory, that is a DataError
    unless `insist` is false, when the last result stands.
    """
    while demand := unmet(found):
        try:
            plan = planner.plan(demand, outgrown=found.plan)
        except DataError:
            if insist:
                raise
            break
        found = find_again(found, plan)
    return found
