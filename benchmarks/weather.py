"""Canadian weather: predict a station's log precipitation curve from its temperature curve.

    python -m benchmarks.weather CSV [timing held_out] [--every N] [--models NAME ...]

The file has the columns `station`, `day`, `temp_c` and `precip_mm`: the data of Ramsay and
Silverman (2005), which are `CanadianWeather` in R's fda package, in long form.
"""

import argparse
import time

import numpy as np
import pandas as pd

import gpreg

LEAST_PRECIPITATION = 0.05  # mm, which stands in for the few zeros
OWN = "gp(day, group=station)"
MODELS = {
    "linear": f"y ~ gp(day) + flinear(cols('temp_*'), over=day) + {OWN}",
    "linear, no own curves": "y ~ gp(day) + flinear(cols('temp_*'), over=day)",
    "nonlinear": f"y ~ gp(day) + gp(day, curve(cols('temp_*'))) + {OWN}",
    "nonlinear, no own curves": "y ~ gp(day, curve(cols('temp_*')))",
}


def load(path: str, every: int) -> pd.DataFrame:
    long = pd.read_csv(path).query("day % @every == 0")
    curves = long.pivot_table("temp_c", "station", "day").add_prefix("temp_")
    y = np.log(long["precip_mm"].clip(LEAST_PRECIPITATION))
    return long[["station", "day"]].assign(y=y).join(curves, on="station")


def timing(formula: str, data: pd.DataFrame) -> str:
    start = time.process_time()
    fit = gpreg.fit(formula, data, seed=0, n_jobs=1)
    seconds, ess = time.process_time() - start, np.nanmin(fit.posterior.convergence.ess_bulk)
    return f"MCMC in {seconds:.1f} CPU s, least ESS {ess:.0f}, {fit.posterior.solver}"


def held_out(formula: str, data: pd.DataFrame) -> str:
    """Each station is predicted from a fit to the others, at the posterior's mode."""
    errors = []
    for _, test in data.groupby("station"):
        train = data.drop(test.index)
        mean_curve = test["day"].map(train.groupby("day")["y"].mean())
        predicted = gpreg.fit(formula, train, method="map", n_jobs=1).predict(test)
        errors.append([np.mean((test["y"] - each) ** 2) for each in (predicted, mean_curve)])
    ours, theirs = np.transpose(errors)
    return (
        f"mean squared error {ours.mean():.3f} against the mean curve's {theirs.mean():.3f}; "
        f"lower at {np.sum(ours < theirs)} of {ours.size} stations"
    )


def main() -> None:
    studies = {"timing": timing, "held_out": held_out}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", metavar="CSV")
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--every", type=int, default=1, help="use only every Nth day")
    parser.add_argument("--models", nargs="*", default=["linear"], choices=MODELS)
    args = parser.parse_args()
    data = load(args.path, args.every)
    for name in args.models:
        for study in args.studies:
            print(f"{name}: {studies[study](MODELS[name], data)}", flush=True)


if __name__ == "__main__":
    main()
