"""Random slopes on a column that is far from zero."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES


def panel():
    rng = np.random.default_rng(0)
    t, g, u = np.tile(np.arange(10.0), 30), np.repeat(np.arange(30), 10), rng.normal(3, 1, 300)
    effects = rng.normal(size=(3, 30))[:, g]
    y = 2 * effects[0] + (0.3 + 0.5 * effects[1]) * (t - 4.5) + 0.4 * effects[2] * u
    return pd.DataFrame({"y": y + rng.normal(0, 0.5, 300), "t": t, "u": u, "g": g})


@pytest.mark.parametrize("method", ["mcmc", "map", "reml"])
@pytest.mark.parametrize("shift", [2011, 1e9])
def test_a_shift_changes_no_conclusion(shift, method):
    near, far = panel(), panel().eval(f"t = t + {shift}")
    fits = [gpreg.fit("y ~ t + (1 + t | g)", d, method=method, seed=1) for d in (near, far)]
    same = ["t", "sigma", "(1 + t | g).sd[t]"]
    assert_allclose(fits[1].params[same], fits[0].params[same], rtol=0.03)
    assert_allclose(fits[1].fittedvalues, fits[0].fittedvalues, atol=0.03)
    slopes = [fit.ranef().query("effect == 't'")["mean"] for fit in fits]
    assert_allclose(*slopes, atol=0.02)
    assert np.isfinite(fits[1].conf_int()).all(axis=None)


def test_intercepts_are_reported_at_zero_as_statsmodels_does():
    fit = gpreg.fit("y ~ t + u + (1 + t + u | g)", panel(), method="reml")
    peer = smf.mixedlm("y ~ t + u", panel(), groups="g", re_formula="~t + u").fit(gtol=1e-7)
    sds = np.sqrt(np.diag(peer.cov_re))
    correlations = (peer.cov_re.to_numpy() / np.outer(sds, sds))[np.tril_indices(3, -1)]
    assert_allclose(fit.params.filter(like=".sd"), sds, rtol=0.01)
    assert_allclose(fit.params.filter(like=".cor"), correlations, atol=0.01)
    effects = pd.DataFrame(peer.random_effects).T.to_numpy().ravel()
    assert_allclose(fit.ranef()["mean"], effects, atol=0.02)


def test_errors_at_zero_are_those_of_a_model_held_there():
    formula = "y ~ t + (1 + t | g)"
    fit = gpreg.fit(formula, panel(), method="reml")
    priors = {"(1 + t | g).sd[Intercept]": fit.params["(1 + t | g).sd[Intercept]"]}
    held = gpreg.fit(formula, panel(), method="reml", priors=priors)
    assert_allclose(fit.params, held.params, rtol=1e-3)
    draws = gpreg.fit(formula, panel(), seed=1)
    assert_allclose(fit.bse, draws.bse, rtol=0.25)
    assert_allclose(fit.conf_int(), draws.conf_int(), rtol=0.15, atol=0.1)


def test_a_term_that_is_tied_to_a_far_zero_says_so():
    with pytest.warns(UserWarning, match=r"center\(t\)"):
        gpreg.Model("y ~ t + (1 + t || g)", panel().eval("t = t + 2011"))


@pytest.mark.parametrize("method", ["mcmc", "reml"])
def test_format_1_keeps_its_estimates_and_predictions(method):
    saved = json.loads((FIXTURES / "format1-slopes.json").read_text())
    fit = gpreg.load(FIXTURES / f"format1-slopes-{method}.gpreg")
    assert_allclose(fit.params, saved[method]["params"])
    found = fit.get_prediction(saved["new"]).summary_frame()
    assert_allclose(found, saved[method]["predictions"], rtol=1e-6)
