"""The entry point: a formula and data become a model, and a model becomes results."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from gpreg._memory import require_room_for_draws
from gpreg._types import Seed
from gpreg.design import build_design
from gpreg.errors import ConvergenceWarning, FormulaError, check_count, suggest, warn
from gpreg.families import WRAPPERS
from gpreg.formula.spec import Spec
from gpreg.mcmc.crossed.choice import first_plan
from gpreg.mcmc.sampler import Settings, sample
from gpreg.mcmc.updates.registry import sampled_form
from gpreg.optimise.gcv import minimise_gcv
from gpreg.optimise.maximum import optimise
from gpreg.optimise.penalised.fitting import fit_penalised, fit_wide, penalised_term, wide_term
from gpreg.parallel import Monitor, blas_threads, cores_allowed, count_jobs
from gpreg.posterior.posterior import Posterior
from gpreg.problem.prior_draws import draw_parameters, draw_responses
from gpreg.problem.problem import Priors, Problem
from gpreg.results import Results
from gpreg.results.notebook import display
from gpreg.results.terms.subjects import group_counts
from gpreg.terms.registry import parse

METHODS = ("mcmc", "map", "ml", "reml", "gcv")
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _explains_family(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Answer the `family=` and `link=` of R's glm(), without adding them to the signature."""

    @wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        if "family" in options or "link" in options:
            calls = (f"{name}({', '.join(['y', *own.extras])})" for name, own in WRAPPERS.items())
            raise TypeError(
                "gpreg takes no family= or link=. Write them around the response, as in "
                f"\"binary(y, link='probit') ~ gp(x)\". The families are {', '.join(calls)}; "
                "a bare y is Gaussian."
            )
        return function(*arguments, **options)

    return checked


