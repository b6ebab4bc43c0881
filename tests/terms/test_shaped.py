"""Curves with a known shape: their prior, their posterior, and what they combine with."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.interpolate import BSpline

import gpreg
from gpreg.errors import FormulaError, NotAvailableError
from gpreg.kernels.shaped import SHAPES, ShapedLayout
from gpreg.mcmc import schedule
from gpreg.mcmc.updates import shapes
from tests.mcmc import calibration
from tests.mcmc.calibration import Case, calibrate

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
QUICK = {"draws": 100, "chains": 2, "seed": 0, "n_jobs": 1}
INCREASING = "y ~ gp(x, shape='increasing')"


def matern32(distance):
    return (1 + np.sqrt(3) * distance) * np.exp(-np.sqrt(3) * distance)


def prior_curves(x, lengthscale, sd, rng, concave=False, basis_of=None):
    """Increasing curves at x, one for each length-scale, as docs/shapes.md defines them."""
    training = x if basis_of is None else basis_of
    distinct = np.unique(training)
    low, high = distinct[[0, -1]]
    count = min(round(4.7 * training.size**0.25), round(1.5 * distinct.size))
    even = np.linspace(low, high, count + 1)
    knots = np.interp(even, (distinct + np.linspace(low, high, distinct.size)) / 2, distinct)
    if concave:
        sites, twice = (
            even,
            BSpline(np.r_[low, knots, high], np.eye(count + 1), 1).antiderivative(2),
        )

        def inside(t):
            return np.column_stack([twice(high, 1) * t[:, None] - twice(t), t])

        slopes = np.append(twice(high, 1) - twice([[low], [high]], 1)[:, 0], [[1], [1]], axis=1)
    else:
        sites = np.r_[low, (even[1:] + even[:-1]) / 2, high]
        slope = BSpline(np.r_[low, low, knots, high, high], np.eye(count + 2), 2)
        inside, slopes = slope.antiderivative(), slope([low, high])
    beyond = np.column_stack([np.minimum(x - low, 0), np.maximum(x - high, 0)])
    seen = inside(np.r_[training, low, high])
    columns = inside(x.clip(low, high)) + beyond @ slopes - seen.mean(axis=0)
    scales = np.where(
        np.arange(count + 2) < sites.size, seen[:, : sites.size].sum(1).std(), seen.std(0)
    )

    distance = np.abs(sites[:, None] - sites) / np.reshape(lengthscale, (-1, 1, 1))
    own = (matern32 if concave else calibration.se)(distance) + 1e-6 * np.eye(sites.size)
    latent = (np.linalg.cholesky(own) @ rng.normal(size=(len(own), sites.size, 1)))[..., 0]
    latent += rng.normal(size=(len(own), 1))
    if concave:
        latent = np.column_stack([latent, rng.normal(0, np.sqrt(2), len(own))])
    coefficients = np.reshape(sd, (-1, 1)) * np.maximum(0.5 + latent, 0) ** 2
    return (coefficients @ (columns / (3.5 * scales)).T).squeeze()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 10, 80), rng.normal(size=80)
    eta = np.maximum(x - 5, 0) / 2 + z / 2
    frame = pd.DataFrame({"x": x, "z": z, "g": np.resize(["a", "b"], 80), "id": np.arange(80) // 4})
    return frame.assign(y=rng.normal(eta, 0.2), n=rng.poisson(np.exp(eta)), w=1 + rng.random(80))


@pytest.fixture(scope="module")
def fit(data):
    return gpreg.fit(f"{INCREASING} + z", data, seed=0, n_jobs=1)


@pytest.mark.parametrize("concave", [False, True])
def test_the_posterior_is_that_of_importance_sampling_from_the_prior(concave):
    rng = np.random.default_rng(1)
    x = np.sort(rng.gamma(2, size=25))
    y = np.tanh(x - 1) + rng.normal(0, 0.4, 25)
    priors = {"gp(x).lengthscale": stats.lognorm(0.8), "gp(x).sd": stats.gamma(3, scale=0.3)}
    drawn = np.array([each.rvs(50_000, random_state=rng) for each in priors.values()])
    curves = prior_curves(x, *drawn, rng, concave)
    weights = special.softmax(-(y - curves).var(axis=1) * x.size / (2 * 0.4**2))
    assert 1 / (weights @ weights) > 500

    formula = f"y ~ gp(x, shape={['increasing', 'concave'][: 1 + concave]})"
    fit = gpreg.fit(formula, {"x": x, "y": y}, priors=priors | {"sigma": 0.4}, seed=0, n_jobs=1)
    own = fit.effect("gp(x)", at=x, draws=True, seed=0, size=4000).to_numpy()
    ours = np.column_stack([np.log(fit.draws[list(priors)]), own - own.mean(1, keepdims=True)])
    theirs = np.column_stack([np.log(drawn.T), curves - curves.mean(1, keepdims=True)])
    mean = weights @ theirs
    sd = np.sqrt(weights @ (theirs - mean) ** 2)
    assert np.abs((ours.mean(axis=0) - mean) / sd).max() < 0.15
    assert_allclose(ours.std(axis=0), sd, rtol=0.12)


def own_priors(*columns):
    own = {"lengthscale": stats.lognorm(0.6, scale=1.2), "sd": stats.gamma(4, scale=0.4)}
    return {f"gp({column}).{name}": prior for column in columns for name, prior in own.items()}


def decreasing(*arguments):
    return -prior_curves(*arguments)


def saturating(*arguments):
    return prior_curves(*arguments, concave=True)


MEAN = {"Intercept": stats.norm(0.3, 0.8), "z": stats.norm(-0.2, 0.6)} | own_priors("x")
NOISY, SUBJECTS = (
    MEAN | {"sigma": stats.lognorm(0.5, scale=0.4)},
    {"(1 | id).sd": stats.gamma(4, scale=0.2)},
)
GAUSSIAN = Case(f"{INCREASING} + z", NOISY, calibration.gaussian, {}, shaped={"x": prior_curves})
BINARY = Case(
    "binary(y) ~ z + gp(x, shape='decreasing')", MEAN,
    calibration.categories(calibration.plain(stats.logistic)), {}, shaped={"x": decreasing},
)  # fmt: skip
TWO = replace(
    GAUSSIAN,
    formula=f"{GAUSSIAN.formula} + gp(w, shape='decreasing')",
    priors=NOISY | own_priors("w"),
    shaped={"x": prior_curves, "w": decreasing},
)
CASES = {
    "gaussian": GAUSSIAN,
    "binary": BINARY,
    "saturating counts": Case(
        "poisson(y) ~ z + gp(x, shape=['increasing', 'concave'])", MEAN, calibration.poisson, {},
        shaped={"x": saturating},
    ),
    "two curves": TWO,
    "two curves together": TWO,
    "beside a curve and subjects": replace(
        GAUSSIAN, formula=f"{GAUSSIAN.formula} + gp(w) + (1 | id)", curves={"w": calibration.se},
        priors=NOISY | own_priors("w") | SUBJECTS,
    ),
    "subjects with candidates": replace(
        BINARY, formula=f"{BINARY.formula} + (1 | id)", priors=MEAN | SUBJECTS
    ),
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "replicates"),
    [("binary", 40), *(pytest.param(name, 300, marks=pytest.mark.slow) for name in CASES)],
)
def test_ranks_are_uniform(name, replicates, monkeypatch):
    if name.endswith("together"):
        monkeypatch.setattr(shapes, "ALIKE", 0)
    if name.endswith("candidates"):
        monkeypatch.setattr(schedule, "POOR_ACCEPTANCE", 9)
    assert calibrate(CASES[name], replicates, [crc32(name.encode()), replicates]) == {}


@pytest.mark.slow
def test_ranks_are_uniform_when_its_input_is_imputed(monkeypatch):
    """The knots follow the observed values, so for an exact test they are held."""
    held, of = np.linspace(-2, 2, 30), ShapedLayout.of
    monkeypatch.setattr(ShapedLayout, "of", lambda a, b, _, *rest: of(a, b, held[:, None], *rest))
    model = {
        "Intercept": stats.norm(0, 0.4),
        "z": stats.norm(0, 0.3),
        "sd": stats.gamma(9, scale=0.1),
    }
    case = replace(
        GAUSSIAN,
        formula="y ~ z + gp(mi(x, given='z'), shape='increasing')",
        priors=NOISY | {f"mi(x).{name}": prior for name, prior in model.items()},
        gaps={"x": calibration.regression_on_z("x")},
        shaped={"x": lambda *arguments: prior_curves(*arguments, basis_of=held)},
    )
    assert calibrate(case, 300, seed=0) == {}


@pytest.mark.parametrize(
    "shape",
    [[name] for name in SHAPES]
    + [[a, b] for a in ("increasing", "decreasing") for b in ("convex", "concave")],
    ids=" ".join,
)
def test_no_draw_breaks_its_shape_though_the_data_do(shape, data):
    wavy = data.assign(y=np.sin(data.x) + data.z / 5)
    fit = gpreg.fit("y ~ gp(x, shape=s)", wavy, context={"s": shape}, **QUICK)
    curves = fit.sample_mean(pd.DataFrame({"x": np.linspace(-20, 30, 1001)}), seed=0).to_numpy()
    assert np.ptp(curves, axis=1).max() > 0.1
    for order, sign in map(SHAPES.get, shape):
        assert (sign * np.diff(curves, order)).min() > -1e-12
        assert (sign * fit.effect("gp(x)", deriv=order, draws=True, seed=0)).min(axis=None) > -1e-9


def test_a_flat_stretch_is_found(fit):
    rise = fit.effect("gp(x)", at=[1, 3], draws=True, seed=0).diff(axis=1).iloc[:, 1]
    assert (rise < 1e-12).mean() > 0.1
    slope = fit.effect("gp(x)", at=[2, 8], deriv=1, seed=0)
    assert slope.lower[0] == pytest.approx(0, abs=1e-9) and slope.upper[0] < 0.1
    assert slope.lower[1] < 0.5 < slope.upper[1]


def test_reports_agree_with_the_truth(fit, data):
    assert fit.avg_slopes("x")["mean"].item() == pytest.approx((data.x > 5).mean() / 2, abs=0.04)
    assert "gp(x).lengthscale" in str(fit.summary()) and fit.plot().axes
    # Leaving rows out costs about as much as the curve and the other parameters are worth.
    eta = np.maximum(data.x - 5, 0) / 2 + data.z / 2
    assert 0 < stats.norm.logpdf(data.y, eta, 0.2).sum() - fit.loo().elpd < 9


@pytest.mark.parametrize("right", ["", " + g", " - 1"])
def test_each_level_of_a_factor_has_its_own_curve_and_height(right, data):
    truth = np.where(data.g == "a", 3 + data.x / 5, np.maximum(data.x - 5, 0))
    frame = data.assign(y=truth + data.z / 10)
    fit = gpreg.fit(f"y ~ gp(x, by=g, shape='increasing'){right}", frame, **QUICK)
    assert (fit.fittedvalues - truth).abs().max() < 0.2


@pytest.mark.parametrize(
    ("shape", "far"),
    [("increasing", -99999), ("increasing", 99999), (["increasing", "concave"], 99999)],
)
def test_a_far_value_leaves_the_rest_of_the_curve_alone(shape, far, data):
    frame = data.assign(x=data.x.mask(data.index == 0, far))
    truth = np.sqrt(frame.x.clip(0, 10) + 1)
    fit = gpreg.fit(f"y ~ gp(x, shape={shape!r})", frame.assign(y=truth + data.z / 10), **QUICK)
    assert (fit.fittedvalues - truth)[1:].abs().max() < 0.15


def test_a_varying_coefficient_may_be_negative(data):
    frame = data.assign(y=data.z * (data.x / 5 - 1.5) + data.w / 10)
    fit = gpreg.fit("y ~ gp(x, by=z, shape='increasing')", frame, **QUICK)
    assert_allclose(fit.effect("gp(x, by=z)", at=[1, 9])["mean"], [-1.3, 0.3], atol=0.06)


@pytest.mark.parametrize(
    "formula",
    [
        "negbin(n) ~ z + gp(x, shape='increasing')",
        f"{INCREASING} + gp(z, kernel='matern12') + (1 | id)",
        f"{INCREASING} + spike_slab(z, w)",
        f"{INCREASING} + z; sigma ~ gp(w, shape='decreasing')",
    ],
)
def test_it_combines_with_other_parts_and_is_saved(formula, data, tmp_path):
    gaps = data.assign(x=data.x.mask(data.index % 10 == 0)) if "negbin" in formula else data
    fit = gpreg.fit(formula, gaps, **QUICK)
    curve = fit.effect("gp(x)", at=[0.5, 9], reference=3)["mean"]
    assert_allclose(curve, [0, 2], atol=0.35)
    fit.save(tmp_path / "fit.gpreg")
    assert_allclose(gpreg.load(tmp_path / "fit.gpreg").predict(data), fit.predict(data), 1e-5, 1e-5)


def test_simulated_curves_have_the_shape(data):
    values = {"Intercept": 0, "gp(x).lengthscale": 2, "gp(x).sd": 1, "sigma": 1e-9}
    ordered = data[["x"]].sort_values("x")
    steps = np.diff([gpreg.simulate(INCREASING, ordered, values, seed=k) for k in range(5)])
    assert steps.min() > -1e-7 and steps.max() > 0.01


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("gp(x, z, shape='increasing')", "one input, and gp.x, z. has several"),
        ("gp(cols('[xz]'), shape='convex')", "has several"),
        ("gp(curve(x, z, w), shape='convex')", "has several"),
        ("gp(x, shape='increasng')", "no shape 'increasng'. Did you mean 'increasing'"),
        ("gp(x, shape=[])", "no shape"),
        ("gp(x, shape=['convex', 'concave'])", "cannot be convex and concave at once"),
        ("gp(x, shape='convex', group=id)", "cannot go with group="),
        ("gp(x, shape='convex', kernel='se + matern12')", "single kernel"),
        ("gp(x, shape='convex', select=True)", "shape"),
        ("gp(x, shape='convex') + gp(x)", r"gp\(x\)"),
    ],
)
def test_a_shape_that_makes_no_sense_is_refused(term, message, data):
    with pytest.raises(FormulaError, match=message):
        gpreg.fit(f"y ~ {term}", data)


def test_what_needs_a_gaussian_curve_is_refused(fit, data):
    with pytest.raises(FormulaError, match="Use method='mcmc'"):
        gpreg.fit(INCREASING, data, method="reml")
    with pytest.raises(NotAvailableError, match="Refit"):
        fit.condition(data)
    with pytest.raises(NotAvailableError, match="use 'conditional'"):
        fit.dic(kind="marginal")
