"""Pareto smoothing, against ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from gpreg.results.comparing.psis import leave_out


@pytest.mark.parametrize("draws", [25, 100, 226, 4000])
def test_it_agrees_with_arviz(draws):
    densities = -(np.random.default_rng(0).normal(1, np.geomspace(0.01, 2, 70), (draws, 70)) ** 2)
    weights, expected_k = array_stats.psislw(densities.T.copy())
    held_out, k = leave_out(densities)
    assert_allclose(k, expected_k, atol=1e-8)
    assert_allclose(held_out, logsumexp(weights + densities.T, axis=1), atol=1e-8)


def test_tails_without_a_shape_are_left_alone():
    densities = np.full((400, 3), -2.0)
    densities[7, 1:] = -900, -np.inf
    held_out, k = leave_out(densities)
    assert_allclose(held_out, [-2, -900 + np.log(400), -np.inf])
    assert_allclose(k, [np.nan, np.inf, np.inf])


def test_few_draws_give_the_harmonic_mean():
    densities = np.random.default_rng(0).normal(size=(4, 3))
    assert_allclose(leave_out(densities)[0], -np.log(np.exp(-densities).mean(axis=0)))
