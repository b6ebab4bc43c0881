"""The links and families under default settings: python -m benchmarks.links [PART ...]"""

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import gpreg
from benchmarks import workloads
from benchmarks.models import MODELS

Designs = Iterator[tuple[str, str, pd.DataFrame]]

SHAPES = [
    *((link, "link.r", r) for link in ("splogit", "spprobit") for r in (0.5, 2)),
    *(("gev", "link.xi", xi) for xi in (-0.5, 0.5)),
]
LINKS = ("logit", "probit", "cloglog", "t", "splogit", "spprobit", "gev")


def thesis_designs(rng: np.random.Generator) -> Designs:
    """Bishoyi (2017), section 3.4."""
    for link, name, shape in SHAPES:
        for family, cutpoints in (("binary", {}), ("ordinal", {"cutpoint": [0.5, 1, 1.5, 2]})):
            frame = pd.DataFrame({"x": rng.normal(0, 10**0.5, 100)})
            formula = f"{family}(y, link='{link}') ~ gp(x)"
            truth = {"Intercept": 0, "gp(x).sd": 1, "gp(x).lengthscale": 0.71, name: shape}
            frame["y"] = gpreg.simulate(formula, frame, truth | cutpoints, rng)
            yield f"{name} = {shape}", formula, frame


def hard_categories(rng: np.random.Generator) -> Designs:
    x = rng.uniform(-2, 2, 1000)
    latent = np.sin(2 * x) + rng.logistic(size=x.size)
    levels = np.searchsorted(np.quantile(latent, np.arange(1, 11) / 11), latent)
    for label, family, y, rows in (
        ("2% positives", "binary", latent > np.quantile(latent, 0.98), 1000),
        ("separated", "binary", x > 0.3, 100),
        ("11 levels", "ordinal", levels, 300),
    ):
        for link in LINKS:
            frame = pd.DataFrame({"x": x, "y": y})[:rows]
            yield label, f"{family}(y, link='{link}') ~ gp(x)", frame


def numbers(rng: np.random.Generator) -> Designs:
    frame = pd.DataFrame({"x": rng.uniform(-2, 2, 300), "z": rng.normal(size=300)})
    curve = np.sin(2 * frame["x"]) + 0.3 * frame["z"]
    for label, eta in (
        ("mostly zero", curve - 3),
        ("tens", curve + 3),
        ("millions", curve + 15),
        ("zero to millions", 8 * np.sin(2 * frame["x"]) + 6),
    ):
        counts = frame.assign(y=rng.poisson(np.exp(eta)))
        spread = frame.assign(y=rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, len(frame))))
        yield label, "poisson(y) ~ z + gp(x)", counts
        yield label, "negbin(y) ~ z + gp(x)", spread
        yield f"{label}, Poisson", "negbin(y) ~ z + gp(x)", counts
    for shape in (0.3, 100):
        y = np.exp(curve) * rng.gamma(shape, size=len(frame))
        yield f"shape = {shape}", "gamma(y) ~ z + gp(x)", frame.assign(y=y)
    for nu in (1, 3, 100):
        y = curve + 0.2 * rng.standard_t(nu, len(frame))
        yield f"nu = {nu}", "student(y) ~ z + gp(x)", frame.assign(y=y)


def timed_fit(formula: str, frame: pd.DataFrame, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    fit = gpreg.fit(formula, frame, n_jobs=1, **options)
    return fit, time.process_time() - start


def converge(designs: Designs, seed: int) -> None:
    passed = []
    for label, formula, frame in designs:
        fit, seconds = timed_fit(formula, frame, seed=seed)
        checks = fit.posterior.convergence
        rhat, ess = np.nanmax(checks.rhat), np.nanmin(checks.ess_bulk)
        passed.append(rhat <= 1.01 and ess >= 400)
        print(
            f"{formula:37} {label:26} R-hat {rhat:.3f}  ESS {ess:5.0f}  "
            f"sweeps/draw {checks.thin:2} {seconds:6.2f} s",
            flush=True,
        )
    print(f"{sum(passed)} of {len(passed)} converged")


def speed(seed: int) -> None:
    """The least bulk ESS per CPU second on the `ordinal` workload: the median of five fits."""
    priors, frame, rates = MODELS["ordinal"][1], workloads.ordinal(), {}
    for link in ("logit", "splogit"):
        formula = f"ordinal(y, link='{link}') ~ gp(x1, x2)"
        runs = [timed_fit(formula, frame, priors=priors, seed=seed + k) for k in range(5)]
        rates[link] = np.median([np.nanmin(f.posterior.convergence.ess_bulk) / s for f, s in runs])
        print(f"{link:8} {rates[link]:.0f} ESS/s")
    print(f"ratio {rates['splogit'] / rates['logit']:.2f}")


def recovery(seed: int) -> None:
    rng, formula = np.random.default_rng(seed), "binary(y, link='splogit') ~ x"
    frame = pd.DataFrame({"x": rng.normal(size=5000)})
    for r in (0.3, 3):
        frame["y"] = gpreg.simulate(formula, frame, {"Intercept": 0, "x": 2, "link.r": r}, rng)
        fit, seconds = timed_fit(formula, frame, seed=seed)
        low, high = fit.conf_int().loc["link.r"]
        print(f"r = {r}: {fit.params['link.r']:.2f} ({low:.2f} to {high:.2f}) in {seconds:.1f} s")


def main() -> None:
    designs = {"thesis": thesis_designs, "categories": hard_categories, "numbers": numbers}
    others = {"speed": speed, "recovery": recovery}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join([*designs, *others])}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", gpreg.ConvergenceWarning)
    for part in arguments.parts or [*designs, *others]:
        if part in designs:
            converge(designs[part](np.random.default_rng(arguments.seed)), arguments.seed)
        else:
            others[part](arguments.seed)


if __name__ == "__main__":
    main()
