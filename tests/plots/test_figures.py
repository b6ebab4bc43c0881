"""Figures for a paper: predictions, maps, cycles, titles and the caller's own axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, g = rng.uniform(0, 6, 600), rng.normal(size=600), rng.choice(["a", "b"], 600)
    event = rng.random(600) < expit(-3.5 + x / 6 + (g == "b") / 2)
    y = np.sin(2 * np.pi * x) + z + rng.normal(0, 0.3, 600)
    return pd.DataFrame({"x": x, "z": z, "g": g, "event": event, "y": y, "id": np.arange(600) % 5})


@pytest.fixture(scope="module")
def risk(data):
    return gpreg.fit("binary(event) ~ g + z + x", data, method="map")


def test_predictions_follow_a_small_risk_for_each_group(risk):
    (ax,) = risk.plot("predictions", x="x", by="g", at={"z": 1.0}).axes
    for line, level in zip(ax.lines, "ab", strict=False):
        x, p = line.get_data()
        np.testing.assert_allclose(p, risk.predict(pd.DataFrame({"x": x, "g": level, "z": 1.0})))
    assert ax.get_ylim()[1] < 0.4
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]


def test_predictions_by_subject_keep_the_subjects_effects(data):
    fit = gpreg.fit("y ~ z + (1 | id)", data.assign(y=data["y"] + data["id"]), method="reml")
    z, mean = fit.plot("predictions", x="z", by="id").axes[0].lines[4].get_data()
    np.testing.assert_allclose(mean, fit.predict(pd.DataFrame({"z": z, "id": 4})))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("predictions", {"x": "xx"}, "Did you mean 'x'"),
        ("predictions", {"x": "x", "by": "x"}, "both name"),
        ("predictions", {"at": {"z": [0, 1]}}, "one value"),
        ("map", {}, "two columns"),
        ("map", {"x": "x", "y": "g"}, "continuous"),
        ("diagnostics", {"ax": Figure().subplots()}, "6 panels"),
    ],
)
def test_a_request_that_cannot_be_drawn_says_why(risk, kind, options, message):
    with pytest.raises((ValueError, gpreg.NotAvailableError), match=message):
        risk.plot(kind, **options)


def test_a_map_has_equal_axes_a_hole_and_the_observed_rates():
    rng = np.random.default_rng(0)
    angle, area = rng.uniform(0, 2 * np.pi, 120), rng.uniform(1, 3, 120)
    ring = pd.DataFrame({"e": np.cos(angle), "n": np.sin(angle), "area": area})
    ring["k"] = rng.poisson(area * np.exp(2 + ring["e"]))
    fit = gpreg.fit("poisson(k) ~ gp(e, n, ard=False) + offset(log(area))", ring, method="map")
    ax = fit.plot("map", at={"area": 1}).axes[0]
    surface, points = ax.collections
    assert ax.get_aspect() == 1
    rates = np.clip(ring["k"] / area, surface.norm.vmin, surface.norm.vmax)
    np.testing.assert_allclose(points.get_array(), rates)
    radii = np.linalg.norm(np.vstack([path.vertices for path in surface.get_paths()]), axis=1)
    assert 0.8 < radii.min() < radii.max() < 1.2


def test_a_periodic_term_shows_one_cycle_with_the_data_folded_in(data):
    fit = gpreg.fit("y ~ z + gp(x, kernel='periodic', period=1)", data, method="map")
    curve, points, _ = fit.plot().axes[0].lines
    np.testing.assert_allclose(curve.get_xdata()[[0, -1]], [0, 1])
    np.testing.assert_allclose(points.get_xdata(), data["x"] % 1)


def test_a_yearly_cycle_runs_from_january(data):
    day = pd.Timestamp("2001-05-03", tz="Asia/Tokyo") + pd.to_timedelta(365.25 * data["x"], "D")
    formula = "y ~ z + gp(day, kernel='periodic', period=365.25)"
    figure = gpreg.fit(formula, data.assign(day=day), method="map").plot()
    figure.draw_without_rendering()
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()][:2] == ["Jan", "Mar"]


@pytest.mark.parametrize("kind", ["effects", "diagnostics", "trace", "priors", "predictions"])
def test_every_panel_has_its_own_title_and_can_be_the_callers(data, kind):
    fit = gpreg.fit("binary(event) ~ g + x", data, draws=50, chains=1, seed=1)
    titles = [ax.get_title() for ax in fit.plot(kind).axes]
    assert all(titles)
    assert len(set(titles)) == len(titles)
    own = Figure()
    assert fit.plot(kind, ax=own.subplots(len(titles))) is own
    assert [ax.get_title() for ax in own.axes] == titles


def test_diagnostics_show_autocorrelation_and_groups(data):
    figure = gpreg.fit("y ~ z + x + g", data, method="ml").plot("diagnostics", by="g")
    lags, groups = figure.axes[4:]
    assert lags.get_title() == "Autocorrelation along x"
    assert lags.collections[0].get_segments()[0][1, 1] > 0.7
    assert [tick.get_text() for tick in groups.get_xticklabels()] == ["a", "b"]


def test_show_hands_the_figure_to_pyplot(risk, monkeypatch):
    figure, shown = risk.plot("predictions"), []
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gcf()))
    figure.show()
    plt.close(figure)
    assert shown == [figure]
