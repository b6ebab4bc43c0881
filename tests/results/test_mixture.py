"""Summaries of a Gaussian mixture, against root-finding and adaptive quadrature."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from gpreg.results.predictions import mixture as mix


@dataclass
class Mixture:
    mean: np.ndarray
    variance: np.ndarray | None
    values: np.ndarray


def make(mean, variance):
    return Mixture(mean, variance, np.empty((len(mean), 0)))


def logistic(eta, values):
    return special.expit(eta)


def exact_quantile(mean, variance, level):
    def excess(x):
        return stats.norm.cdf(x, mean, np.sqrt(variance)).mean() - level

    return optimize.brentq(excess, -1e3, 1e3, xtol=1e-12)


def exact_mean(mean, sd):
    def integrand(z):
        return special.expit(mean + sd * z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    return integrate.quad(integrand, -10, 10)[0]


@pytest.mark.parametrize(("gap", "noise"), [(0, 1.0), (30, 1.0), (30, 1e-2), (0, 100.0)])
def test_quantiles_match_root_finding_even_with_two_modes(gap, noise):
    rng = np.random.default_rng(0)
    mean = rng.normal(size=(210, 3)) + gap * (rng.random((210, 3)) < 0.1)
    variance = noise * rng.gamma(2.0, size=mean.shape)
    limits = mix.gaussian_quantiles(mean, variance, [0.025, 0.975])
    for row in range(3):
        exact = [exact_quantile(mean[:, row], variance[:, row], p) for p in (0.025, 0.975)]
        np.testing.assert_allclose(limits[:, row], exact, atol=2e-3)


def test_one_component_gives_the_normal_interval():
    band = mix.linear_band(make(np.array([[1.0, 5.0]]), np.array([[4.0, 0.0]])), 0.1)
    np.testing.assert_allclose(band[:, 0], [1, 2, *stats.norm.interval(0.9, 1, 2)])
    np.testing.assert_allclose(band[:, 1], [5, 0, 5, 5])


def test_interval_of_draws_matches_numpy():
    draws = np.random.default_rng(1).gamma(2.0, size=(333, 4, 2))
    expected = np.quantile(draws, [0.05, 0.95], axis=0, method="hazen")
    np.testing.assert_allclose(mix.interval(draws, 0.1), expected)


@pytest.mark.parametrize("sd", [0.1, 1.0, 8.0])
def test_one_component_through_a_link(sd):
    band = mix.function_band(make(np.array([[1.5]]), np.array([[sd**2]])), logistic, 0.05)[:, 0]
    assert band[0] == pytest.approx(exact_mean(1.5, sd), abs=1e-6)
    np.testing.assert_allclose(band[2:], special.expit(stats.norm.interval(0.95, 1.5, sd)), 1e-3)


def test_many_components_through_a_link():
    rng = np.random.default_rng(2)
    mean, sd = rng.normal(1, 0.5, (200, 1)), rng.uniform(0.5, 2, (200, 1))
    exact = np.mean([exact_mean(m, s) for m, s in zip(mean[:, 0], sd[:, 0], strict=True)])
    assert mix.expectation(make(mean, sd**2), logistic)[0] == pytest.approx(exact, abs=2e-3)


def test_zero_variance_is_the_same_as_none():
    mean = np.random.default_rng(3).normal(size=(150, 2))
    exact, zero = make(mean, None), make(mean, np.zeros_like(mean))
    np.testing.assert_array_equal(mix.linear_band(exact, 0.05), mix.linear_band(zero, 0.05))
    np.testing.assert_array_equal(
        mix.function_band(exact, logistic, 0.05), mix.function_band(zero, logistic, 0.05)
    )
