"""The spike and slab's structures beside LassoCV: python -m benchmarks.spike_slab STUDY.

sparse      each structure on the `sparse` workload
clustered   weak effects in blocks of correlated neighbours, where a structure should help
table10     the two simulations of table 10 in Bishoyi's thesis (2017)

The error is |estimate - truth| / |truth| for the coefficients, which the thesis calls NMSE.
"""

import argparse
import warnings
from collections.abc import Iterator
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV

import gpreg
from benchmarks.workloads import Array, sparse, sparse_beta

# A design's name, x, y, the true coefficients, and the options of each spike_slab() to fit.
Design = tuple[str, Array, Array, Array, dict[str, str]]

STRUCTURES = ("none", "index", "columns")


def sparse_study(seed: int) -> Iterator[Design]:
    train = sparse(seed=seed)[0]
    options = {each: f"structure='{each}', expected=20" for each in STRUCTURES}
    yield "sparse", train.filter(like="x").to_numpy(), train.y.to_numpy(), sparse_beta(), options


def clustered(seed: int, n: int = 100, blocks: int = 40, width: int = 10) -> Iterator[Design]:
    """Columns correlate at 0.8 within a block. Two blocks matter, and the noise sd is 2.

    Coefficients of one sign favour the lasso, which spreads an effect over a block.
    """
    rng = np.random.default_rng(seed)
    x = np.sqrt(0.8) * rng.normal(size=(n, blocks)).repeat(width, axis=1)
    x += np.sqrt(0.2) * rng.normal(size=x.shape)
    alike = np.zeros(blocks)
    alike[rng.choice(blocks, 2, replace=False)] = [1, -1]
    alike, noise = alike.repeat(width), rng.normal(0, 2, n)
    mixed = 1.5 * alike * rng.choice([-1, 1], alike.size)
    options = {each: f"structure='{each}'" for each in STRUCTURES}
    yield "mixed signs", x, x @ mixed + noise, mixed, options
    yield "one sign a block", x, x @ alike + noise, alike, options


def table10(seed: int, n: int = 100, k: int = 200) -> Iterator[Design]:
    """Independent columns, noise and slab sd 2, length-scale 1, and a quarter included."""
    rng = np.random.default_rng(seed)
    for structure in ("columns", "index"):
        x = rng.normal(size=(n, k))
        squares = 2 - 2 * np.corrcoef(x.T) ** 2
        if structure == "index":
            squares = np.subtract.outer(np.arange(k), np.arange(k)) ** 2
        root = np.linalg.cholesky(np.exp(-squares / 2) + np.eye(k))
        included = np.sqrt(2) * ndtri(0.25) + root @ rng.normal(size=k) > 0
        beta = included * rng.normal(0, 2, k)
        options = {structure: f"structure='{structure}', kernel='se', expected={k // 4}"}
        yield f"drawn from {structure}", x, x @ beta + rng.normal(0, 2, n), beta, options


def accuracy(estimate: Array, chosen: Array, beta: Array) -> dict[str, float]:
    active = beta != 0
    return {
        "F": 2 * np.sum(chosen & active) / (chosen.sum() + active.sum()),
        "error": float(np.linalg.norm(estimate - beta) / np.linalg.norm(beta)),
    }


def compare(design: Design, seed: int) -> Iterator[dict[str, Any]]:
    name, x, y, beta, fits = design
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    for method, options in fits.items():
        start = process_time()
        fit = gpreg.fit(f"y ~ spike_slab(cols('x*'), {options})", data, seed=seed, n_jobs=1)
        row = {"design": name, "method": method, "seconds": process_time() - start}
        inclusion = fit.inclusion
        yield row | accuracy(fit.params[inclusion.index].to_numpy(), inclusion > 0.5, beta)
    start = process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lasso = LassoCV().fit(x, y).coef_
    row = {"design": name, "method": "LassoCV", "seconds": process_time() - start}
    yield row | accuracy(lasso, lasso != 0, beta)


STUDIES = {"sparse": sparse_study, "clustered": clustered, "table10": table10}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--sets", type=int, default=10, help="data sets, default 10")
    args = parser.parse_args()
    rows = [
        row
        for seed in range(args.sets)
        for design in STUDIES[args.study](seed)
        for row in compare(design, seed)
    ]
    table = pd.DataFrame(rows).groupby(["design", "method"], sort=False).agg(["mean", "sem"])
    print(table.round(3).to_string())
    if args.study == "table10":
        print("The thesis reports errors of 1.01 for columns and 1.10 for index.")


if __name__ == "__main__":
    main()
