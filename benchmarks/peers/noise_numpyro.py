"""NumPyro on `accel ~ gp(times); sigma ~ gp(times)`, under gpreg's default priors.

It reads the data and the priors' scales as JSON, and writes a line of JSON for each seed.
"""

import json
import sys
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS

from benchmarks.peers.hilbert import Basis
from benchmarks.peers.numpyro_chains import timed_runs

# For each curve, the basis functions that the data pin down, and the rest.
SIZES = {"": (18, 22), "sigma.": (10, 20)}
LINE = dist.ImproperUniform(dist.constraints.real, (), ())


def curve(prefix: str, x: np.ndarray, given: dict[str, Any], unit: float) -> Any:
    """A partly centred HSGP that moves the intercept together with the mean of the curve."""
    centred, uncentred = SIZES[prefix]
    basis, name = Basis(x.mean(), 0.9 * np.ptp(x), centred + uncentred), f"{prefix}gp(times)"
    log_z = numpyro.sample(f"{prefix}log_z", LINE)
    if prefix:  # Fréchet(1.5)
        numpyro.factor(f"{name} prior", -1.5 * log_z - jnp.exp(-1.5 * log_z))
    else:  # Burr(1.25, 2)
        numpyro.factor(f"{name} prior", 2.5 * log_z - 3 * jax.nn.softplus(1.25 * log_z))
    lengthscale = given["scales"][f"{name}.lengthscale"] * jnp.exp(log_z)
    sd = numpyro.sample(f"{prefix}size", dist.FoldedDistribution(dist.StudentT(3)))
    numpyro.deterministic(f"{name}.lengthscale", lengthscale)
    numpyro.deterministic(f"{name}.sd", unit * sd)
    scales, phi = sd * basis.scales(lengthscale, jnp), basis(x)
    head = numpyro.sample(f"{prefix}head", dist.Normal(0, scales[:centred]))
    tail = scales[centred:] * numpyro.sample(f"{prefix}tail", dist.Normal().expand([uncentred]))
    weights = jnp.concatenate([head, tail])
    level = numpyro.sample(f"{prefix}level", LINE) - phi.mean(axis=0) @ weights
    intercept = numpyro.deterministic(f"{prefix}Intercept", unit * level)
    if prefix:
        numpyro.factor("level prior", dist.Normal(given["log_sigma"], 5).log_prob(intercept))
    return intercept + unit * (phi @ weights)


def model(given: dict[str, Any]) -> None:
    x, y = np.array(given["x"]), np.array(given["y"])
    mean, log_sigma = (curve(p, x, given, given["scales"][f"{p}gp(times).sd"]) for p in SIZES)
    numpyro.sample("y", dist.Normal(mean, jnp.exp(log_sigma)), obs=y)


def main() -> None:
    numpyro.enable_x64()
    given = json.load(sys.stdin)
    start = numpyro.infer.init_to_value(
        values={"log_z": 0.0, "sigma.log_z": -0.5, "sigma.level": given["log_sigma"]}
    )
    kernel = NUTS(partial(model, given), dense_mass=True, init_strategy=start)
    for chains, seconds in timed_runs(kernel, given["seeds"]):
        draws = {name: [one[name].tolist() for one in chains] for name in given["names"]}
        print(json.dumps({"seconds": seconds, "draws": draws}))


if __name__ == "__main__":
    main()
