"""gpreg through its public call, with default settings on one core."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from statistics import median
from typing import Any

import pandas as pd

import gpreg
from benchmarks.measure import Run, prediction_errors, timed
from benchmarks.models import FORMULAS, MODELS
from benchmarks.reference import by_chain, score_draws
from benchmarks.workloads import Split, sparse_beta

Calls = dict[str, Callable[[Any], object]]

FEW_ROWS = 100  # for a throwaway fit


def follow_ups(new: pd.DataFrame) -> Calls:
    """What a user does next with any fit."""
    return {
        "predict": methodcaller("predict", new),
        "summary": lambda fit: str(fit.summary()),
        "plot": methodcaller("plot"),
    }


def time_fits(
    fit: Callable[..., Any], data: pd.DataFrame, calls: Calls, seeds: range, rows: int = FEW_ROWS
) -> Iterator[tuple[Any, Run]]:
    """Time each call on a fit of its own, so that none gains from what another has cached."""
    with warnings.catch_warnings(action="ignore"):
        throwaway = fit(data.sample(rows, random_state=0), seed=0)  # pays for imports
        for call in calls.values():
            call(throwaway)
    for seed in seeds:
        run, fit_seconds = {}, []
        for name, call in calls.items():
            result, seconds = timed(fit, data, seed=seed)
            fit_seconds.append(seconds)
            run[name] = timed(call, result)[1]
        yield result, run | {"seconds": median(fit_seconds)}


def sample(workload: str, data: pd.DataFrame, seeds: range) -> Iterator[Run]:
    formula, priors = MODELS[workload]
    fit = partial(gpreg.fit, formula, priors=priors, n_jobs=1)
    for result, run in time_fits(fit, data, follow_ups(data) | {"dic": methodcaller("dic")}, seeds):
        if len(result.imputed):
            run["imputed_rhat"] = result.imputed["rhat"].max(skipna=False)
        yield run | score_draws(workload, by_chain(result.draws))


def select(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    """The ESS is the model size's."""
    from arviz_stats.base import array_stats

    fit = partial(gpreg.fit, FORMULAS[workload], n_jobs=1)
    for result, run in time_fits(fit, data[0], follow_ups(data[1]), seeds, len(data[0])):
        sizes = result.draws["model_size"].unstack().to_numpy()
        chosen = result.inclusion.to_numpy() > 0.5
        active = sparse_beta(chosen.size) != 0
        f_measure = 2 * (chosen & active).sum() / (chosen.sum() + active.sum())
        yield run | {"ess": array_stats.ess(sizes, method="bulk"), "f_measure": f_measure}


def maximise(
    workload: str, data: Split, seeds: range, **calls: Callable[[Any], object]
) -> Iterator[Run]:
    train, test = data
    fit = partial(gpreg.fit, FORMULAS[workload], method="ml", n_jobs=1)
    for result, run in time_fits(fit, train, follow_ups(test) | calls, seeds):
        linear = result.predict(test, which="linear")
        yield run | {"loglik": result.llf} | prediction_errors(test, linear)


def maximise_with_sds(workload: str, data: Split, seeds: range) -> Iterator[Run]:
    def predictive_sd(fit: gpreg.Results) -> pd.Series:
        return fit.get_prediction(data[1]).summary_frame()["mean_se"]

    return maximise(workload, data, seeds, predictive_sd=predictive_sd)
