"""NumPyro on the binary workloads."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import NUTS

from benchmarks.measure import Run
from benchmarks.peers.hilbert import Basis
from benchmarks.peers.numpyro_chains import timed_runs
from benchmarks.reference import REFERENCE, score_draws

CENTRED, UNCENTRED = 14, 26
PARAMETERS = ("intercept", "lengthscale", "sd", "r")  # in the order of the reference posteriors


def model(df: pd.DataFrame, power: bool) -> None:
    """A partly centred HSGP that moves the intercept together with the mean of the curve."""
    y = df["y"].to_numpy()
    basis = Basis(5, 8, CENTRED + UNCENTRED)
    phi = basis(df["t"].to_numpy())
    lengthscale = numpyro.sample("lengthscale", dist.InverseGamma(3, 3))
    scales = numpyro.sample("sd", dist.HalfNormal(2)) * basis.scales(lengthscale, jnp)
    head = numpyro.sample("head", dist.Normal(0, scales[:CENTRED]))
    tail = scales[CENTRED:] * numpyro.sample("tail", dist.Normal().expand([UNCENTRED]))
    weights = jnp.concatenate([head, tail])
    level = numpyro.sample("level", dist.ImproperUniform(dist.constraints.real, (), ()))
    intercept = numpyro.deterministic("intercept", level - phi.mean(axis=0) @ weights)
    numpyro.factor("intercept_prior", dist.Normal(0, 3).log_prob(intercept))
    w = intercept + phi @ weights
    if not power:
        numpyro.sample("y", dist.Bernoulli(logits=w), obs=y)
        return
    r = numpyro.sample("r", dist.LogNormal(0, 0.5))
    shape = jnp.minimum(r, 1 / r)
    log_p = -shape * jax.nn.softplus(jnp.where(r <= 1, 1.0, -1.0) * w / shape)
    numpyro.factor("y", jnp.where(y == (r > 1), log_p, jnp.log(-jnp.expm1(log_p))).sum())


def sample(workload: str, data: pd.DataFrame, seeds: range) -> Iterator[Run]:
    numpyro.enable_x64()
    kernel = NUTS(partial(model, data, workload == "binary"))
    for chains, seconds in timed_runs(kernel, seeds):
        names = [name for name in PARAMETERS if name in chains[0]]
        arrays = [np.stack([one[name] for one in chains]) for name in names]
        draws = dict(zip(REFERENCE[workload], arrays, strict=True))
        yield {"seconds": seconds} | score_draws(workload, draws)
