"""Held-out scores of candidate length-scale priors: python -m benchmarks.lengthscale_priors"""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

import gpreg
from benchmarks.workloads import cars

REPLICATES = 40
# Each has its median at `scale`.
PRIORS = {
    "log-normal": lambda scale: stats.lognorm(1.2, scale=scale),
    "log-logistic": lambda scale: stats.fisk(1 / 0.7, scale=scale),
    "Burr (default)": lambda scale: stats.burr(1.25, 2, scale=scale / stats.burr(1.25, 2).median()),
}
Split = tuple[pd.DataFrame, pd.DataFrame]


def simulated(rows: int, inputs: int, cycles: float) -> Callable[[np.random.Generator], Split]:
    def split(rng: np.random.Generator) -> Split:
        frame = pd.DataFrame(rng.uniform(size=(rows + 200, inputs))).add_prefix("x")
        frame["y"] = np.sin(2 * np.pi * cycles * frame["x0"]) + rng.normal(0, 0.3, len(frame))
        return frame[:rows], frame[rows:]

    return split


def auto_mpg(rng: np.random.Generator) -> Split:
    frame = cars().sample(frac=1, random_state=rng)
    frame = frame.rename(columns={"mpg": "y", "horsepower": "x0"})
    return frame[:30], frame[30:]


DESIGNS = {
    "Auto-MPG, 30 rows": auto_mpg,
    "flat, 30 rows": simulated(30, 1, 0),
    "1 cycle, 30 rows": simulated(30, 1, 1),
    "5 cycles, 30 rows": simulated(30, 1, 5),
    "20 cycles, 120 rows": simulated(120, 1, 20),
    "1 of 6 inputs, 50 rows": simulated(50, 6, 1),
}


def log_score(train: pd.DataFrame, test: pd.DataFrame, prior: Callable) -> float:
    x = train.filter(like="x")
    priors = {"f.lengthscale": [prior(sd * np.sqrt(x.shape[1])) for sd in x.std(ddof=0)]}
    formula = 'y ~ gp(cols("x*"), name="f")'
    return gpreg.fit(formula, train, priors=priors, draws=250, seed=0, n_jobs=1).score(test)[
        "log_score"
    ]


def main() -> None:
    warnings.simplefilter("ignore", gpreg.ConvergenceWarning)
    table = {}
    for name, design in DESIGNS.items():
        splits = [design(np.random.default_rng(seed)) for seed in range(REPLICATES)]
        scores = pd.DataFrame(
            {key: [log_score(*split, prior) for split in splits] for key, prior in PRIORS.items()}
        )
        gains = scores.iloc[:, 1:].sub(scores["log-normal"], axis=0)
        table[name] = {key: f"{g.mean():+.4f} ± {g.sem():.4f}" for key, g in gains.items()}
    print("Gain in log score a row over the log-normal prior", pd.DataFrame(table).T, sep="\n")


if __name__ == "__main__":
    main()
