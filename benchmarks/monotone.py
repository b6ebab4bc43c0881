"""The error of an increasing curve on 50 rows, beside a free gp() and scam's monotone spline.

    python -m benchmarks.monotone [--replicates N] [--seed N]

RSCRIPT names an Rscript with scam. None of these truths was used in choosing the prior.
"""

import argparse
import io
import os
import subprocess

import numpy as np
import pandas as pd
from scipy.special import ndtr

import gpreg

ROWS, NOISES = 50, (0.1, 0.25)
TRUTHS = {
    "square root": np.sqrt,
    "square": np.square,
    "cubic": lambda x: 4 * (x - 0.5) ** 3,
    "plateau": lambda x: np.minimum(2.5 * x, 1),
    "late rise": lambda x: ndtr((x - 0.75) / 0.1),
    "two rises": lambda x: (ndtr((x - 0.25) / 0.06) + ndtr((x - 0.7) / 0.06)) / 2,
    "saturation": lambda x: 1.15 * x / (x + 0.15),
    "gentle": lambda x: np.sin(x) / 2,
}
FORMULAS = {"shape": "y ~ gp(x, shape='increasing')", "free": "y ~ gp(x)"}
SCAM = """
suppressMessages(library(scam))
data <- read.csv("stdin")
for (own in split(data, data$set)) write(fitted(scam(y ~ s(x, bs = "mpi"), data = own)), "", 1)
"""


def simulate(replicates: int, seed: int) -> pd.DataFrame:
    rng, sets = np.random.default_rng(seed), []
    for name, truth in TRUTHS.items():
        for noise in np.repeat(NOISES, replicates):
            x = rng.random(ROWS)
            columns = {"x": x, "mean": truth(x), "y": rng.normal(truth(x), noise)}
            sets.append(pd.DataFrame({"set": len(sets), "truth": name, **columns}))
    return pd.concat(sets, ignore_index=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=15, help="of each truth and noise")
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    data = simulate(args.replicates, args.seed)
    fitted = {
        name: pd.concat(
            gpreg.fit(formula, own, seed=k, n_jobs=1).fittedvalues for k, own in data.groupby("set")
        )
        for name, formula in FORMULAS.items()
    }
    command = [os.environ.get("RSCRIPT", "Rscript"), "-e", SCAM.strip().replace("\n", "; ")]
    done = subprocess.run(command, input=data.to_csv(), capture_output=True, text=True, check=True)
    fitted["scam"] = np.loadtxt(io.StringIO(done.stdout))
    squares = pd.DataFrame(fitted).sub(data["mean"], axis=0) ** 2
    errors = np.sqrt(squares.groupby([data["truth"], data["set"]], sort=False).mean())
    print(errors.groupby("truth", sort=False).mean().round(4))
    print(errors.mean().round(4).to_string())
    for rival in ("free", "scam"):
        gain = errors["shape"] - errors[rival]
        print(f"shape less {rival}: {gain.mean():.4f} ± {gain.sem():.4f}")


if __name__ == "__main__":
    main()
