"""A subject's missing value beside its own effects, against the posterior found by quadrature.

With every parameter fixed and little noise, the value could hardly move unless the effects did too.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gpreg

SUBJECTS, VISITS, GONE, DRAWS = 6, 4, [0, 1], 2000  # the two without a value share a school
ID, W = np.repeat(np.arange(SUBJECTS), VISITS), np.tile(np.arange(VISITS) / 2, SUBJECTS)
V = np.array([1.2, -0.4, 0.3, -1.0, 0.8, -1.6])
SAME, SCHOOL = ID[:, None] == ID, ID[:, None] // 3 == ID // 3
SIGMA, GRID = 0.05, np.linspace(-4, 4, 81)
COVARIATE = {"Intercept": 0.0, "mi(v).Intercept": 0.0, "mi(v).sd": 1.0}


def se(x):
    return np.exp(-0.5 * (x[..., :, None] - x[..., None, :]) ** 2)


# Each term's parameters, and the mean and covariance that it adds, given v at the rows.
TERMS = {
    "v": ({"v": 1.0}, lambda v: (v, 0)),
    "v:w": ({"v:w": 0.5}, lambda v: (0.5 * v * W, 0)),
    "gp(v)": ({"gp(v).sd": 1.0, "gp(v).lengthscale": 1.0}, lambda v: (0, se(v))),
    "(1 | id)": ({"(1 | id).sd": 0.8}, lambda v: (0, 0.64 * SAME)),
    "(1 | school)": ({"(1 | school).sd": 1.5}, lambda v: (0, 2.25 * SCHOOL)),
    "(0 + w | id)": ({"(0 + w | id).sd": 0.5}, lambda v: (0, 0.25 * SAME * np.outer(W, W))),
    "gp(w, group=id)": (
        {"gp(w, group=id).sd": 1.0, "gp(w, group=id).lengthscale": 1.0},
        lambda v: (0, SAME * se(W)),
    ),
}


def moments(terms, v):
    parts = [TERMS[term][1](v) for term in terms]
    covariance = sum(part[1] for part in parts) + SIGMA**2 * np.eye(ID.size)
    return sum((part[0] for part in parts), np.zeros(v.shape)), covariance


def imputed(left, y, terms, solver, **priors):
    v = np.where(np.isin(ID, GONE), np.nan, V[ID])
    data = pd.DataFrame({"y": y, "v": v, "w": W, "id": ID, "school": ID // 3})
    priors = COVARIATE | priors | {k: x for term in terms for k, x in TERMS[term][0].items()}
    right = " + ".join(terms).replace("v", "mi(v, given='1')", 1)
    fit = gpreg.fit(
        f"{left} ~ {right}", data, priors=priors, solver=solver, draws=DRAWS, warmup=50, chains=1,
        seed=1, n_jobs=1,
    )  # fmt: skip
    return fit.imputed_draws.to_numpy()[:, ::VISITS]


def assert_follows(draws, log_posterior):
    """`log_posterior` is over GRID for each of the two subjects."""
    joint = special.softmax(log_posterior).reshape(GRID.size, GRID.size)
    first, second = np.meshgrid(GRID, GRID, indexing="ij")
    for exact, found in ((first, draws[:, 0]), (first - second, draws[:, 0] - draws[:, 1])):
        mean = np.sum(joint * exact)
        sd = np.sqrt(np.sum(joint * (exact - mean) ** 2))
        assert found.mean() == pytest.approx(mean, abs=0.15 * sd)
        assert found.std() == pytest.approx(sd, rel=0.1)
        assert np.corrcoef(found[5:], found[:-5])[0, 1] < 0.3


@pytest.mark.parametrize(
    ("terms", "solver"),
    [
        *((["v", "(1 | id)"], solver) for solver in ("blocks", "basis", "dense")),
        *((["v", "gp(w, group=id)"], solver) for solver in ("blocks", "basis", "dense")),
        (["v", "(1 | id)", "(1 | school)"], "blocks"),
        *((["v", "v:w", "(1 | id)", "(0 + w | id)"], solver) for solver in ("blocks", "basis")),
        (["v", "gp(v)", "(1 | id)"], "blocks"),
        (["v", "gp(v)", "(1 | id)"], "dense"),
    ],
)
def test_a_gaussian_response(terms, solver):
    y = np.random.default_rng(0).multivariate_normal(*moments(terms, V[ID]))
    values = np.tile(V, (GRID.size**2, 1))
    values[:, GONE] = np.reshape(np.meshgrid(GRID, GRID, indexing="ij"), (2, -1)).T
    mean, covariance = moments(terms, values[:, ID])
    white = np.linalg.inv(np.linalg.cholesky(covariance)) @ (y - mean)[..., None]
    deviance = np.square(white).sum(axis=(1, 2)) + np.linalg.slogdet(covariance)[1]
    draws = imputed("y", y, terms, solver, sigma=SIGMA)
    assert_follows(draws, -0.5 * (deviance + np.square(values).sum(axis=1)))


@pytest.mark.parametrize("solver", ["blocks", "basis", "dense"])
def test_large_counts(solver):
    y = np.array([400, 90, 3, 0, 7, 1])[ID] + np.arange(ID.size) % 3
    eta = np.linspace(2, 8, 1200)[:, None]
    own = [
        special.logsumexp(
            stats.poisson.logpmf(y[subject == ID], np.exp(eta)).sum(axis=1, keepdims=True)
            + stats.norm.logpdf(eta, 4 + GRID, 0.8),
            axis=0,
        )
        + stats.norm.logpdf(GRID)
        for subject in GONE
    ]
    draws = imputed("poisson(y)", y, ["v", "(1 | id)"], solver, Intercept=4.0)
    assert_follows(draws, np.add.outer(*own))
