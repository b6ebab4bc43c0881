"""Studies of imputation: its intervals' coverage, its bias, and how its cost grows."""

import argparse
from statistics import median

import numpy as np
import pandas as pd

from benchmarks import studies, workloads
from benchmarks.measure import timed
from benchmarks.studies import Plan, Records, mean_and_error

CARS = "mpg ~ log(weight) + gp({})"
SELECTION_SLOPE = 1.5  # of the log odds of a gap, per unit of x


def wavy(n: int, rate: float, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.Series]:
    """Data with gaps that depend on y, under a curve that gives x several modes; and the true x."""
    z = rng.normal(size=n)
    x = 0.5 * z + rng.normal(size=n)
    y = 1 + 2 * z + np.sin(2 * x) + 0.5 * x + rng.normal(0, 0.3, n)
    data = pd.DataFrame({"y": y, "z": z, "x": x})
    return studies.hide(data, "x", 0.3 * y, rate, rng), data["x"]


def covered(rng: np.random.Generator) -> Records:
    data, truth = wavy(100, 0.25, rng)
    fit, converged = studies.fit("y ~ z + gp(x)", data, rng)
    table = fit.imputed.droplevel("column")
    inside = truth[table.index].between(table["lower"], table["upper"])
    counts = {"values": inside.size, "inside": inside.sum()}
    return [{"converged": converged, "mixed": (table["rhat"] <= 1.01).sum()} | counts]


def coverage(plan: Plan) -> None:
    print("Coverage of the imputed values' 95% intervals (target: 92% to 98%)")
    results = plan.run(covered, 100)
    values, inside = results["values"], results["inside"]
    share = inside.sum() / values.sum()
    error = (inside - share * values).sem() / values.mean()  # a data set's values are dependent
    print(f"{share:.1%} ({error:.1%}) of {values.sum():,} values are covered.")
    print(f"{results['mixed'].sum():,} have R-hat ≤ 1.01.\n")


def thinned_cars(rng: np.random.Generator) -> Records:
    cars = workloads.cars()
    data = studies.hide(cars, "horsepower", np.zeros(len(cars)), 0.4, rng)
    arms = {
        "full data": ("horsepower", cars, "raise"),
        "default": ("horsepower", data, "impute"),
        "given='1'": ("mi(horsepower, given='1')", data, "impute"),
        "complete cases": ("horsepower", data, "drop"),
    }
    records = []
    for arm, (x, frame, missing) in arms.items():
        fit, converged = studies.fit(CARS.format(x), frame, rng, missing=missing)
        records.append(
            {
                "fit": arm,
                "converged": converged,
                "log(weight)": fit.params["log(weight)"],
                "sd": fit.bse["log(weight)"],
                "MSEx": studies.imputation_error(fit, cars["horsepower"]),
            }
        )
    return records


def cars(plan: Plan) -> None:
    print("Auto-MPG with 40% of horsepower removed at random (target: a shift within 2 sd)")
    results = plan.run(thinned_cars, 10)
    full = results.groupby("replicate")["log(weight)"].transform("first")
    results["shift in sd"] = (results["log(weight)"] - full).abs() / results["sd"]
    arms = results.groupby("fit", sort=False)
    table = arms[["log(weight)", "sd", "MSEx", "shift in sd"]].agg(mean_and_error)
    studies.show(table.assign(largest=arms["shift in sd"].max().round(2)))


def selected(rng: np.random.Generator) -> Records:
    """Large values of x go missing. Errors are against the full data's mean and true curve."""
    n = 300
    z = rng.normal(size=n)
    x = 0.5 * z + rng.normal(size=n)
    full = pd.DataFrame({"y": 1 + z + x + np.tanh(x) + rng.normal(0, 1, n), "z": z, "x": x})
    data = studies.hide(full, "x", SELECTION_SLOPE * x, 0.35, rng)
    points = pd.DataFrame({"x": [-1.0, 0.0, 1.0], "z": 0.0})
    curve = 1 + points["x"] + np.tanh(points["x"])
    arms = {
        "default": "x",
        "mnar": "mi(x, mechanism='mnar')",
        "mnar, true slope": f"mi(x, mechanism='mnar', slope={SELECTION_SLOPE})",
    }
    records = []
    for arm, covariate in arms.items():
        fit, converged = studies.fit(f"y ~ z + gp({covariate})", data, rng)
        imputed = fit.imputed_draws.mean().droplevel("column")
        records.append(
            {
                "fit": arm,
                "converged": converged,
                "imputed x": (imputed - full["x"]).mean(),
                "curve": (fit.predict(points) - curve).mean(),
                "z": fit.params["z"] - 1,
            }
        )
    return records


def mnar(plan: Plan) -> None:
    print("Bias when large values of x go missing (target: less with mnar than by default)")
    arms = plan.run(selected, 30).groupby("fit", sort=False)
    studies.show(arms[["imputed x", "curve", "z"]].agg(mean_and_error))


def scaling(plan: Plan) -> None:
    print("CPU seconds of a default fit with 30% of x missing (target: a ratio of at most 15)")
    rng = np.random.default_rng(plan.seed)
    studies.fit("y ~ z + gp(x)", wavy(50, 0.3, rng)[0], rng)  # pays for imports
    medians = []
    for n in (500, 5000):
        frames = [wavy(n, 0.3, rng)[0] for _ in range(plan.replicates or 3)]
        runs = (timed(studies.fit, "y ~ z + gp(x)", frame, rng) for frame in frames)
        converged, seconds = zip(*((result[1], time) for result, time in runs), strict=True)
        medians.append(median(seconds))
        print(f"{n:5,} rows: {medians[-1]:.2f} s; {sum(converged)} of {len(frames)} converged")
    print(f"ratio of medians: {medians[1] / medians[0]:.1f}\n")


STUDIES = {"coverage": coverage, "cars": cars, "mnar": mnar, "scaling": scaling}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.imputation", description=__doc__)
    args, plan = studies.parse_command(parser, STUDIES)
    for name in args.studies:
        STUDIES[name](plan)


if __name__ == "__main__":
    main()
