"""The gpreg model of each workload."""

from typing import Any

from scipy.stats import halfnorm, invgamma, lognorm, norm


def gp_priors(label: str, lengthscale: float, sd: float) -> dict[str, Any]:
    return {
        f"{label}.lengthscale": invgamma(3, scale=lengthscale),
        f"{label}.sd": halfnorm(scale=sd),
    }


# Sampling workloads: the formula and priors of the posterior that the peers sample.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "cars": (
        "mpg ~ log(weight) + gp(horsepower)",
        {"Intercept": norm(0, 1000), "log(weight)": norm(0, 1000), "sigma": halfnorm(scale=10)}
        | gp_priors("gp(horsepower)", 150, 10),
    ),
    "missing": (
        "y ~ z + gp(mi(x, given='1'), name='gp(x)')",
        {"Intercept": norm(0, 10), "z": norm(0, 10), "sigma": halfnorm(scale=1)}
        | {"mi(x).Intercept": norm(0, 10), "mi(x).sd": halfnorm(scale=5)}
        | gp_priors("gp(x)", 3, 2),
    ),
    "binary": (
        "binary(y, link='splogit') ~ gp(t)",
        {"Intercept": norm(0, 3), "link.r": lognorm(0.5)} | gp_priors("gp(t)", 3, 2),
    ),
    "binary_logit": ("binary(y) ~ gp(t)", {"Intercept": norm(0, 3)} | gp_priors("gp(t)", 3, 2)),
    "ordinal": (
        "ordinal(y) ~ gp(x1, x2)",
        {"Intercept": norm(0, 3), "cutpoint": "flat"} | gp_priors("gp(x1, x2)", 3, 2),
    ),
    "ard": (
        "y ~ gp(x1, x2, x3, x4, x5)",
        {"Intercept": norm(0, 1000), "sigma": halfnorm(scale=5)}
        | gp_priors("gp(x1, x2, x3, x4, x5)", 3, 20),
    ),
}

# Fitting workloads, which leave the priors alone.
FORMULAS = {
    "ard_ml": "y ~ gp(cols('x*'))",
    "classify": "binary(y) ~ 0 + gp(cols('x*'))",
    "long_series": "y ~ gp(t, kernel='matern32')",
    "long_series_1m": "y ~ gp(t, kernel='matern32')",
    "spatial": "y ~ gp(x1, x2, kernel='matern32', ard=False)",
    "spatial_smooth": "y ~ gp(x1, x2)",
    "curves": "y ~ u + bs(t, df=11) + gp(t, group=subject)",
    "sparse": "y ~ spike_slab(cols('x*'), structure='none', expected=20)",
}
