"""Rerun tables 1 to 5 of Bishoyi (2017), on missing covariates, beside the published figures.

The data of table 4 were not available, so it runs on a simulated isotherm, whose errors are on
another scale than the published ones.
"""

import argparse
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from vega_datasets import data as datasets

import gpreg
from benchmarks import studies
from benchmarks.studies import Plan, Records, mean_and_error

RATES = (0.1, 0.25, 0.4)
MECHANISM_SLOPE = -0.1  # of the log odds of a gap, per unit of y (equation 2.4.2)
TRUTH = {"Intercept": -10, "z": 20, "gp(x).lengthscale": 10, "gp(x).sd": 2**0.5, "sigma": 0.4**0.5}
KERNELS = ("se", "matern12", "matern32", "matern52")  # the γ-exponential with γ = 1 is matern12
ARMS = ("impute", "drop")
SIZES = (30, 60, 90)

TABLE_1 = {  # for each rate, imputed and then complete cases
    "PMSE": (1.7945, 1.9152, 2.4017, 2.9412, 2.7488, 4.4022),
    "error of ℓ": (0.2333, 0.2138, 0.1966, 0.3131, 0.4182, 0.5661),
    "error of η": (0.0204, 0.0156, 0.0139, 0.0342, 0.0252, 0.0374),
    "error of sd²": (1.1991, 1.0514, 1.5437, 1.6178, 2.6262, 2.9159),
    "error of β0": (1.0241, 0.9004, 1.2804, 1.8320, 1.6101, 1.7255),
    "error of β1": (0.1169, 0.1420, 0.0775, 0.2365, 0.2427, 0.8512),
}
TABLE_2 = {  # a line for each rate and fitted kernel, a column for each true kernel
    "MSEx": (
        (2.8417, 2.1737, 2.3339, 2.2603), (2.9858, 2.1384, 2.2346, 2.1599),
        (3.1829, 3.2448, 1.9577, 1.2992), (3.0099, 3.3451, 2.0662, 1.1414),
        (1.2250, 2.6233, 1.3349, 2.7791), (2.1508, 2.4224, 1.3257, 2.9911),
        (1.1652, 2.7468, 1.4660, 2.0455), (1.7727, 3.5419, 1.3431, 1.8781),
        (1.6222, 4.0737, 1.4891, 2.4141), (1.7767, 4.1026, 2.4091, 2.1879),
        (2.1971, 5.0167, 0.9716, 1.6614), (2.7811, 5.1779, 1.1163, 2.4223),
    ),
    "PMSE": (
        (2.5973, 3.0808, 1.2561, 1.2603), (2.9378, 2.9076, 1.2839, 0.9114),
        (3.0104, 2.8244, 1.3273, 1.4481), (2.7812, 3.1223, 1.3999, 1.0139),
        (1.3685, 1.3451, 1.8227, 1.8981), (1.3546, 1.2621, 1.8520, 2.1911),
        (1.4607, 1.2866, 1.8086, 1.8252), (1.4199, 1.2276, 1.9909, 1.6766),
        (1.3298, 1.2728, 3.3702, 2.8902), (1.1891, 1.2559, 3.6011, 2.4740),
        (1.3232, 1.2691, 2.9741, 2.0111), (1.2134, 1.3443, 2.9115, 2.0010),
    ),
    "DIC": (
        (195.7971, 184.9669, 197.4832, 182.1793), (201.2749, 185.4313, 196.0822, 183.2887),
        (201.1927, 188.3942, 195.3640, 180.2765), (201.2321, 187.8190, 198.7922, 179.1275),
        (202.0202, 200.8871, 195.8263, 226.2590), (210.0052, 197.7755, 192.6172, 222.4992),
        (204.7253, 210.6224, 192.2594, 221.1930), (211.0411, 209.1989, 193.4752, 216.2747),
        (210.3894, 205.1100, 195.9898, 205.8788), (210.9872, 203.0577, 199.0233, 214.2484),
        (210.0123, 209.6501, 193.1111, 203.4333), (214.1919, 210.7721, 193.4595, 203.5159),
    ),
}  # fmt: skip
TABLE_3 = {  # for each rate, each true kernel after the first
    "MSEx": (0.0165, 0.1921, 0.9803, 0.0829, 0.0894, 0.4797, 0.0070, 0.5256, 0.0034),
    "PMSE": (0.0596, 0.0536, 0.2430, 0.0658, 0.0078, 0.1321, 0.0135, 0.1332, 0.4444),
    "DIC": (0.0025, 0.0108, 0.0170, 0.0157, 0.0186, 0.0462, 0.0101, 0.0149, 0.0116),
}
TABLE_4 = {  # for each rate: GP, Langmuir, log
    "PMSE": (0.0021, 0.0123, 0.0019, 0.0023, 0.0124, 0.0020, 0.0024, 0.0127, 0.0023),
    "MSEx": (3.1718, 224.18, 3.0866, 6.8122, 272.2199, 5.6542, 10.2698, 301.6536, 12.6118),
}
TABLE_5 = {  # for each size: GP imputed, GP complete cases, linear imputed, linear complete cases
    "PMSE": (
        21.4647, 21.8333, 23.4285, 23.2001,
        17.2350, 17.7081, 18.1333, 19.0001,
        16.7127, 16.8739, 17.8999, 17.9111,
    )
}  # fmt: skip


