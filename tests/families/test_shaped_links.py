"""The skewed and heavy-tailed links against mpmath."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpreg._cython.likelihoods.categorical import Binomial, Ordinal
from gpreg._cython.likelihoods.links import Logit, Probit
from gpreg._cython.likelihoods.shaped_links import (
    ExtremeValue,
    Gumbel,
    Mirrored,
    StudentT,
    SymmetricPower,
)

X = np.array([-40, -12, -3.01, -2.99, -1, -1e-9, 0, 0.4, 1.7, 2.99, 3.01, 7, 40])


def mirrored(log_tails):
    return lambda x, shape: log_tails(-x, shape)[::-1]


def with_complement(log_p):
    small = log_p < -1
    return log_p, mpmath.log1p(-mpmath.exp(log_p)) if small else mpmath.log(-mpmath.expm1(log_p))


def power(cdf):
    def log_tails(x, r):
        if r > 1:
            return log_tails(-x, 1 / r)[::-1]
        return with_complement(
            r * (mpmath.log(cdf(x / r)) if x < 0 else mpmath.log1p(-cdf(-x / r)))
        )

    return log_tails


def gev(x, xi):
    if 1 + xi * x <= 0:
        return (-mpmath.inf, 0) if xi > 0 else (0, -mpmath.inf)
    return with_complement(-((1 + xi * x) ** (-1 / xi) if xi else mpmath.exp(-x)))


def student(x, df):
    tail = mpmath.betainc(df / 2, 0.5, 0, df / (df + x * x), regularized=True) / 2
    return with_complement(mpmath.log(tail))[:: 1 if x < 0 else -1]


CASES = [
    *((SymmetricPower(Logit()), power(mpmath.sigmoid), r) for r in (0.05, 0.5, 1, 3)),
    *((SymmetricPower(Probit()), power(mpmath.ncdf), r) for r in (0.3, 1, 2)),
    *((ExtremeValue(), gev, xi) for xi in (-0.9, -0.02, 1e-12, 0.02, 0.6)),
    (Gumbel(), gev, 0),
    (Mirrored(Gumbel()), mirrored(gev), 0),
    *((StudentT(), student, df) for df in (0.3, 1, 4, 9, 30, 2000)),
]


@pytest.mark.parametrize(("link", "exact", "shape"), CASES)
def test_tails_and_density_match_mpmath(link, exact, shape):
    found = link.logs(shape, X)
    with mpmath.workdps(90):
        h = mpmath.mpf("1e-25")
        for x, column in zip(map(mpmath.mpf, X), found.T, strict=True):
            left, centre, right = (exact(x + k * h, mpmath.mpf(shape)) for k in (-1, 0, 1))
            assert_allclose(column[:2], np.array(centre, float), rtol=1e-10, atol=1e-290)
            side = int(centre[1] < centre[0])  # the smaller tail carries the precision
            if centre[side] == -mpmath.inf:
                assert column[2] == -np.inf
            elif abs(x) > 1e-6:
                rate = (right[side] - left[side]) / (2 * h)
                bend = (left[side] + right[side] - 2 * centre[side]) / h**2
                density = [centre[side] + mpmath.log(abs(rate)), rate + bend / rate]
                assert_allclose(column[2:], np.array(density, float), rtol=1e-8, atol=1e-9)
    ends = link.logs(shape, np.array([-np.inf, np.inf, np.nan]))
    assert_allclose(ends[:2], [[-np.inf, 0, np.nan], [0, -np.inf, np.nan]], atol=1e-290)


@pytest.mark.parametrize(("link", "exact", "shape"), CASES)
def test_ordinal_derivatives_match_differences(link, exact, shape):
    rng = np.random.default_rng(0)
    eta, values = rng.uniform(-0.3, 0.3, 600), np.array([-0.5, 0.4, shape][: 2 + link.has_shape])
    likelihood = Ordinal(link, rng.integers(3, size=600), np.full(600, 2.0), 3)
    below, centre, above = (
        np.array(likelihood.derivatives(values, eta + h)) for h in (-1e-6, 0, 1e-6)
    )
    assert_allclose(centre[1:], (above - below)[:2] / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("xi", "code", "eta"), [(0.5, 0, 3.0), (-0.5, 1, -3.0)])
def test_an_impossible_row_is_pulled_back(xi, code, eta):
    one = np.ones(1)
    for likelihood, values in (
        (Binomial(ExtremeValue(), code * one, (1 - code) * one), [xi]),
        (Ordinal(ExtremeValue(), np.array([code]), one, 2), [0, xi]),
    ):
        row, first, second = np.ravel(likelihood.derivatives(np.array(values), eta * one))
        assert row == -np.inf and -first / second == -np.sign(eta)
