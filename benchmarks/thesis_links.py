"""Rerun the design of tables 6 and 7 of Bishoyi (2017): each skewed link fitted to data from each.

There are 100 rows, x ~ N(0, 10) and a Gaussian process with sd 1 and ℓ = 0.71 (the thesis's 1, in
a kernel without the ½). The published DIC and PE are not shown, since some are impossible: a PE of
0.001 is below that of the true probabilities. The intervals' coverage shows calibration instead.
"""

import argparse
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import gpreg
from benchmarks import studies
from benchmarks.studies import Plan, Records, mean_and_error

ROWS, NEW_ROWS = 100, 400
CUTPOINTS = (0, 0.5, 1, 1.5, 2)
PROCESS = {"gp(x).lengthscale": 0.5**0.5, "gp(x).sd": 1.0}
SHAPES = {"splogit": "link.r", "spprobit": "link.r", "gev": "link.xi"}
TRUTHS = [*product(("splogit", "spprobit"), (0.5, 2.0)), ("gev", 0.5), ("gev", -0.5)]
LEFT_SIDES = {"6": "binary(y, link={!r})", "7": "ordinal(y, link={!r}, levels=[0, 1, 2, 3, 4, 5])"}


def simulate(table: str, link: str, shape: float, rng: np.random.Generator) -> pd.DataFrame:
    data = pd.DataFrame({"x": rng.normal(0, 10**0.5, ROWS + NEW_ROWS)})
    truth: dict[str, Any] = PROCESS | {"Intercept": 0.0, SHAPES[link]: shape}
    if table == "7":
        truth |= {f"cutpoint[{j}|{j + 1}]": cutpoint for j, cutpoint in enumerate(CUTPOINTS)}
    return data.assign(y=gpreg.simulate(formula(table, link), data, truth, rng))


def formula(table: str, link: str) -> str:
    return f"{LEFT_SIDES[table].format(link)} ~ gp(x)"


def replicate(table: str, rng: np.random.Generator) -> Records:
    records = []
    for true_link, shape in TRUTHS:
        data = simulate(table, true_link, shape, rng)
        for link, name in SHAPES.items():
            fit, converged = studies.fit(formula(table, link), data[:ROWS], rng)
            record = {
                "truth": f"{true_link} {shape:g}",
                "fitted": link,
                "converged": converged,
                "DIC": fit.deviance.dic,
                "elpd": fit.leave_one_out.elpd,
                "PE": fit.score()["pe"],
                "new PE": fit.score(data[ROWS:])["pe"],
            }
            limits = fit.conf_int()
            for label, key in {"ℓ": "gp(x).lengthscale", "sd": "gp(x).sd", "shape": name}.items():
                low, high = limits.loc[key]
                covered = low <= PROCESS.get(key, shape) <= high
                record[label] = fit.params[key]
                record[f"covers {label}"] = float(covered) if link == true_link else np.nan
            records.append(record)
    return records


def report(table: str, plan: Plan) -> None:
    print(f"Table {table}: {'a binary' if table == '6' else 'an ordinal'} response")
    results = plan.run(partial(replicate, table), 20).drop(columns=["replicate", "converged"])
    covers = [name for name in results if name.startswith("covers")]
    means = results.drop(columns=covers).groupby(["truth", "fitted"], sort=False)
    studies.show(means.agg(mean_and_error))
    print("How often the 95% interval holds the truth, when the true link is fitted")
    studies.show(results.groupby("truth", sort=False)[covers].mean().round(2))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.thesis_links", description=__doc__)
    args, plan = studies.parse_command(parser, LEFT_SIDES)
    for table in args.studies:
        report(table, plan)


if __name__ == "__main__":
    main()
