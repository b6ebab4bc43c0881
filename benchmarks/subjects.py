"""How the cost of a grouped fit grows with ten times the subjects."""

import argparse
from statistics import median

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import studies, workloads
from benchmarks.measure import timed
from benchmarks.studies import Plan

POINTS = 10  # of each subject
LEFT_SIDES = {"gaussian": "y", "binary": "binary(event)"}
STUDIES = {
    f"{name}-{method}": (left, method)
    for name, left in LEFT_SIDES.items()
    for method in ("ml", "mcmc")
}


def cohort(subjects: int, rng: np.random.Generator) -> pd.DataFrame:
    """Short curves like the `curves` workload's, and events whose log odds are three times them."""
    data = workloads.curves(subjects, int(rng.integers(2**32)), POINTS, held_out=0)[0]
    return data.assign(event=rng.random(len(data)) < expit(3 * data["f"]))


def scaling(name: str, fewest: int, plan: Plan) -> None:
    left, method = STUDIES[name]
    formula = f"{left} ~ u + bs(t, df=11) + gp(t, group=subject)"
    print(f"{name}: CPU seconds of a default fit (target: a ratio of at most 12)")
    rng = np.random.default_rng(plan.seed)
    studies.fit(formula, cohort(40, rng), rng, method="map")  # pays for imports
    medians = []
    for subjects in (fewest, 10 * fewest):
        frames = [cohort(subjects, rng) for _ in range(plan.replicates or 3)]
        runs = [timed(studies.fit, formula, frame, rng, method=method) for frame in frames]
        medians.append(median(seconds for _, seconds in runs))
        converged = f"{sum(result[1] for result, _ in runs)} of {len(runs)} converged"
        print(f"{subjects:6,} subjects: {medians[-1]:.3f} s; {converged}", flush=True)
    print(f"ratio of medians: {medians[1] / medians[0]:.1f}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.subjects", description=__doc__)
    parser.add_argument("--subjects", type=int, default=100, metavar="N", help="default 100")
    args, plan = studies.parse_command(parser, STUDIES)
    for name in args.studies:
        scaling(name, args.subjects, plan)


if __name__ == "__main__":
    main()
