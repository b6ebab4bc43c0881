"""Take further rows into a fit, while θ keeps its estimate or its draws."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from gpreg._cython.mcmc.theta_moves import ThetaPath
from gpreg._types import Floats
from gpreg.design import Design
from gpreg.errors import DataError
from gpreg.marginal.ascent import ascend
from gpreg.marginal.criterion import Criterion
from gpreg.marginal.likelihood import marginal_for
from gpreg.mcmc import sampler
from gpreg.mcmc.chains import Phase, Position, Trace
from gpreg.mcmc.draws import PooledDraws, component_count
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.target import TargetSpec
from gpreg.mcmc.updates.registry import updates_for
from gpreg.optimise.estimate import HEADROOM, Estimate
from gpreg.parallel import Monitor, blas_threads
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.posterior import Posterior
from gpreg.problem.problem import Problem
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import signal_to_noise

# At each θ, for a latent η to forget the last one; and for missing values, which a curve can hold
# in place for several sweeps.
SWEEPS, IMPUTING_SWEEPS = 3, 12
SETTLING = 10  # draws of θ that a chain passes through before it records
ADAPTING = (30, 80)  # draws of θ in each round of fitting the surrogate
IMPOSSIBLE = "The observed rows are impossible at the fitted parameters. Refit with them instead."


def condition(posterior: Posterior, observed: Any) -> Posterior:
    posterior.design.spec.require("condition")
    design = posterior.design.extended(observed)
    with blas_threads(1):
        problem = posterior.problem.extended(design)
        if posterior.optimum:
            updated = _at_estimates(posterior, posterior.optimum, problem)
        else:
            updated = _along_draws(posterior, problem)
    remarks = (*posterior.remarks, _remark(posterior, design))
    return replace(
        updated, method=posterior.method, remarks=remarks, plain_reports=posterior.plain_reports
    )


def _remark(posterior: Posterior, design: Design) -> str:
    def count(number: int, noun: str) -> str:
        return f"{number:,} {noun}{'s' * (number != 1)}"

    before = posterior.design
    added = {
        new.group.name: len(new.group.levels) - len(old.group.levels)
        for old, new in zip(before.gps, design.gps, strict=True)
        if old.group and new.group
    }
    parts = [count(len(design.rows) - len(before.rows), "further row")]
    parts += [f"{count(number, 'new level')} of {name}" for name, number in added.items() if number]
    kept = "estimates" if posterior.optimum else "draws"
    return f"Conditioned on {', with '.join(parts)}. The hyperparameters keep the fit's {kept}."


def _signal_to_noise(posterior: Posterior, problem: Problem, values: Floats) -> float:
    """Taking the further rows to be as precise, for their weights, as those before."""
    growth = problem.response.weights.sum() / posterior.problem.response.weights.sum()
    totals = [np.median(posterior.fit.precisions(k)) for k in range(problem.predictors)]
    return float(signal_to_noise(problem.processes, values, growth, totals))


class _GivenTheta:
    """A criterion as a function of the fixed effects that it holds, which come after `kept`."""

    def __init__(self, criterion: Criterion, kept: Floats) -> None:
        self.criterion, self.kept = criterion, kept

    def __call__(self, theta: Floats) -> float:
        return self.criterion(np.append(self.kept, theta))

    def gradient(self) -> Floats:
        return self.criterion.gradient()[self.kept.size :]


def _at_estimates(posterior: Posterior, optimum: Optimum, problem: Problem) -> Posterior:
    if problem.missing.any():
        raise DataError(
            f"A fit by method={optimum.method!r} cannot impute the missing values in the observed "
            "rows. Leave those rows out, or fit with method='mcmc'."
        )
    old, peak, size = optimum.plan, optimum.peak, problem.space.free.size
    theta = peak.theta[:size]
    values, planner = problem.space.values(theta), problem.planner(old.tolerance, draws=False)
    plan = planner.plan(Demand(values, _signal_to_noise(posterior, problem, values), HEADROOM))

    def climb(start: Estimate) -> Estimate:
        given, gamma = _GivenTheta(start.criterion, theta), start.peak.theta[size:]
        if given(gamma) == -np.inf:
            raise DataError(IMPOSSIBLE)
        top = ascend(given, gamma, peak.covariance[size:, size:], 1e-8)
        end = replace(peak, theta=np.append(theta, top.theta), value=top.value)
        return replace(start, peak=end)

    start = Estimate(Criterion(problem, plan.in_place_of(old), optimum.method), peak)
    best = climb(start).refined(planner, climb).sharpened(climb)
    return best.posterior((), optimum.original or optimum)


def _along_draws(posterior: Posterior, problem: Problem) -> Posterior:
    """One chain passes through the draws of θ: all of them if each is cheap, else evenly spaced."""
    assert posterior.draws is not None and posterior.convergence
    plan, whole = _plan_for_draws(posterior, problem, np.concatenate(posterior.draws)), problem
    for each in posterior.unknowns:  # the chain starts from these, and keeps their labels
        problem = each.typical(problem)
        plan = problem.adopt(plan)
    chains, length, _ = posterior.draws.shape
    exact = problem.family.conjugate and not problem.columns_move
    stride = (
        1
        if exact and not plan.structure
        else ceil(chains * length / min(component_count(plan), 500))
    )
    path = _thetas(problem, np.concatenate(posterior.draws[:, ::stride]))

    position = Position(np.random.default_rng(0), path[0])
    if problem.family.conjugate:
        spec = _target(problem, plan, Surrogate.exact(problem))
    else:
        spec, position = _adapted(problem, plan, path, position)
    pool = PooledDraws(spec, [_follow(spec, path, position, adapting=False)])
    draws, imputed = (
        each.reshape(chains, len(path) // chains, each.shape[2])
        for each in (pool.draws, pool.imputed)
    )
    checks = posterior.convergence
    checks = replace(
        checks, ess_bulk=np.minimum(checks.ess_bulk, len(path)), thin=checks.thin * stride
    )
    pairs = zip(pool.unknowns, posterior.unknowns, strict=True)
    unknowns = tuple(replace(new, rhat=old.rhat) for new, old in pairs)
    model = pool.predictor(whole)
    return Posterior(whole, "mcmc", model, draws, imputed, checks, unknowns=unknowns)


def _thetas(problem: Problem, values: Floats) -> Floats:
    """θ from reported values, whose cutpoints may have absorbed the centring of the columns."""
    values, linear = values.copy(), problem.linear
    values[:, linear.moved_cutpoints] -= linear.centring(values)[:, None]
    return problem.space.theta(values)


def _plan_for_draws(posterior: Posterior, problem: Problem, values: Floats) -> Plan:
    """It resolves as many of the draws' length-scales as a sampler's plan must."""
    ratio = _signal_to_noise(posterior, problem, np.median(values, axis=0))
    demand, old = sampler.demand_of_draws(problem, values, ratio), posterior.fit.plan
    return replace(problem.planner(old.tolerance).plan(demand), nugget=old.nugget)


def _adapted(
    problem: Problem, plan: Plan, path: Floats, position: Position
) -> tuple[TargetSpec, Position]:
    """Fit a surrogate at η's mode, and then to short runs, which also tune the step size."""
    marginal = marginal_for(problem, plan, integrate=True)
    if marginal(np.median(path, axis=0)) == -np.inf:
        raise DataError(IMPOSSIBLE)
    mode = marginal.offset + marginal.solver.mean()[0]
    some = [path[np.arange(count) * len(path) // count] for count in ADAPTING]
    etas = np.tile(mode, (len(some[0]), 1))
    surrogate = Surrogate.fitted(problem, problem.space.values(some[0]), etas)
    for thetas in some:
        trace = _follow(_target(problem, plan, surrogate), thetas, position, adapting=True)
        values, position = problem.space.values(trace.draws["thetas"]), trace.end
        surrogate = Surrogate.fitted(problem, values, trace.draws["etas"])
    return _target(problem, plan, surrogate), position


def _target(problem: Problem, plan: Plan, surrogate: Surrogate) -> TargetSpec:
    """Without any update that would move θ off its path."""
    updates, _ = updates_for(problem, plan.tolerance)
    held = (update.holding_theta() for update in updates)
    return TargetSpec(problem, plan, surrogate, list(filter(None, held)))


def _follow(spec: TargetSpec, path: Floats, position: Position, adapting: bool) -> Trace:
    nearby = Proposal.at_modes(path[:1], 1e-2 * np.eye(path.shape[1])[None], np.zeros(1))
    sweeps = 1 if adapting else IMPUTING_SWEEPS if spec.problem.covariates else SWEEPS
    moves = partial(ThetaPath, path=path)
    return Phase(spec, moves, nearby, Monitor(), adapting, SETTLING, len(path), sweeps, 1)(position)
