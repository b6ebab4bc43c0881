"""The root finder of the quantiles, from poor starts, against SciPy's own inverses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpreg.results.predictions.roots import invert_cdf

STARTS = np.array([0.0, 3, 40, 1e6, np.nan])
LEVELS = [1e-6, 0.025, 0.5, 0.975]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("law", [stats.cauchy(), stats.norm(5, 1e-4), stats.lognorm(3)])
def test_continuous_quantiles(law, level):
    found = invert_cdf(lambda x, rows: law.cdf(x), level, STARTS, np.ones(5), 1e-7)
    assert_allclose(found, law.ppf(level) + 0 * STARTS, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("law", [stats.poisson(0.01), stats.poisson(3e5), stats.nbinom(0.2, 0.001)])
def test_discrete_quantiles(law, level):
    found = invert_cdf(lambda x, rows: law.cdf(x), level, STARTS, np.ones(5), 0, discrete=True)
    assert_array_equal(found, law.ppf(level) + 0 * STARTS)
