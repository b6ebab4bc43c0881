"""A point estimate: the plan that it needs, and the Gaussian posterior that it stands for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpreg.marginal.ascent import Peak
from gpreg.marginal.base import Marginal
from gpreg.marginal.criterion import Criterion
from gpreg.posterior.nugget import with_hidden_noise
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.posterior import Posterior
from gpreg.posterior.spread import baseline_spread, coefficient_root, predictor_at, root_of
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import Planner
from gpreg.solvers.refine import refine

HEADROOM = 1.5
WORTH_A_NOTE = 1e-3
ESTIMATED = (
    "The random effects are too many to factorise, so the log-likelihood is an estimate. Its "
    "standard error is {:.1g}, and that of AIC and BIC is twice as much."
)


@dataclass(frozen=True)
class Estimate:
    criterion: Criterion
    peak: Peak

    @property
    def plan(self) -> Plan:
        return self.criterion.plan

    def marginal(self) -> Marginal:
        """At the peak, wherever the criterion has been since."""
        self.criterion(self.peak.theta)
        return self.criterion.marginal

    def revalued(self) -> Estimate:
        """With the criterion's own value at the peak."""
        return replace(self, peak=replace(self.peak, value=self.criterion(self.peak.theta)))

    def refined(self, planner: Planner, improve: Callable[[Estimate], Estimate]) -> Estimate:
        """Improved again under a larger plan, for as long as the plan falls short at the peak."""

        def unmet(estimate: Estimate) -> Demand | None:
            marginal = estimate.marginal()
            demand = marginal.demand(HEADROOM)
            short = marginal.solver.too_small or estimate.plan.is_outgrown(demand)
            return demand if short else None

        def again(old: Estimate, plan: Plan) -> Estimate:
            return improve(old._under(plan.in_place_of(old.plan)))

        return refine(planner, self, unmet, again)

    def sharpened(self, improve: Callable[[Estimate], Estimate]) -> Estimate:
        """Improved again, if whatever its structure estimates was good enough only to search."""
        structure = self.plan.structure
        if structure and (sharper := structure.sharpened(self.marginal().solver)) is not structure:
            return improve(self._under(replace(self.plan, structure=sharper)))
        return self

    def _under(self, plan: Plan) -> Estimate:
        return Estimate(Criterion(self.criterion.problem, plan, self.criterion.method), self.peak)

    def with_nugget_as_noise(self) -> Estimate:
        problem, found = self.criterion.problem, self.marginal().values
        (values,) = with_hidden_noise(problem, self.plan, found[None])
        if np.array_equal(values, found):
            return self
        moved = replace(self, peak=replace(self.peak, theta=problem.space.theta(values)))
        return moved._under(replace(self.plan, nugget=0.0)).revalued()

    def posterior(self, remarks: tuple[str, ...], original: Optimum | None = None) -> Posterior:
        criterion, peak, plan, marginal = self.criterion, self.peak, self.plan, self.marginal()
        problem, method, linear = criterion.problem, criterion.method, criterion.problem.linear
        coefficients, split = criterion.coefficients(), plan.basis_columns
        gamma = coefficients[split:]
        llf = peak.value - criterion.log_prior(peak.theta)
        if method == "map":
            augmented = np.append(gamma, -1)
            llf = marginal.at(marginal.values, marginal.offset)
            llf += 0 if criterion.held else augmented @ plan.fixed_prior @ augmented / 2
        elif method == "reml":
            llf -= np.log(linear.scales).sum()  # the flat prior is on β, not γ
        remarks += (ESTIMATED.format(marginal.error),) if marginal.error > WORTH_A_NOTE else ()

        response = (
            marginal.response
            - marginal.offset
            + (plan.stacked_fixed @ gamma if criterion.held else 0)
        )
        solver = marginal.solver
        if criterion.held and gamma.size:
            solver = plan.compile()
            solver.rows.observe(marginal.weights, response)
            solver.condition(marginal.values)
        root, values = coefficient_root(plan, solver), linear.report(marginal.values, gamma)
        reported_root = linear.report_change(np.zeros((len(root), values.size)), root[:, split:])
        of_family = []
        if (latent := marginal.latent_root(solver)).size:
            of_family.append(own := baseline_spread(marginal, plan, solver, latent))
            followed = linear.report_change(latent, own.coefficients[:, split:])
            reported_root = np.vstack([reported_root, followed])
        optimum = Optimum(
            problem, replace(plan), method, peak, values, float(llf), reported_root, original
        )
        shapes = problem.space.free[problem.kinds[problem.space.free] == "family"]
        if problem.family.timed and shapes.size:
            of_family.append(baseline_spread(marginal, plan, solver, root_of(optimum, shapes)))
        predictor = predictor_at(
            optimum, plan, solver, marginal.weights, response, values, coefficients, root, of_family
        )
        return Posterior(problem, method, predictor, optimum=optimum, remarks=remarks)
