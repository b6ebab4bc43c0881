"""What the figures show, read back from their artists."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates

import gpreg
from gpreg.plots.maps import Surface
from gpreg.results import NotAvailableError

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
QUICK = {"draws": 200, "chains": 2, "seed": 1}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, u = rng.uniform(0, 6, 90), rng.normal(size=90), rng.normal(size=90)
    y = np.sin(x) + z + rng.normal(0, 0.3, 90)
    grade = np.digitize(y + rng.normal(0, 0.7, 90), [-0.7, 0.7])
    g = rng.choice(list("abc"), 90)
    return pd.DataFrame({"x": x, "z": z, "u": u, "g": g, "y": y, "grade": grade, "b": grade > 0})


@pytest.fixture(scope="module")
def gaussian(data):
    return gpreg.fit("y ~ z + g + gp(x)", data, **QUICK)


@pytest.fixture(scope="module")
def ordinal(data):
    return gpreg.fit("ordinal(grade) ~ gp(x, z)", data, **QUICK)


def labels(figure):
    return [ax.get_xlabel() for ax in figure.axes if ax.get_xlabel()]


def test_effects_show_the_curve_its_band_and_partial_residuals(gaussian, data):
    figure = gaussian.plot()
    assert labels(figure) == ["x", "z", "g"]
    curve, points, zero = figure.axes[0].lines
    assert list(zero.get_ydata()) == [0, 0]
    effect = gaussian.effect("gp(x)")
    np.testing.assert_allclose(curve.get_xydata(), effect[["x", "mean"]])
    assert (
        figure.axes[0].collections[0].get_paths()[0].vertices[:, 1].max() == effect["upper"].max()
    )
    partial = gaussian.effect("gp(x)", data)["mean"] + gaussian.resid
    np.testing.assert_allclose(points.get_ydata(), partial, atol=1e-8)
    assert [tick.get_text() for tick in figure.axes[2].get_xticklabels()] == list("abc")


def test_an_outlier_goes_to_the_edge_and_is_counted(data):
    spoilt = data.assign(y=data["y"].mask(data.index == 5, 500))
    ax = gpreg.fit("student(y) ~ z + gp(x)", spoilt, method="map").plot().axes[0]
    low, high = ax.get_ylim()
    shown = np.concatenate([line.get_ydata() for line in ax.lines[1:-1]])
    assert -3 < low < shown.min() < shown.max() < high < 3
    assert shown.size == 90
    (above,) = (line for line in ax.lines if line.get_marker() == "^")
    assert data["x"][5] in above.get_xdata()
    assert "of 90 rows are off the scale" in ax.texts[0].get_text()


@pytest.mark.parametrize(
    ("formula", "kind", "panel"),
    [
        ("y ~ gp(I(x + 1), {})", "effects", 0),  # a transformed input is not folded into a cycle
        ("poisson(k) ~ gp(x, {})", "effects", 1),
        ("y ~ gp(x, {}, group=g)", "effects", 0),
        ("y ~ gp(x, {}, group=g)", "curves", 1),
    ],
)
def test_a_rough_curve_is_drawn_with_all_its_peaks(formula, kind, panel):
    rng = np.random.default_rng(0)
    x = np.r_[0, 99, rng.uniform(0, 99, 118)]  # so 100 points would all have one phase
    wave = np.sin(2 * np.pi * x)
    data = {"x": x, "y": wave + rng.normal(0, 0.1, 120), "k": rng.poisson(20 * np.exp(wave))}
    data["g"] = np.arange(120) % 2
    fit = gpreg.fit(formula.format("kernel='periodic', period=1"), data, method="map")
    line = next(c for c in fit.plot(kind).axes[panel].lines if c.get_linestyle() == "-")
    curve = line.get_ydata()
    assert np.count_nonzero(np.diff((curve > (curve.min() + curve.max()) / 2) * 1) == -1) == 99


@pytest.mark.parametrize(
    ("term", "x", "y"),
    [
        ("flinear(cols('w*'), grid=nm)", "nm", "β: effect on y"),
        ("gp(curve(cols('w*'), grid=nm, deriv=3))", "nm", "third derivative of w0 … w5"),
        ("gp(curve(cols('w*')))", "position, from w0 at 0 to w5 at 1", "w0 … w5"),
    ],
)
def test_curves_as_covariates_name_their_axes(data, tmp_path, term, x, y):
    curves = pd.DataFrame(np.random.default_rng(1).normal(size=(90, 6))).add_prefix("w")
    context = {"nm": np.linspace(850, 900, 6)}
    gpreg.fit(f"y ~ {term}", data.join(curves), method="map", context=context).save(tmp_path / "f")
    ax = gpreg.load(tmp_path / "f").plot().axes[0]
    assert ax.get_xlabel() == x
    assert ax.get_ylabel().startswith(y)


def test_figures_display_in_a_notebook_without_pyplot(gaussian):
    before = plt.get_fignums()
    assert gaussian.plot(terms="z")._repr_png_().startswith(b"\x89PNG")
    assert plt.get_fignums() == before


def test_ordinal_effects_show_a_surface_and_the_probabilities(ordinal, data):
    figure = ordinal.plot()
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("x", "z")
    curves = figure.axes[2].lines[:3]
    new = {"x": curves[0].get_xdata(), "z": np.full(100, data["z"].quantile(0.5, "lower"))}
    shown = np.transpose([curve.get_ydata() for curve in curves])
    np.testing.assert_allclose(shown, ordinal.predict(new), atol=0.01)


def test_binary_effects_show_the_probability(data):
    fit = gpreg.fit("binary(b) ~ z", data, method="map")
    ax = fit.plot().axes[1]
    assert ax.get_ylabel() == "P(b = True)"
    z, p = ax.lines[0].get_data()
    np.testing.assert_allclose(p, fit.predict({"z": z}))


def test_three_inputs_get_slices_and_an_interaction_gets_a_curve_per_level(data):
    figure = gpreg.fit("y ~ g:u + gp(x, z, u)", data, method="map").plot()
    assert labels(figure) == ["x", "z", "u", "u"]
    assert [text.get_text() for text in figure.axes[3].get_legend().get_texts()] == list("abc")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_get_a_date_axis(data, zone):
    day = pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta((60 * data["x"]).round(), "D")
    ax = gpreg.fit("y ~ gp(day)", data.assign(day=day), method="map").plot().axes[0]
    assert isinstance(ax.xaxis.get_major_formatter(), dates.ConciseDateFormatter)
    assert dates.num2date(ax.lines[0].get_xdata()[0]).date() == day.min().date()


def test_trace_shows_each_chain(gaussian):
    lines = gaussian.plot("trace", parameters="sigma").axes[1].lines
    np.testing.assert_array_equal([c.get_ydata() for c in lines], gaussian.draws["sigma"].unstack())


@pytest.mark.parametrize("name", ["gaussian", "ordinal"])
def test_diagnostic_residuals_are_near_standard_normal(name, request):
    residuals = request.getfixturevalue(name).plot("diagnostics").axes[0].lines[0].get_ydata()
    assert abs(residuals.mean()) < 0.25
    assert 0.75 < residuals.std() < 1.2


def test_ppc_sets_replicates_beside_the_observed_shares(ordinal, data):
    ax = ordinal.plot("ppc").axes[0]
    shares = np.bincount(data["grade"]) / 90
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), shares, atol=0.06)


def test_priors_show_both_distributions(gaussian):
    figure = gaussian.plot("priors")
    assert labels(figure) == list(gaussian.params.index)
    posterior, prior = (patch.get_data().edges for patch in figure.axes[-1].patches)
    assert prior[0] < posterior[0] < gaussian.params["sigma"] < posterior[-1] < prior[-1]


@pytest.mark.parametrize("kind", ["effects", "trace", "diagnostics", "ppc", "priors"])
def test_names_that_would_be_bad_mathematics_still_draw(kind, data):
    bad = "$_^{$"
    levels = pd.Categorical.from_codes(data["grade"], ["_a", bad, "c"], ordered=True)
    frame = pd.DataFrame({f"y{bad}": levels, f"x{bad}": data["z"]})
    figure = gpreg.fit(f"ordinal(`y{bad}`) ~ `x{bad}`", frame, **QUICK).plot(kind)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    texts = [text.get_text() for text in figure.findobj(plt.Text)]
    assert any(bad in text for text in texts)
    assert kind != "effects" or "_a" in texts  # which a legend could take for a hidden line


def test_plots_that_do_not_apply_say_why(gaussian, data):
    fit = gpreg.fit("y ~ 1", data, method="ml")
    for kind, message in [("trace", "mcmc"), ("priors", "no priors"), ("effects", "no term")]:
        with pytest.raises(NotAvailableError, match=message):
            fit.plot(kind)
    with pytest.raises(ValueError, match="Did you mean 'trace'"):
        gaussian.plot("traces")


def test_colour_bars_stay_beside_their_panels_above_outside_legends(ordinal):
    figure = ordinal.plot()
    figure.draw_without_rendering()
    for surface in figure.axes[:2]:
        panel, bar = surface.get_window_extent(), surface.child_axes[0].get_window_extent()
        assert 0 < bar.x0 - panel.x1 < 0.05 * panel.width


def test_a_surface_shows_the_same_heights_though_its_blank_parts_are_not_computed(
    data, monkeypatch
):
    fit = gpreg.fit("y ~ gp(x, diagonal)", data.assign(diagonal=data.x + data.z / 3), method="reml")
    shown, contourf = [], plt.Axes.contourf
    monkeypatch.setattr(
        plt.Axes, "contourf", lambda ax, *a, **k: shown.append(a[2]) or contourf(ax, *a, **k)
    )
    fit.plot()
    monkeypatch.setattr(Surface, "in_view", property(lambda self: np.ones(self._grid.shape, bool)))
    fit.plot()
    assert shown[0].mask.mean() > 0.3
    for part, whole in zip(shown[:2], shown[2:], strict=True):
        np.testing.assert_allclose(part.compressed(), whole.compressed(), atol=1e-6)
