"""Compare default imputation with dropping the incomplete rows, over many shapes of covariate.

The chance of a gap depends on the complete covariates alone, so dropping is valid. It rises
steeply with z, so the covariate model has to extrapolate.

With --time it gives the CPU seconds of imputing with default settings instead. That runs on any
release, so it shows what a change to the covariate model costs.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import studies
from benchmarks.measure import timed
from benchmarks.studies import Plan, Records
from benchmarks.workloads import Array

ROWS = 300
GAPS = {"40%, by z": (1.5, 0.4), "15%, at random": (0.0, 0.15)}  # for timing
SETTINGS = {"chains": 2, "draws": 500}  # a quarter of the default, and too few to "converge"
SLOPES = {"gaussian": {"x": 0.7, "z": 0.5, "w": -0.3}, "poisson": {"x": 0.25, "z": 0.3, "w": -0.2}}
FORMULAS = {"gaussian": "y ~ x + z + w", "poisson": "poisson(y) ~ x + z + w"}

# Each draws x from z, w, standard normal noise e and a generator.
SHAPES: dict[str, Callable[[Array, Array, Array, np.random.Generator], Array]] = {
    "normal": lambda z, w, e, rng: 0.6 * z + 0.8 * e,
    "parabola": lambda z, w, e, rng: z**2 + 0.3 * e,
    "wave": lambda z, w, e, rng: 1.5 * np.sin(2 * z) + 0.5 * e,
    "interaction": lambda z, w, e, rng: z * w + 0.5 * e,
    "unequal spread": lambda z, w, e, rng: 0.5 * z + 0.7 * np.exp(0.5 * z) * e,
    "log-normal": lambda z, w, e, rng: np.exp(0.4 * z + 0.6 * e),
    "heavy tails": lambda z, w, e, rng: 0.5 * z + 0.6 * rng.standard_t(3, z.size),
    "counts": lambda z, w, e, rng: rng.poisson(np.exp(0.2 + 0.5 * z)).astype(float),
    "lump at zero": lambda z, w, e, rng: (rng.random(z.size) < expit(z)) * np.exp(0.4 + 0.5 * e),
    "two modes": lambda z, w, e, rng: 3 * (rng.random(z.size) < expit(z)) - 1.5 + 0.4 * e,
    "share": lambda z, w, e, rng: rng.beta(3 * expit(z), 3 * expit(-z)),
    "binary, curved": lambda z, w, e, rng: (rng.random(z.size) < expit(z**2 - 1)).astype(float),
}


def simulate(
    shape: str, family: str, rng: np.random.Generator, steepness: float = 1.5, share: float = 0.4
) -> pd.DataFrame:
    z, w, e = rng.normal(size=(3, ROWS))
    data = pd.DataFrame({"x": SHAPES[shape](z, w, e, rng), "z": z, "w": w})
    eta = 0.3 + data @ pd.Series(SLOPES[family])
    data["y"] = rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta))
    return studies.hide(data, "x", steepness * z, share, rng)


def replicate(shapes: list[str], rng: np.random.Generator) -> Records:
    records = []
    streams = dict(zip(SHAPES, rng.spawn(len(SHAPES)), strict=True))
    for shape in shapes:
        for (family, slopes), own in zip(SLOPES.items(), streams[shape].spawn(2), strict=True):
            data = simulate(shape, family, own)
            for missing in ("impute", "drop"):
                options = SETTINGS | {"missing": missing}
                fit, converged = studies.fit(FORMULAS[family], data, own, **options)
                record = {"shape": shape, "family": family, "missing": missing}
                intervals = fit.conf_int()
                for name, truth in slopes.items():
                    low, high = intervals.loc[name]
                    record[f"covers {name}"] = low < truth < high
                    record[f"square {name}"] = (fit.params[name] - truth) ** 2
                records.append(record | {"converged": converged})
    return records


def compare(plan: Plan, shapes: list[str]) -> None:
    print("Coverage of 95% intervals (target: 0.90), and RMSE over dropping's (target: 1.05)")
    results = plan.run(partial(replicate, shapes), 100).drop(columns=["replicate", "converged"])
    means = results.groupby(["missing", "shape", "family"], sort=False).mean()
    imputed, dropped = means.loc["impute"], means.loc["drop"]
    ratios = np.sqrt(imputed / dropped).filter(like="square")
    ratios.columns = ratios.columns.str.replace("square", "RMSE ratio")
    least = dropped.filter(like="covers").min(axis=1).rename("dropping's least coverage")
    covers = imputed.filter(like="covers")
    studies.show(pd.concat([covers, ratios, least], axis=1).round(2))
    print(f"Mean coverage is {covers.mean(axis=None):.3f}, and the mean ratio", end=" ")
    print(f"{ratios.mean(axis=None):.2f}.")


def cost(plan: Plan, shapes: list[str]) -> None:
    print("CPU seconds of a default fit")
    rng = np.random.default_rng(plan.seed)
    studies.fit(FORMULAS["poisson"], simulate("normal", "poisson", rng), rng)  # pays for imports
    records = []
    cases = product(GAPS, shapes, FORMULAS, range(plan.replicates or 2))
    for number, (gaps, shape, family, _) in enumerate(cases):
        rng = np.random.default_rng([plan.seed, number])
        data = simulate(shape, family, rng, *GAPS[gaps])
        seconds = timed(studies.fit, FORMULAS[family], data, rng)[1]
        records.append({"missing": gaps, "family": family, "seconds": seconds})
    times = pd.DataFrame(records).groupby(["missing", "family"], sort=False)["seconds"]
    studies.show(times.agg(["median", "mean", "max"]).round(2))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.covariate_shapes", description=__doc__)
    parser.add_argument("--time", action="store_true", help="time default fits instead")
    args, plan = studies.parse_command(parser, SHAPES)
    (cost if args.time else compare)(plan, args.studies)


if __name__ == "__main__":
    main()
