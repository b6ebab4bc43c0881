"""What a fit knows, whichever method made it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design import Design
from gpreg.design.arrays import Rows
from gpreg.errors import NotAvailableError
from gpreg.families import Family
from gpreg.marginal.gaussian import GaussianMarginal
from gpreg.parallel import blas_threads
from gpreg.posterior import held_out
from gpreg.posterior.components import Spread, Unknowns
from gpreg.posterior.convergence import Convergence
from gpreg.posterior.imputations import completed_gaps
from gpreg.posterior.integration import Integrator
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.predictor import Mixture, Predictor, jointly
from gpreg.posterior.variational import categorical_predictor, variational_predictor
from gpreg.priors.parameter import Parameter
from gpreg.problem.prior_draws import draw_parameters
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.stacking import part
from gpreg.terms.drawn import DrawnCoefficients

DEVIANCE_DRAWS = 500


@dataclass(frozen=True, eq=False)
class Posterior:
    problem: Problem
    method: str
    model: Predictor | Integrator
    draws: Floats | None = None  # (chains, draws, parameters)
    imputed: Floats | None = None  # (chains, draws, missing values), gap by gap
    convergence: Convergence | None = None
    optimum: Optimum | None = None
    remarks: tuple[str, ...] = ()
    drawn: DrawnCoefficients | None = None
    plain_reports: bool = False  # as in format 1: see storage/migrations/reports.py
    unknowns: tuple[Unknowns, ...] = ()

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def family(self) -> Family:
        return self.problem.family

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.problem.parameters

    @property
    def family_slots(self) -> slice:
        return self.problem.family_slots

    @property
    def fit(self) -> Predictor:
        return self.model.fit

    @property
    def imputations(self) -> tuple[Floats, ...]:
        """For each gap: (chains, draws, rows at which it is missing)."""
        if self.imputed is None or not self.problem.covariates:
            return ()
        return tuple(np.split(self.imputed, self.problem.missing.sum(axis=0).cumsum()[:-1], axis=2))

    @property
    def reported(self) -> Integers:
        """All but the parameters that the formula itself fixes, and the levels of a baseline."""
        unpinned = [each.name not in self.problem.pinned for each in self.parameters]
        return np.flatnonzero(np.array(unpinned, bool) & (self.problem.kinds != "latent"))

    @property
    def uses_priors(self) -> bool:
        return self.method in ("mcmc", "map", "penalised")

    @property
    def prior_text(self) -> dict[str, str]:
        return self.problem.prior_text()

    @property
    def solver(self) -> str:
        return str(self.fit.plan)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.problem.notes(), *self.remarks)

    @property
    def components(self) -> int:
        return len(self.fit.values)

    @property
    def chunk_rows(self) -> int:
        """How many rows to predict at once."""
        plan = self.fit.plan
        width = plan.row_entries if plan.is_sparse else plan.width
        if plan.structure and plan.structure.queries_every_site:
            return max(4096, 10_000_000 // (width + 20))
        return int(np.clip(10_000_000 // (width + 1), 512, 4096))

    @property
    def is_glm(self) -> bool:
        """Whether it is an optimum with no process, whose estimates are plugged in as in a GLM."""
        return bool(self.optimum) and not self.problem.processes

    @property
    def has_rates(self) -> bool:
        """Whether the mean response is exp(η), which the upper tail of η can swamp."""
        logged = self.design.response.link == "log"
        return logged and not (self.family.censored or self.plain_reports)

    @property
    def withholds_intervals(self) -> bool:
        """Whether a penalty chose the inputs, which standard errors would take as given."""
        return self.method == "penalised" and not self.plain_reports

    @property
    def for_responses(self) -> Posterior:
        """The approximation from which to predict the response or its mean, as opposed to η."""
        # Where the mode allows for the log determinant, the likelihood's slopes do not balance.
        tilted = self.problem.predictors > 1 and self.family.restricted
        laplace = self.optimum and self.problem.processes and not tilted
        # A penalty's chosen inputs often separate the classes.
        separated = self.withholds_intervals and self.family.categorical and self.family.log_concave
        return self._variational if laplace and (self.has_rates or separated) else self

    @cached_property
    @blas_threads(1)
    def _variational(self) -> Posterior:
        assert self.optimum
        predictor = variational_predictor if self.has_rates else categorical_predictor
        return replace(self, model=predictor(self.optimum, self.fit))

    def thinned(self, count: int) -> Posterior:
        """Predicting from at most so many evenly spaced components."""
        return self if self.components <= count else self._taking(self.fit.evenly(count))

    def sketched(self, count: int) -> Posterior:
        """The same from whole runs of components, since each run may cost a factorisation."""
        runs = self.fit.runs
        if self.components <= count:
            return self
        wanted = ceil(count * len(runs) / self.components)
        chosen = (np.r_[runs[k * len(runs) // wanted]] for k in range(wanted))
        return self._taking(np.concatenate(list(chosen))).thinned(2 * count)

    def _taking(self, chosen: Integers) -> Posterior:
        fit = self.fit.take(chosen)
        if isinstance(self.model, Integrator):
            imputations = self.model.imputations.take(chosen)
            return replace(self, model=replace(self.model, fit=fit, imputations=imputations))
        return replace(self, model=fit)

    def condensed(self, shares: Floats) -> Posterior | None:
        """With one component, in which η has the mean and variance that it has under these shares
        of the components. None unless η is linear in their coefficients."""
        fit, eta = self.fit, self.problem.eta
        others = fit.sites or eta.offset_terms or eta.updated_terms or eta.moving_processes
        if others or fit.spread or fit is not self.model:
            return None
        linear = len(eta.linear.parameters)
        table = np.hstack([fit.values[:, :linear], fit.basis])
        root = np.sqrt(shares)[:, None] * (table - shares @ table)
        root = np.asarray(np.linalg.qr(root, "r")) if len(root) > root.shape[1] else root
        moves = np.pad(root[:, :linear], ((0, 0), (0, len(self.parameters) - linear)))
        values, basis, scales = (
            np.array([shares @ each]) for each in (fit.values, fit.basis, fit.scales)
        )
        one = replace(fit, values=values, basis=basis, scales=scales)
        return replace(self, model=replace(one, spread=Spread(moves, root[:, linear:])))

    def trouble(self) -> str | None:
        """Why the fit should not be trusted, if it did not converge."""
        if self.optimum and not self.optimum.peak.converged:
            return (
                "The optimiser stopped before it reached a maximum. The data may not determine "
                "every parameter; method='mcmc' averages over those instead."
            )
        names = [each.name for each in self.parameters]
        names += [self.drawn.names[j] for j in self.drawn.watched] if self.drawn else []
        problems = self.convergence.problems(names) if self.convergence else []
        problems += [text for each in self.unknowns for text in each.problems()]
        if problems:
            return (
                f"The chains have not converged: {' and '.join(problems)}. "
                "Ask for more draws, or simplify the model."
            )
        return None

    def prior_draws(self, rng: np.random.Generator, size: int) -> Floats:
        """NaN where the prior is improper."""
        return draw_parameters(self.problem, rng, size)

    @blas_threads(1)
    def predictor(
        self,
        rows: Rows,
        terms: Collection[str] | None = None,
        baseline: Rows | None = None,
        variance: bool = True,
    ) -> Mixture:
        """The sum of the labelled terms at each row, less its mean over the baseline's rows."""
        return self.model.mixture(rows, terms, baseline, variance)

    @blas_threads(1)
    def mean_predictor(self, rows: Rows, terms: Collection[str] | None = None) -> Floats:
        return self.model.mean(rows, terms)

    @blas_threads(1)
    def predictor_draws(
        self,
        rows: Rows,
        rng: np.random.Generator,
        size: int,
        terms: Collection[str] | None = None,
        baseline: Rows | None = None,
    ) -> tuple[Floats, Floats]:
        """Joint draws over the rows, and the family's parameters that go with each."""
        return self.model.draws(rows, rng, size, terms, baseline)

    @blas_threads(1)
    def joint_predictor(
        self, rows: Rows, terms: Collection[str] | None = None, variance: bool = True
    ) -> Mixture:
        return self.model.mixture(rows, jointly(self.problem, terms), None, variance)

    @blas_threads(1)
    def joint_draws(
        self, rows: Rows, rng: np.random.Generator, size: int, terms: Collection[str] | None = None
    ) -> tuple[Floats, Floats]:
        return self.model.draws(rows, rng, size, jointly(self.problem, terms), None)

    @blas_threads(1)
    def given_others(self, count: int | None = None) -> held_out.HeldOut:
        """A Gaussian response's exact leave-one-out log densities, at evenly spaced draws of θ."""
        model = self.model if self.problem.covariates else self._at_draws
        return held_out.given_others(model, count)

    @property
    def pointwise_stride(self) -> int:
        """The rows' log densities can be had at the first of every so many draws of a chain."""
        assert self.draws is not None
        values = self._at_draws.values
        strides = range(1, self.draws.shape[1] + 1)
        shape = len(self.draws), len(values) // len(self.draws), values.shape[1]
        return next(s for s in strides if np.array_equal(self.draws[:, ::s], values.reshape(shape)))

    @property
    def _at_draws(self) -> Predictor:
        """For what reads only the parameters, where the components have few distinct θ."""
        if self.draws is None or not self.problem.unchanging or self.fit.plan.drawn:
            return self.fit
        values = np.concatenate(self.draws)
        sigma = values[:, self.problem.family_slot("sigma")]
        unread = np.broadcast_to(np.nan, (len(values), self.fit.plan.basis_columns))
        return replace(self.fit, values=values, basis=unread, scales=sigma**-2, sites=None)

    @blas_threads(1)
    def over_gaps(
        self, reduce: Callable[[Floats], Floats], draws: int
    ) -> list[tuple[Integers, Floats]]:
        """Chunks of incomplete rows, each with `reduce` of its log densities (draws, rows)."""
        if not isinstance(self.model, Integrator):
            return []
        return [(rows, reduce(own)) for rows, own in held_out.over_gaps(self.model, draws)]

    @cached_property
    def _centre(self) -> Floats:
        draws = self.fit.values if self.draws is None else np.concatenate(self.draws)
        return self.problem.centre(draws)

    @blas_threads(1)
    def edf(self) -> dict[str, float]:
        """Each process's share of the hat matrix's trace, at the parameters' estimates."""
        return self._freedom | self._drawn_freedom

    @cached_property
    def _drawn_freedom(self) -> dict[str, float]:
        """Each term's given all the others, which counts a few of the linear terms' as well."""
        precisions = np.median(self.fit.scales) * self.fit.weights
        freedom = {}
        for basis in self.fit.plan.drawn:
            own = part(precisions, basis.process.predictor, len(self.problem.rows))
            variances = basis.moments(self._centre, own, np.zeros_like(own))[1]
            freedom[basis.process.label] = float(own @ variances)
        return freedom

    @cached_property
    def _freedom(self) -> dict[str, float]:
        plan, values = self.fit.plan.solved, self._centre
        for each in self.unknowns:
            plan = each.typical(self.fit.problem).adopt(plan)
        if self.problem.summarises(plan):
            solver = plan.compile_summarised(self.fit.weights, self.fit.problem.centred)
        else:
            solver = plan.compile()
            solver.rows.observe(self.fit.weights, np.zeros_like(self.problem.offset))
        labels = [each.label for each in plan.processes]
        if not labels or not solver.condition(values, float(np.median(self.fit.scales))):
            return dict.fromkeys(labels, np.nan)
        return Conditional(plan, solver, integrate=True).process_freedom(values)

    @blas_threads(1)
    def marginal_deviance(self) -> tuple[float, float]:
        """With the processes integrated out: its posterior mean, and its value at the medians."""
        if not self.family.conjugate:
            raise NotAvailableError(
                "dic(kind='marginal') needs a Gaussian response; use 'conditional'."
            )
        if self.fit.plan.drawn:
            raise NotAvailableError(
                f"dic(kind='marginal') cannot integrate out all the parts of {self.fit.plan}; use "
                "'conditional', or loo()."
            )
        self.design.spec.require("marginal_dic")
        fit = self._at_draws
        plan = fit.plan.without_fixed_effects()
        typical = GaussianMarginal(fit.problem, plan, integrate=False)

        def deviance(values: Floats, marginal: GaussianMarginal) -> float:
            problem = marginal.problem
            return -2 * marginal.at(values, problem.eta.total(values[None], problem.rows)[0])

        def marginal_of(component: int) -> GaussianMarginal:
            if not isinstance(self.model, Integrator):
                return typical
            gaps = completed_gaps(fit.problem, self.model.imputations.values[component])
            problem = fit.problem.completed(gaps)
            return GaussianMarginal(problem, problem.adopt(plan).without_fixed_effects(), False)

        chosen = fit.evenly(min(DEVIANCE_DRAWS, len(fit.values)))
        mean = np.mean([deviance(fit.values[k], marginal_of(k)) for k in chosen])
        return float(mean), deviance(self._centre, typical)
