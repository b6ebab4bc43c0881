"""Averages over rows: python -m benchmarks.averages coverage | cost"""

import argparse
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import gpreg
from benchmarks.measure import timed

Curve = Callable[[Any], Any]
FORMULA = "binary(y) ~ gp(x) + z + treated"
CALLS: dict[str, Callable[[gpreg.Results], pd.DataFrame]] = {
    "risk if treated": lambda fit: fit.avg_predictions(at={"treated": 1}),
    "risk difference": lambda fit: fit.avg_comparisons("treated"),
    "risk ratio": lambda fit: fit.avg_comparisons("treated", comparison="ratio"),
    "x from 1 to 3": lambda fit: fit.avg_comparisons("x", [1, 3]),
    "x + 1": lambda fit: fit.avg_comparisons("x"),
    "slope of x": lambda fit: fit.avg_slopes("x"),
}


def sine(x: Any) -> Any:
    return np.sin(1.5 * x)


def random_curve(seed: int) -> Curve:
    """Nearly a draw from a GP with an sd and a length-scale of 1, as a sum of 100 waves."""
    rng = np.random.default_rng([seed, 1])
    frequencies, phases = rng.normal(size=100), rng.uniform(0, 2 * np.pi, 100)
    return lambda x: np.cos(np.outer(x, frequencies) + phases).sum(axis=1) / np.sqrt(50)


def risk(rows: pd.DataFrame, curve: Curve) -> pd.Series:
    return expit(curve(rows.x) + 0.5 * rows.z + 0.7 * rows.treated - 0.5)


def simulated(n: int, seed: int, curve: Curve = sine) -> pd.DataFrame:
    """Treatment is confounded with both covariates."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(0, 5, n), "z": rng.normal(size=n)})
    data["treated"] = 1 * (rng.random(n) < expit(data.z + 0.4 * (data.x - 2.5)))
    return data.assign(y=1 * (rng.random(n) < risk(data, curve)))


def truths(data: pd.DataFrame, curve: Curve) -> list[float]:
    """Of `CALLS`, for these rows."""

    def average(**changes: object) -> float:
        return float(risk(data.assign(**changes), curve).mean())

    return [
        average(treated=1),
        average(treated=1) - average(treated=0),
        average(treated=1) / average(treated=0),
        average(x=3) - average(x=1),
        average(x=data.x + 1) - average(),
        (average(x=data.x + 1e-6) - average()) / 1e-6,
    ]


def coverage(method: str, repeats: int, random: bool) -> pd.DataFrame:
    """For data sets of 400 rows: the share of 95% intervals that hold the truth, and the mean and
    sd of the errors, in standard errors."""
    options = {"chains": 2, "draws": 500} if method == "mcmc" else {}
    tables = []
    for seed in range(repeats):
        curve = random_curve(seed) if random else sine
        data = simulated(400, seed, curve)
        fit = gpreg.fit(FORMULA, data, method=method, seed=seed, n_jobs=1, **options)
        table = pd.concat([call(fit) for call in CALLS.values()]).set_axis(list(CALLS))
        tables.append(table.assign(truth=truths(data, curve)))
    runs = pd.concat(tables)
    runs["covered"] = runs.truth.between(runs.lower, runs.upper)
    runs["error"] = (runs["mean"] - runs.truth) / runs.se
    return runs.groupby(level=0, sort=False).agg(
        coverage=("covered", "mean"), bias=("error", "mean"), sd=("error", "std")
    )


def cost(method: str, rows: int) -> pd.DataFrame:
    """CPU seconds, and the peak of the memory allocated, for a fit to 2,000 rows."""
    fit = gpreg.fit(FORMULA, simulated(2000, 0), method=method, seed=0)
    new, records = simulated(rows, 1), {}
    calls = {
        "avg_predictions": lambda: fit.avg_predictions(new, at={"treated": [0, 1]}),
        "avg_comparisons, a factor": lambda: fit.avg_comparisons("treated", new=new),
        "avg_comparisons, x + 1": lambda: fit.avg_comparisons("x", new=new),
        "avg_slopes": lambda: fit.avg_slopes("x", new),
    }
    for name, call in calls.items():
        seconds = timed(call)[1]
        tracemalloc.start()
        call()
        records[name] = {"seconds": seconds, "MB": tracemalloc.get_traced_memory()[1] / 1e6}
        tracemalloc.stop()
    return pd.DataFrame(records).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["coverage", "cost"])
    parser.add_argument("--method", default="mcmc")
    parser.add_argument("--size", type=int, help="simulations (200), or rows (100,000)")
    parser.add_argument("--random", action="store_true", help="a new true curve for each data set")
    given = parser.parse_args()
    if given.part == "coverage":
        print(coverage(given.method, given.size or 200, given.random).round(3))
    else:
        print(cost(given.method, given.size or 100_000).round(2))
