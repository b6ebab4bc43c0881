"""Results of real fits, against closed forms, statsmodels and the fits' own draws."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import gpreg
from gpreg.posterior.posterior import Posterior
from gpreg.results import NotAvailableError

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
QUICK = {"draws": 400, "chains": 2, "seed": 1}
LEVELS = ["low", "mid", "high"]
FIXED = {"gp(x).sd": 1.0, "gp(x).lengthscale": 1.2, "sigma": 0.3}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 6, 240), rng.normal(size=240)
    eta = np.sin(x) + 0.8 * z
    latent = 1.5 * eta + rng.logistic(size=240)
    columns = {
        "x": x,
        "z": z,
        "g": rng.choice(list("abc"), 240),
        "w": rng.integers(1, 4, 240),
        "y": 2 + eta + rng.normal(0, 0.3, 240),
        "b": np.where(latent > 0, "yes", "no"),
        "o": pd.cut(latent, [-np.inf, -1, 1, np.inf], labels=LEVELS),
    }
    return pd.DataFrame(columns, index=rng.integers(0, 100, 240))


@pytest.fixture(scope="module")
def smooth(data):
    return gpreg.fit("y ~ z + g + gp(x)", data, **QUICK)


@pytest.fixture(scope="module")
def linear(data):
    return gpreg.fit("y ~ z", data, **QUICK)


@pytest.fixture(scope="module")
def binary(data):
    return gpreg.fit("binary(b) ~ z", data, **QUICK)


@pytest.fixture(scope="module")
def ordinal(data):
    return gpreg.fit("ordinal(o) ~ z + gp(x)", data, **QUICK)


def eta_draws(fit, z):
    return fit.draws[["Intercept"]].to_numpy() + np.outer(fit.draws["z"], z)


def test_estimates_summarise_the_draws(smooth):
    draws = smooth.draws
    assert draws.index.names == ["chain", "draw"]
    assert draws.index[-1] == (1, 399)
    pd.testing.assert_series_equal(smooth.params, draws.median())
    pd.testing.assert_series_equal(smooth.bse, draws.std())
    pd.testing.assert_frame_equal(smooth.cov_params(), draws.cov())
    np.testing.assert_allclose(smooth.conf_int(0.2), draws.quantile([0.1, 0.9]).T)


def test_likelihood_criteria_match_least_squares(data):
    fit, ols = gpreg.fit("y ~ z + g", data, method="ml"), smf.ols("y ~ z + g", data).fit()
    assert fit.nobs == ols.nobs
    assert fit.llf == pytest.approx(ols.llf)
    assert fit.aic == pytest.approx(ols.aic + 2)  # statsmodels does not count sigma
    assert fit.bic == pytest.approx(ols.bic + np.log(240))
    pd.testing.assert_series_equal(fit.resid, ols.resid, check_names=False, atol=1e-6)


@pytest.mark.parametrize(
    ("method", "solver", "tolerance"),
    [("ml", "dense", 1e-5), ("mcmc", "dense", 0.06), ("mcmc", "auto", 0.06)],
)
def test_predictions_match_the_textbook_gp(data, method, solver, tolerance):
    options = QUICK if method == "mcmc" else {}
    fit = gpreg.fit("y ~ 0 + gp(x)", data, priors=FIXED, method=method, solver=solver, **options)
    x, new = data["x"].to_numpy(), np.array([0.5, 3.0, 6.5, 50.0])

    def kernel(a, b):
        return np.exp(-0.5 * (np.subtract.outer(a, b) / 1.2) ** 2)

    gain = np.linalg.solve(kernel(x, x) + 0.09 * np.eye(240), kernel(x, new)).T
    mean, variance = gain @ data["y"], 1 - (gain * kernel(new, x)).sum(axis=1)
    expected = [
        mean,
        np.sqrt(variance),
        *stats.norm.interval(0.9, mean, np.sqrt(variance)),
        *stats.norm.interval(0.9, mean, np.sqrt(variance + 0.09)),
    ]
    frame = fit.get_prediction({"x": new}).summary_frame(0.1)
    np.testing.assert_allclose(frame.T, expected, atol=tolerance)

    draws = fit.sample_predictive({"x": [50.0, 50.6]}, seed=0, size=4000)
    between = np.exp(-0.125)
    np.testing.assert_allclose(draws.cov(), [[1.09, between], [between, 1.09]], atol=0.1)


def test_binary_predictions_follow_from_the_draws(binary, data):
    p = special.expit(eta_draws(binary, data["z"]))
    frame = binary.get_prediction(data).summary_frame()
    np.testing.assert_allclose(binary.predict(data), p.mean(axis=0))
    np.testing.assert_allclose(frame["mean_se"], p.std(axis=0))
    np.testing.assert_allclose(frame["mean_ci_upper"], np.quantile(p, 0.975, axis=0), atol=5e-3)
    np.testing.assert_allclose(binary.resid, (data["b"] == "yes") - p.mean(axis=0))
    assert list(binary.predict(which="class")) == list(np.where(p.mean(axis=0) > 0.5, "yes", "no"))


def test_ordinal_predictions_have_a_column_per_level(ordinal, data):
    p = ordinal.predict(data)
    assert list(p.columns) == LEVELS
    assert p.index.equals(data.index)
    np.testing.assert_allclose(p.sum(axis=1), 1)
    pd.testing.assert_frame_equal(ordinal.predict(data, "cumulative"), p.cumsum(axis=1))
    assert list(ordinal.predict(data, "class")) == list(p.idxmax(axis=1))
    frame = ordinal.get_prediction(data).summary_frame()
    pd.testing.assert_frame_equal(frame["mean"], p)
    assert (frame["mean_ci_lower"] < p).all(axis=None)
    draws = ordinal.sample_predictive(data.head(5), seed=0, size=4000)
    np.testing.assert_allclose((draws == "high").mean(), p["high"].head(5), atol=0.035)


@pytest.mark.parametrize("name", ["smooth", "ordinal"])
def test_a_row_does_not_depend_on_its_neighbours(name, data, request, monkeypatch):
    fit = request.getfixturevalue(name)
    new = data.head(6).assign(x=[1.0, np.nan, 400.0, 2.0, 7.0, 3.0])
    together = fit.get_prediction(new).summary_frame()
    assert list(together.isna().any(axis=1)) == [False, True, False, False, False, False]
    monkeypatch.setattr(Posterior, "chunk_rows", 1)
    pd.testing.assert_frame_equal(fit.get_prediction(new).summary_frame(), together, atol=1e-9)
    assert fit.predict(new.iloc[[1]]).isna().all(axis=None)
    assert fit.sample_predictive(new, size=3).isna().sum().tolist() == [0, 3, 0, 0, 0, 0]
    assert len(fit.get_prediction(new.head(0)).summary_frame()) == 0


def test_exclude_zeroes_a_term_and_ignores_its_gaps(smooth, data):
    new = data.assign(x=np.nan, g="a")
    expected = eta_draws(smooth, data["z"]).mean(axis=0)
    np.testing.assert_allclose(smooth.predict(new, exclude="gp( x )"), expected, atol=0.05)
    with pytest.raises(ValueError, match=r"Did you mean 'gp\(x\)'"):
        smooth.predict(exclude=["gp(xx)"])


def test_effects_are_centred_and_add_up_to_the_fit(smooth, data):
    parts = [smooth.effect(term, data)["mean"].to_numpy() for term in ("gp(x)", "z", "g")]
    np.testing.assert_allclose(np.mean(parts, axis=1), 0, atol=1e-8)
    np.testing.assert_allclose(sum(parts), smooth.predict() - smooth.predict().mean(), atol=1e-8)


def test_effect_recovers_the_curve(smooth, data):
    effect = smooth.effect("gp(x)")
    assert list(effect.columns) == ["x", "mean", "se", "lower", "upper"]
    truth = np.sin(effect["x"]) - np.sin(data["x"]).mean()
    assert (abs(effect["mean"] - truth) < 4 * effect["se"]).all()
    assert effect["se"].median() < 0.06
    draws = smooth.effect("x", [1.0, 4.0], draws=True)
    table = smooth.effect("x", {"x": [1.0, 4.0]})
    np.testing.assert_allclose([draws.mean(), draws.std()], table[["mean", "se"]].T, atol=0.01)


def test_linear_effect_is_the_centred_slope(linear, data):
    effect = linear.effect("z", [data["z"].mean() + 2])
    assert effect["mean"].item() == pytest.approx(2 * linear.draws["z"].mean())
    assert effect["se"].item() == pytest.approx(2 * linear.bse["z"], rel=0.01)


def test_effect_of_a_numeric_factor_stays_on_its_levels(data):
    fit = gpreg.fit("y ~ C(w) + gp(log(x))", data, method="ml")
    assert list(fit.effect("C(w)")["w"]) == [1, 2, 3]
    assert fit.effect("gp(log(x))")["x"].max() == pytest.approx(data["x"].max())


def test_gaussian_dic_and_score_follow_from_the_draws(linear, data):
    eta, y = eta_draws(linear, data["z"]), data["y"].to_numpy()
    density = stats.norm.logpdf(y, eta, linear.draws[["sigma"]])
    plug_in = stats.norm.logpdf(y, eta.mean(axis=0), linear.params["sigma"]).sum()
    assert linear.dic() == pytest.approx(-4 * density.mean(axis=0).sum() + 2 * plug_in)
    assert linear.dic("marginal") == pytest.approx(linear.dic(), abs=5)
    expected = [np.mean((y - eta.mean(axis=0)) ** 2), np.log(np.exp(density).mean(axis=0)).mean()]
    np.testing.assert_allclose(linear.score()[["mse", "log_score"]], expected)


def test_binary_dic_and_score_follow_from_the_draws(binary, data):
    eta, y = eta_draws(binary, data["z"]), (data["b"] == "yes").to_numpy()
    mean = special.log_expit((2 * y - 1) * eta).mean(axis=0).sum()
    plug_in = special.log_expit((2 * y - 1) * eta.mean(axis=0)).sum()
    assert binary.dic() == pytest.approx(-4 * mean + 2 * plug_in)
    p = special.expit(eta).mean(axis=0)
    expected = [np.mean((y - p) ** 2), np.mean(y != (p > 0.5)), stats.bernoulli.logpmf(y, p).mean()]
    np.testing.assert_allclose(binary.score(data)[["pe", "error_rate", "log_score"]], expected)


@pytest.mark.parametrize("formula", ["y ~ z + gp(x)", "binary(b) ~ z + gp(x)"])
def test_dic_does_not_depend_on_the_solver(formula, data):
    fits = [gpreg.fit(formula, data.head(80), solver=s, **QUICK) for s in ("dense", "basis")]
    assert fits[0].dic() == pytest.approx(fits[1].dic(), abs=1.5)


def test_negative_effective_parameters_warn(linear, monkeypatch):
    monkeypatch.setattr(type(linear.posterior), "marginal_deviance", lambda _: (10.0, 12.0))
    with pytest.warns(RuntimeWarning, match="negative"):
        assert type(linear)(linear.posterior).dic("marginal") == 8.0


def test_score_skips_incomplete_rows(smooth, data):
    gaps = data.head(4).assign(y=[1.0, np.nan, 2.0, 3.0], x=[1.0, 2.0, np.nan, 3.0])
    pd.testing.assert_series_equal(smooth.score(gaps), smooth.score(gaps.iloc[[0, 3]]))
    with pytest.raises(gpreg.DataError, match="No row"):
        smooth.score(gaps.iloc[[1, 2]])


def test_frequency_weights_act_as_repeated_rows(data):
    weighted = gpreg.fit("binary(b) ~ z", data, weights="w", method="ml")
    repeated = gpreg.fit("binary(b) ~ z", data.iloc[np.repeat(range(240), data["w"])], method="ml")
    assert weighted.bic == pytest.approx(repeated.bic)
    pd.testing.assert_series_equal(weighted.score(), repeated.score(), rtol=1e-4)
    pd.testing.assert_frame_equal(weighted.effect("z"), repeated.effect("z"), rtol=1e-3)


def test_precision_weights_narrow_a_new_observation(data):
    fit = gpreg.fit("y ~ z", data, weights="w", method="ml")
    for new, weights in [(None, data["w"]), (data, data["w"]), (data[["z"]], 1)]:
        frame = fit.get_prediction(new).summary_frame()
        sd = np.sqrt(frame["mean_se"] ** 2 + fit.params["sigma"] ** 2 / weights)
        np.testing.assert_allclose(frame["obs_ci_upper"] - frame["mean"], special.ndtri(0.975) * sd)


def test_members_of_the_other_method_explain_themselves(linear, data):
    optimised = gpreg.fit("y ~ z", data, method="ml")
    for name in ("llf", "aic", "bic"):
        with pytest.raises(NotAvailableError, match=f"{name} needs.*dic"):
            getattr(linear, name)
    assert not hasattr(optimised, "draws")
    with pytest.raises(NotAvailableError, match="method='mcmc'"):
        optimised.dic()
    with pytest.raises(NotAvailableError, match="ordinal"):
        linear.predict(which="class")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.conf_int(95), "between 0 and 1"),
        (lambda fit: fit.predict(which="liner"), "Did you mean 'linear'"),
        (lambda fit: fit.dic("margin"), "Did you mean 'marginal'"),
        (lambda fit: fit.effect("gp(x)", {"X": [1]}), "no column 'x'"),
        (lambda fit: fit.effect("gp(x)", np.ones((3, 2))), "shape"),
        (lambda fit: fit.sample_predictive(size=0), "size must be .* at least 1"),
    ],
)
def test_bad_options_are_named(smooth, call, message):
    with pytest.raises(ValueError, match=message):
        call(smooth)


def test_editing_an_output_leaves_the_fit_alone(smooth):
    before = smooth.predict().sum(), smooth.params.sum()
    for output in (smooth.predict(), smooth.params, smooth.draws):
        output.iloc[0] = 1e6
    assert (smooth.predict().sum(), smooth.params.sum()) == before


@pytest.mark.parametrize("name", ["smooth", "ordinal"])
def test_results_pickle(name, data, request):
    fit = request.getfixturevalue(name)
    text = str(fit.summary())
    copy = pickle.loads(pickle.dumps(fit))
    np.testing.assert_array_equal(copy.predict(data), fit.predict(data))
    assert str(copy.summary()) == text
    assert "240 rows" in repr(copy)


@pytest.mark.parametrize("formula", ["y ~ z", "y ~ z + gp(x)", "binary(b) ~ z + gp(x)"])
def test_reml_criteria_do_not_depend_on_a_covariates_units(formula, data):
    first, second = (
        gpreg.fit(formula, data.assign(z=scale * data["z"]), method="reml") for scale in (1, 1000)
    )
    assert (second.aic, second.bic) == pytest.approx((first.aic, first.bic), abs=1e-3)
    best = gpreg.fit(formula, data, method="ml").aic  # the same likelihood, at its maximum
    assert best - 1e-6 < first.aic < best + 1


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
def test_effective_parameters_with_an_effect_for_each_row():
    rng = np.random.default_rng(0)
    data = {"id": np.arange(100), "y": rng.normal(size=100)}
    fit = gpreg.fit("y ~ (1 | id)", data, seed=0, n_jobs=1)
    sd, sigma = fit.draws.iloc[:, 1:].to_numpy().T
    trace = 1 + 99 * np.mean(sd**2 / (sd**2 + sigma**2))
    assert fit.deviance.effective_parameters == pytest.approx(trace + 1, abs=3)
    for response in ("student(y)", "gamma(exp(y))"):
        fit = gpreg.fit(f"{response} ~ (1 | id)", data, draws=250, seed=0, n_jobs=1)
        assert 1 < fit.deviance.effective_parameters < 105


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
def test_copies_that_are_counted_once_are_not_observations(data):
    once, twice = (
        gpreg.fit("y ~ gp(x)", pd.concat([data.head(40)] * k), method="ml") for k in (1, 2)
    )
    assert twice.nobs == 40 and len(twice.resid) == 80
    assert twice.bic == pytest.approx(once.bic, abs=0.01)
    assert "40 used, 40 left out (exact copies)" in str(twice.summary())


@pytest.mark.parametrize("method", ["ml", "reml", "gcv", "map"])
def test_a_summary_lists_priors_only_if_they_were_used(method, data):
    text = str(gpreg.fit("y ~ gp(x)", data, method=method).summary(full=True))
    assert ("Priors" in text) == (method == "map")