class Model:
    """A formula checked against its data, ready to fit.

    Parameters
    ----------
    formula
        Such as ``"y ~ z + gp(x)"`` or ``"ordinal(y) ~ gp(x1, x2)"``.
    data
        A pandas or polars frame, or a dict of columns. It is never modified.
    priors
        None for defaults that follow the data's units, ``"reference"``, or a dict from parameter
        names to frozen ``scipy.stats`` distributions or to numbers, which fix them.
    missing
        What to do about missing covariates: ``"impute"``, ``"drop"`` or ``"raise"``.
    weights
        A column of precisions for a Gaussian response, or of frequencies for any other.
    solver
        ``"auto"``, ``"basis"``, ``"dense"``, ``"blocks"``, ``"state_space"``, ``"banded"`` or
        ``"vecchia"``.
    context
        Your own functions and constants, for use in the formula.
    """

    @_explains_family
    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        priors: Priors = None,
        missing: str = "impute",
        weights: str | None = None,
        solver: str = "auto",
        context: Mapping[str, Any] | None = None,
    ) -> None:
        spec = parse(formula, context)
        design = build_design(spec, data, missing=missing, weights=weights, context=context)
        with blas_threads(1):
            self._problem = Problem.of(design, priors, solver)

    @property
    def spec(self) -> Spec:
        """The immutable specification that the formula parsed to."""
        return self._problem.design.spec

    def __repr__(self) -> str:
        priors = [f"  {name}: {text}" for name, text in self._problem.prior_text().items()]
        if len(priors) > 40:
            priors[20:-10] = [f"  ... {len(priors) - 30:,} more"]
        return "\n".join([self._overview(), "Priors:", *priors])

    def _repr_html_(self) -> str:
        return display(self._overview(), pd.DataFrame({"prior": self._problem.prior_text()}))

    def _overview(self) -> str:
        problem = self._problem
        design, response = problem.design, problem.design.response
        terms, sampled = design.term_labels, sampled_form(problem, 1e-2)
        lines = [
            f"gpreg model: {self.spec.formula}",
            f"Response: {response.name} ({response.family.name}, {response.link} link)",
            f"Rows: {len(design.rows):,}",
            *([f"Groups: {group_counts(design)}"] if design.encoder.ids else []),
            f"Terms: {', '.join(terms[:20]) or 'none'}{', ...' if len(terms) > 20 else ''}",
            f"Solver: {problem.solver}, starting with "
            f"{first_plan(sampled, 1e-2).beside(sampled.drawn)}",
        ]
        return "\n".join(lines)

    def fit(
        self,
        method: str | None = None,
        *,
        draws: int = 1000,
        warmup: int | None = None,
        chains: int = 4,
        seed: Seed = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Results:
        """Sample the posterior, or find a point estimate.

        Parameters
        ----------
        method
            ``"mcmc"`` (the default); ``"map"``, ``"ml"`` or ``"reml"``, which use Laplace's method
            for a response that is not Gaussian; or ``"gcv"``, for one that is. A formula with a
            penalty needs none.
        draws, warmup, chains
            The draws kept from each chain, and the iterations before them. Chains that mix slowly
            make more iterations for each draw by themselves.
        seed
            On one machine the draws depend on nothing else. A generator is used through its
            state, which advances.
        n_jobs
            Cores in total, BLAS included. The default is all of them, and so is -1; -2 leaves one
            free, as in joblib.
        progress
            Whether to show a bar. By default a long fit on a terminal or in a notebook does.
            Unless it is False, a fit that will take over ten minutes also warns at its start.
        """
        if method is not None and method not in METHODS:
            raise FormulaError(f"Unknown method {method!r}. {suggest(method, METHODS)}")
        check_count("draws", draws, 1)
        check_count("chains", chains, 1)
        check_count("warmup", 0 if warmup is None else warmup, 0)
        n_jobs = count_jobs(n_jobs)
        if method not in (None, "mcmc") or penalised_term(self.spec):
            self.spec.require("optimise")
        if term := penalised_term(self.spec):
            rng = np.random.default_rng(0 if seed is None else seed)
            with blas_threads(1), Monitor(progress):
                posterior = fit_penalised(self._problem, term, method, rng, n_jobs)
        elif method is None or method == "mcmc":
            with blas_threads(1):
                settings = Settings(draws, warmup, chains, seed, n_jobs, progress)
                posterior = sample(self._problem, settings)
        else:
            threads = cores_allowed(n_jobs) if len(self._problem.design.rows) > 1000 else 1
            with blas_threads(threads), Monitor(progress):
                posterior = _point_estimate(self._problem, method)
        if trouble := posterior.trouble():
            warn(trouble, ConvergenceWarning)
        return Results(posterior)

    def sample_prior(self, draws: int = 200, seed: Seed = None) -> pd.DataFrame:
        """Responses drawn from the prior, as draws × rows.

        A flat prior has no draws, so such a coefficient is drawn from a normal on the data's scale.
        """
        check_count("draws", draws, 1)
        rng, design = np.random.default_rng(seed), self._problem.design
        require_room_for_draws(draws, len(design.rows))
        values = draw_parameters(self._problem, rng, draws, stand_ins=True)
        for slot in np.flatnonzero(np.isnan(values[0]) & (self._problem.kinds != "covariate")):
            name = self._problem.parameters[slot].name
            raise FormulaError(f"The prior of {name} is improper, so it cannot be sampled.")
        return design.response.frame(draw_responses(self._problem, values, rng), design.index)


@_explains_family
def fit(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    priors: Priors = None,
    missing: str = "impute",
    weights: str | None = None,
    solver: str = "auto",
    context: Mapping[str, Any] | None = None,
    draws: int = 1000,
    warmup: int | None = None,
    chains: int = 4,
    seed: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Results:
    """Build a :class:`Model` and call :meth:`Model.fit`. It takes the options of both."""
    model = Model(
        formula, data, priors=priors, missing=missing, weights=weights, solver=solver,
        context=context,
    )  # fmt: skip
    return model.fit(
        method, draws=draws, warmup=warmup, chains=chains, seed=seed, n_jobs=n_jobs,
        progress=progress,
    )  # fmt: skip


def _point_estimate(problem: Problem, method: str) -> Posterior:
    if method == "gcv":
        return minimise_gcv(problem)
    if method != "map" and problem.predictors == 1 and (term := wide_term(problem)):
        return fit_wide(problem, term, method)
    return optimise(problem, method)
