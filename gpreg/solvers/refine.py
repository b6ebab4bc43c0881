"""The loop that enlarges a plan until it resolves whatever was found under it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeVar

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
) -> Found:
    """`unmet` says what a result demands that its plan lacks, if anything.

    Each plan is larger than the last, so this ends: at worst with the planner's DataError.
    """
    while demand := unmet(found):
        found = find_again(found, planner.plan(demand, outgrown=found.plan))
    return found
