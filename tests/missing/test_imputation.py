"""Fits with gaps in their covariates, from the formula to the tables and plots."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from scipy import optimize, special, stats

import gpreg
from gpreg.results import NotAvailableError

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
QUICK = {"draws": 300, "chains": 2, "seed": 1}
N = 120
GAPS = {"x": np.arange(0, N, 6), "g": np.arange(0, N, 10), "day": np.arange(1, N, 12)}


@pytest.fixture(scope="module")
def full():
    rng = np.random.default_rng(0)
    x, z, days = rng.normal(size=N), rng.normal(size=N), rng.integers(0, 100, N)
    g = rng.choice(["a", "$b$_", "c"], N)
    y = x**2 + z + rng.normal(0, 0.2, N)
    columns = {
        "x": x,
        "z": z,
        "g": g,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        "y": y,
        "u": z + x + 6 * (g == "c") + days / 50 + rng.normal(0, 0.3, N),
        "grade": np.digitize(2 * y + rng.logistic(size=N), [0, 3]),
    }
    return pd.DataFrame(columns, index=[f"row {number}" for number in rng.permutation(N)])


@pytest.fixture(scope="module")
def data(full):
    masked = {name: full[name].mask(np.isin(np.arange(N), rows)) for name, rows in GAPS.items()}
    return full.assign(**masked)


@pytest.fixture(scope="module")
def parabola(data):
    return gpreg.fit("y ~ z + gp(x)", data, seed=1)


@pytest.fixture(scope="module")
def mixed(data):
    return gpreg.fit("u ~ z + x + g + gp(day)", data, **QUICK)


@pytest.fixture(scope="module")
def ordinal(data):
    return gpreg.fit("ordinal(grade) ~ z + g + gp(x)", data, **QUICK)


def test_a_linear_covariate_has_its_closed_form_posterior(data):
    fixed = {"Intercept": 1, "x": 2, "sigma": 0.5, "mi(x).Intercept": 0.3, "mi(x).sd": 1.5}
    fit = gpreg.fit("y ~ mi(x, given='1')", data, priors=fixed, seed=1)
    sd = (2**2 / 0.5**2 + 1 / 1.5**2) ** -0.5
    mean = sd**2 * (2 * (data["y"].iloc[GAPS["x"]].to_numpy() - 1) / 0.5**2 + 0.3 / 1.5**2)
    table = fit.imputed
    for name, score in {"mean": 0, "median": 0, "lower": -1.96, "upper": 1.96}.items():
        np.testing.assert_allclose(table[name], mean + score * sd, atol=0.25 * sd)


def test_the_table_is_on_the_callers_labels_and_describes_the_draws(parabola, data):
    table, draws = parabola.imputed, parabola.imputed_draws
    assert list(table.index) == [(label, "x") for label in data.index[GAPS["x"]]]
    assert list(table) == ["mean", "median", "lower", "upper", "rhat", "ess"]
    assert table.to_numpy().dtype.kind == "f" and draws.index.names == ["chain", "draw"]
    pd.testing.assert_series_equal(table["upper"], draws.quantile(0.975), check_names=False)
    assert table["rhat"].max() <= 1.01 and table["ess"].min() > 400
    assert parabola.nobs == N and data["x"].isna().sum() == GAPS["x"].size


def test_both_roots_of_a_parabola_are_visited_and_drawn(parabola, full):
    truth = full["x"].iloc[GAPS["x"]]
    far = truth.index[truth.abs().between(1, 1.8)]
    draws = parabola.imputed_draws.droplevel("column", axis=1)[far]
    assert (draws > 0).groupby("chain").mean().stack().between(0.1, 0.9).all()
    np.testing.assert_allclose(draws.abs().median(), truth[far].abs(), atol=0.3)

    pieces = np.array(parabola.plot("imputed").axes[0].collections[0].get_segments())
    for label in far:
        ends = pieces[pieces[:, 0, 1] == full.loc[label, "y"], :, 0]
        assert ends.min() < 0 < ends.max() and (ends.prod(axis=1) > 0).all()
        held = sum(draws[label].between(*piece).mean() for piece in ends)
        assert held == pytest.approx(0.95, abs=0.04)


def test_dates_and_levels_keep_their_types(mixed, full):
    days = mixed.imputed.xs("day", level="column")
    assert all(isinstance(value, pd.Timestamp) for value in days["median"])
    assert (days["lower"] < days["upper"]).all()
    assert days["median"].between(pd.Timestamp("2019-12-01"), pd.Timestamp("2020-05-01")).all()

    levels, shares = mixed.imputed.xs("g", level="column"), mixed.imputed_probabilities("g")
    assert levels[["mean", "lower", "upper"]].isna().all(axis=None)
    assert list(levels["median"]) == list(shares.idxmax(axis=1))
    assert list(levels["median"] == "c") == list(full["g"].iloc[GAPS["g"]] == "c")
    drawn = mixed.imputed_draws.xs("g", axis=1, level="column")
    np.testing.assert_allclose(shares["a"], (drawn == "a").mean())
    with pytest.raises(NotAvailableError, match="as a number"):
        mixed.imputed_probabilities("x")
    with pytest.raises(ValueError, match="Unknown imputed column 'z'"):
        mixed.imputed_probabilities("z")


def test_completed_data_keep_what_was_observed_and_hold_one_joint_draw(mixed, data):
    frames, draws = mixed.completed(3, seed=0), mixed.imputed_draws
    matches = set()
    for frame in frames:
        assert sorted(frame) == ["day", "g", "u", "x", "z"] and frame.index.equals(data.index)
        assert ((frame.astype(object) == data[list(frame)]) | data[list(frame)].isna()).all(
            axis=None
        )
        filled = pd.Series([frame.at[cell] for cell in draws], draws.columns)
        (match,) = draws.index[(draws.astype(object) == filled).all(axis=1)]
        matches.add(match)
    assert len(matches) == 3
    pd.testing.assert_frame_equal(frames[0], mixed.completed(3, seed=0)[0])
    for m in (0, 2.5, 10**6):
        with pytest.raises(ValueError, match=r"^m "):
            mixed.completed(m)


@pytest.mark.parametrize(
    "index", [np.arange(N) % 7, pd.MultiIndex.from_product([range(N // 2), ["a", "b"]])]
)
def test_any_index_gives_the_same_imputations(data, index):
    plain = gpreg.fit("y ~ z + x", data, **QUICK)
    fit = gpreg.fit("y ~ z + x", data.set_axis(index), **QUICK)
    assert list(fit.imputed.index) == [(index[row], "x") for row in GAPS["x"]]
    np.testing.assert_array_equal(fit.imputed, plain.imputed)
    np.testing.assert_array_equal(fit.completed(1, 0)[0], plain.completed(1, 0)[0])
    assert fit.plot("imputed").axes[1].get_yticklabels()


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ mi(x)"])
@pytest.mark.parametrize("method", ["mcmc", "ml"])
def test_a_fit_with_no_gaps_imputes_nothing(full, formula, method):
    fit = gpreg.fit(formula, full, method=method, **QUICK)
    assert fit.imputed.shape == (0, 6) and fit.imputed.index.names == ["row", "column"]
    pd.testing.assert_frame_equal(fit.completed(2)[1][["y", "x"]], full[["y", "x"]])
    assert "Imputed" not in str(fit.summary())
    with pytest.raises(NotAvailableError, match="imputed nothing"):
        fit.plot("imputed")


def test_an_optimiser_names_the_alternatives(data):
    with pytest.raises(ValueError, match=r"(?s)mcmc.*drop|drop.*mcmc"):
        gpreg.fit("y ~ gp(x)", data, method="ml")


def test_the_summary_counts_the_gaps_and_tabulates_their_models(mixed, data):
    text = " ".join(str(mixed.summary(full=True)).split())
    rows = len(set(np.concatenate(list(GAPS.values()))))
    for fact in ("20 of x (16.7%)", "12 of g (10.0%)", "10 of day (8.3%)", f"in {rows} rows"):
        assert fact in text
    tables = {
        table.data[0][0]: [row[0] for row in table.data]
        for table in mixed.summary(full=True).tables
    }
    assert "x is imputed from a curved" in text and "Covariate models" not in tables
    linear = gpreg.fit("u ~ mi(x, given='z') + gp(z)", data, **QUICK).summary(full=True)
    tables = {table.data[0][0]: [row[0] for row in table.data] for table in linear.tables}
    assert "mi(x).sd" in tables["Covariate models"]
    assert not any(name.startswith("mi(") for name in tables["GP terms"] + tables["Coefficients"])


def test_a_new_row_with_a_gap_averages_over_the_covariate_model(parabola, full):
    new = pd.DataFrame({"z": 0.0, "x": [0.0, np.nan]})
    known, unknown = (row for _, row in parabola.get_prediction(new).summary_frame().iterrows())
    second_moment = np.mean(full["x"] ** 2)
    assert known["mean"] == pytest.approx(0, abs=0.15)
    assert unknown["mean"] == pytest.approx(second_moment, abs=0.2)
    assert unknown["mean_se"] > 10 * known["mean_se"]


@pytest.mark.parametrize(("term", "column"), [("x", "x"), ("g", "g"), ("gp(day)", "day")])
def test_effects_span_the_observed_values_and_are_centred_on_all_rows(mixed, data, term, column):
    effect = mixed.effect(term)
    assert effect.notna().all(axis=None)
    assert min(effect[column]) == data[column].dropna().min()
    averages = [mixed.effect(term, frame)["mean"].mean() for frame in mixed.completed(20, 0)]
    assert np.mean(averages) == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("name", ["mixed", "ordinal"])
@pytest.mark.parametrize("kind", ["effects", "imputed", "diagnostics", "ppc", "priors", "trace"])
def test_every_plot_renders(request, name, kind):
    figure = request.getfixturevalue(name).plot(kind)
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    assert all(np.isfinite(ax.dataLim.bounds).all() for ax in figure.axes)


def test_plots_place_only_the_observed_values(mixed, data):
    points = mixed.plot(terms="g").axes[0].lines[-2].get_xdata()
    assert list(np.flatnonzero(np.isnan(points))) == list(GAPS["g"])
    left, right = mixed.plot("imputed", columns="day").axes
    np.testing.assert_allclose(left.lines[0].get_xdata(), dates.date2num(data["day"].dropna()))
    assert {tick.get_text() for tick in right.get_yticklabels()} == set(data.index[GAPS["day"]])


def test_a_pickled_fit_has_the_same_imputations(mixed):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(mixed)).imputed, mixed.imputed)


def test_a_nonlinear_term_is_near_least_squares_and_has_an_effect():
    def langmuir(x, a, b):
        return a * b * x / (1 + a * x)

    rng = np.random.default_rng(0)
    x = rng.gamma(3, 2, 100)
    y = langmuir(x, 0.3, 4) + rng.normal(0, 0.05, 100)
    frame = pd.DataFrame({"x": np.where(np.arange(100) < 15, np.nan, x), "y": y})
    fit = gpreg.fit('y ~ 0 + nl("a*b*x/(1 + a*x)", a=1, b=1)', frame, **QUICK)
    (label,) = (term.label for term in fit.posterior.design.spec.computed)
    curve = langmuir(x, *optimize.curve_fit(langmuir, x, y)[0])
    np.testing.assert_allclose(fit.predict({"x": x}), curve, atol=0.03)
    np.testing.assert_allclose(fit.effect(label, x)["mean"], curve - curve.mean(), atol=0.03)
    np.testing.assert_array_equal(fit.predict({"x": x}, exclude=label), 0)
    assert stats.pearsonr(fit.imputed["median"], x[:15]).statistic > 0.9
    assert "Nonlinear terms" in str(fit.summary())
    assert fit.plot().axes[0].get_xlabel() == "x"


@pytest.fixture(scope="module")
def selected():
    """Large values of x go missing, with a slope of 2."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    hidden = rng.random(400) < special.expit(2 * x - 1)
    return pd.DataFrame({"x": np.where(hidden, np.nan, x), "y": x + rng.normal(size=400)})


