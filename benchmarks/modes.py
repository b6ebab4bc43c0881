"""Does the search find the highest mode? Each fit beside a brute-force grid on the dense solver.

    python -m benchmarks.modes [--first SEED] [--count N]

The data have empty stretches, far values, clusters, ties, long tails, trends and two scales. Each
set is fitted by MCMC, MAP or REML in turn, and the method's own criterion is compared.
"""

import argparse
import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter
from scipy.special import expit

import gpreg
from gpreg.marginal.ascent import ascend
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.objective import LogPosterior, rough_covariance
from gpreg.marginal.starts import first_demand

METHODS = ("mcmc", "map", "reml")
LAYOUTS = {
    "even": lambda rng, u: np.linspace(0, 10, u.size),
    "scattered": lambda rng, u: 10 * u,
    "gap": lambda rng, u: 10 * u + rng.uniform(5, 60) * (u > rng.uniform(0.2, 0.8)),
    "far": lambda rng, u: np.r_[10 ** rng.uniform(2, 6, rng.integers(1, 4)), 10 * u][: u.size],
    "clusters": lambda rng, u: 10 * u + 10 ** rng.uniform(2, 5) * rng.integers(3, size=u.size),
    "ties": lambda rng, u: np.round(10 * u * (k := rng.uniform(1, 4))) / k,
    "tail": lambda rng, u: rng.lognormal(0.5, rng.uniform(1, 2.5), u.size),
}


def simulate(seed: int) -> tuple[str, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    response = rng.choice(["y", "poisson(y)", "binary(y)"], p=[0.8, 0.1, 0.1])
    inputs = 2 if response == "y" and rng.random() < 0.2 else 1
    n = int(rng.integers(25, 200 if inputs == 1 else 120))
    x = [LAYOUTS[rng.choice(list(LAYOUTS))](rng, rng.random(n)) for _ in range(inputs)]
    f = np.zeros(n)
    for column in x:
        for frequency in (rng.uniform(0.2, 1), rng.uniform(2, 12)):
            size = 10 ** rng.uniform(-1, 0.3) * (rng.random() < 0.7)
            f += size * np.sin(frequency * column + rng.uniform(0, 6))
    if response == "y":
        trend = 10 ** rng.uniform(-1, 2.5) * (rng.random() < 0.4) * x[0].clip(max=100)
        y = f + trend + rng.normal(0, 10 ** rng.uniform(-1.5, 0), n)
    else:
        y = rng.poisson(np.exp(1 + f)) if "poisson" in response else rng.random(n) < expit(2 * f)
    kernel = rng.choice(["se", "matern32"], p=[0.8, 0.2])
    names = ["a", "b"][:inputs]
    data = pd.DataFrame({"y": y, **dict(zip(names, x, strict=True))})
    return f"{response} ~ gp({', '.join(names)}, kernel='{kernel}')", data


def dense_criterion(formula: str, data: pd.DataFrame, method: str) -> LogPosterior:
    problem = gpreg.Model(formula, data, solver="dense")._problem
    plan = replace(problem.planner(1e-7).plan(first_demand(problem)), nugget=1e-14)
    plan = replace(plan, fixed_prior=plan.fixed_prior * (method != "reml"))
    return LogPosterior(marginal_for(problem, plan, True), method != "reml", method == "mcmc")


def polished(criterion: LogPosterior, theta: np.ndarray) -> float:
    """The climb ends at the grid's edge, beyond which rounding rules the dense solver."""

    def beyond(at: np.ndarray, _: float) -> bool:
        return criterion.marginal.problem.family.conjugate and at[-2] - at[-1] > np.log(1e5)

    covariance = rough_covariance(criterion.marginal.problem)
    return ascend(criterion, theta, covariance, 1e-3, beyond, longest=0.3).value


def brute_force(criterion: LogPosterior) -> float:
    """A grid over each length-scale and the sd, with σ profiled, and climbs from its best peaks."""
    marginal, space = criterion.marginal, criterion.space
    x, gaussian = marginal.problem.processes[0].x, marginal.problem.family.conjugate
    steps, sds = (36, 15) if x.shape[1] == 1 else (16, 8)
    ranges = [(np.median(np.diff(np.unique(each))) / 2, 3 * np.ptp(each)) for each in x.T]
    axes = [np.geomspace(*each, steps) for each in ranges]
    axes.append(np.geomspace(0.1, 1e5, sds) if gaussian else np.geomspace(0.1, 10, 6))
    thetas = np.log([[*point, 1.0][: space.free.size] for point in product(*axes)])
    for theta in thetas if gaussian else ():
        if np.isfinite(criterion(theta.copy())):
            theta[-2:] += np.log(max(marginal.solver.quadratic, 1e-12) / (len(x) - 1)) / 2
    heights = np.reshape([criterion(theta) for theta in thetas], [axis.size for axis in axes])
    tops = np.flatnonzero(heights == maximum_filter(heights, 3))
    return max(polished(criterion, thetas[k]) for k in tops[np.argsort(-heights.flat[tops])[:4]])


def fitted_height(formula: str, data: pd.DataFrame, method: str, criterion: LogPosterior) -> float:
    """The criterion at an optimiser's estimate, or at the best of some draws."""
    with warnings.catch_warnings(action="ignore"):
        fit = gpreg.fit(formula, data, method=method, draws=100, warmup=50, seed=0, n_jobs=1)
    values = fit.draws.to_numpy()[::4] if method == "mcmc" else fit.params.to_numpy()[None]
    return max(map(criterion, criterion.space.theta(values)))


def shortfall(seed: int) -> float:
    (formula, data), method = simulate(seed), METHODS[seed % len(METHODS)]
    criterion = dense_criterion(formula, data, method)
    return brute_force(criterion) - fitted_height(formula, data, method, criterion)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    gaps = pd.Series(map(shortfall, seeds), seeds)
    print(f"{(gaps > 2).sum()} of {len(gaps)} are more than 2 below the grid. The worst, by seed:")
    print(gaps.nlargest(5).round(2).to_string())


if __name__ == "__main__":
    main()
