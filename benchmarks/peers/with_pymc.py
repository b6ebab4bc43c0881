"""PyMC models sampled by nutpie, four chains one after another, compilation left out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph

from benchmarks.measure import Run, timed
from benchmarks.peers.hilbert import Basis
from benchmarks.reference import REFERENCE, score_draws
from benchmarks.workloads import Array

Tensor = Any  # a PyTensor variable, or an array that PyTensor will convert

# In the order of the reference posteriors.
PARAMETERS = ("intercept", "slope", "lengthscale", "sd", "sigma", "cutpoint")


def kernel_priors(scale: float, sd: float, inputs: int | None = None) -> tuple[Tensor, Tensor]:
    lengthscale = pm.InverseGamma("lengthscale", alpha=3, beta=scale, shape=inputs)
    return lengthscale, pm.HalfNormal("sd", sd)


def intercept_prior(sd: float, offset: Tensor) -> Tensor:
    """An N(0, sd) intercept, for which NUTS moves the better identified intercept + offset."""
    intercept = pm.Deterministic("intercept", pm.Flat("level", initval=0.0) - offset)
    pm.Potential("intercept_prior", pm.logp(pm.Normal.dist(0, sd), intercept))
    return intercept


def mvn_logp(resid: Tensor, cov: Tensor, n: int) -> Tensor:
    """Log N(resid | 0, cov) + const, with the closed-form gradient, not a Cholesky adjoint."""
    r, k = pt.vector(shape=(n,)), pt.matrix(shape=(n, n))
    chol = pt.linalg.cholesky(k)
    half = pt.linalg.solve_triangular(chol, pt.as_tensor(np.eye(n)), lower=True)
    precision = half.T @ half
    alpha = precision @ r
    value = -0.5 * alpha @ r - pt.log(pt.diag(chol)).sum()

    def pullback(_: list[Tensor], outputs: list[Tensor], grads: list[Tensor]) -> list[Tensor]:
        _value, a, p = outputs
        return [-grads[0] * a, 0.5 * grads[0] * (pt.outer(a, a) - p)]

    op: Any = OpFromGraph([r, k], [value, alpha, precision], pullback=pullback, inline=True)
    return op(resid, cov)[0]


def squared_distances(x: Array) -> Array:
    return (x[:, None] - x[None, :]) ** 2


def cars(df: pd.DataFrame, m: int = 40) -> None:
    """HSGP with the weights and coefficients integrated out; coefficients drawn conditionally."""
    lengthscale, sd = kernel_priors(150, 10)
    sigma = pm.HalfNormal("sigma", 10)
    basis = Basis(138, 368, m)
    y = df["mpg"].to_numpy()
    design = np.c_[basis(df["horsepower"].to_numpy()), np.ones(y.size), np.log(df["weight"])]
    scales = pt.concatenate([sd * basis.scales(lengthscale, pt), np.full(2, 1000.0)])
    precision = np.eye(m + 2) + (design.T @ design) * pt.outer(scales, scales) / sigma**2
    chol = pt.linalg.cholesky(precision)
    v = pt.linalg.solve_triangular(chol, scales * (design.T @ y) / sigma**2, lower=True)
    log_det = pt.log(pt.diag(chol)).sum() + y.size * pt.log(sigma)
    pm.Potential("y", 0.5 * (v @ v - y @ y / sigma**2) - log_det)
    white = v[m:] + pm.Normal("white", shape=2)
    coefs = 1000 * pt.linalg.solve_triangular(chol[m:, m:].T, white, lower=False)
    pm.Deterministic("intercept", coefs[0])
    pm.Deterministic("slope", coefs[1])


def missing(df: pd.DataFrame, m: int = 30, centred: int = 10) -> None:
    """A partly centred HSGP, with each missing x integrated out by quadrature."""
    lengthscale, sd = kernel_priors(3, 2)
    sigma = pm.HalfNormal("sigma", 1)
    mu_x, s_x = pm.Normal("mu_x", 0, 10), pm.HalfNormal("s_x", 5, initval=1)
    basis = Basis(0, 7, m)
    scales = sd * basis.scales(lengthscale, pt)
    tail = scales[centred:] * pm.Normal("tail", shape=m - centred)
    weights = pt.concatenate([pm.Normal("head", 0, scales[:centred], shape=centred), tail])
    x, y, z = (df[name].to_numpy() for name in "xyz")
    seen = ~np.isnan(x)
    intercept = intercept_prior(10, basis(x[seen]).mean(axis=0) @ weights)
    resid = y - intercept - pm.Normal("slope", 0, 10) * z
    pm.Normal("x_seen", mu_x, s_x, observed=x[seen])
    pm.Potential("seen", pm.logp(pm.Normal.dist(basis(x[seen]) @ weights, sigma), resid[seen]))
    nodes = np.linspace(-4.5, 4.5, 91)
    log_joint = pm.logp(pm.Normal.dist(mu_x, s_x), nodes) - pt.log(sigma)
    log_joint -= 0.5 * ((resid[~seen][:, None] - basis(nodes) @ weights) / sigma) ** 2
    pm.Potential("unseen", pt.logsumexp(log_joint, axis=1))


def ordinal(df: pd.DataFrame, m: tuple[int, int] = (20, 24)) -> None:
    """Non-centred tensor-product HSGP, multiplied out one input at a time."""
    lengthscale, sd = kernel_priors(3, 2, inputs=2)
    first, second = Basis(0, 6, m[0]), Basis(0, 9, m[1])
    scales = sd * pt.outer(first.scales(lengthscale[0], pt), second.scales(lengthscale[1], pt))
    weights = scales * pm.Normal("weights", shape=m)
    f = ((first(df["x1"].to_numpy()) @ weights) * second(df["x2"].to_numpy())).sum(axis=1)
    w = intercept_prior(3, f.mean()) + f
    cutpoint = pm.Deterministic("cutpoint", pt.cumsum(pm.HalfFlat("gaps", shape=3)))
    edges = pt.concatenate([np.array([-50.0, 0.0]), cutpoint, np.array([50.0])])
    y = df["y"].to_numpy()
    pm.Potential("y", pt.log(pt.sigmoid(edges[y + 1] - w) - pt.sigmoid(edges[y] - w)))


def ard(df: pd.DataFrame) -> None:
    """Exact, with precomputed distances and the closed-form gradient."""
    lengthscale, sd = kernel_priors(3, 20, inputs=5)
    intercept, sigma = pm.Normal("intercept", 0, 1000), pm.HalfNormal("sigma", 5)
    x, y = df.drop(columns="y").to_numpy(), df["y"].to_numpy()
    exponent = sum(squared_distances(x[:, d]) * (-0.5 / lengthscale[d] ** 2) for d in range(5))
    cov = sd**2 * pt.exp(exponent) + sigma**2 * np.eye(y.size)
    pm.Potential("y", mvn_logp(y - intercept, cov, y.size))


TUNED = {
    "cars": (cars, {"adaptation": "low_rank", "tune": 1000}),
    "ard": (ard, {"adaptation": "low_rank", "tune": 400}),
    "missing": (missing, {"adaptation": "low_rank", "tune": 1000, "target_accept": 0.9}),
    "ordinal": (ordinal, {"adaptation": "diag", "tune": 1000}),
}


def sample(workload: str, data: pd.DataFrame, seeds: range) -> Iterator[Run]:
    build, tuning = TUNED[workload]
    with pm.Model() as model:
        build(data)
    compiled = nutpie.compile_pymc_model(model)
    settings = {"chains": 4, "draws": 1000, "cores": 1, "progress_bar": False} | tuning
    for seed in seeds:
        trace, seconds = timed(nutpie.sample, compiled, seed=seed, **settings)
        arrays = [trace.posterior[name] for name in PARAMETERS if name in trace.posterior]
        draws = dict(zip(REFERENCE[workload], np.moveaxis(np.dstack(arrays), 2, 0), strict=True))
        yield {"seconds": seconds} | score_draws(workload, draws)
