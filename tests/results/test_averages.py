"""Averages over rows, against statsmodels and against the draws that they summarise."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import gpreg
from gpreg.errors import DataError, NotAvailableError
from gpreg.posterior import scenarios

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.errors.ConvergenceWarning")
QUICK = {"seed": 1, "n_jobs": 1, "chains": 2, "draws": 250}


def simulated(n=200, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(1, 4, n), "z": rng.normal(size=n)}, np.arange(n) * 3)
    data["t"] = (rng.random(n) < expit(data.z)).astype(int)
    data["g"], data["id"] = rng.choice(list("abc"), n), rng.integers(12, size=n)
    eta = np.sin(2 * data.x) + 0.5 * data.z + 0.7 * data.t - 0.3
    data["y"] = eta + 0.4 * rng.normal(size=12)[data.id] + 0.5 * rng.normal(size=n)
    data["b"], data["k"] = (rng.random(n) < expit(eta)).astype(int), rng.poisson(np.exp(eta))
    data["o"] = np.digitize(eta + rng.logistic(size=n), [-0.7, 0.8])
    return data.assign(w=rng.integers(1, 4, n))


DATA = simulated()


def band(draws):
    return [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])]


def assert_band(row, draws, within=0.25):
    """To within a share of the standard error, which is several Monte Carlo errors."""
    assert_allclose(
        np.ravel(row)[[0, 2, 3]], np.array(band(draws))[[0, 2, 3]], atol=2 * within * draws.std()
    )
    assert_allclose(np.ravel(row)[1], draws.std(), rtol=within / 2)


@pytest.mark.parametrize(
    ("left", "model", "y"),
    [
        ("binary(b)", smf.logit, "b"),
        ("binary(b, link='probit')", smf.probit, "b"),
        ("poisson(k)", smf.poisson, "k"),
    ],
)
def test_averages_agree_with_statsmodels(left, model, y):
    fit = gpreg.fit(f"{left} ~ x + z + t", DATA, method="ml")
    theirs = model(f"{y} ~ x + z + t", DATA).fit(disp=0).get_margeff(dummy=True)
    ours = pd.concat([fit.avg_slopes("x"), fit.avg_slopes("z"), fit.avg_comparisons("t")])
    assert_allclose(ours["mean"], theirs.margeff, rtol=1e-4)
    assert_allclose(ours["se"], theirs.margeff_se, rtol=2e-3)
    assert_allclose(ours[["lower", "upper"]], theirs.conf_int(), atol=1e-3)


@pytest.mark.parametrize(
    ("right", "method"),
    [("1", "ml"), ("z", "ml"), ("gp(x) + z", "reml"), ("gp(x) + z", "ml"), ("gp(x) + z", "mcmc")],
)
def test_ordinal_shares_have_the_errors_of_proportions(right, method):
    options = QUICK if method == "mcmc" else {}
    table = gpreg.fit(f"ordinal(o) ~ {right}", DATA, method=method, **options).avg_predictions()
    shares = DATA.o.value_counts(normalize=True).sort_index()
    assert_allclose(table["mean"].iloc[0], shares, atol=0.015)
    assert_allclose(table["se"].iloc[0], np.sqrt(shares * (1 - shares) / len(DATA)), rtol=0.2)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("binary(b) ~ gp(x) + z + t", QUICK),
        ("poisson(k) ~ gp(x) + z + t + (1 | id)", {"method": "reml"}),
        ("y ~ gp(x, kernel='matern32') + z + t", {"method": "reml", "solver": "state_space"}),
        ("binary(b) ~ gp(x) + z + t", {"method": "map", "solver": "dense"}),
    ],
)
def test_averages_summarise_joint_draws(formula, options, tmp_path, monkeypatch):
    gpreg.fit(formula, DATA, **options).save(tmp_path / "fit")
    fit = gpreg.load(tmp_path / "fit")
    monkeypatch.setattr(scenarios, "BATCH_CELLS", 150_000)

    def means(*frames):
        draws = fit.sample_mean(pd.concat(frames), 2, size=2000).to_numpy()
        return np.split(draws, len(frames), axis=1)

    low, high = means(DATA.assign(t=0), DATA.assign(t=1))
    table = fit.avg_predictions(at={"t": [0, 1]}, by=DATA.g, weights=DATA.w)
    own = (DATA.g == "b").to_numpy()
    assert_band(table.loc[(1, "b")], np.average(high[:, own], axis=1, weights=DATA.w[own]))
    assert_band(fit.avg_comparisons("t"), (high - low).mean(axis=1))
    assert_allclose(fit.avg_predictions()["mean"], fit.predict().mean(), rtol=1e-9)
    here, beyond, near = means(DATA, DATA.assign(x=DATA.x + 1), DATA.assign(x=DATA.x + 1e-3))
    assert_band(fit.avg_comparisons("x"), (beyond - here).mean(axis=1))
    assert_band(fit.avg_slopes("x"), (near - here).mean(axis=1) / 1e-3)


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_joint_draws_far_from_the_data_have_the_predicted_spread(solver):
    fit = gpreg.fit("y ~ gp(x) + (1 | id)", DATA, method="reml", solver=solver)
    new = pd.DataFrame({"x": np.linspace(3, 7, 400), "id": np.arange(400) // 2})
    draws, exact = fit.sample_mean(new, 0, size=4000), fit.get_prediction(new).summary_frame()
    assert_allclose(draws.std(), exact.mean_se, rtol=0.06)
    assert (abs(draws.mean() - exact["mean"]) < 0.08 * exact.mean_se).all()
    pairs = fit.contrast(new.iloc[[300, 310, 390]], new.iloc[[301]])
    assert_allclose(draws[[300, 310, 390]].sub(draws[301], axis=0).std(), pairs.se, rtol=0.06)


def test_memory_stays_bounded_with_many_rows_beyond_the_data(monkeypatch):
    fit, new = gpreg.fit("y ~ gp(x) + z", DATA, method="reml"), simulated(20_000)
    monkeypatch.setattr(scenarios, "CELLS", 1)
    monkeypatch.setattr(scenarios, "BATCH_CELLS", 2_000_000)
    tracemalloc.start()
    table = fit.avg_comparisons("x", 3, new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # the covariance of those rows alone would take 3.2 GB
    assert_allclose(table.se, fit.avg_comparisons("x", 3, new[:500]).se, rtol=0.2)


def test_ratios_compare_the_averages():
    fit = gpreg.fit("binary(b) ~ g + z", DATA, **QUICK)
    a, c = (fit.sample_mean(DATA.assign(g=level)).mean(axis=1) for level in "ac")
    assert_band(fit.avg_comparisons("g", comparison="ratio").loc["c / a"], c / a, 0.05)
    odds = fit.avg_comparisons("g", ["c", "a"], comparison="odds_ratio")
    assert_band(odds, a / (1 - a) / (c / (1 - c)), 0.05)


def test_frequency_weights_count_as_repeated_rows():
    weighted = gpreg.fit("poisson(k) ~ x + z", DATA, weights="w", method="ml")
    repeated = gpreg.fit("poisson(k) ~ x + z", DATA.loc[DATA.index.repeat(DATA.w)], method="ml")
    for new in (None, DATA):
        assert_allclose(weighted.avg_slopes("z", new), repeated.avg_slopes("z"), rtol=1e-3)


def test_missing_values_are_shared_by_both_sides():
    data = DATA.assign(z=DATA.z.mask(DATA.index % 4 == 0))
    fit = gpreg.fit("y ~ x + z + t", data, **QUICK)
    for new in (None, data):  # in a linear model, each is its coefficient in every draw
        assert_band(fit.avg_comparisons("t", new=new), fit.draws["t"], 0.05)
        assert_band(fit.avg_comparisons("z", 2, new), 2 * fit.draws["z"], 0.05)
        assert_band(fit.avg_comparisons("z", [0, 1], new), fit.draws["z"], 0.05)
        assert_band(fit.avg_slopes("z", new), fit.draws["z"], 0.05)
    assert_allclose(fit.avg_predictions()["mean"], fit.predict().mean(), rtol=1e-6)
    pair = fit.contrast(data[:1].assign(t=1, x=9), data[:1].assign(t=0), exclude="x")
    assert_band(pair, fit.draws["t"], 0.05)


def test_slopes_are_per_day_and_pass_through_transforms():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.id * 7, unit="D"))
    fit = gpreg.fit("y ~ day + log(x)", data, method="ml")
    assert_allclose(fit.avg_slopes("day")["mean"], fit.params["day"], rtol=1e-5)
    week = fit.avg_comparisons("day", pd.Timedelta(days=7))
    assert_allclose(week["mean"], 7 * fit.params["day"], rtol=1e-6)
    assert_allclose(fit.avg_slopes("x")["mean"], (fit.params["log(x)"] / data.x).mean(), rtol=1e-5)


def test_bad_requests_name_their_cause():
    fit = gpreg.fit("y ~ g + z + gp(x, kernel='matern12')", DATA, method="ml")
    for call, error, words in [
        (lambda: fit.avg_predictions(at={"zz": 1}), DataError, "Did you mean 'z'"),
        (lambda: fit.avg_predictions(at={"g": "d"}), DataError, "not a level"),
        (lambda: fit.avg_predictions(by="t"), DataError, r"by=data\['t'\]"),
        (lambda: fit.avg_predictions(weights=[1, 2]), DataError, "each of the 200"),
        (lambda: fit.avg_comparisons("g", 1), DataError, "Cannot add"),
        (lambda: fit.avg_comparisons("z", [-9, 0], comparison="ratio"), NotAvailableError, "zero"),
        (lambda: fit.avg_slopes("g"), NotAvailableError, "avg_comparisons"),
        (lambda: fit.avg_slopes("x"), NotAvailableError, "too rough"),
        (lambda: fit.predict_quantiles(DATA, [50]), ValueError, "between 0 and 1"),
        (lambda: fit.effect("x", reference=[1, 2]), DataError, "one value"),
    ]:
        with pytest.raises(error, match=words):
            call()
    with pytest.warns(UserWarning, match="leave out 1 of 200"):
        table = fit.avg_predictions(DATA.assign(z=DATA.z.mask(DATA.index == 0)))
    assert_allclose(table["mean"], fit.predict().iloc[1:].mean())


@pytest.mark.parametrize(
    "left", ["y", "poisson(k)", "ordinal(o)", "binomial(k, 30)", "gamma(exp(y))"]
)
def test_quantiles_are_those_of_predictive_draws(left):
    fit, q = gpreg.fit(f"{left} ~ gp(x) + z", DATA, method="reml"), np.array([0.9, 0.1, 0.5])
    quantiles = fit.predict_quantiles(DATA[:8], q).to_numpy(float)
    draws = fit.sample_predictive(DATA[:8], 0, size=8000).to_numpy(float)[..., None]
    assert ((draws <= quantiles).mean(axis=0) > q - 0.025).all()
    assert ((draws < quantiles).mean(axis=0) < q + 0.025).all()


def test_effects_against_a_reference_are_contrasts():
    fit = gpreg.fit("binary(b) ~ g + gp(x, by=g) + z", DATA, method="reml")
    x = [1.5, 2.0, 3.5]
    table = fit.effect("gp(x, by=g)", x, reference=2, exp=True).set_index("g").loc["b"]
    new = pd.DataFrame({"x": x, "g": "b", "z": 0})
    expected = fit.contrast(new, new[1:2], "linear")[["mean", "lower", "upper"]]
    assert_allclose(table[["mean", "lower", "upper"]], np.exp(expected), rtol=1e-5)
    wide = fit.effect("gp(x, by=g)", x, reference=2, simultaneous=True).query("x != 2")
    assert ((wide.upper - wide["mean"]) / wide.se).between(2.1, 2.75).all()  # Bonferroni's is 2.64
    odds = fit.effect("g", reference="a", exp=True)["mean"]
    assert_allclose(odds, np.exp([0, *fit.params.filter(like="g[T")]), rtol=1e-6)


def test_a_simultaneous_band_holds_whole_differences():
    fit = gpreg.fit("y ~ g + gp(x, by=g) + (1 | id)", DATA, method="reml")
    a, b = (pd.DataFrame({"x": np.linspace(1, 4, 150), "g": level}) for level in "ab")
    table = fit.contrast(a, b, simultaneous=True, exclude="(1 | id)")
    draws = fit.sample_mean(pd.concat([a, b]), 1, size=4000, exclude="(1 | id)").to_numpy()
    change = draws[:, :150] - draws[:, 150:]
    inside = (change >= table.lower.to_numpy()) & (change <= table.upper.to_numpy())
    assert_allclose(inside.all(axis=1).mean(), 0.95, atol=0.02)


def test_compare_puts_transforms_on_the_scale_of_the_column():
    data = DATA.assign(y=np.exp(DATA.y))
    fits = {y: gpreg.fit(f"{y} ~ z", data, method="ml") for y in ("y", "log(y)", "log10(y)")}
    elpd = gpreg.compare(fits).elpd
    assert_allclose(elpd["y"], fits["y"].loo().elpd)
    assert_allclose(elpd[["log(y)", "log10(y)"]], fits["log(y)"].loo().elpd - DATA.y.sum())
    scale = np.exp(fits["log(y)"].predict())
    in_sample = stats.lognorm.logpdf(data.y, fits["log(y)"].params["sigma"], scale=scale).sum()
    assert 0 < in_sample - elpd["log(y)"] < 4
