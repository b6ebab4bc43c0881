"""The data of every workload, reproducible from `seed`.

A sampling workload is one frame. A fitting workload is `(train, test)`, both holding the inputs,
the response `y` and its noise-free value `f` (the logit for `classify`).
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

Array = NDArray[np.float64]
Split = tuple[pd.DataFrame, pd.DataFrame]

N_TEST = 1000


def symmetric_power_logit_cdf(x: Array, r: float) -> Array:
    """F(x, r) = F0(x/r)^r for r <= 1 and 1 - F0(-r x)^(1/r) for r > 1, with F0 logistic."""
    return expit(x / r) ** r if r <= 1 else 1 - expit(-r * x) ** (1 / r)


def cars(seed: int = 0) -> pd.DataFrame:
    """Auto-MPG (StatLib): the 392 cars with known mpg and horsepower. `seed` has no effect."""
    from vega_datasets import data

    names = {"Miles_per_Gallon": "mpg", "Weight_in_lbs": "weight", "Horsepower": "horsepower"}
    return data.cars()[list(names)].rename(columns=names).dropna().reset_index(drop=True)


def missing(seed: int = 0) -> pd.DataFrame:
    """The GP input `x` is missing at random given `y`; `x_true` is for scoring only."""
    rng = np.random.default_rng(seed)
    n = 200
    x = rng.normal(size=n)
    z = rng.normal(size=n)
    y = 1 + 2 * z + np.sin(2 * x) + 0.5 * x + rng.normal(0, 0.3, n)
    hidden = rng.random(n) < expit(-1.4 + 0.3 * (y - y.mean()))
    return pd.DataFrame({"y": y, "z": z, "x": np.where(hidden, np.nan, x), "x_true": x})


def binary(seed: int = 0) -> pd.DataFrame:
    """A binary series under the symmetric power logit link with r = 0.5."""
    rng = np.random.default_rng(seed)
    t = np.linspace(0, 10, 1250)
    w = 0.4 + np.sin(t) + 0.5 * np.cos(2.3 * t)
    y = rng.random(t.size) < 1 - symmetric_power_logit_cdf(-w, 0.5)
    return pd.DataFrame({"y": y.astype(int), "t": t})


def ordinal(seed: int = 0) -> pd.DataFrame:
    """Five ordered categories, coded 0 to 4, over two inputs."""
    rng = np.random.default_rng(seed)
    n = 400
    x1 = rng.uniform(-2, 2, n)
    x2 = rng.uniform(-2, 2, n)
    h = 1 + 1.5 * np.sin(1.5 * x1) + 0.5 * x2**2 - 0.7 + rng.logistic(size=n)
    return pd.DataFrame({"y": np.searchsorted([0, 0.8, 1.6, 2.6], h), "x1": x1, "x2": x2})


def ard(seed: int = 0) -> pd.DataFrame:
    """The Friedman-1 function of five inputs, with unit Gaussian noise."""
    rng = np.random.default_rng(seed)
    n = 300
    x1, x2, x3, x4, x5 = rng.random((n, 5)).T
    f = 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5
    y = f + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x1": x1, "x2": x2, "x3": x3, "x4": x4, "x5": x5})


def _split(x: Array, f: Array, y: Array) -> Split:
    """Name the inputs x1, x2, ... and hold out the last `N_TEST` rows."""
    inputs = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(x.shape[1])])
    frame = pd.concat([inputs, pd.DataFrame({"f": f, "y": y})], axis=1)
    return frame.iloc[:-N_TEST], frame.iloc[-N_TEST:].reset_index(drop=True)


def ard_ml(n: int = 1000, seed: int = 0) -> Split:
    """Friedman-1 on 8 inputs (x6 to x8 are inert), noise sd 1."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(n + N_TEST, 8))
    f = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    f += 10 * x[:, 3] + 5 * x[:, 4]
    return _split(x, f, f + rng.normal(size=f.size))


def classify(n: int = 1000, seed: int = 0) -> Split:
    """A binary response on 4 inputs (x4 is inert)."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, size=(n + N_TEST, 4))
    f = 2 * np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]
    return _split(x, f, rng.binomial(1, 1 / (1 + np.exp(-f))).astype(float))


def long_series(n: int = 100_000, seed: int = 0) -> Split:
    """Two sinusoids at irregular sorted times `t`, noise sd 0.5."""
    rng = np.random.default_rng(seed)

    def draw(size: int) -> pd.DataFrame:
        t = np.sort(rng.uniform(0, 1000, size))
        f = np.sin(t) + 0.5 * np.sin(0.13 * t)
        return pd.DataFrame({"t": t, "f": f, "y": f + rng.normal(0, 0.5, size)})

    return draw(n), draw(N_TEST)


def spatial(n: int = 20_000, seed: int = 0) -> Split:
    """A surface on the unit square, noise sd 0.3."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(n + N_TEST, 2))
    f = np.sin(9 * x[:, 0]) * np.cos(7 * x[:, 1]) + 0.5 * np.sin(25 * x[:, 0] * x[:, 1])
    return _split(x, f, f + rng.normal(0, 0.3, f.size))


def curves(n: int = 200, seed: int = 0, points: int = 50, held_out: int = 5) -> Split:
    """`n` subjects, each a common mean plus its own GP, noise sd 0.05.

    The subject GP has covariance 0.1 exp(-d^2 / 2). `u` is constant within a
    subject. The test rows are `held_out` further times of every subject.
    """
    rng = np.random.default_rng(seed)
    size = points + held_out
    parts = []
    for subject in range(n):
        t = rng.uniform(-4, 4, size)
        u = float(subject % 3 - 1)
        cov = 0.1 * np.exp(-0.5 * (t[:, None] - t) ** 2) + 1e-10 * np.eye(size)
        f = u + np.sin(0.5 * t) ** 3 + np.linalg.cholesky(cov) @ rng.normal(size=size)
        y = f + rng.normal(0, 0.05, size)
        parts.append(pd.DataFrame({"subject": subject, "t": t, "u": u, "f": f, "y": y}))
    frame = pd.concat(parts).sort_values(["subject", "t"])
    is_test = frame.index >= points
    return frame[~is_test].reset_index(drop=True), frame[is_test].reset_index(drop=True)


def sparse_beta(k: int = 2000) -> Array:
    """The coefficients of `sparse`: four evenly spaced runs of five ones."""
    beta = np.zeros(k)
    for run in range(4):
        start = k * (2 * run + 1) // 8
        beta[start : start + 5] = 1.0
    return beta


def sparse(n: int = 200, seed: int = 0, k: int = 2000) -> Split:
    """`k` unit-variance AR(1) predictors with rho 0.7, noise sd 1."""
    rng = np.random.default_rng(seed)
    rho = 0.7
    x = rng.normal(size=(n + N_TEST, k))
    for j in range(1, k):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    f = x @ sparse_beta(k)
    return _split(x, f, f + rng.normal(size=f.size))


WORKLOADS: dict[str, Callable[..., pd.DataFrame | Split]] = {
    "cars": cars,
    "missing": missing,
    "binary": binary,
    "binary_logit": binary,  # the same data, fitted with the plain logit link
    "ordinal": ordinal,
    "ard": ard,
    "script": cars,
    "ard_ml": ard_ml,
    "classify": classify,
    "long_series": long_series,
    "long_series_1m": partial(long_series, 1_000_000),
    "spatial": spatial,
    "spatial_smooth": spatial,  # the same data, fitted with the squared exponential
    "curves": curves,
    "sparse": sparse,
}
