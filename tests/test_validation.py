"""cross_validate and contrast, against least squares."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import gpreg


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    y = x + rng.normal(size=60)
    columns = {"x": x, "y": y, "id": np.arange(60) // 5, "o": np.digitize(y, [-0.5, 0.5])}
    return pd.DataFrame(columns, index=np.arange(60) % 7)


def test_a_fold_for_each_row_gives_the_press_statistic(data):
    cv = gpreg.cross_validate("y ~ x", data[:20], folds=100, method="ml", seed=0)
    press = pd.Series(smf.ols("y ~ x", data[:20]).fit().get_influence().resid_press ** 2)
    assert cv.pointwise["mse"].to_numpy() == pytest.approx(press.to_numpy())
    assert (cv["mse"], cv.se["mse"]) == pytest.approx((press.mean(), press.sem()))
    assert cv.pointwise.index.equals(data.index[:20])
    assert "20-fold" in repr(cv)


def test_groups_stay_together_and_set_the_standard_error(data):
    data.iloc[:5, 1] = np.nan
    cv = gpreg.cross_validate("y ~ x", data, 4, "id", method="ml", seed=0)
    groups = cv.pointwise.groupby(data["id"].to_numpy()[5:])
    assert (groups["fold"].nunique() == 1).all()
    assert cv.se["mse"] == pytest.approx(groups["mse"].mean().sem())
    assert cv.by_fold["rows"].tolist() == [15, 15, 15, 10]


def test_the_seed_alone_decides(data):
    one = gpreg.cross_validate("ordinal(o) ~ x", data, 3, seed=4, n_jobs=1)
    two = gpreg.cross_validate("ordinal(o) ~ x", pl.from_pandas(data), 3, seed=4, n_jobs=2)
    pd.testing.assert_frame_equal(one.by_fold, two.by_fold)
    assert np.ptp(pd.crosstab(two.pointwise["fold"], data["o"].to_numpy()), axis=0).max() <= 1


def test_a_lone_level_is_never_held_out(data):
    data["g"] = ["lone"] + ["a", "b"] * 29 + ["a"]
    data.iloc[1, 3] = 9
    with pytest.warns(UserWarning, match="2 of 60 rows were not scored"):
        cv = gpreg.cross_validate("ordinal(o) ~ x + g", data, 5, method="map", seed=0)
    assert np.flatnonzero(cv.pointwise["pe"].isna()).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"folds": 1}, "at least 2"),
        ("y ~ x", {"group": "idd"}, "Did you mean 'id'"),
        ("y ~ C(id)", {"group": "id"}, "no other fold"),
    ],
)
def test_bad_folds(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        gpreg.cross_validate(formula, data, **options)


@pytest.mark.parametrize(("left", "right"), [(5, 1), (1, 5), (5, 5), (200, 200)])
def test_contrast_of_a_line(data, left, right):
    fit = gpreg.fit("y ~ x", data, method="reml")
    a, b = np.linspace(3, 4, left), np.linspace(1, -1, right)
    table, slope = fit.contrast({"x": a}, {"x": b}, alpha=0.1), smf.ols("y ~ x", data).fit()
    mean, se = (a - b) * slope.params["x"], (a - b) * slope.bse["x"]
    expected = np.column_stack([mean, se, mean - 1.644854 * se, mean + 1.644854 * se])
    assert table.to_numpy() == pytest.approx(expected, rel=1e-4 if left < 200 else 0.04)


def test_contrast_of_each_level(data):
    fit = gpreg.fit("ordinal(o) ~ x", data, seed=1)
    a = pd.DataFrame({"x": [1.0, np.nan]}, index=["p", "q"])
    table, draws = fit.contrast(a, {"x": 0.0}), fit.draws
    lowest = expit(-draws["Intercept"] - draws["x"]) - expit(-draws["Intercept"])
    expected = [lowest.mean(), lowest.std(), *lowest.quantile([0.025, 0.975])]
    assert table.xs(0, axis=1, level=1).loc["p"].tolist() == pytest.approx(expected, abs=1e-3)
    assert table.loc["q"].isna().all()
    with pytest.raises(gpreg.DataError, match="2 and 3"):
        fit.contrast(a, {"x": [1, 2, 3]})


@pytest.mark.parametrize("method", ["mcmc", "reml"])
def test_nearby_points_of_a_process_differ_little(data, method):
    fit = gpreg.fit("y ~ gp(x)", data, solver="dense", method=method, seed=1)
    new = pd.DataFrame({"x": [0.0, 20.0]})
    errors = fit.contrast(new + 1e-3, new)["se"]
    assert (errors < 0.02 * fit.get_prediction(new).summary_frame()["mean_se"]).all()
