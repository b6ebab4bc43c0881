"""Random effects, borrowing, derivatives and the effects of grouped, varying and curve terms."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import gpreg
from gpreg.results import NotAvailableError

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
QUICK = {"draws": 100, "warmup": 100, "chains": 2, "seed": 1}
IDS = [f"s{k:02}" for k in range(12)]
NEW = pd.DataFrame({"t": [0.5, 2.0, 3.5], "u": 0.3, "id": "new"}, index=list("abc"))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    subject, t = np.repeat(np.arange(12), 10), rng.uniform(0, 4, 120)
    own = rng.normal(size=(12, 3))[subject]
    eta = np.sin(t) + own[:, 0] + 0.5 * own[:, 1] * np.cos(t)
    latent = 2 * eta + rng.logistic(size=120)
    frame = {
        "id": np.array(IDS)[subject],
        "t": t,
        "u": own[:, 2],
        "level": own[:, 0],
        "g": np.where(subject % 2, "a", "b"),
        "y": eta + rng.normal(0, 0.2, 120),
        "b": latent > 0,
        "o": np.digitize(latent, [-1, 1.5]),
        "k": rng.poisson(np.exp(eta)),
    }
    return pd.DataFrame(frame).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def curves(data):
    return gpreg.fit("y ~ u + gp(t) + gp(t, group=id)", data, method="map")


def as_each_subject(fit, **options):
    return [fit.get_prediction(NEW.assign(id=id), **options) for id in IDS]


@pytest.mark.parametrize("bar", ["|", "||"])
def test_random_effects_solve_the_mixed_model_equations(data, bar):
    fit = gpreg.fit(f"y ~ t + (1 + t {bar} id)", data, method="reml")
    sd, cor = fit.params.filter(like=".sd").to_numpy(), fit.params.filter(like=".cor").sum()
    x = np.column_stack([np.ones(120), data["t"]])
    z = (pd.get_dummies(data["id"]).to_numpy()[:, :, None] * x[:, None]).reshape(120, -1)
    both = np.hstack([x, z]) / fit.params["sigma"]
    precision = both.T @ both
    precision[2:, 2:] += np.kron(np.eye(12), np.linalg.inv(np.outer(sd, sd) * [[1, cor], [cor, 1]]))
    mean = np.linalg.solve(precision, both.T @ data["y"] / fit.params["sigma"])
    table = fit.ranef().set_index(["level", "effect"]).sort_index()
    assert_allclose(table["mean"], mean[2:], atol=1e-4)
    assert_allclose(table["se"], np.sqrt(np.diag(np.linalg.inv(precision)))[2:], rtol=1e-3)
    assert "Random effects" in str(fit.summary())
    assert "id (12 levels)" in str(fit.summary())


def test_a_borrowed_band_is_that_of_the_mixture(curves):
    weights = pd.Series({"s00": 2.0, "s03": 1.0, "s07": 1.0})
    shares = (weights / 4).reindex(IDS, fill_value=0).to_numpy()
    frames = [each.summary_frame() for each in as_each_subject(curves)]
    means, ses = (np.array([f[name] for f in frames]) for name in ("mean", "mean_se"))
    frame = curves.get_prediction(NEW, borrow=weights).summary_frame()
    assert_allclose(frame["mean"], shares @ means)
    assert_allclose(frame["mean_se"] ** 2, shares @ (ses**2 + means**2) - (shares @ means) ** 2)
    upper = optimize.brentq(lambda q: shares @ stats.norm.cdf(q, means, ses)[:, 0] - 0.975, -9, 9)
    assert frame["mean_ci_upper"].iloc[0] == pytest.approx(upper, abs=1e-3)
    draws = curves.sample_predictive(NEW, 0, size=4000, borrow=weights)
    noise = curves.params["sigma"] ** 2
    assert_allclose(draws.var(), frame["mean_se"] ** 2 + noise, rtol=0.1)


@pytest.mark.parametrize("left", ["y", "binary(b)", "ordinal(o)", "poisson(k)"])
def test_equal_borrowing_averages_the_subjects_and_spares_seen_ones(data, left):
    fit = gpreg.fit(f"{left} ~ t + gp(t, group=id)", data, **QUICK)
    expected = np.mean([each.predicted() for each in as_each_subject(fit)], axis=0)
    new = pd.concat([NEW, NEW.assign(id="s04")])
    borrowed = fit.get_prediction(new, borrow=True).summary_frame()["mean"]
    assert_allclose(borrowed.iloc[:3], expected, atol=1e-8)
    assert_allclose(borrowed.iloc[3:], fit.predict(new.iloc[3:]), atol=1e-8)
    for kind in ("effects", "curves"):
        fit.plot(kind, **{"count": 2} if kind == "curves" else {}).savefig(io.BytesIO(), dpi=20)


def test_covariates_weight_the_nearest_subjects(curves, data):
    means = np.array([each.predicted() for each in as_each_subject(curves)])
    for name, borrow in [("u", "u"), ("level", data[["id", "level"]])]:
        values = data.groupby("id")[name].first().to_numpy()
        shares = stats.norm.pdf(values, 0.3, values.std() * 12**-0.2)
        predicted = curves.predict(NEW.assign(level=0.3), borrow=borrow)
        assert_allclose(predicted, shares @ means / shares.sum())


@pytest.mark.parametrize(
    ("borrow", "message"),
    [({"s99": 1}, "no id 's99'"), ({"s00": -1}, "negative"), ("level", "formula"), (3, "takes")],
)
def test_bad_weights_are_refused(curves, borrow, message):
    with pytest.raises(gpreg.DataError, match=message):
        curves.predict(NEW, borrow=borrow)


@pytest.mark.parametrize("solver", ["dense", "basis"])
def test_derivatives_match_the_closed_form(data, solver):
    fixed = {"gp(t).sd": 1.0, "gp(t).lengthscale": 1.0, "sigma": 0.5}
    fit = gpreg.fit("y ~ 0 + gp(t)", data, method="map", priors=fixed, solver=solver)
    t = data["t"].to_numpy()
    at = np.array([t.min(), 2.0, t.max()])
    inverse = np.linalg.inv(np.exp(-0.5 * (t[:, None] - t) ** 2) + 0.25 * np.eye(120))
    d = at[:, None] - t
    for order, factor, prior in [(1, -d, 1), (2, d**2 - 1, 3)]:
        cross, effect = factor * np.exp(-0.5 * d**2), fit.effect("gp(t)", at, order)
        assert_allclose(effect["mean"], cross @ inverse @ data["y"], atol=0.03)
        assert_allclose(effect["se"] ** 2, prior - np.diag(cross @ inverse @ cross.T), rtol=0.08)


def test_derivatives_are_per_unit_of_the_column_or_per_day():
    rng = np.random.default_rng(1)
    x, days = np.geomspace(1e-3, 1e3, 200), rng.uniform(0, 100, 200)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    y = np.sin(np.log(x) / 2) + (days / 50) ** 2 + rng.normal(0, 0.01, 200)
    fit = gpreg.fit("y ~ gp(log(x)) + gp(when)", {"x": x, "when": when, "y": y}, method="map")
    at = np.array([2e-3, 1.0, 500.0])
    assert_allclose(fit.effect("x", at, 1)["mean"], np.cos(np.log(at) / 2) / 2 / at, rtol=0.05)
    assert_allclose(fit.effect("when", deriv=2)["mean"].iloc[30:70], 2 / 50**2, rtol=0.1)


def test_rough_curves_have_no_derivative(data):
    fit = gpreg.fit("y ~ gp(t, kernel='matern32')", data, method="map")
    with pytest.raises(NotAvailableError, match="too rough"):
        fit.effect("t", deriv=2)


@pytest.mark.parametrize("deriv", [0, 1])
def test_a_simultaneous_band_holds_whole_curves(curves, deriv):
    band = curves.effect("gp(t)", None, deriv, True)
    draws = curves.effect("gp(t)", None, deriv, draws=True, size=4000, seed=5)
    inside = (draws >= band["lower"]) & (draws <= band["upper"])
    assert inside.all(axis=1).mean() == pytest.approx(0.95, abs=0.015)


def test_varying_and_grouped_effects_are_differences_of_predictions(data):
    fit = gpreg.fit("y ~ g + gp(t, by=g) + gp(t, by=u) + gp(t, group=id)", data, method="map")
    new = NEW.assign(g="a", id="s03")
    slope = fit.predict(new.assign(u=1.0)) - fit.predict(new.assign(u=0.0))
    assert_allclose(fit.effect("gp(t, by=u)", new["t"])["mean"], slope, atol=1e-6)
    own = fit.predict(new) - fit.predict(new, exclude="gp(t, group=id)")
    every = fit.effect("gp(t, group=id)", new["t"])
    assert_allclose(every.query("id == 's03'")["mean"], own, atol=1e-6)
    levels = fit.effect("gp(t, by=g)", data)
    everywhere = fit.effect("gp(t, by=g)", data["t"].to_numpy())
    assert_allclose(everywhere.groupby("g")["mean"].mean(), 0, atol=1e-8)
    rest = fit.predict() - fit.predict(exclude="gp(t, by=g)") - levels["mean"]
    assert_allclose(rest.groupby(data["g"]).std(), 0, atol=1e-6)
    table, draws = (fit.effect("gp(t, by=g)", [1.0, 3.0], draws=each) for each in (False, True))
    assert_allclose(draws.std(), table["se"], rtol=0.1)
    assert len(fit.plot().axes) == 4


def test_flinear_gives_its_coefficient_function():
    rng, s = np.random.default_rng(2), np.linspace(0, 1, 30)
    x = rng.normal(size=(150, 30))
    data = pd.DataFrame(x).add_prefix("x_").assign(z=rng.normal(size=150))
    data["y"] = np.trapezoid(x * np.sin(4 * s), s) + rng.normal(0, 0.005, 150)
    fit = gpreg.fit("y ~ flinear(cols('x_*'), name='f')", data, method="map")
    assert_allclose(fit.effect("f")["mean"], np.sin(4 * s), atol=0.03)
    assert fit.effect("f", [0.25], 1)["mean"][0] == pytest.approx(4 * np.cos(1), abs=0.1)
    assert_allclose(fit.plot().axes[0].lines[0].get_ydata(), np.sin(4 * s), atol=0.03)
    whole = gpreg.fit("y ~ gp(curve(cols('x_*')), z, name='c')", data, method="map")
    assert_allclose(
        whole.effect("c", data)["mean"], whole.predict() - whole.predict().mean(), atol=1e-6
    )
    assert [ax.get_xlabel() for ax in whole.plot().axes][1:] == ["z"]


def test_the_curves_plot_draws_the_chosen_subject(curves, data):
    _, ax = curves.plot("curves", subjects="s05").axes
    population, own, seen = ax.lines
    rows = data.query("id == 's05'").sort_values("t")
    new = pd.DataFrame({"t": own.get_xdata(), "u": rows["u"].iloc[0], "id": "s05"})
    assert_allclose(own.get_ydata(), curves.predict(new), atol=1e-6)
    assert_allclose(population.get_ydata(), curves.predict(new.assign(id="new")), atol=1e-6)
    assert_allclose(seen.get_ydata(), rows["y"])


def test_held_out_subjects_are_predicted_as_unseen(data):
    formula = "y ~ t + (1 | id)"
    scores = gpreg.cross_validate(formula, data, 12, "id", method="reml", seed=0).pointwise
    held = data["id"] == "s02"
    errors = data["y"][held] - gpreg.fit(formula, data[~held], method="reml").predict(data[held])
    assert_allclose(scores["mse"][held], errors**2, rtol=1e-5)


def test_a_model_of_ids_alone_has_effects(data):
    fit = gpreg.fit("y ~ (1 | id)", data, method="reml")
    assert_allclose(fit.effect("(1 | id)")["mean"], fit.ranef()["mean"])


def test_subjects_get_curves_only_at_their_own_levels(data):
    fit = gpreg.fit("y ~ gp(t, by=g, group=id, name='own')", data, method="map")
    assert set(fit.effect("own").groupby(["id", "g"], observed=True).groups) == set(
        data.groupby(["id", "g"]).groups
    )
