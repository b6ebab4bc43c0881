"""Posteriors against answers found without gpreg: long NUTS runs, quadrature and weighting."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import expit, log_expit, softmax

import gpreg
from benchmarks.models import MODELS
from benchmarks.reference import by_chain, score_draws
from benchmarks.workloads import WORKLOADS
from gpreg.mcmc import schedule, target

MOST_ERRORS = 4.0  # Monte Carlo standard errors; 40 comparisons exceed it with chance 0.003
burr = stats.burr(1.25, 2)
SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])

pytestmark = pytest.mark.filterwarnings("error::gpreg.ConvergenceWarning")


@pytest.mark.parametrize("workload", ["cars", "ard", "binary_logit", "ordinal"])
def test_default_settings_match_long_nuts_runs(workload):
    formula, priors = MODELS[workload]
    fit = gpreg.fit(formula, WORKLOADS[workload](), priors=priors, seed=1)
    assert score_draws(workload, by_chain(fit.draws))["mc_errors"] < MOST_ERRORS


def assert_follows(draws, cdf, other_size=np.inf):
    """At the (chain, draw) array's quantiles, `cdf` gives the shares that they should have."""
    for share, point in zip(SHARES, np.quantile(draws, SHARES), strict=True):
        ess = array_stats.ess(draws, method="quantile", prob=share)
        error = np.sqrt(share * (1 - share) * (1 / ess + 1 / other_size))
        assert abs(cdf(point) - share) < MOST_ERRORS * error, (share, cdf(point), error)


def log_grid_cdf(grid, masses):
    """For masses at the midpoints of cells that are equally wide on the log scale."""
    edges = np.log(grid) + np.log(grid[1] / grid[0]) / 2
    return lambda point: np.interp(np.log(point), edges, masses.cumsum())


@pytest.fixture(scope="module")
def wave():
    rng = np.random.default_rng(3)
    x, z = rng.uniform(0, 6, 25), rng.normal(2, 1, 25)
    y = 1 + 0.5 * z + np.sin(1.5 * x) + rng.normal(0, 0.3, 25)
    return pd.DataFrame({"x": x, "z": z, "y": y})


class Integrated:
    """y ~ N(Zβ, sd² G), with G = K + ηI and flat β, on a grid of (ℓ, η) in the thesis's terms."""

    def __init__(self, data):
        self.lengthscale, self.eta = np.geomspace(0.03, 300, 200), np.geomspace(1e-7, 1e3, 110)
        x, y, n = data["x"].to_numpy(), data["y"].to_numpy(), len(data)
        z = np.column_stack([np.ones(n), data["z"]])
        self.degrees = n - z.shape[1]
        terms = [self._terms(x, y, z, lengthscale) for lengthscale in self.lengthscale]
        self.log_volume, self.squares, self.slope, self.slope_variance, self.log_reference = (
            np.stack(terms, axis=1)
        )

    def _terms(self, x, y, z, lengthscale):
        squared = np.subtract.outer(x, x) ** 2 / lengthscale**2
        k = np.exp(-squared / 2)
        g = k + self.eta[:, None, None] * np.eye(x.size)
        inverse = np.linalg.inv(g)
        covariance = np.linalg.inv(z.T @ inverse @ z)
        estimator = covariance @ z.T @ inverse
        r = inverse - inverse @ z @ estimator
        # Equation 2.3.2 of Bishoyi (2017): the entries are traces of products of these.
        parts = [r @ (k * squared / lengthscale), r, r @ g]
        information = np.array([[np.einsum("eij,eji->e", a, b) for a in parts] for b in parts])
        return (
            (np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(g)[1]) / 2,
            r @ y @ y,
            (estimator @ y)[:, 1],
            covariance[:, 1, 1],
            np.linalg.slogdet(information.T)[1] / 2,
        )


