"""The beta response, against mpmath and statsmodels, and with the other features."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.othermod.betareg import BetaModel

import gpreg
from gpreg._cython.likelihoods.numeric import Beta

RNG, N = np.random.default_rng(0), 200
DATA = pd.DataFrame({"x": RNG.uniform(-2, 2, N), "z": RNG.normal(size=N)})
MEAN = expit(np.sin(2 * DATA.x) + 0.5 * DATA.z - 0.5)
DATA["y"] = RNG.beta(30 * MEAN, 30 * (1 - MEAN))


@pytest.mark.parametrize("precision", [0.01, 3.0, 400.0, 1e9])
@pytest.mark.parametrize("y", [1e-200, 1e-4, 0.3, 0.9, 1 - 1e-12])
def test_the_likelihood_is_accurate_in_the_tails(y, precision):
    def exact(eta):
        a, b = (precision / (1 + mpmath.exp(sign * eta)) for sign in (-1, 1))
        norm = mpmath.loggamma(a + b) - mpmath.loggamma(a) - mpmath.loggamma(b)
        return norm + (a - 1) * mpmath.log(y) + (b - 1) * mpmath.log1p(-y)

    eta = np.array([-40, -3, 0, 1, 40, np.log(y / (1 - y))])
    found = Beta(np.full(6, y), np.ones(6)).derivatives(np.array([precision]), eta)
    with mpmath.workdps(60):
        expected = [[float(each) for each in mpmath.diffs(exact, at, 2)] for at in eta]
    assert_allclose(np.transpose(found), expected, rtol=1e-8, atol=1e-10 + 1e-15 * precision)


def test_a_linear_fit_matches_statsmodels():
    fit = gpreg.fit("beta(y) ~ x + z", DATA, method="ml")
    expected = BetaModel(DATA.y, sm.add_constant(DATA[["x", "z"]])).fit(method="newton", disp=0)
    precision = np.exp(expected.params.iloc[3])
    assert_allclose(fit.params, [*expected.params[:3], precision], rtol=1e-4)
    assert_allclose(fit.bse, expected.bse * [1, 1, 1, precision], rtol=5e-3)
    assert_allclose(fit.llf, expected.llf, rtol=1e-8)


def test_the_saturated_likelihood_is_each_rows_highest():
    fit = gpreg.fit("beta(y) ~ z", DATA, method="ml").posterior
    response = fit.design.response.take(slice(4))

    def highest(y):
        def loss(eta):
            return -stats.beta.logpdf(y, 2 * expit(eta), 2 * expit(-eta))

        return -optimize.minimize_scalar(loss).fun

    found = fit.family.saturated(response, np.zeros((1, 4)), np.array([[2.0]]))[0]
    assert_allclose(found, list(map(highest, response.values)), atol=1e-8)


@pytest.mark.parametrize("method", ["mcmc", "map", "ml", "reml"])
def test_a_curve_is_recovered_and_saved(method, tmp_path):
    fit = gpreg.fit("beta(y) ~ z + gp(x)", DATA, method=method, seed=1, n_jobs=1)
    assert abs(fit.params["precision"] - 30) < 3 * fit.bse["precision"] < 12
    table = fit.get_prediction(DATA).summary_frame(0.1)
    assert np.sqrt(np.mean((table["mean"] - MEAN) ** 2)) < 0.025
    assert 0.85 < DATA.y.between(table.obs_ci_lower, table.obs_ci_upper).mean() < 0.96
    fit.save(tmp_path / "fit.gpreg")
    assert_allclose(gpreg.load(tmp_path / "fit.gpreg").predict(DATA), fit.predict(DATA))


def test_covariates_are_imputed_and_the_fit_is_plotted():
    gone = DATA.index % 5 == 0
    fit = gpreg.fit("beta(y) ~ z + gp(x)", DATA.assign(z=DATA.z.mask(gone)), seed=1, n_jobs=1)
    assert np.corrcoef(fit.imputed_draws.mean(), DATA.z[gone])[0, 1] > 0.6
    assert abs(fit.params["z"] - 0.5) < 3 * fit.bse["z"] < 0.15
    for kind in ("effects", "diagnostics", "ppc", "imputed"):
        assert all(ax.has_data() for ax in fit.plot(kind).axes if ax.axison)


@pytest.mark.parametrize(
    ("value", "message"),
    [(0, "exactly 0 or 1 in 1 row"), (1, "exactly 0 or 1 in 1 row"), (35, "35. Divide a perc")],
)
def test_a_value_outside_the_open_interval_is_refused(value, message):
    bad = DATA.assign(y=DATA.y.mask(DATA.index == 3, value))
    with pytest.raises(gpreg.DataError, match=message):
        gpreg.Model("beta(y) ~ x", bad)
    with pytest.raises(gpreg.DataError, match=message):
        gpreg.fit("beta(y) ~ x", DATA, method="ml").score(bad)
