import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose

from gpreg.inference.convergence import diagnose, worst_rhat


def sticky_chains(stay, length=1001, size=5):
    """Independence chains that repeat their last value with probability `stay`."""
    rng = np.random.default_rng(1)
    fresh = rng.exponential(size=(4, length, size))
    moved = np.arange(length)[:, None] * (rng.random(fresh.shape) > stay)
    return np.take_along_axis(fresh, np.maximum.accumulate(moved, axis=1), axis=1)


@pytest.mark.parametrize("stay", [0, 0.5, 0.95])
def test_diagnostics_agree_with_arviz(stay):
    draws = sticky_chains(stay)
    draws[0, :, 0] += 0.5
    draws[1, :, 1] *= 3
    rhat, ess = diagnose(draws, np.ones(5, bool))
    series = np.moveaxis(draws, 2, 0)
    assert_allclose(rhat, array_stats.rhat(series), rtol=1e-4)
    assert_allclose(ess, array_stats.ess(series, method="bulk"), rtol=0.04)


def test_a_free_parameter_that_never_moved_fails():
    rhat, ess = diagnose(np.ones((2, 50, 2)), np.array([True, False]))
    assert rhat[0] == np.inf and ess[0] == 1
    assert np.isnan(rhat[1]) and np.isnan(ess[1])


def test_the_worst_of_many_is_found():
    draws = sticky_chains(0.3, size=300)
    draws[2, :, 177] += 1.2
    assert worst_rhat(draws) == pytest.approx(diagnose(draws, np.ones(300, bool))[0].max())
