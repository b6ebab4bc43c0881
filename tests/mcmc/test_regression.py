"""A linear model's draws, from one factorisation, against its posterior by quadrature over σ."""

import numpy as np
import pytest
from scipy import stats

import gpreg


@pytest.mark.parametrize("informed", [False, True])
def test_the_draws_have_the_exact_moments(informed, kept_phases):
    rng, n = np.random.default_rng(0), 14
    data = {"a": rng.normal(3, 1, n), "b": rng.normal(0, 5, n), "w": rng.uniform(0.5, 3, n)}
    x, w = np.column_stack([np.ones(n), data["a"], data["b"]]), data["w"]
    y = data["y"] = x @ [1, 2, 0.3] + rng.normal(size=n)
    priors = {"sigma": stats.lognorm(0.7)} | ({"a": stats.norm(1, 0.25)} if informed else {})
    fit = gpreg.fit("y ~ a + b", data, weights="w", priors=priors, seed=1, draws=2000, n_jobs=1)
    assert all(phase.spec.regression for phase in kept_phases)

    sigmas, prior = np.linspace(0.3, 8, 1000), np.diag([0, 16.0 * informed, 0])
    precisions = (x.T * w) @ x / sigmas[:, None, None] ** 2 + prior
    covariances, pulls = np.linalg.inv(precisions), np.outer(sigmas**-2, (w * y) @ x) + prior[1]
    means = np.einsum("sij,sj->si", covariances, pulls)
    twice = (means * pulls).sum(axis=1) - w @ y**2 / sigmas**2 - np.linalg.slogdet(precisions)[1]
    log_mass = twice / 2 - n * np.log(sigmas) + priors["sigma"].logpdf(sigmas)
    mass = np.exp(log_mass - log_mass.max())
    means = np.column_stack([means, sigmas])
    squares = means**2 + np.pad(covariances.diagonal(0, 1, 2), ((0, 0), (0, 1)))
    mean, square = (np.average(each, axis=0, weights=mass) for each in (means, squares))
    sd = np.sqrt(square - mean**2)
    assert np.abs((fit.draws.mean() - mean) / sd).max() < 0.08
    np.testing.assert_allclose(fit.draws.std(), sd, rtol=0.08)