@pytest.fixture(scope="module")
def grid(wave):
    return Integrated(wave)


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_the_reference_posterior_matches_quadrature(wave, grid, solver):
    # With β and sd² integrated out, and the Jacobian ℓη of the logarithmic grid.
    mass = softmax(
        grid.log_volume
        - grid.degrees / 2 * np.log(grid.squares)
        + grid.log_reference
        + np.log(np.outer(grid.lengthscale, grid.eta))
    )
    fit = gpreg.fit("y ~ z + gp(x)", wave, priors="reference", solver=solver, draws=2500, seed=1)
    draws = by_chain(fit.draws)
    variance = stats.invgamma(grid.degrees / 2, scale=grid.squares / 2)
    slope = stats.t(
        grid.degrees, grid.slope, np.sqrt(grid.slope_variance * grid.squares / grid.degrees)
    )
    assert_follows(draws["gp(x).lengthscale"], log_grid_cdf(grid.lengthscale, mass.sum(axis=1)))
    assert_follows(draws["gp(x).sd"], lambda sd: np.sum(mass * variance.cdf(sd**2)))
    assert_follows(draws["sigma"], lambda sigma: np.sum(mass * variance.cdf(sigma**2 / grid.eta)))
    assert_follows(draws["z"], lambda value: np.sum(mass * slope.cdf(value)))


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_the_default_posterior_matches_quadrature(wave, grid, solver):
    sds = np.geomspace(0.02, 60, 160)
    left = smf.ols("y ~ z", wave).fit().scale ** 0.5
    sd, half_t = sds[:, None, None], stats.t(3, scale=wave["y"].std())
    sigma, lengthscale = sd * np.sqrt(grid.eta), grid.lengthscale[:, None]
    mass = softmax(
        grid.log_volume
        - grid.degrees * np.log(sd)
        - grid.squares / (2 * sd**2)
        + burr.logpdf(lengthscale * burr.median() / wave["x"].std(ddof=0))
        + np.log(lengthscale)
        + (stats.t(3, scale=left).logpdf(sd) + np.log(sd))
        + (half_t.logpdf(sigma) + np.log(sigma))
    )
    draws = by_chain(gpreg.fit("y ~ z + gp(x)", wave, solver=solver, draws=2500, seed=1).draws)
    ratio = (draws["sigma"] / draws["gp(x).sd"]) ** 2
    assert_follows(draws["gp(x).sd"], log_grid_cdf(sds, mass.sum(axis=(1, 2))))
    assert_follows(draws["gp(x).lengthscale"], log_grid_cdf(grid.lengthscale, mass.sum((0, 2))))
    assert_follows(ratio, log_grid_cdf(grid.eta, mass.sum(axis=(0, 1))))
    held = mass > 1e-10
    centres = np.broadcast_to(grid.slope, mass.shape)[held]
    slope = stats.norm(centres, (sd * np.sqrt(grid.slope_variance))[held])
    assert_follows(draws["z"], lambda value: mass[held] @ slope.cdf(value))


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_a_tiny_binary_posterior_matches_importance_sampling(solver):
    # Runs of one class make the posterior of η far from normal.
    x, trials, events = np.array([0, 0.7, 1.5, 3]), 4, np.array([0, 1, 4, 4])
    priors = {
        "Intercept": stats.norm(0.5, 1.5),
        "gp(x).lengthscale": stats.lognorm(0.6),
        "gp(x).sd": stats.halfnorm(scale=4),
    }
    rng, size = np.random.default_rng(0), 300_000
    proposed = {name: prior.rvs(size, random_state=rng) for name, prior in priors.items()}
    distance = np.subtract.outer(x, x) / proposed["gp(x).lengthscale"][:, None, None]
    root = np.linalg.cholesky(np.exp(-(distance**2) / 2) + 1e-10 * np.eye(x.size))
    curve = np.einsum("sij,sj->si", root, rng.normal(size=(size, x.size)))
    eta = proposed["Intercept"][:, None] + proposed["gp(x).sd"][:, None] * curve
    weights = softmax(log_expit(eta) @ events + log_expit(-eta) @ (trials - events))

    data = {"x": np.repeat(x, trials), "y": (np.arange(trials) < events[:, None]).ravel()}
    fit = gpreg.fit("binary(y) ~ gp(x)", data, priors=priors, solver=solver, draws=5000, seed=1)
    draws = by_chain(fit.draws)
    for name, values in proposed.items():
        assert_follows(
            draws[name], lambda at, v=values: weights @ (v <= at), 1 / (weights @ weights)
        )
    # A dense fit predicts from 500 draws, of probabilities whose sd is at most 0.2.
    tolerance = MOST_ERRORS * 0.2 / np.sqrt(500)
    np.testing.assert_allclose(fit.predict({"x": x}), weights @ expit(eta), atol=tolerance)


@pytest.mark.parametrize("candidates", [1, 16])
def test_nearly_separated_subjects_match_quadrature(candidates, monkeypatch, kept_phases):
    """Most subjects are all of one class, where a Gaussian surrogate is at its worst."""
    monkeypatch.setattr(schedule, "POOR_ACCEPTANCE", 9)
    monkeypatch.setattr(target, "MOST_CANDIDATES", candidates)
    rng, subjects, visits = np.random.default_rng(5), 80, 4
    y = rng.random((subjects, visits)) < expit(rng.normal(-2, 5, (subjects, 1)))
    data = pd.DataFrame({"y": y.ravel(), "id": np.arange(subjects).repeat(visits)})
    priors = {"Intercept": stats.norm(0, 4), "(1 | id).sd": stats.halfnorm(scale=8)}
    fit = gpreg.fit("binary(y) ~ (1 | id)", data, priors=priors, draws=2500, seed=1, n_jobs=1)
    assert {phase.spec.candidates for phase in kept_phases} == {candidates}

    level, sd, eta = np.linspace(-10, 3, 261), np.geomspace(1.5, 20, 200), np.arange(-120, 120, 0.5)
    events = np.arange(visits + 1)[:, None]
    given_eta = np.exp(events * log_expit(eta) + (visits - events) * log_expit(-eta))
    given_theta = np.array([stats.norm.pdf(eta, at, sd[:, None]) @ given_eta.T for at in level])
    mass = softmax(
        np.log(given_theta) @ np.bincount(y.sum(axis=1))
        + priors["Intercept"].logpdf(level)[:, None]
        + priors["(1 | id).sd"].logpdf(sd)
        + np.log(sd)
    )
    draws = by_chain(fit.draws)
    assert_follows(draws["(1 | id).sd"], log_grid_cdf(sd, mass.sum(axis=0)))
    edges = level + (level[1] - level[0]) / 2
    assert_follows(draws["Intercept"], lambda at: np.interp(at, edges, mass.sum(axis=1).cumsum()))
