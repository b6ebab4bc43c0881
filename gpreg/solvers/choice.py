"""Choose the cheapest plan that is accurate over the parameters in play."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import factorial, pi

import numpy as np

from gpreg._types import Floats
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.solvers.basis import Basis, expandable
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import Process

SOLVERS = ("auto", "dense", "basis")
MOST_SITES = 12_000
MOST_COLUMNS = 6_000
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


@dataclass(frozen=True)
class Planner:
    processes: tuple[Process, ...]
    fixed: Floats
    fixed_prior: Floats
    solver: str
    tolerance: float

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise FormulaError(f"Unknown solver {self.solver!r}. {suggest(self.solver, SOLVERS)}")
        for process in self.processes:
            if self.solver == "basis" and not expandable(process):
                raise FormulaError(
                    f"solver='basis' cannot represent {process.label}: it needs a smooth kernel "
                    "on one input, or 'se' or 'periodic' on up to three. Use solver='auto'."
                )

    def plan(self, demand: Demand, outgrown: Plan | None = None) -> Plan:
        """The cheapest plan for the demand. Its bases are larger than those of `outgrown`."""
        error = self.tolerance / max(demand.signal_to_noise, 1)
        before = {basis.process.label: basis.sizes for basis in outgrown.bases} if outgrown else {}
        extremes = demand.values if demand.extremes is None else demand.extremes
        typical, roomy = [], []
        for process in filter(expandable, self.processes if self.solver != "dense" else ()):
            basis = Basis.covering(process)
            typical.append(basis.sized_for(demand.values, error))
            sizes = basis.sized_for(extremes, error, demand.headroom).sizes
            if process.label in before:
                grown = (size + max(2, size // 8) for size in before[process.label])
                sizes = tuple(map(max, sizes, grown))
            roomy.append(replace(basis, sizes=sizes))

        # Make the largest bases dense, one more at a time.
        order = np.argsort([basis.capacity for basis in typical], kind="stable")
        counts = [order.size] if self.solver == "basis" else range(order.size + 1)
        best, lowest = None, np.inf
        for count in counts:
            kept = sorted(order[:count])
            plan = self._with_bases(tuple(roomy[k] for k in kept))
            cost = operations(plan, sum(_columns_used(typical[k]) for k in kept))
            cost += TAIL_SHARE * most_operations(plan)
            if cost < lowest and not _too_large(plan):
                best, lowest = plan, cost
        if best is None:
            raise DataError(_refusal(plan))
        return best

    def _with_bases(self, bases: tuple[Basis, ...]) -> Plan:
        expanded = {basis.process.label for basis in bases}
        dense = tuple(process for process in self.processes if process.label not in expanded)
        return Plan(bases, dense, self.fixed, self.fixed_prior, self.tolerance)


def operations(plan: Plan, columns: float) -> float:
    """Roughly the floating-point work for one θ, with this many basis columns in use."""
    m, sites = columns + plan.fixed.shape[1], plan.site_count
    single = sum(basis.capacity for basis in plan.bases if len(basis.sizes) == 1)
    nodes = single * columns / max(plan.basis_columns, 1)
    basis = m**3 / 2 + 200 * m**2 + 3 * nodes**3
    basis += 20 * plan.moving.size * sites**2
    return basis + sites**3 / 3 + sites**2 * (m + 100) + sites * m**2


def most_operations(plan: Plan) -> float:
    return operations(plan, sum(map(_columns_used, plan.bases)))


def _columns_used(basis: Basis) -> float:
    """The degrees kept fill about an orthant of a ball, not the whole box."""
    d = len(basis.sizes)
    return basis.capacity * (1 if d == 1 else 0.6 * pi / factorial(d) / 2)


def _too_large(plan: Plan) -> bool:
    return plan.site_count > MOST_SITES or plan.basis_columns > MOST_COLUMNS


def _refusal(plan: Plan) -> str:
    if plan.site_count > MOST_SITES:
        labels = ", ".join(process.label for process in plan.dense)
        size = f"a dense covariance over {plan.site_count:,} distinct inputs for {labels}"
        side = plan.site_count
    else:
        size, side = f"{plan.basis_columns:,} basis functions", plan.basis_columns
    return (
        f"This model needs {size}, which is {8e-9 * side**2:.1f} GB for each of several matrices; "
        f"the limits are {MOST_SITES:,} distinct inputs and {MOST_COLUMNS:,} basis functions. "
        "Use solver='auto' with the 'se' kernel on up to three inputs a term, round the inputs "
        "so that more of them tie, or fit a sample of the rows."
    )
