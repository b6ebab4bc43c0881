"""What `features` and `large` measure, each in a process that `isolated.run` starts."""

import warnings
from collections.abc import Iterator
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import gpreg
from benchmarks import simulated
from benchmarks.isolated import Figures
from benchmarks.measure import timed
from benchmarks.with_gpreg import follow_ups
from gpreg.results.terms.effects import effect_labels

LENGTHSCALES = (0.002, 0.02, 0.2, 2, 100)  # the inputs' range is 1


def pay_for_imports() -> None:
    data = simulated.additive(50, 0)
    with warnings.catch_warnings(action="ignore"):
        fit = gpreg.fit("y ~ gp(x1)", data, draws=50, seed=0)
        for call in follow_ups(data).values():
            call(fit)
        fit.loo()


def describe(fit: gpreg.Results) -> Figures:
    return {"solver": fit.posterior.solver, "converged": fit.posterior.trouble() is None}


def feature(formula: str, rows: int, seed: int, options: dict[str, Any]) -> Iterator[Figures]:
    """CPU seconds. A prior given as a list is a scipy.stats name and its arguments."""
    data = simulated.everything(rows, seed)
    if isinstance(options.get("priors"), dict):
        options["priors"] = {
            name: getattr(stats, prior[0])(*prior[1:]) if isinstance(prior, list) else prior
            for name, prior in options["priors"].items()
        }
    pay_for_imports()
    fit, seconds = timed(gpreg.fit, formula, data, seed=seed, n_jobs=1, **options)
    yield {"fit": seconds} | describe(fit)
    calls = {"summary": lambda: str(fit.summary()), "predict": lambda: fit.predict(data)}
    if labels := effect_labels(fit.posterior.design):
        calls["effect"] = lambda: fit.effect(labels[0])
    calls["plot"] = fit.plot
    if fit.posterior.method == "mcmc":
        calls |= {"dic": fit.dic, "loo": fit.loo}
    for name, call in calls.items():
        yield {name: timed(call)[1]}


def large_fit(formula: str, rows: int, seed: int, method: str) -> Iterator[Figures]:
    """Wall-clock seconds, with default settings."""
    data = simulated.additive(rows, seed)
    pay_for_imports()
    start = perf_counter()
    fit = gpreg.fit(formula, data, method=method, seed=seed)
    yield {"fit": perf_counter() - start} | describe(fit)
    for name, call in {"predict": lambda: fit.predict(data), "loo": fit.loo}.items():
        start = perf_counter()
        call()
        yield {name: perf_counter() - start}


def cores(formula: str, rows: int, seed: int) -> Iterator[Figures]:
    """The median wall-clock seconds of three fits on one core and three on two, in turns."""
    data = simulated.additive(rows, seed)
    pay_for_imports()
    seconds: dict[int, list[float]] = {1: [], 2: []}
    for n_jobs in (1, 2) * 3:
        start = perf_counter()
        gpreg.fit(formula, data, seed=seed, n_jobs=n_jobs)
        seconds[n_jobs].append(perf_counter() - start)
    yield {"one": median(seconds[1]), "two": median(seconds[2])}


def medians(formula: str, rows: int, seed: int) -> Iterator[Figures]:
    """The worst shift of a posterior median or a prediction from the dense solver's, in its sds.

    Beside it is the Monte Carlo error of that difference of medians, 1.25/√ESS from each fit.
    """
    data, new = simulated.everything(rows, seed), simulated.everything(200, seed + 1)
    auto, dense = (gpreg.fit(formula, data, solver=each, seed=seed) for each in ("auto", "dense"))
    shifts = ((auto.params - dense.params) / dense.bse).abs().dropna()
    sizes = [fit.posterior.convergence.ess_bulk[fit.posterior.reported] for fit in (auto, dense)]
    errors = pd.Series(1.25 * np.sqrt(np.sum(np.reciprocal(sizes), axis=0)), auto.params.index)
    ours, exact = (fit.get_prediction(new).summary_frame() for fit in (auto, dense))
    worst = (shifts - 2 * errors).idxmax()
    moved = np.abs(((ours["mean"] - exact["mean"]) / exact["mean_se"]).to_numpy()).max()
    yield describe(auto) | {"shift": shifts[worst], "error": errors[worst], "prediction": moved}


def accuracy(kernel: str, inputs: int, rows: int, seed: int) -> Iterator[Figures]:
    """At each length-scale, the worst shift of a mean or an sd, in dense posterior sds."""
    data, rng = simulated.additive(rows, seed), np.random.default_rng([seed, 2])
    term = f"gp({'x1' if inputs == 1 else 'x1, x2, ard=False'}, kernel='{kernel}', name='g')"
    for lengthscale in LENGTHSCALES:
        beyond = np.append(lengthscale * np.array([0.1, 0.5, 1, 3]), [0.01, 0.1, 1, 1000])
        x1 = np.concatenate([rng.uniform(size=200), -beyond, 1 + beyond])
        new = pd.DataFrame({"x1": x1, "x2": rng.uniform(size=x1.size), "z": 0.0})
        priors = {"g.lengthscale": lengthscale, "g.sd": 1, "sigma": 0.5}
        auto, dense = (
            gpreg.fit(f"y ~ z + {term}", data, method="reml", priors=priors, solver=solver)
            for solver in ("auto", "dense")
        )
        ours, exact = (fit.get_prediction(new).summary_frame() for fit in (auto, dense))
        shifts = (ours - exact)[["mean", "mean_se"]].abs().div(exact["mean_se"], axis=0).to_numpy()
        inside, outside = shifts[:200].max(), shifts[200:].max()
        yield {f"{lengthscale:g}": [auto.posterior.solver, inside, outside]}
