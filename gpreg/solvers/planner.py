"""Choose the cheapest plan that is accurate over the parameters in play."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import NamedTuple

from gpreg._types import Floats
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.solvers.bases.base import Basis, Candidate
from gpreg.solvers.demand import MANY_EVALUATIONS, Demand
from gpreg.solvers.eligible import for_structure, own_effects
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import Process
from gpreg.solvers.registry import BASES, SOLVERS, STRUCTURES
from gpreg.solvers.structures.base import MOST_BYTES, Request, Structure

AFFORDABLE = 3e12  # operations, or about a minute: within that no fit turns to an approximation
ROW_PASSES = 20  # operations for each cell of Φ, where every θ needs the rows
APPROXIMATION_GAIN = 4  # over a dense matrix, which an exact plan need only match
WORTH_REPLANNING = 1e7  # operations for one θ


class _Costed(NamedTuple):
    plan: Plan
    operations: float  # for one θ
    setup: float

    def total(self, evaluations: int) -> float:
        return self.setup + evaluations * self.operations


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
    held: frozenset[int] = field(default=frozenset(), kw_only=True)  # slots known not to vary
    fixed_counts: tuple[int, ...] = field(default=(), kw_only=True)  # as in `Plan`
    # A term whose inputs can be switched off. It gets no basis, which is tied to a set of inputs.
    switchable: str | None = field(default=None, kw_only=True)
    draws: bool = field(default=True, kw_only=True)  # whether its solvers will be asked to draw
    _structures: dict[object, Structure] = field(default_factory=dict, init=False, repr=False)
    _built: dict[object, Basis] = field(default_factory=dict, init=False, repr=False)
    _settled: list[Structure] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise FormulaError(f"Unknown solver {self.solver!r}. {suggest(self.solver, SOLVERS)}")

    def plan(self, demand: Demand, outgrown: Plan | None = None) -> Plan:
        """The cheapest plan for the demand. Those bases of `outgrown` that fall short grow."""
        return self.build(self.draft(demand, outgrown))

    def exact_plan(self, demand: Demand, most_operations: float = inf) -> Plan | None:
        """The cheapest that needs no check, if it fits in memory and takes no more for one θ."""
        with suppress(DataError, FormulaError):
            plan = self.draft(demand, approximate=False)
            if plan.has_exact_structure and plan.typical_operations(demand) <= most_operations:
                return self.build(plan)
        return None

    def draft(self, demand: Demand, outgrown: Plan | None = None, approximate: bool = True) -> Plan:
        """The cheapest, with only its size and cost known until it is built."""
        options = self._bases(demand, outgrown)
        bases = {label: own[0] for label, own in options.items()}
        request = self._request(demand, bases)
        if len(apart := {each.predictor: each.label for each in request.required}) > 1:
            raise DataError(
                f"{' and '.join(apart.values())} are too rough, or have too many inputs, for a "
                "basis, and only one linear predictor can have such terms. Use the default kernel "
                "on up to three inputs in the others, or round their inputs so that more tie."
            )
        structures: list[Structure | None] = [*self._candidates(request, exact=True)]
        bases_allowed = self.solver in ("auto", "basis")
        if (bases_allowed and not request.required) or (self.solver == "dense" and not structures):
            structures.insert(0, None)
        plans = [self._costed(each, bases, demand) for each in structures]
        others = self._settled
        totals = (each.total(self.evaluations) for each in self._within_memory(plans))
        if approximate and not others and min(totals, default=inf) > AFFORDABLE:
            others = self._candidates(request, exact=False)
        plans += [self._costed(each, bases, demand) for each in others]
        if fitting := self._within_memory(plans):
            best = min(fitting, key=lambda each: each.total(self._uses(demand)))
            return self._with_best_bases(best, options, demand)
        if not plans and self.solver == "auto":  # all that is left is too large to be a candidate
            return replace(self, solver="dense").draft(demand)
        if not plans:
            raise FormulaError(
                f"solver={self.solver!r} cannot represent this model: it needs "
                f"{SOLVERS[self.solver]}. Use solver='auto'."
            )
        smallest = min((each.plan for each in plans), key=self._bytes)
        remedy = (
            "Use solver='auto' with at most one term that is rough or has over three inputs, "
            "round the inputs so that more of them tie, or fit fewer rows."
        )
        effects = (own for own in smallest.bases if own.process.layout.effects is not None)
        if 2 * sum(own.capacity for own in effects) > smallest.width:
            remedy = (
                "Crossed random effects this large need solver='auto'. In several linear "
                "predictors, or beside a penalty or a gp() that is rough or has groups, they also "
                "need method='mcmc'. After MCMC, refit in place of condition()."
            )
        raise DataError(
            f"This model needs {self._bytes(smallest) / 1e9:,.1f} GB, as {smallest}, and the "
            f"limit is {MOST_BYTES / 1e9:g} GB. {remedy}"
        )

    def cheaper(self, plan: Plan, demand: Demand) -> Plan | None:
        """An exact plan that is well worth changing to, now that the demand is better known."""
        cost = plan.typical_operations(demand)
        return self.exact_plan(demand, cost * 2 / 3) if cost > WORTH_REPLANNING else None

    def approximation_for(self, plan: Plan, demand: Demand) -> Structure | None:
        """One that might spare a long run the plan's exact structure, should it pass its check."""
        if self.evaluations < MANY_EVALUATIONS or not plan.structure:
            return None
        cost, of_run = (
            plan.typical_operations(demand),
            replace(demand, evaluations=self.evaluations),
        )
        if self.exact_plan(of_run, cost / APPROXIMATION_GAIN):
            return None
        if any(each.multiplier_moves for each in self.processes):
            return None
        held = list(plan.structure.processes)
        request = replace(self._request(demand, {}), processes=held, required=held)
        return next(iter(self._candidates(request, exact=False)), None)

    def settle(self, structure: Structure) -> None:
        """From now on this takes the place of any approximation."""
        self._settled[:] = [structure.on(self.processes)]

    @cached_property
    def _coverings(self) -> list[Basis]:
        expanded = (each for each in self.processes if each.term != self.switchable)
        found = (kind.covering(each) for each in expanded for kind in BASES.values())
        return [each for each in found if each and each.fixed_slots <= self.held]

    def _bases(self, demand: Demand, outgrown: Plan | None) -> dict[str, list[Candidate]]:
        """For each process that can have any, with the cheapest by itself first."""
        old = {each.process.label: each for each in outgrown.bases} if outgrown else {}
        short = {*demand.too_small, *outgrown.short_of(demand)} or set(old) if outgrown else ()
        found: dict[str, list[Candidate]] = {}
        for basis in self._coverings:
            label = basis.process.label
            same = old[label] if label in old and old[label].kind == basis.kind else None
            if label in short:
                candidate = basis.candidate(demand, self.tolerance, same)
            elif ready := same or self._resolving(label, basis.kind, demand):
                candidate = Candidate(ready, ready.typical_columns(demand, self.tolerance))
            else:
                candidate = basis.candidate(demand, self.tolerance, None)
            if candidate:
                found.setdefault(label, []).append(candidate)

        def cost(each: Candidate) -> float:
            return self._costed(None, {"": each}, demand).total(self._uses(demand))

        if self.solver == "basis":  # which asks for functions, where there are any
            found = {k: [c for c in own if not c.basis.exact] or own for k, own in found.items()}
        return {label: sorted(own, key=cost) for label, own in found.items()}

    def _with_best_bases(
        self, best: _Costed, options: dict[str, list[Candidate]], demand: Demand
    ) -> Plan:
        """A column costs more beside others than by itself, so a basis with fewer may now win."""
        chosen, uses = {label: own[0] for label, own in options.items()}, self._uses(demand)
        for label in [each.process.label for each in best.plan.bases]:
            for other in (each for each in options[label] if each.columns < chosen[label].columns):
                trial = self._costed(best.plan.structure, chosen | {label: other}, demand)
                if trial.total(uses) < best.total(uses) and self._within_memory([trial]):
                    best, chosen[label] = trial, other
        return best.plan

    def _resolving(self, label: str, kind: str, demand: Demand) -> Basis | None:
        """One that has been built already."""
        basis = self._built.get((label, kind))
        return basis if basis and basis.is_worth_keeping(demand, self.tolerance) else None

    def build(self, plan: Plan) -> Plan:
        bases = tuple(each.built() for each in plan.bases)
        for before, after in zip(plan.bases, bases, strict=True):
            if after is not before:
                self._built[after.process.label, after.kind] = after
        return replace(plan, bases=bases)

    def _request(self, demand: Demand, bases: dict[str, Candidate]) -> Request:
        free, required = for_structure(self.processes, bases)
        rest = [each for each in free if each not in required]
        free = required + sorted(rest, key=lambda each: -bases[each.label].columns)
        known = self.weights, self.processes, self._structures, self.held
        return Request(self.solver, demand, self.tolerance, free, required, *known)

    @cached_property
    def _needs_blocks(self) -> bool:
        return bool(own_effects(self.processes))

    def _candidates(self, request: Request, exact: bool) -> list[Structure]:
        return [
            candidate
            for kind in STRUCTURES.values()
            if kind.exact == exact and (kind.allows_unused_inputs or not self.switchable)
            if kind.can_draw or not self.draws
            for own in request.by_predictor()
            for candidate in kind.candidates(own)
            if not self._needs_blocks or candidate.block_starts is not None
        ]

    def _costed(
        self, structure: Structure | None, options: dict[str, Candidate], demand: Demand
    ) -> _Costed:
        held = {process.label for process in structure.processes} if structure else set()
        used = [option for label, option in options.items() if label not in held]
        bases = tuple(option.basis for option in used)
        plan = Plan(
            bases,
            structure,
            self.fixed,
            self.fixed_prior,
            self.tolerance,
            fixed_counts=self.fixed_counts,
        )
        if self.summarised and plan.site_count < len(self.fixed):
            # Among ties a nugget would pass for an effect of each site, and the noise, which the
            # ties keep above zero, does its job.
            plan = replace(plan, nugget=0.0)
        columns = sum(option.columns for option in used)
        absorbed = self.summarised and plan.absorbs and self._uses(demand) >= MANY_EVALUATIONS
        operations = plan.absorbed_operations if absorbed and self.draws else plan.operations
        typical = operations(columns)
        widest = (columns - each.columns + each.basis.expected_columns for each in used)
        cost = typical + demand.tail * sum(operations(each) - typical for each in widest)
        if not self.summarised:
            cost += ROW_PASSES * len(self.fixed) * columns
        setup = sum(each.setup for each in used)
        if structure:
            setup += structure.setup(columns + self.fixed.shape[1], plan.width, self._uses(demand))
        if len(self.processes) > 1:  # Φ'Φ, for which a lone basis has short cuts
            setup += len(self.fixed) * plan.row_entries**2
        return _Costed(plan, cost, setup)

    def _uses(self, demand: Demand) -> int:
        return max(min(self.evaluations, demand.evaluations), 1)

    def _bytes(self, plan: Plan) -> float:
        # The gradient in a wide table's parameters takes as much again.
        holds_rows = not (self.summarised and plan.condenses)
        return _bytes(plan, holds_rows) * (2 if plan.is_sparse else 1)

    def _within_memory(self, plans: list[_Costed]) -> list[_Costed]:
        return [each for each in plans if self._bytes(each.plan) <= MOST_BYTES]


def _bytes(plan: Plan, holds_rows: bool) -> float:
    rows = holds_rows * len(plan.fixed)
    numbers = (rows + 3 * plan.site_count + 3 * (plan.width + 1)) * (plan.width + 1)
    return 8 * (numbers + (plan.structure.numbers() if plan.structure else 0))


def fits_in_memory(plan: Plan, holds_rows: bool) -> bool:
    return _bytes(plan, holds_rows) <= MOST_BYTES
