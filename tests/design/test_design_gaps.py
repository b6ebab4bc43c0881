"""Incomplete covariates and nonlinear terms, from the formula to the arrays."""

import pickle
from math import inf

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpreg.design import Rows, build_design
from gpreg.errors import DataError, FormulaError
from gpreg.terms.registry import parse

N = 40


@pytest.fixture
def full():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            **{name: rng.uniform(1, 5, N) for name in "yxwzu"},
            "g": rng.choice(["p", "q", "r"], N),
            "h": rng.choice(["no", "yes"], N),
            "k": rng.choice([2, 5, 7], N),
            "flag": pd.array(rng.random(N) < 0.5, dtype="boolean"),
            "day": pd.date_range("2020-01-01", periods=N, tz="Europe/Paris"),
            "span": pd.to_timedelta(rng.integers(1, 99, N), "h"),
        }
    )


@pytest.fixture
def data(full):
    counts = {"x": 6, "w": 2, "g": 4, "k": 3, "flag": 5, "day": 7, "span": 8}
    return full.assign(**{name: full[name].mask(full.index < n) for name, n in counts.items()})


def build(terms, data, **options):
    return build_design(parse(f"y ~ {terms}"), data, **options)


def test_names_drop_mi(data):
    design = build("log(mi(x, lower=0)):h + gp(mi(x)) + nl('a*mi(w, upper=(9))^b', a=1, b=2)", data)
    assert design.coefficients == ("Intercept", "log(x):h[no]", "log(x):h[yes]")
    assert [(t.label, t.parameters, t.starts) for t in design.spec.computed] == [
        ("nl(a*w^b)", ("a", "b"), (1.0, 2.0))
    ]
    assert design.term_columns == {"log(x):h": ("x", "h"), "gp(x)": ("x",), "nl(a*w^b)": ("w",)}
    assert [(gap.name, gap.lower, gap.upper) for gap in design.gaps] == [
        ("w", -inf, 9),
        ("x", 0, inf),
    ]


def test_every_kind_of_column_is_imputed_and_comes_back(data, full):
    design = build("x + g + C(k) + flag + span + gp(day) + mi(z)", data)
    assert [gap.name for gap in design.gaps] == ["z", "k", "g", "flag", "x", "day", "span"]
    assert [gap.levels for gap in design.gaps[1:4]] == [(2, 5, 7), ("p", "q", "r"), (False, True)]
    assert design.gaps[3].parents == (0, 1, 2)
    assert design.frame.x.isna().sum() == 6 and not design.dropped
    for v, gap in enumerate(design.gaps):
        column, missing = pd.Series(design.gap_column(v, gap.values)), data[gap.name].isna()
        assert column.isna().equals(missing)
        assert column[~missing].tolist() == data[gap.name][~missing].tolist()
    truth = design.encode(full)
    completed = design.complete(design.rows, truth.gaps)
    assert_allclose(completed.linear, truth.linear)
    assert_allclose(completed.inputs["gp(day)"], truth.inputs["gp(day)"])


def test_numbers_held_as_text_are_imputed_as_numbers(data):
    design = build("gp(x)", data.assign(x=data.x.map(repr, na_action="ignore")))
    assert_allclose(design.gaps[0].values, data.x)


def test_placeholders_do_not_teach_transforms(data):
    design = build("scale(x) + g + z", data)
    assert_allclose(
        design.rows.linear[:, 1], (data.x.fillna(data.x.median()) - data.x.mean()) / data.x.std()
    )
    assert_array_equal(design.rows.linear[:, 2], data.g.fillna(data.g.mode()[0]) == "q")
    new = design.encode({"x": [None, 2], "g": [None, None], "z": [1, None]})
    assert np.isnan(new.linear).any(axis=1).tolist() == [False, True]
    assert np.isnan(new.predictors[0][:, 0]).tolist() == [False, True]


def test_an_undefined_placeholder_leaves_the_row_finite(data):
    data["z"] = (data.x - 0.5).fillna(4.9)
    design = build("log(x - z):u", data.assign(z=data.z - data.u / 99))
    assert np.isfinite(design.rows.linear).all()
    assert np.isnan(design.complete(design.rows, np.zeros((N, 1))).linear[:, 1]).all()


def test_aliasing_ignores_the_placeholders(data):
    data["lost"] = data.x.isna() * 1.0
    design = build("x*lost + I(2 * x)", data)
    assert design.aliased == ("I(2 * x)",)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("log(x)", (-inf, inf, True)),
        ("gp(np.log10(x / 100))", (-inf, inf, True)),
        ("log(mi(x, upper=9))", (0, 9, False)),
        ("log(x + 1)", (-1, inf, False)),
        ("sqrt(x) + log(12 - 2 * x)", (0, 6, False)),
        ("log1p(x)", (-1, inf, False)),
        ("ifelse(x > 0, log(x), 0)", (-inf, inf, False)),
        ("log(x + z)", (-inf, inf, False)),
        ("mi(day, lower='1970-01-03 00:00Z')", (2, inf, False)),
    ],
)
def test_bounds(data, terms, expected):
    (gap,) = build(terms, data).gaps
    assert (gap.lower, gap.upper, gap.logged) == expected


