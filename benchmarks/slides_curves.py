"""Rerun the simulation of GP functional regression in Shi's slides (2012), beside its figures.

A curve is u + sin((x/2)³) + τ(x) + noise on (−4, 4), with u in {−1, 0, 1}, noise sd 0.05 and
cov τ = 0.1 exp(−d²/2). Thirty curves of 50 points are fitted. A new curve then shows 50 points,
from the whole range to interpolate or from (−4, 0) to extrapolate to (0, 4).
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import studies
from benchmarks.studies import Plan, Records, mean_and_error
from benchmarks.workloads import Array

CURVES, POINTS = 30, 50
MEAN = "y ~ u + bs(x, df=20)"
# The ranges of the new curve's observed points, and of those to predict.
TASKS = {"interpolating": ((-4, 4), (-4, 4)), "extrapolating": ((-4, 0), (0, 4))}
PUBLISHED = {
    ("interpolating", "GPFR"): 0.0588,
    ("interpolating", "mean only"): 0.3244,
    ("interpolating", "single curve"): 0.0830,
    ("extrapolating", "GPFR"): 0.2802,
    ("extrapolating", "mean only"): 0.3318,
    ("extrapolating", "single curve"): 0.6044,
}


def curve(m: int, u: float, x: Array, rng: np.random.Generator) -> pd.DataFrame:
    covariance = 0.1 * np.exp(-0.5 * (x[:, None] - x) ** 2) + 0.0025 * np.eye(x.size)
    y = u + np.sin((x / 2) ** 3) + np.linalg.cholesky(covariance) @ rng.normal(size=x.size)
    return pd.DataFrame({"m": m, "u": u, "x": x, "y": y})


def replicate(method: str, rng: np.random.Generator) -> Records:
    # A new point may lie just beyond the outermost of the random training points.
    warnings.filterwarnings("ignore", r"bs\(\) is extrapolating")
    curves = [curve(m, m % 3 - 1.0, rng.uniform(-4, 4, POINTS), rng) for m in range(CURVES)]
    train, fit = pd.concat(curves, ignore_index=True), partial(studies.fit, rng=rng, method=method)
    (gpfr, converged), mean_only = fit(f"{MEAN} + gp(x, group=m)", train), fit(MEAN, train)
    records = []
    for task, ranges in TASKS.items():
        x = np.concatenate([rng.uniform(*ends, POINTS) for ends in ranges])
        new = curve(CURVES, rng.choice([-1.0, 0.0, 1.0]), x, rng)
        seen, test = new[:POINTS], new[POINTS:]
        fits = {
            "GPFR": (gpfr.condition(seen), converged),
            "mean only": mean_only,
            "single curve": fit("y ~ gp(x)", seen),
        }
        for name, (result, success) in fits.items():
            bands = result.get_prediction(test).summary_frame()
            covered = test["y"].between(bands["obs_ci_lower"], bands["obs_ci_upper"])
            rmse = np.sqrt(np.square(test["y"] - bands["mean"]).mean(skipna=False))
            figures = {"RMSE": rmse, "coverage": covered.mean(), "converged": success}
            records.append({"task": task, "fit": name} | figures)
    return records


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.slides_curves", description=__doc__)
    methods = ("mcmc", "map", "ml", "reml")
    parser.add_argument("--method", choices=methods, default="mcmc", help="default mcmc")
    args, plan = studies.parse_plan(parser)
    report(args.method, plan)


def report(method: str, plan: Plan) -> None:
    print(f"By {method}: RMSE against the noisy y, and pooled coverage of 95% observation bands")
    print("(targets for GPFR: RMSE at most 0.062 and 0.30, coverage from 0.92 to 0.98)")
    arms = plan.run(partial(replicate, method), 200).groupby(["task", "fit"], sort=False)
    table = arms[["RMSE", "coverage"]].agg(mean_and_error)
    table.insert(1, "published", pd.Series(PUBLISHED))
    studies.show(table.assign(converged=arms["converged"].sum()))


if __name__ == "__main__":
    main()
