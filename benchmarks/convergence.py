"""How often default settings converge on varied simulated data: python -m benchmarks.convergence"""

import argparse
import itertools
import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

import gpreg
from benchmarks.workloads import Array

SIZES = (20, 60, 200, 600, 2000)
CYCLES = {"flat": 0.0, "smooth": 0.7, "wiggly": 6.0}
NOISES = {"low": 0.05, "high": 1.0}
OTHER_MODELS = ("binary(y) ~ z + gp(x1)", "ordinal(y) ~ gp(x1, x2)", "y ~ gp(x1, x2)")


def designs(seed: int) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each size, truth and noise, with `y ~ z + gp(x1)` and with one other model in turn."""
    rng = np.random.default_rng(seed)
    others = itertools.cycle(OTHER_MODELS)
    for n, truth in itertools.product(SIZES, CYCLES):
        for noise, other in zip(NOISES, (next(others), next(others)), strict=True):
            for formula in ("y ~ z + gp(x1)", other):
                frame = simulate(formula, n, CYCLES[truth], NOISES[noise], rng)
                yield formula, f"{truth}, {noise} noise", frame


def simulate(
    formula: str, n: int, cycles: float, noise: float, rng: np.random.Generator
) -> pd.DataFrame:
    x1, x2 = rng.uniform(size=(2, n)) if rng.random() < 0.5 else rng.normal(0.5, 0.2, (2, n))
    z = rng.normal(size=n)
    f: Array = np.sin(2 * np.pi * (cycles * x1 + rng.random())) * bool(cycles)
    f += 0.5 * z if " z " in formula else np.cos(3 * x2) * bool(cycles)
    y = f + noise * rng.normal(size=n)
    if not formula.startswith("y"):
        latent = f + (0.15 if noise < 1 else 0.7) * rng.logistic(size=n)
        shares = [0.5] if formula.startswith("binary") else [0.2, 0.5, 0.75]
        y = np.searchsorted(np.quantile(latent, shares), latent)
    return pd.DataFrame({"y": y, "z": z, "x1": x1, "x2": x2})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    warnings.simplefilter("ignore", gpreg.ConvergenceWarning)
    rows = []
    for formula, truth, frame in designs(seed):
        start = time.process_time()
        posterior = gpreg.fit(formula, frame, seed=seed, n_jobs=1).posterior
        seconds, checks = time.process_time() - start, posterior.convergence
        rhat, ess = np.nanmax(checks.rhat), np.nanmin(checks.ess_bulk)
        rows.append((rhat <= 1.01 and ess >= 400, seconds))
        print(
            f"{formula:24} {len(frame):5} {truth:19} R-hat {rhat:.3f}  ESS {ess:5.0f}  "
            f"sweeps/draw {checks.thin:2} {seconds:6.2f} s  {posterior.solver}",
            flush=True,
        )
    converged, seconds = np.transpose(rows)
    print(
        f"{converged.sum():.0f} of {converged.size} converged; CPU seconds: "
        f"median {np.median(seconds):.2f}, longest {seconds.max():.1f}"
    )


if __name__ == "__main__":
    main()