def test_default_predictors(data):
    design = build("0 + h + x*z + gp(z, w) + offset(log(u))", data)
    assert [gap.predictor_names for gap in design.gaps] == [("h[no]", "z")] * 2
    assert_allclose(design.rows.predictors[1], np.c_[data.h == "no", data.z])


def test_given_sets_predictors_and_order(data):
    design = build("mi(w, given='x + log(u) + g') + mi(x, given='1') + z", data)
    assert [(gap.name, gap.parents, gap.predictor_names) for gap in design.gaps] == [
        ("g", (), ("z",)),
        ("x", (), ()),
        ("w", (0, 1), ("log(u)",)),
    ]
    assert_allclose(design.rows.predictors[2][:, 0], np.log(data.u))
    new = pickle.loads(pickle.dumps(design)).encode(data[["w", "x", "z"]])
    assert np.isnan(new.predictors[2]).all() and np.isnan(new.gaps[:, 0]).all()
    assert_allclose(new.linear, design.rows.linear)
    assert build("mi(w, given='x')", data, missing="drop").dropped == {"missing covariate": 2}


def test_rows_are_taken_and_stacked_whole(data, full):
    design = build("x + g + flag + h + gp(day) + z", data)
    parts = [design.rows.take(np.array([9, 0])), design.encode(data[:2]), design.encode(data[9:10])]
    assert Rows.stack(parts[:1] * 2).source.tolist() == [9, 0, 9, 0]
    stacked, order = Rows.stack(parts), [9, 0, 0, 1, 9]
    assert stacked.source is None
    assert_array_equal(stacked.predictors[0], design.rows.predictors[0][order])
    truth = design.encode(full).take(order)
    assert_allclose(design.complete(stacked, truth.gaps).linear, truth.linear)


@pytest.mark.parametrize(
    ("terms", "error", "message"),
    [
        ("mi(x, lower=0) + gp(mi(x, lower=1))", FormulaError, "conflicting"),
        ("mi(cols('[xw]'), lower=0) + gp(mi(x, lower=1))", FormulaError, "conflicting"),
        ("mi(x, slope=1)", FormulaError, "mnar"),
        ("mi(x, mechanism='MNAR')", FormulaError, "Did you mean 'mnar'"),
        ("mi(log(x))", FormulaError, r"log\(mi\(x\)\)"),
        ("mi(g, lower=0)", FormulaError, "factor"),
        ("mi(x, lower='a')", FormulaError, "must be a number"),
        ("mi(day, lower=3)", FormulaError, "must be a time"),
        ("mi(x, lower=9, upper=0)", FormulaError, "below"),
        ("mi(x, lower=2)", DataError, "outside the bounds"),
        ("mi(x, given='w') + mi(w, given='x')", FormulaError, "circle"),
        ("mi(x, given='log(w)')", FormulaError, "plain name"),
        ("mi(x, given='x')", FormulaError, "itself"),
        ("mi(x, given='y')", FormulaError, "response"),
        ("mi(x, given='gp(z)')", FormulaError, "linear terms"),
        ("mi(x, given='zz')", DataError, "no column 'zz'"),
        ("lone", DataError, "constant where it is observed"),
        ("nl('z * x', z=1)", FormulaError, "name of a column"),
        ("nl('sigma * x', sigma=1)", FormulaError, "another parameter"),
        ("nl('a * x', a=1) + nl('a * z', a=1)", FormulaError, "Two nl"),
        ("nl('a * x', a=1, b=1)", FormulaError, "does not use its parameter 'b'"),
        ("nl('a * x * b', a=1)", DataError, "no column 'b'"),
        ("nl('x / a', a=0)", FormulaError, "not finite at its starting values"),
        ("nl(a * x, a=0)", FormulaError, "in quotes"),
        ("nl('a * x', a='1')", FormulaError, "finite number"),
        ("nl('a * x', a=1):z", FormulaError, "can only be added"),
        ("z + nl('a * x', a=1, name='z')", FormulaError, "Two terms"),
    ],
)
def test_errors(data, terms, error, message):
    with pytest.raises(error, match=message):
        build(terms, data.assign(lone=data.x.where(data.index == 9)))


def test_the_response_and_the_weights_are_not_imputed(data):
    with pytest.raises(FormulaError, match="for covariates"):
        parse("mi(y) ~ x")
    with pytest.raises(DataError, match="weights are missing in 2"):
        build("x", data, weights="w")
