"""Awkward data and predictions, from the formula to the results, with the default sampler."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.uniform(1, 6, 60), "z": RNG.normal(size=60), "id": np.arange(60) % 6})
DATA["y"] = np.sin(DATA.x) + 0.5 * DATA.z + RNG.normal(0, 0.2, 60)


def fit(formula, data=DATA, **options):
    return gpreg.fit(formula, data, **{"draws": 500, "chains": 2, "seed": 1} | options)


def bands(result, new):
    return result.get_prediction(new).summary_frame()


@pytest.fixture(scope="module")
def plain():
    return fit("y ~ z + gp(x)")


@pytest.mark.parametrize(
    ("column", "unit", "origin"), [("x", 1000, 0), ("x", 1, 1e12), ("z", 1, 1e12), ("y", 1e6, 0)]
)
def test_other_units_give_the_same_conclusions(plain, column, unit, origin):
    data = DATA.assign(**{column: DATA[column] * unit + origin})
    result, units = fit("y ~ z + gp(x)", data), {"x": 1, "y": 1} | {column: unit}
    assert_allclose(bands(result, data) / units["y"], bands(plain, DATA), atol=0.05)
    name = "gp(x).lengthscale"
    assert_allclose(result.params[name] / units["x"], plain.params[name], rtol=0.1)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(RNG.permutation(60)),
        pd.Index(["a", "b"] * 30),
        pd.MultiIndex.from_product([range(20), [*"ppq"]]),
    ],
)
def test_any_index_gives_the_same_fit_and_labels_the_outputs(plain, index):
    data = DATA.set_axis(index)
    result = fit("y ~ z + gp(x)", data)
    pd.testing.assert_frame_equal(result.draws, plain.draws)
    pd.testing.assert_series_equal(result.resid, plain.resid.set_axis(index))
    pd.testing.assert_frame_equal(
        bands(result, data[::-1]), bands(plain, DATA).set_axis(index)[::-1]
    )
    assert result.sample_predictive(data, size=2).columns.equals(index)


@pytest.mark.parametrize("method", ["mcmc", "reml"])
@pytest.mark.parametrize(
    ("x", "noise"), [(np.repeat(DATA.x[:30], 2), 0.1), (np.arange(60) % 5, 0.1), (DATA.x, 0)]
)
def test_ties_few_values_and_no_noise_need_no_jitter(x, noise, method):
    data = {"x": np.asarray(x), "y": np.sin(np.asarray(x)) + noise * DATA.z.to_numpy()}
    frame = bands(fit("y ~ gp(x)", data, method=method), data)
    assert_allclose(frame["mean"], np.sin(x), atol=noise + 1e-4)
    assert frame["mean_se"].between(0, noise + 1e-4).all()


@pytest.mark.parametrize("left", ["binary(x > 3)", "ordinal(floor(x / 2))"])
def test_separated_classes_have_a_finite_posterior(left):
    result = fit(f"{left} ~ w", DATA.assign(w=DATA.x))
    lower, upper = result.conf_int().loc["w"]
    assert 1 < lower < upper < 30


def test_a_level_that_no_row_has_keeps_its_label():
    grade = pd.Categorical(np.where(DATA.y > 0, "high", "low"), ["low", "mid", "high"], True)
    shares = fit("ordinal(grade) ~ z", DATA.assign(grade=grade)).predict().mean()
    assert list(shares.index) == ["low", "mid", "high"]
    assert 0 < shares["mid"] < 0.05


def test_an_unseen_subject_gets_the_populations_mean_and_a_wider_band():
    result = fit("y ~ z + gp(x) + (1 | id)", DATA.assign(y=DATA.y + DATA.id))
    new = {"x": 3.0, "z": 0.0, "id": [0, 99]}
    frame = bands(result, new)
    assert_allclose(frame["mean"][1], result.predict(new, exclude="(1 | id)")[0])
    assert frame["mean_se"][1] > 5 * frame["mean_se"][0]


@pytest.mark.parametrize("solver", ["basis", "dense", "state_space", "vecchia"])
def test_far_from_the_data_a_process_returns_to_its_prior(solver):
    priors = {"Intercept": 2, "gp(x).sd": 1.5, "gp(x).lengthscale": 2}
    result = fit("y ~ gp(x, kernel='matern52')", solver=solver, priors=priors)
    frame = bands(result, {"x": [-1e15, 100]})
    assert_allclose(frame[["mean", "mean_se"]], [[2, 1.5]] * 2, rtol=1e-3)


def test_a_million_rows_are_predicted_in_bounded_memory(plain):
    new = pd.DataFrame({"x": np.linspace(1, 6, 1_000_000), "z": 0.0})
    tracemalloc.start()
    predicted = plain.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # the rows times the draws would take 8 GB
    assert_allclose(predicted[::99_999], plain.predict(new[::99_999]))


def test_densities_that_cannot_be_computed_are_rejected_and_reported():
    result = fit("z ~ nl('sqrt(a) * x', a=0.01)")
    assert result.draws["a"].min() >= 0
    assert "proposals could not be evaluated" in str(result.summary())
