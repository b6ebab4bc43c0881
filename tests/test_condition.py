"""condition(), against refits at fixed hyperparameters."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
TERMS = ["z + gp(t)", "z + gp(t) + gp(t, group=id)", "z + t + (1 + t | id)", "z + t"]
# Coefficients' default priors follow the data, so a refit needs these to have the same ones.
NORMAL = dict.fromkeys(["Intercept", "z"], stats.norm(0, 2))


def subjects(ids, seed, last=4.0, visits=8):
    rng = np.random.default_rng(seed)
    id = np.repeat(ids, visits)
    t, z = rng.uniform(0, last, id.size), rng.normal(size=id.size)
    level, wave = rng.normal(0, 0.7, (2, len(ids))).repeat(visits, axis=1)
    eta = 0.7 * z + np.sin(1.5 * t) + level + wave * np.cos(t)
    return pd.DataFrame(
        {
            "id": id,
            "t": t,
            "z": z,
            "y": eta + rng.normal(0, 0.3, id.size),
            "event": rng.random(id.size) < expit(eta),
            "grade": np.digitize(eta + rng.logistic(size=id.size), [-1, 0, 1]),
            "k": rng.poisson(np.exp(eta / 2)),
        }
    )


TRAIN = subjects(list("bcdefghijklmnop"), 0)
# Two new subjects and an old one, some of them later than any training row.
OBSERVED = subjects(["a", "q", "c"], 1, last=6).rename(lambda row: row + 1000)
BOTH = pd.concat([TRAIN, OBSERVED])
NEW = subjects(["a", "q", "c", "d", "unseen"], 2, last=6, visits=3)


def hyperparameters(fit):
    kinds = {each.name: each.kind for each in fit.posterior.parameters}
    return fit.params[[name for name in fit.params.index if kinds[name] != "coefficient"]]


def moments(fit):
    return fit.get_prediction(NEW).summary_frame()[["mean", "mean_se"]].to_numpy().T


def assert_close_draws(fit, refit, within=0.25):
    (mean, se), (expected, expected_se) = moments(fit), moments(refit)
    assert np.abs((mean - expected) / expected_se).max() < within
    assert_allclose(se, expected_se, rtol=within)


@pytest.mark.parametrize("method", ["ml", "reml", "map"])
@pytest.mark.parametrize("terms", TERMS)
def test_an_optimised_gaussian_fit_equals_a_refit(terms, method):
    fit = gpreg.fit(f"y ~ {terms}", TRAIN, method=method)
    updated, fixed = fit.condition(OBSERVED), hyperparameters(fit)
    refit = gpreg.fit(f"y ~ {terms}", BOTH, method=method, priors=fixed.to_dict())
    assert_allclose(moments(updated), moments(refit), atol=1e-5)
    assert_allclose(updated.params, refit.params, atol=1e-5)
    assert_allclose(updated.llf, refit.llf, atol=1e-5)
    assert_allclose(updated.bse[fixed.index], fit.bse[fixed.index], rtol=1e-4)
    assert_allclose(updated.bse["z"], refit.bse["z"], rtol=1e-4)


@pytest.mark.parametrize("left", ["binary(event)", "poisson(k)", "ordinal(grade)", "student(y)"])
@pytest.mark.parametrize("terms", ["z + gp(t)", "z + t + (1 | id)"])
def test_a_laplace_fit_equals_a_refit(left, terms):
    fit = gpreg.fit(f"{left} ~ {terms}", TRAIN, method="ml")
    fixed = hyperparameters(fit)
    refit = gpreg.fit(f"{left} ~ {terms}", BOTH, method="ml", priors=fixed.to_dict())
    updated = fit.condition(OBSERVED)
    assert_allclose(updated.predict(NEW, "linear"), refit.predict(NEW, "linear"), atol=3e-3)
    assert_allclose(updated.bse[fixed.index], fit.bse[fixed.index], rtol=1e-3)


@pytest.mark.parametrize("left", ["y", "binary(event)"])
@pytest.mark.parametrize("terms", ["z + gp(t)", "z + gp(t, group=id)", "z + (1 | id)"])
def test_draws_agree_with_a_refit(left, terms):
    formula = f"{left} ~ {terms}"
    priors = hyperparameters(gpreg.fit(formula, TRAIN, method="map")).to_dict() | NORMAL
    fit, refit = (gpreg.fit(formula, data, priors=priors, seed=1) for data in (TRAIN, BOTH))
    assert_close_draws(fit.condition(OBSERVED), refit)
    with pytest.raises(AssertionError):
        assert_close_draws(fit, refit)


def test_missing_values_are_imputed_in_old_and_new_rows():
    train, observed = (d.assign(z=d.z.mask(d.index % 6 == 0)) for d in (TRAIN, OBSERVED))
    formula = "y ~ z + gp(t, group=id)"
    priors = hyperparameters(gpreg.fit(formula, TRAIN, method="ml")).to_dict()
    updated = gpreg.fit(formula, train, priors=priors, seed=1).condition(observed)
    refit = gpreg.fit(formula, pd.concat([train, observed]), priors=priors, seed=1)
    assert_close_draws(updated, refit, within=0.3)
    assert updated.imputed.index.equals(refit.imputed.index)
    assert_allclose(updated.imputed["mean"], refit.imputed["mean"], atol=0.15)


@pytest.mark.parametrize(
    "formula", ["y ~ z + gp(t)", "y ~ z + gp(t, group=id)", "binary(event) ~ z + (1 | id)"]
)
def test_hyperparameters_keep_their_draws(formula):
    fit = gpreg.fit(formula, TRAIN, seed=1)
    names, draws = hyperparameters(fit).index, fit.condition(OBSERVED).draws
    stride = len(fit.draws) // len(draws)
    assert_allclose(draws[names], fit.draws[names][::stride], rtol=1e-9)


def test_a_latent_chain_keeps_up_with_changing_hyperparameters():
    fit = gpreg.fit("binary(event) ~ z + gp(t) + (1 | id)", TRAIN, seed=1)
    lone = TRAIN[:1].assign(id="lone")  # tells next to nothing of the others
    assert_close_draws(fit.condition(lone), fit)


def test_free_cutpoints_keep_their_place_among_uncentred_columns():
    train = TRAIN.assign(z=TRAIN.z + 50)
    fit = gpreg.fit("ordinal(grade) ~ 0 + z + (1 | id)", train, seed=1)
    updated = fit.condition(train[:1].assign(id="a"))
    assert_allclose(updated.predict(train), fit.predict(train), atol=0.04)


@pytest.mark.parametrize("method", ["ml", "mcmc"])
def test_it_chains_repeats_and_leaves_the_original_alone(method):
    fit = gpreg.fit("y ~ z + gp(t) + gp(t, group=id)", TRAIN, method=method, seed=1)
    before, once = moments(fit), fit.condition(OBSERVED)
    twice = fit.condition(OBSERVED[:5]).condition(OBSERVED[5:])
    assert_close_draws(twice, once, within=1e-4 if method == "ml" else 0.25)
    assert np.array_equal(moments(fit.condition(OBSERVED)), moments(once))
    assert_allclose(moments(pickle.loads(pickle.dumps(twice))), moments(twice))
    assert np.array_equal(moments(fit), before)
    assert (fit.nobs, twice.nobs) == (len(TRAIN), len(BOTH))
    assert once.fittedvalues.index.equals(BOTH.index)
    assert once.posterior.prior_text == fit.posterior.prior_text
    assert "Conditioned on 24 further rows, with 2 new levels of id" in str(once.summary())
    assert "Conditioned" not in str(fit.summary())


def test_an_optimised_fit_refuses_gaps():
    fit = gpreg.fit("y ~ mi(z) + gp(t)", TRAIN, method="ml")
    with pytest.raises(gpreg.DataError, match="missing"):
        fit.condition(OBSERVED.assign(z=OBSERVED.z.mask(OBSERVED.t > 3)))


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
def test_the_nugget_is_counted_in_sigma_only_once():
    x = np.linspace(0, 1, 42)
    data = pd.DataFrame({"x": x, "y": np.sin(6 * x)})
    fit = gpreg.fit("y ~ gp(x)", data.drop([10, 30]), solver="dense", draws=100, seed=1)
    again = fit.condition(data.loc[[10]]).condition(data.loc[[30]])
    assert again.params["sigma"] == pytest.approx(fit.params["sigma"], rel=0.05)
