import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpreg._cython.likelihoods.categorical import Binomial, LogitBinomial, LogitOrdinal, Ordinal
from gpreg._cython.likelihoods.links import Logit, Probit

CDF = {Logit: lambda x: 1 / (1 + mpmath.exp(-x)), Probit: mpmath.ncdf}
BINOMIALS = [(Logit, LogitBinomial), (Logit, Binomial), (Probit, Binomial)]
ORDINALS = [(Logit, LogitOrdinal), (Logit, Ordinal), (Probit, Ordinal)]
ETA = np.array([-300, -40, -8, -0.3, 0, 0.7, 9, 40, 300.0])
CUTPOINTS = np.array([-1, 0, 1e-3, 2.5])


@pytest.fixture(autouse=True)
def precision():
    with mpmath.workdps(60):
        yield


def log_mass(link, low, high):
    """log(F(high) − F(low)), by symmetry in the lower tail."""
    low, high = (-high, -low) if low + high > 0 else (low, high)
    return mpmath.log(CDF[link](high) - CDF[link](low))


def with_derivatives(function, x):
    x, h = mpmath.mpf(x), mpmath.mpf("1e-15")
    left, centre, right = function(x - h), function(x), function(x + h)
    return [
        float(v) for v in (centre, (right - left) / (2 * h), (left + right - 2 * centre) / h**2)
    ]


@pytest.mark.parametrize("link", CDF)
def test_tails_match_mpmath(link):
    x = np.array([0, 1e-9, 0.5, 3, 10, 34.9, 35.1, 37, 40, 600, 1e5])
    small = [CDF[link](-mpmath.mpf(point)) for point in x]
    logs = np.array([[mpmath.log(p), mpmath.log1p(-p)] for p in small], dtype=float).T
    assert_allclose(link().logs(0, -x)[:2], logs, rtol=1e-12)
    assert_allclose(link().logs(0, x)[:2], logs[::-1], rtol=1e-12)
    small = np.array([small], dtype=float)
    assert_allclose(link().cdf(np.zeros(1), -x[None]), small, rtol=1e-12)
    assert_allclose(link().cdf(np.zeros(1), x[None], upper=True), small, rtol=1e-12)
    ends = link().logs(0, np.array([-np.inf, np.inf, np.nan]))
    assert_allclose(ends[:2], [[-np.inf, 0, np.nan], [0, -np.inf, np.nan]])


@pytest.mark.parametrize(("link", "likelihood"), BINOMIALS)
@pytest.mark.parametrize(("yes", "no"), [(1, 0), (0, 1), (2.5, 4)])
def test_binomial_matches_mpmath(link, likelihood, yes, no):
    def exact(eta):
        return yes * mpmath.log(CDF[link](eta)) + no * mpmath.log(CDF[link](-eta))

    ones = np.ones(ETA.size)
    found = likelihood(link(), yes * ones, no * ones).derivatives(np.empty(0), ETA)
    expected = np.transpose([with_derivatives(exact, eta) for eta in ETA])
    for order, tolerance in enumerate([1e-12, 1e-10, 1e-5]):
        assert_allclose(found[order], expected[order], rtol=tolerance, atol=1e-13)


@pytest.mark.parametrize(("link", "likelihood"), ORDINALS)
@pytest.mark.parametrize("code", range(5))
def test_ordinal_matches_mpmath(link, likelihood, code):
    low, high = map(mpmath.mpf, [-np.inf, *CUTPOINTS, np.inf][code : code + 2])
    compiled = likelihood(link(), np.full(ETA.size, code), np.full(ETA.size, 2.0), 5)
    found = compiled.derivatives(CUTPOINTS, ETA)
    expected = np.transpose(
        [with_derivatives(lambda w: 2 * log_mass(link, low - w, high - w), eta) for eta in ETA]
    )
    for order, tolerance in enumerate([1e-11, 1e-9, 1e-4]):
        assert_allclose(
            found[order], expected[order], rtol=tolerance, atol=1e-9 if order else 1e-50
        )


@pytest.mark.parametrize("rows", [0, 3, 256, 1001])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("spread", [0, 3, 1000])
def test_the_sum_alone_equals_the_sum_of_the_rows(rows, weighted, spread):
    rng = np.random.default_rng(1)
    eta, codes = spread * rng.normal(size=rows), rng.integers(5, size=rows)
    weights = rng.uniform(1, 3, rows) if weighted else np.ones(rows)
    yes, no = weights * (codes > 1), weights * (codes <= 1)
    pairs = [(np.empty(0), Binomial, LogitBinomial, yes, no)]
    pairs += [(CUTPOINTS, Ordinal, LogitOrdinal, codes, weights, 5)]
    for values, general, closed, *data in pairs:
        expected = general(Logit(), *data).derivatives(values, eta)
        assert_allclose(closed(Logit(), *data).derivatives(values, eta), expected, atol=1e-5)
        for likelihood in (general, closed):
            assert_allclose(likelihood(Logit(), *data).total(values, eta), expected[0].sum())


def test_wrong_sizes_are_refused():
    with pytest.raises(ValueError, match="code from 0 to 2"):
        Ordinal(Logit(), np.array([3]), np.ones(1), 3)
    with pytest.raises(ValueError, match="2 values and 1 rows"):
        Ordinal(Logit(), np.array([2]), np.ones(1), 3).total(np.zeros(2), np.zeros(4))
