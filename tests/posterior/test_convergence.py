import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import stats

from gpreg.mcmc.representatives import representatives
from gpreg.mcmc.warping import Warping
from gpreg.posterior.convergence import diagnose, worst_rhat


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


def test_representatives_have_the_mean_and_covariance_of_all_the_draws():
    draws = np.random.default_rng(0).gamma(8, size=(4000, 3)) @ np.triu(np.ones((3, 3)))
    few = draws[representatives(draws, 50)]
    assert_allclose((few.mean(axis=0) - draws.mean(axis=0)) / draws.std(axis=0), 0, atol=0.02)
    assert_allclose(np.cov(few.T, ddof=0), np.cov(draws.T), rtol=0.05)


def test_a_warp_removes_skew_and_reports_its_jacobian():
    draws = np.log(np.abs(np.random.default_rng(0).normal(size=(4000, 2)))) * [1, -2]
    warp = Warping.fitted(draws, 4000, None).compile()
    straight, log_volumes = warp.straightened(draws)
    assert np.abs(stats.skew(straight)).max() < np.abs(stats.skew(draws)).min() / 3
    slopes = (warp.straightened(draws + 1e-6)[0] - straight) / 1e-6
    assert_allclose(np.log(slopes).sum(axis=1), log_volumes, atol=1e-4)