@dataclass(frozen=True)
class Modeller:
    """gpreg's defaults, or the thesis's reference prior and model of x with no predictors."""

    as_thesis: bool

    def covariate(self, name: str, positive: bool = False) -> str:
        options = ["lower=0"] * positive + ["given='1'"] * self.as_thesis
        return f"mi({', '.join([name, *options])})" if options else name

    def score(
        self,
        formula: str,
        train: pd.DataFrame,
        test: pd.DataFrame,
        rng: np.random.Generator,
        missing: str = "impute",
    ) -> tuple[gpreg.Results, dict[str, Any]]:
        priors = "reference" if self.as_thesis and "gp(" in formula else None
        fit, converged = studies.fit(formula, train, rng, priors=priors, missing=missing)
        return fit, {"converged": converged, "PMSE": ((fit.predict(test) - test["y"]) ** 2).mean()}


def compare(
    results: pd.DataFrame, keys: list[str], published: dict[str, Any], measures: list[str]
) -> None:
    """Our means beside the published figures, which are in the order of the records."""
    table = results.groupby(keys, sort=False)[measures].agg(mean_and_error)
    columns = {}
    for measure in measures:
        columns[measure, "gpreg"] = table[measure]
        columns[measure, "thesis"] = pd.Series(np.ravel(published[measure]), table.index)
    studies.show(pd.DataFrame(columns))


