"""How often check() flags a fault or a right model, how its p-values behave, and its cost."""

import argparse
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import gpreg

ROWS = 200
CUTPOINTS = np.array([-1.2, 0.0, 1.2])


def covariates(rng, rows=ROWS):
    """With a curve f, a time t, and 20 subjects."""
    x, z, t = rng.uniform(size=rows), rng.normal(size=rows), np.arange(rows)
    f = np.sin(2 * np.pi * x)
    return pd.DataFrame({"x": x, "z": z, "w": rng.uniform(size=rows), "t": t, "id": t % 20, "f": f})


def noise(d, rng, correlation=0.0):
    """With sd 0.5."""
    shocks = rng.normal(0, 0.5 * np.sqrt(1 - correlation**2), len(d))
    return lfilter([1], [1, -correlation], shocks)


def rate(d):
    return np.exp(1 + 0.5 * d.f + 0.2 * d.z)


def negbin(d, rng, dispersion):
    return rng.poisson(rate(d) * rng.gamma(1 / dispersion, dispersion, len(d)))


def ordinal(d, rng, change=0.0):
    """The log odds ratio of z > 0 changes by so much from one cutpoint to the next."""
    slopes = 0.5 + change * np.array([-1, 0, 1])
    above = expit(d.f.to_numpy()[:, None] + np.outer(np.sign(d.z) / 2, slopes) - CUTPOINTS)
    return (rng.random((len(d), 1)) < above).sum(axis=1)


def collinear(d, rng):
    """w has a correlation of 0.95 with x."""
    d["w"] = d.x + rng.normal(0, 0.095, len(d))
    return d.f + d.w + noise(d, rng)


def batches(d, rng):
    """Each of 40 values of x has an effect of its own, as large as the noise."""
    codes = (40 * d.x).astype(int)
    d["x"] = codes / 40
    return 0.5 * d.x + rng.normal(0, 0.5, 40)[codes] + noise(d, rng)


RIGHT = {
    "gaussian": ("y ~ z + gp(x) + gp(w)", lambda d, r: d.f + d.z + d.w**2 + noise(d, r)),
    "time": ("y ~ z + gp(t)", lambda d, r: np.sin(d.t / 30) + d.z + noise(d, r)),
    "subjects": (
        "y ~ t + gp(x) + (1 | id)",
        lambda d, r: d.f + r.normal(size=20)[d.id] + noise(d, r),
    ),
    "poisson": ("poisson(y) ~ z + gp(x)", lambda d, r: r.poisson(rate(d))),
    "negbin": ("negbin(y) ~ z + gp(x)", lambda d, r: negbin(d, r, 0.5)),
    "binomial": ("binomial(y, 8) ~ z + gp(x)", lambda d, r: r.binomial(8, expit(d.f + d.z / 2))),
    "gamma": ("gamma(y) ~ z + gp(x)", lambda d, r: rate(d) * r.gamma(4, 1 / 4, len(d))),
    "ordinal": ("ordinal(y) ~ I(z > 0) + gp(x)", ordinal),
}
# Each is named after the check that should flag it, and then after anything that sets it apart.
FAULTY = {
    "dispersion": ("poisson(y) ~ z + gp(x)", lambda d, r: negbin(d, r, 0.2)),
    "dispersion, strong": ("poisson(y) ~ z + gp(x)", lambda d, r: negbin(d, r, 0.5)),
    "zeros": (
        "poisson(y) ~ z + gp(x)",
        lambda d, r: r.poisson(rate(d)) * (r.random(len(d)) > 0.12),
    ),
    "spread": ("y ~ z + gp(x)", lambda d, r: d.f + d.z + noise(d, r) * 2.5**d.x),
    "autocorrelation": ("y ~ z + gp(x)", lambda d, r: d.f + d.z + noise(d, r, 0.35)),
    "autocorrelation under gp(t)": (
        "y ~ z + gp(t)",
        lambda d, r: np.sin(d.t / 30) + d.z + noise(d, r, 0.4),
    ),
    "autocorrelation, strong": (
        "y ~ z + gp(t)",
        lambda d, r: np.sin(d.t / 30) + d.z + noise(d, r, 0.7),
    ),
    "proportional_odds": ("ordinal(y) ~ I(z > 0) + gp(x)", lambda d, r: ordinal(d, r, 0.7), 400),
    "concurvity": ("y ~ gp(x) + gp(w)", collinear),
    "resolution": ("y ~ z + gp(x)", batches),
    "trend": ("y ~ gp(t)", lambda d, r: d.t / 10 + np.sin(d.t / 2) + noise(d, r) / 2),
}
# x has no effect, w a straight line, and z a gentle curve.
NULLS = {
    "gaussian": ("y ~ gp(x) + gp(w) + gp(z)", lambda d, r: d.w + np.cos(d.z) / 2 + noise(d, r)),
    "binary": (
        "binary(y) ~ gp(x) + gp(w) + gp(z)",
        lambda d, r: r.random(len(d)) < expit(3 * d.w - 2.5 + 2 * np.cos(d.z)),
    ),
}


def fitted(seed, method, formula, response, rows=ROWS):
    rng = np.random.default_rng(seed)
    data = covariates(rng, rows)
    y = response(data, rng)
    return gpreg.fit(formula, data.assign(y=y), method=method, seed=seed, n_jobs=1)


def flags(cases, seeds, method):
    for name, case in cases.items():
        tables = [fitted(seed, method, *case).check() for seed in seeds]
        counts = Counter(check for table in tables for check in table.index[table["flagged"]])
        flagged = sum(table["flagged"].any() for table in tables)
        print(f"{name:28} any flag in {flagged:3} of {len(seeds)}  {dict(counts)}", flush=True)


def evidence(cases, seeds, method):
    for name, case in cases.items():
        tables = pd.concat([fitted(seed, method, *case).smooths() for seed in seeds])
        small = (tables[["p_flat", "p_line"]] < 0.05).groupby("term").sum()
        print(f"{name}: p < 0.05 among {len(seeds)}\n{small}", flush=True)


def cost(cases, seeds, method):
    for rows in (ROWS, 10 * ROWS):
        for name, case in cases.items():
            times = []
            for seed in seeds[:3]:
                start = time.process_time()
                fit = fitted(seed, method, *case, rows)
                middle = time.process_time()
                fit.check()
                times.append([middle - start, time.process_time() - middle])
            fitting, checking = np.median(times, axis=0)
            seconds = f"fit {fitting:.3f} s  check {checking:.3f} s"
            print(f"{name:9} {rows:5} rows  {seconds}  {checking / fitting:.0%}", flush=True)


STUDIES = {
    "right": (flags, RIGHT),
    "faulty": (flags, FAULTY),
    "evidence": (evidence, NULLS),
    "cost": (cost, RIGHT),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checks", description=__doc__)
    parser.add_argument("studies", nargs="+", choices=list(STUDIES))
    parser.add_argument("--method", default="mcmc")
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="CASE")
    args = parser.parse_args()
    warnings.simplefilter("ignore", gpreg.ConvergenceWarning)
    seeds = range(args.first_seed, args.first_seed + args.replicates)
    for study, cases in map(STUDIES.get, args.studies):
        chosen = {name: case for name, case in cases.items() if name in (args.only or cases)}
        study(chosen, seeds, args.method)


if __name__ == "__main__":
    main()
