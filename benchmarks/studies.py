"""What the simulation studies share: replicates, ways to remove values, and tables of means."""

import argparse
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import brentq
from scipy.special import expit

import gpreg
from benchmarks.workloads import Array

Records = list[dict[str, Any]]


@dataclass(frozen=True)
class Plan:
    replicates: int | None  # None leaves each study its own number
    seed: int
    jobs: int

    def run(self, replicate: Callable[[np.random.Generator], Records], count: int) -> pd.DataFrame:
        """The records of every replicate. Their values do not depend on `jobs`."""
        generators = np.random.default_rng(self.seed).spawn(self.replicates or count)
        results = Parallel(self.jobs)(delayed(replicate)(rng) for rng in generators)
        table = pd.DataFrame(
            {"replicate": number, **record}
            for number, records in enumerate(results)
            for record in records
        )
        print(
            f"{len(results)} replicates; {table['converged'].sum()} of {len(table)} fits converged,"
            " and all are counted. Standard errors are in brackets."
        )
        return table


def parse_command(
    parser: argparse.ArgumentParser,
    studies: Mapping[str, object],
    by_default: list[str] | None = None,
) -> tuple[argparse.Namespace, Plan]:
    names = ", ".join(studies)
    parser.add_argument(
        "studies", nargs="*", default=by_default or list(studies), help=f"any of {names}"
    )
    args, plan = parse_plan(parser)
    if not set(args.studies) <= set(studies):
        parser.error(f"choose from {names}")
    return args, plan


def parse_plan(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Plan]:
    parser.add_argument("--replicates", type=int, metavar="N", help="default: each study's own")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default 0")
    parser.add_argument("--jobs", type=int, default=-1, metavar="N", help="default: every core")
    args = parser.parse_args()
    if args.replicates is not None and args.replicates < 2:
        parser.error("--replicates must be at least 2")
    return args, Plan(args.replicates, args.seed, args.jobs)


def fit(
    formula: str, data: pd.DataFrame, rng: np.random.Generator, **options: Any
) -> tuple[gpreg.Results, bool]:
    """A fit on one core, and whether it converged."""
    with warnings.catch_warnings(action="ignore", category=gpreg.ConvergenceWarning):
        result = gpreg.fit(formula, data, seed=rng, n_jobs=1, progress=False, **options)
    return result, result.posterior.trouble() is None


def hide(
    data: pd.DataFrame, column: str, log_odds: Array, rate: float, rng: np.random.Generator
) -> pd.DataFrame:
    """A copy with gaps, whose log odds are shifted so that their mean probability is `rate`."""
    reach = np.abs(log_odds).max() + 40
    shift = brentq(lambda b: expit(b + log_odds).mean() - rate, -reach, reach)
    hidden = rng.random(len(data)) < expit(shift + log_odds)
    return data.assign(**{column: data[column].mask(hidden)})


def imputation_error(result: gpreg.Results, truth: pd.Series) -> float:
    """The mean squared error of the posterior means; NaN if no value was missing."""
    if truth.name not in [column.gap.name for column in result.imputed_columns]:
        return np.nan
    return float(((result.imputed_draws.mean().droplevel("column") - truth) ** 2).mean())


def mean_and_error(values: pd.Series) -> str:
    mean, error = values.mean(), values.sem()
    if np.isnan(mean):
        return "-"
    places = int(np.clip(1 - np.floor(np.log10(error)), 0, 6)) if error > 0 else 3
    return f"{mean:.{places}f} ({error:.{places}f})"


def show(table: pd.DataFrame) -> None:
    print(table.to_string(na_rep="-"), end="\n\n", flush=True)
