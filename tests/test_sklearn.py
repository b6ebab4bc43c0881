"""The scikit-learn estimators, against scikit-learn's own checks and against `gpreg.fit`."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import gpreg
from gpreg.sklearn import GPClassifier, GPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
SHORT = {"draws": 20, "warmup": 20, "chains": 1, "n_jobs": 1}
GRADES = ["low", "mid", "high"]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 90
    x = rng.uniform(0, 6, n)
    y = np.sin(x) + rng.normal(0, 0.2, n)
    columns = {
        "x": x,
        "z": rng.normal(size=n),
        "g": rng.choice(["a", "b"], n),
        "w": rng.uniform(1, 2, n),
        "y": y,
        "count": rng.poisson(np.exp(y)),
        "sign": np.where(y > 0, "up", "down"),
        "grade": pd.cut(y, [-np.inf, -0.4, 0.4, np.inf], labels=GRADES),
    }
    return pd.DataFrame(columns, index=rng.permutation(n))


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checks' data is odd on purpose
@parametrize_with_checks(
    [kind(**how) for kind in (GPRegressor, GPClassifier) for how in ({"method": "map"}, SHORT)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [GPRegressor, GPClassifier])
def test_column_names_are_checked(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(method="map"))


def test_scikit_learn_is_imported_on_first_use():
    script = "import sys, gpreg; assert 'sklearn' not in sys.modules; gpreg.sklearn.GPRegressor()"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("left", ["", "~", "y ~", "anything ~"])
def test_regressor_is_the_formula_fit(data, left):
    X = data[["x", "g", "w"]]
    before = X.copy()
    estimator = GPRegressor(f"{left} g + gp(x)", weights="w", random_state=3, **SHORT)
    mean, sd = estimator.fit(X, data["y"].to_numpy()).predict(X, return_std=True)
    fit = gpreg.fit("y ~ g + gp(x)", data, weights="w", seed=3, **SHORT)
    expected = fit.get_prediction(data).summary_frame()
    np.testing.assert_allclose([mean, sd], expected[["mean", "mean_se"]].T, atol=1e-8)
    pd.testing.assert_frame_equal(X, before)


def test_arrays_polars_and_a_column_called_y(data):
    values, y = data[["x", "z"]].to_numpy(), data["count"]
    fit = gpreg.fit("count ~ gp(x, z)", data, method="map")
    for X in (values, pl.DataFrame(values, ["a", "b"]), pd.DataFrame(values, columns=["x", "y"])):
        found = GPRegressor(method="map").fit(X, y).predict(X)
        np.testing.assert_allclose(found, fit.predict(), atol=1e-6)


def test_counts_from_a_frame_that_holds_the_response(data):
    formula = "poisson(count) ~ gp(x)"
    found = GPRegressor(formula, method="map").fit(data, data["count"]).predict(data)
    np.testing.assert_allclose(found, gpreg.fit(formula, data, method="map").predict())


@pytest.mark.parametrize("left", ["", "`a~b` ~", "binary(s) ~", "binary(s, event='down') ~"])
def test_binary_columns_follow_the_classes(data, left):
    estimator = GPClassifier(f"{left} gp(x)", method="map").fit(data[["x"]], data["sign"])
    up = gpreg.fit("binary(sign) ~ gp(x)", data, method="map").predict()
    assert estimator.classes_.tolist() == ["down", "up"]
    np.testing.assert_allclose(estimator.predict_proba(data[["x"]]), np.c_[1 - up, up], atol=1e-3)


def test_ordinal_columns_follow_the_classes(data):
    X, text = data[["x"]], data["grade"].tolist()
    expected = gpreg.fit("ordinal(grade) ~ gp(x)", data, method="map").predict()
    for left, y in [
        ("ordinal(y)", data["grade"]),
        ("ordinal(y)", pl.Series(text, dtype=pl.Enum(GRADES))),
        (f"ordinal(y, levels={GRADES})", text),
    ]:
        estimator = GPClassifier(f"{left} ~ gp(x)", method="map").fit(X, y)
        np.testing.assert_allclose(estimator.predict_proba(X), expected[sorted(GRADES)])
        assert estimator.predict(X).tolist() == expected.idxmax(axis=1).tolist()


def test_more_than_two_classes_are_nominal(data):
    estimator = GPClassifier(method="map").fit(data[["x"]], data["grade"])
    expected = gpreg.fit(
        "nominal(grade) ~ gp(x)", data.astype({"grade": str}), method="map"
    ).predict()
    np.testing.assert_allclose(
        estimator.predict_proba(data[["x"]]), expected[sorted(GRADES)], atol=2e-3
    )


def test_one_class_against_the_rest(data):
    estimator = GPClassifier("binary(y) ~ gp(x)", method="map").fit(data[["x"]], data["grade"])
    fits = [
        gpreg.fit(f"binary(grade == {k!r}) ~ gp(x)", data, method="map") for k in sorted(GRADES)
    ]
    each = np.column_stack([fit.predict() for fit in fits])
    expected = each / each.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(estimator.predict_proba(data[["x"]]), expected)


def test_pipelines_and_cross_validation(data):
    X = data[["x", "z"]]
    regressor = make_pipeline(StandardScaler(), GPRegressor("x1 + gp(x0)", random_state=0, **SHORT))
    assert cross_val_score(regressor, X, data["y"], cv=3).min() > 0.8
    scaler = StandardScaler().set_output(transform="pandas")
    classifier = make_pipeline(scaler, GPClassifier("gp(x)", method="map"))
    assert cross_val_score(classifier, X, data["sign"], cv=3, scoring="roc_auc").min() > 0.9
    logged = TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)
    assert cross_val_score(logged, X, np.exp(data["y"]), cv=3).min() > 0.7


@pytest.mark.parametrize(("kind", "target"), [(GPRegressor, "y"), (GPClassifier, "sign")])
def test_grid_search_finds_the_formula(data, kind, target):
    grid = {"formula": ["z", "gp(x)", "gp(z)"]}
    search = GridSearchCV(kind(method="map"), grid, cv=3, error_score="raise")
    assert search.fit(data[["x", "z"]], data[target]).best_params_ == {"formula": "gp(x)"}


def test_a_gap_is_imputed_or_refused(data):
    new = pd.DataFrame({"x": [1.0, np.nan]})
    with pytest.raises(gpreg.DataError, match=r"position 1.*mi\(x\)"):
        GPClassifier(method="map").fit(data[["x"]], data["sign"]).predict(new)
    imputing = GPRegressor("gp(mi(x))", random_state=0, **SHORT).fit(data[["x"]], data["y"])
    np.testing.assert_allclose(imputing.predict(new), [np.sin(1), data["y"].mean()], atol=0.3)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (GPRegressor("log(count) ~ x"), "TransformedTargetRegressor"),
        (GPRegressor("binary(count) ~ x"), r"cannot fit a binary\(\)"),
        (GPClassifier("poisson(count) ~ x"), r"cannot fit a poisson\(\)"),
        (GPRegressor("z ~ x"), "differs from y"),
        (GPRegressor(3), "must be text"),
    ],
)
def test_a_left_side_that_is_not_y_is_refused(data, estimator, message):
    with pytest.raises((gpreg.FormulaError, gpreg.DataError), match=message):
        estimator.fit(data, data["count"])