def test_sensitivity_recovers_the_mean_at_the_true_slope(selected):
    formula = "y ~ mi(x, given='1', mechanism='mnar')"
    table = gpreg.sensitivity(formula, selected, [0, 1, 2], **QUICK)
    assert table.index.names == ["parameter", "slope"]
    mean = table.loc["mi(x).Intercept"]
    assert mean["median"].is_monotonic_increasing
    assert mean.loc[0, "upper"] < 0 and mean.loc[2, "lower"] < 0 < mean.loc[2, "upper"]


def test_sensitivity_gives_the_fit_with_that_slope_in_the_formula(selected):
    formula, options = "y ~ mi(x, mechanism='mnar', slope={})", QUICK | {"priors": {"sigma": 1}}
    fit = gpreg.fit(formula.format(1.5), selected, **options)
    for table in (
        gpreg.sensitivity(formula.format("s"), selected, [1.5], constant="s", alpha=0.5, **options),
        gpreg.sensitivity(formula.format(None), selected, [1.5], alpha=0.5, **options),
    ):
        lower = table.xs(1.5, level="slope")["lower"]
        np.testing.assert_allclose(lower[fit.params.index], fit.conf_int(0.5)[0])


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("x", {}, "needs mi"),
        ("mi(x, mechanism='mnar', slope=1)", {}, "no slope="),
        ("mi(x, mechanism='mnar') + mi(day, mechanism='mnar')", {}, "column="),
        ("mi(x, mechanism='mnar')", {"column": "z"}, "'z' has no"),
        ("mi(x, mechanism='mnar')", {"constant": "s"}, "slope=s"),
        ("gp(mi(x, mechanism='mnar'))", {"priors": "reference"}, "constant="),
        ("mi(x, mechanism='mnar')", {"slopes": []}, "finite numbers"),
        ("mi(x, mechanism='mnar')", {"slopes": [0, np.nan]}, "finite numbers"),
    ],
)
def test_sensitivity_refuses_what_it_cannot_vary(data, right, options, message):
    with pytest.raises(ValueError, match=message):
        gpreg.sensitivity(f"y ~ {right}", data, **{"slopes": [0]} | options)