def simulate(kernel: str, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Section 2.4.1: 50 training rows and 25 test rows."""
    data = pd.DataFrame({"x": rng.normal(0, 10**0.5, 75), "z": rng.normal(1, 5**0.5, 75)})
    data["y"] = gpreg.simulate(f"y ~ z + gp(x, kernel={kernel!r})", data, TRUTH, rng)
    return data[:50], data[50:]


def hide(train: pd.DataFrame, rate: float, rng: np.random.Generator) -> pd.DataFrame:
    return studies.hide(train, "x", MECHANISM_SLOPE * train["y"].to_numpy(), rate, rng)


def against_complete_cases(modeller: Modeller, rng: np.random.Generator) -> Records:
    def estimands(values: Any) -> np.ndarray:
        variance = values["gp(x).sd"] ** 2
        ratio = values["sigma"] ** 2 / variance
        names = (values["gp(x).lengthscale"], ratio, variance, values["Intercept"], values["z"])
        return np.array([np.median(each) for each in names])

    full, test = simulate("se", rng)
    records = []
    for rate in RATES:
        train = hide(full, rate, rng)
        for arm, x in zip(ARMS, (modeller.covariate("x"), "x"), strict=True):
            fit, scores = modeller.score(f"y ~ z + gp({x}, name='gp(x)')", train, test, rng, arm)
            errors = np.abs(estimands(fit.draws) - estimands(TRUTH))
            scores |= dict(zip(list(TABLE_1)[1:], errors, strict=True))
            records.append({"rate": rate, "missing": arm} | scores)
    return records


def table_1(plan: Plan, modeller: Modeller) -> None:
    print("Table 1: imputation against complete cases. Errors are absolute, of posterior medians.")
    results = plan.run(partial(against_complete_cases, modeller), 200)
    for measures in (list(TABLE_1)[:3], list(TABLE_1)[3:]):
        compare(results, ["rate", "missing"], TABLE_1, measures)
    paired = results.pivot(index=["replicate", "rate"], columns="missing", values="PMSE")
    gain = (paired["drop"] - paired["impute"]).groupby("rate").agg(mean_and_error)
    studies.show(gain.to_frame("paired PMSE, drop − impute"))


def across_kernels(modeller: Modeller, rng: np.random.Generator) -> Records:
    splits = {kernel: simulate(kernel, rng) for kernel in KERNELS}
    records = []
    for rate in RATES:
        trains = {kernel: hide(full, rate, rng) for kernel, (full, _) in splits.items()}
        for fitted, true in product(KERNELS, KERNELS):
            full, test = splits[true]
            formula = f"y ~ z + gp({modeller.covariate('x')}, kernel={fitted!r})"
            fit, scores = modeller.score(formula, trains[true], test, rng)
            scores["MSEx"] = studies.imputation_error(fit, full["x"])
            with warnings.catch_warnings(record=True, action="always") as caught:
                scores["DIC"] = fit.dic("marginal")
            scores["negative pD"] = any("negative" in str(each.message) for each in caught)
            records.append({"rate": rate, "fitted": fitted, "true": true} | scores)
    return records


def tables_2_and_3(plan: Plan, modeller: Modeller) -> None:
    print("Table 2: each kernel fitted to data from each kernel")
    results = plan.run(partial(across_kernels, modeller), 10)
    print(f"DIC is marginal. {results['negative pD'].sum()} fits had a negative pD.")
    compare(results, ["rate", "fitted", "true"], TABLE_2, list(TABLE_2))

    print("Table 3: the relative change on fitting se in place of the true kernel, with its sign.")
    print("The thesis gives absolute values.")
    results = results[results["true"] != "se"].set_index(["replicate", "rate", "true"])
    wrong = results.loc[results["fitted"] == "se", list(TABLE_3)]
    right = results.loc[results["fitted"] == results.index.get_level_values("true"), list(TABLE_3)]
    change = (wrong - right) / right.groupby(["rate", "true"]).transform("mean")
    compare(change, ["rate", "true"], TABLE_3, list(TABLE_3))


def isotherms(modeller: Modeller, rng: np.random.Generator) -> Records:
    """29 loadings on a Tóth isotherm, which is none of the three models: 24 to fit, 5 to test."""
    pressure = np.geomspace(0.5, 100, 29)
    loading = 5 * 0.5 * pressure / (1 + (0.5 * pressure) ** 0.4) ** (1 / 0.4)
    data = pd.DataFrame({"x": pressure, "y": loading + rng.normal(0, 0.04, 29)})
    test = data.loc[rng.choice(data.index[1:-1], 5, replace=False)]
    full, x = data.drop(test.index), modeller.covariate("x", positive=True)
    formulas = {
        "GP": f"y ~ gp({x})",
        "Langmuir": f'y ~ 0 + nl("a*b*{x}/(1 + a*x)", a=0.2, b=3)',
        "log": f"y ~ log({x})",
    }
    records = []
    for rate in RATES:
        train = hide(full, rate, rng)
        for name, formula in formulas.items():
            fit, scores = modeller.score(formula, train, test, rng)
            scores["MSEx"] = studies.imputation_error(fit, full["x"])
            records.append({"rate": rate, "model": name} | scores)
    return records


def table_4(plan: Plan, modeller: Modeller) -> None:
    print("Table 4: three models of an isotherm. Ours is SIMULATED, so compare only the rankings.")
    compare(plan.run(partial(isotherms, modeller), 50), ["rate", "model"], TABLE_4, list(TABLE_4))


def auto_mpg() -> pd.DataFrame:
    """The 398 cars (StatLib) with a known mpg, six of which lack horsepower."""
    names = {"Miles_per_Gallon": "y", "Weight_in_lbs": "weight", "Horsepower": "x"}
    return datasets.cars()[list(names)].rename(columns=names).dropna(subset="y")


def small_samples(modeller: Modeller, cars: pd.DataFrame, rng: np.random.Generator) -> Records:
    incomplete, shuffled = cars[cars["x"].isna()], cars.dropna().sample(frac=1, random_state=rng)
    records = []
    for size, model, arm in product(SIZES, ("gp({})", "{}"), ARMS):
        cut = size - len(incomplete)
        train, test = pd.concat([incomplete, shuffled[:cut]]), shuffled[cut:]
        x = modeller.covariate("x", positive=modeller.as_thesis) if arm == "impute" else "x"
        scores = modeller.score(f"y ~ log(weight) + {model.format(x)}", train, test, rng, arm)[1]
        name = "linear" if model == "{}" else "GP"
        records.append({"rows": size, "model": name, "missing": arm} | scores)
    return records


def table_5(plan: Plan, modeller: Modeller) -> None:
    print("Table 5: Auto-MPG from a few cars, the six without horsepower among them")
    results = plan.run(partial(small_samples, modeller, auto_mpg()), 50)
    compare(results, ["rows", "model", "missing"], TABLE_5, ["PMSE"])
    imputed = results[results["missing"] == "impute"]
    paired = imputed.pivot(index=["replicate", "rows"], columns="model", values="PMSE")
    gain = (paired["linear"] - paired["GP"]).groupby("rows").agg(mean_and_error)
    studies.show(gain.to_frame("paired PMSE with imputation, linear − GP"))


TABLES = {"1": table_1, "2": tables_2_and_3, "3": tables_2_and_3, "4": table_4, "5": table_5}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.thesis_missing", description=__doc__)
    parser.add_argument(
        "--as-thesis",
        action="store_true",
        help="use the reference prior and mi(x, given='1') in place of gpreg's defaults",
    )
    args, plan = studies.parse_command(parser, TABLES)
    for table in dict.fromkeys(TABLES[name] for name in args.studies):
        table(plan, Modeller(args.as_thesis))


if __name__ == "__main__":
    main()
