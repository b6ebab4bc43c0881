"""From a formula and data to arrays, for training rows and for new ones."""

import datetime
import pickle
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpreg.design import build_design
from gpreg.errors import DataError, FormulaError
from gpreg.terms.registry import parse

N = 60


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.uniform(1, 2, N),
            "x": rng.uniform(1, 5, N),
            "z": rng.normal(size=N),
            "k": rng.integers(0, 3, N),
            "g": rng.choice(["a", "b", "c"], N),
            "h": rng.choice(["no", "yes"], N),
        }
    )


def build(formula, data, **options):
    return build_design(parse(formula, options.get("context")), data, **options)


def as_matrix(rows):
    return np.column_stack([rows.linear, rows.offset, *rows.inputs.values()])


def assert_same(a, b):
    assert a.coefficients == b.coefficients
    assert a.response.levels == b.response.levels
    assert_allclose(as_matrix(a.rows), as_matrix(b.rows))
    assert_allclose(a.response.values, b.response.values)


def with_gap(column, row=3, value=None):
    return column.astype(object).mask(np.arange(len(column)) == row, value)


@pytest.mark.parametrize(
    "right",
    [
        "log(x) + np.sqrt(x) + I(z**2)",
        "g*h + x",
        "g:h",
        "0 + g:h + x:g",
        "0 + x + g + h",
        "h/x + h:g",
        "C(k)*z",
        "C(g, contr.sum) + C(k, contr.treatment(base=1)) + C(h, levels=['yes', 'no'])",
        "C(g, contr.poly):x + scale(z)",
        "poly(x, 2)*h + center(z)",
        "bs(x, df=5) + I(z > 0)",
    ],
)
def test_linear_columns_are_formulaics(data, right):
    design = build(f"y ~ {right}", data)
    expected = formulaic.model_matrix(right, data)
    assert design.coefficients == tuple(expected.columns)
    assert_allclose(design.rows.linear, expected.to_numpy(float), atol=1e-12)
    for row in (0, 7):  # a row alone is encoded as it was in training
        alone = design.encode(data.drop(columns="y").iloc[[row]])
        assert_allclose(alone.linear[0], design.rows.linear[row], atol=1e-12)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(k^2)", lambda d: d.k**2),
        ("I(-x^2 + (x + z)^2)", lambda d: (d.x + d.z) ** 2 - d.x**2),
        ("I(small**2)", lambda d: (d.k + 100) ** 2),
        ("exp10(z)", lambda d: 10**d.z),
        ("log(x, base=2)", lambda d: np.log2(d.x)),
        ("sin(2*pi*x)", lambda d: np.sin(2 * np.pi * d.x)),
        ("I(x > 2 & z < 0)", lambda d: (d.x > 2) & (d.z < 0)),
        ("I(g %in% c('a', 'c'))", lambda d: d.g != "b"),
        ("ifelse(g == 'a', x, 0)", lambda d: d.x * (d.g == "a")),
        ("factor(k > 0)", lambda d: d.k > 0),
        ("shift(x, by=step)", lambda d: d.x + 3),
    ],
)
def test_expressions_mean_what_they_do_in_r(data, term, expected):
    data["small"] = (data.k + 100).astype("int8")
    context = {"shift": lambda x, by: x + by, "step": 3}
    assert_allclose(build(f"y ~ {term}", data, context=context).rows.linear[:, 1], expected(data))


def test_terms_offsets_and_inputs(data):
    design = build("log(y) ~ g + z:x + offset(log(x)) + offset(z) + gp(log(x), k)", data)
    assert design.response.name == "log(y)"
    assert_allclose(design.response.values, np.log(data.y))
    assert_allclose(design.rows.offset, np.log(data.x) + data.z)
    assert_allclose(design.rows.inputs["gp(log(x), k)"], np.c_[np.log(data.x), data.k])
    assert design.gps[0].inputs == ("log(x)", "k")
    assert design.linear_terms == {"g": (1, 2), "z:x": (3,)}
    assert design.term_columns == {"g": ("g",), "z:x": ("z", "x"), "gp(log(x), k)": ("x", "k")}


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("log(y) ~ . + gp(x)", ["z", "g", "h"]),
        ("y ~ . - g + offset(z)", ["x", "h"]),
        ("y ~ (. - g - h)^2", ["x", "z", "x:z"]),
        ("y ~ cols('[xyz]'):h", ["x:h", "z:h"]),
        ("y ~ . - cols('[gh]')", ["x", "z"]),
    ],
)
def test_wildcards(data, formula, terms):
    data["k"] += 1
    design = build(formula, data, weights="k")
    assert list(design.linear_terms) == terms
    assert_same(build(formula, design.frame, weights="k"), design)


def test_thousands_of_columns():
    values = np.random.default_rng(1).normal(size=(20, 3001))
    wide = pd.DataFrame(values).add_prefix("x_").rename(columns={"x_0": "y"})
    design = build("y ~ cols('x_*') + gp(cols('x_*'))", wide)
    assert design.aliased == ()
    assert_array_equal(design.rows.linear[:, 1:], values[:, 1:])
    new = design.encode(pl.from_pandas(wide))
    assert_array_equal(new.inputs["gp(cols('x_*'))"], values[:, 1:])


@pytest.mark.parametrize(
    "name", ["x.2", "`a b`", "`a-b`", "größe", "µ", "Intercept", "sigma", "gp", "lambda", "log"]
)
def test_odd_names(data, name):
    formula = "y ~ {0} + log({0}):h + gp({0})"
    plain = build(formula.format("x"), data)
    odd = build(formula.format(name), data.rename(columns={"x": name.strip("`")}))
    assert_array_equal(as_matrix(odd.rows), as_matrix(plain.rows))
    assert odd.coefficients[1] not in ("Intercept", "sigma")
    assert odd.gps[0].inputs == (name.strip("`"),)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ xx", DataError, "no column 'xx'. Did you mean 'x'"),
        ("y ~ I(x * N)", DataError, "no column 'N'"),
        ("y ~ . - gg", DataError, "no column 'gg'"),
        ("y ~ cols('w*')", DataError, "matches no"),
        ("y ~ gp(y)", FormulaError, "also on the right"),
        ("y ~ I(x - x.mean())", FormulaError, "center"),
        ("y ~ demean(x)", FormulaError, "center"),
        ("y ~ I(x * vector)", FormulaError, "vector"),
        ("y ~ gpp(x)", FormulaError, "Did you mean 'gp'"),
        ("y ~ s(x)", FormulaError, r"write gp\(x\)"),
        ("y ~ relevel(g, ref='b')", FormulaError, "contr.treatment"),
        ("cbind(k, 2 - k) ~ x", FormulaError, r"binomial\(k, n\)"),
        ("y ~ np.cumsum(x)", FormulaError, "no function"),
        ("y ~ np.exp(x, z)", FormulaError, "1 argument"),
        ("y ~ poly(k, 3)", FormulaError, "degree"),
        ("y ~ C(g, contr.treatment('q'))", FormulaError, "Cannot code"),
        ("y ~ gp(poly(x, 2))", FormulaError, "linear term"),
        ("y ~ gp(g)", DataError, "'g' must be numeric"),
        ("y ~ log(z)", DataError, "z = -"),
        ("y ~ scale(log(z))", DataError, "z = -"),
        ("y ~ I(log(z) > 0)", DataError, "undefined"),
        ("y ~ infinite", DataError, "'infinite' is infinite"),
        ("y ~ empty", DataError, "'empty' is missing in every row"),
        ("y ~ one", DataError, "'one' is constant"),
        ("y ~ gp(one)", DataError, "'one' is constant"),
        ("one ~ x", DataError, "'one' is constant"),
        ("y ~ query", DataError, r"'query'.*'\?'"),
        ("y ~ gp(query)", DataError, r"'query'.*'\?'"),
        ("query ~ x", DataError, r"'query'.*'\?'"),
        ("y ~ comma", DataError, "'comma'.*'1,5'"),
        ("y ~ label", DataError, "every row"),
        ("h ~ x", DataError, r"binary\(h\).*ordinal\(h\)"),
        ("y > 1.5 ~ x", DataError, "binary"),
        ("binary(g) ~ x", DataError, "two values"),
        ("binary(h, event='Yes') ~ x", DataError, "Did you mean 'yes'"),
        ("ordinal(g) ~ x", DataError, "levels="),
        ("ordinal(g, levels=['a', 'b']) ~ x", DataError, "'c'"),
        ("ordinal(y) ~ x", DataError, "continuous"),
    ],
)
def test_errors_name_the_cause(data, formula, error, message):
    data = data.assign(
        infinite=with_gap(data.x, value=np.inf),
        empty=None,
        one=1,
        query=with_gap(data.x.astype(str), value="?"),
        comma=with_gap(data.x, value="1,5"),
        label=[f"car {i}" for i in range(N)],
    )
    context = {"demean": lambda x: x - x.mean(), "vector": np.ones(N)}
    with pytest.raises(error, match=message):
        build(formula, data, context=context)


def test_unusable_tables(data):
    for table, message in [
        (data.iloc[:0], "no rows"),
        (data.to_numpy(), "ndarray"),
        ({"y": [1, 2], "x": [1]}, "lengths"),
        (data.rename(columns={"z": "x"}), "more than one"),
    ]:
        with pytest.raises(DataError, match=message):
            build("y ~ x", table)


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.astype(object),
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype({"g": "category"}),
        lambda d: d.assign(x=d.x.map(Decimal)),
        lambda d: d.to_dict("list"),
        lambda d: d.set_index(["h", "k"], drop=False),
        pl.from_pandas,
        lambda d: pl.from_pandas(d).cast({"g": pl.Categorical, "k": pl.Int8}).lazy(),
        lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["a", "b", "c"])}),
    ],
)
def test_any_container_gives_the_same_design(data, convert):
    data["flag"] = (data.z > 0).astype("boolean")
    for row, name in enumerate(["x", "k", "g", "flag"]):
        data[name] = data[name].mask(data.index == row)
    formula = "binary(h) ~ g + C(k) + flag + gp(x)"
    design = build(formula, convert(data), missing="drop")
    assert_same(design, build(formula, data.iloc[4:]))
    assert design.dropped == {"missing covariate": 4}
    assert_allclose(as_matrix(design.encode(convert(data))), as_matrix(design.encode(data)))


@pytest.mark.parametrize("term", ["scale(x)", "I(x > 2)", "g", "poly(x, 2)", "gp(x)", "offset(x)"])
def test_a_gap_is_missing_under_any_transform(data, term):
    gappy = data.assign(x=with_gap(data.x), g=with_gap(data.g))
    with pytest.raises(DataError, match=r"'[xg]' is missing in 1 of 60.*missing=\"drop\""):
        build(f"y ~ {term}", gappy, missing="raise")
    design = build(f"y ~ {term}", gappy, missing="drop")
    assert_same(design, build(f"y ~ {term}", data.drop(index=3)))
    encoded = as_matrix(design.encode(gappy))
    assert np.flatnonzero(np.isnan(encoded).any(axis=1)).tolist() == [3]
    assert np.isnan(as_matrix(design.encode({"x": [None], "g": [None]}))).any()
    assert len(design.encode(gappy.iloc[:0])) == 0


def test_rows_left_out_are_counted_and_the_data_untouched(data):
    data.index = np.arange(N)[::-1] // 2
    data = data.assign(y=with_gap(data.y), x=with_gap(data.x), w=[0, 0, *range(1, N - 1)])
    before = data.copy()
    design = build("y ~ x", data, weights="w")
    used = np.delete(np.arange(N), [0, 1, 3])
    assert design.dropped == {"missing response": 1, "zero weight": 2}
    assert design.frame.index.equals(data.index[used])
    assert design.index_of(data).equals(data.index)
    assert_array_equal(design.response.weights, data.w.iloc[used])
    assert_array_equal(design.encode_response(data).weights, data.w)
    assert_array_equal(design.encode_response({"y": [1.5, None]}).values, [1.5, np.nan])
    pd.testing.assert_frame_equal(data, before)
    with pytest.raises(DataError, match="negative"):
        build("y ~ x", data, weights="z")


DATES = pd.Series(pd.date_range("1970-01-11", periods=5, freq="2D"))


@pytest.mark.parametrize(
    "times",
    [
        DATES.dt.as_unit("s"),
        DATES.dt.as_unit("ns"),
        DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DATES.dt.date,
        DATES.dt.date.astype("date32[pyarrow]"),
        DATES.astype("timestamp[ms][pyarrow]"),
        DATES - datetime.datetime(1970, 1, 1),
        (DATES - datetime.datetime(1970, 1, 1)).astype("duration[s][pyarrow]"),
    ],
)
def test_times_become_days(times):
    data = pd.DataFrame({"y": [3.0, 1, 4, 1, 5], "t": times})
    design = build("y ~ gp(t)", data)
    assert design.gps[0].units == ("days",)
    for rows in (design.rows, design.encode(pl.from_pandas(data)), design.encode(design.frame)):
        assert_allclose(rows.inputs["gp(t)"][:, 0], [10, 12, 14, 16, 18])
    with pytest.raises(DataError, match="'t' must hold"):
        design.encode({"t": [10.0]})


def test_new_dates_are_read_on_the_training_clock():
    design = build("y ~ gp(t)", {"y": [3.0, 1, 4, 1, 5], "t": DATES.dt.tz_localize("Asia/Tokyo")})
    assert_allclose(design.encode({"t": "1970-01-11"}).inputs["gp(t)"], [[10 - 9 / 24]])


@pytest.mark.parametrize(
    ("formula", "aliased"),
    [
        ("y ~ x + z + I(2*x - z + 1) + k", ("I(2 * x - z + 1)",)),
        ("y ~ I(x + 1e12) + I(z * 1e-9) + I(k * 1e200)", ()),
        ("y ~ I(x + 1e12) + x", ("x",)),
        ("y ~ 0 + x + I(x + 1) + I(x + 2) + I(3 * x)", ("I(x + 2)", "I(3 * x)")),
        ("y ~ 0 + I(2 * x) + x + one", ("x",)),
        ("y ~ 0 + g + one", ("one",)),
        ("y ~ single + x", ("single[a]",)),
        ("y ~ unused", ("unused[T.none]",)),
        ("ordinal(k) ~ 0 + I(h == 'no') + I(h == 'yes')", ("I(h == 'yes')",)),
    ],
)
def test_aliased_columns_are_named_and_dropped(data, formula, aliased):
    data = data.assign(one=1, single="a", unused=pd.Categorical(data.g, ["none", "a", "b", "c"]))
    design = build(formula, data)
    assert design.aliased == aliased
    assert not set(aliased) & set(design.coefficients)
    assert design.encode(data).linear.shape == (N, len(design.coefficients))


def test_ordinal_without_intercept_keeps_treatment_coding(data):
    design = build("ordinal(k) ~ 0 + g", data)
    assert (design.intercept, design.coefficients) == (False, ("g[T.b]", "g[T.c]"))


@pytest.mark.parametrize(
    ("left", "levels"),
    [
        ("binary(h)", ("no", "yes")),
        ("binary(flag)", (False, True)),
        ("binary(number)", (0, 1)),
        ("binary(h == 'no', event=False)", (True, False)),
    ],
)
def test_binary_codings_agree(data, left, levels):
    event = data.h == "yes"
    data = data.assign(flag=event, number=event.astype(float))
    design = build(f"{left} ~ x", data)
    assert design.response.levels == levels
    assert_array_equal(design.response.values, event)
    assert_array_equal(design.encode_response(data.iloc[:1]).values, event[:1])


def test_ordinal_codings_agree(data):
    names = ["low", "mid", "high", "unseen"]
    ordered = pd.Categorical.from_codes(data.k, names, ordered=True)
    data = data.assign(tens=10.0 * data.k + 10, ordered=ordered, text=ordered.astype(str))
    for left, levels in [
        ("tens", [10, 20, 30]),
        ("ordered", names),
        (f"text, levels={names}", names),
    ]:
        response = build(f"ordinal({left}) ~ x", data).response
        assert list(response.levels) == levels
        assert_array_equal(response.values, data.k)


def test_a_gaussian_response_of_zeros_and_ones_warns(data):
    with pytest.warns(UserWarning, match=r"binary\(y\)"):
        build("y ~ x", data.assign(y=data.k % 2))


@pytest.mark.parametrize(
    ("left", "levels"),
    [("q", ()), ("binary(q)", (0, 1)), ("ordinal(q)", ()), ("ordinal(q, levels=[3, 1])", (3, 1))],
)
def test_without_a_response(data, left, levels):
    response = build(f"{left} ~ x", data, with_response=False).response
    assert response.levels == levels
    assert_array_equal(response.values, np.full(N, np.nan))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "d"}, "'g' has 'd'"),
        ({"g": 1}, "'g' is a factor, but was given as numbers"),
        ({"k": 7}, r"'C\(k\)' has 7"),
        ({"x": "many"}, "'x'.*'many'"),
        ({"x": -1.0}, "x = -1"),
        ({"x": pd.Timestamp("2020-01-01")}, "'x' holds times"),
    ],
)
def test_bad_new_data(data, change, message):
    design = build("y ~ g + C(k) + gp(log(x))", data)
    with pytest.raises(DataError, match=message):
        design.encode(data.assign(**change))


def test_splines_extrapolate_with_a_warning(data):
    design = build("y ~ bs(x, df=5)", data)
    slopes = np.linalg.lstsq(design.rows.linear, data.x**3)[0]
    with pytest.warns(UserWarning, match="extrapolating"):
        assert_allclose(design.encode({"x": [-2, 9]}).linear @ slopes, [-8, 729])


def test_a_design_pickles_and_is_rebuilt_from_its_frame(data):
    formula = "binary(z > 0) ~ C(g, contr.sum) + C(k) + h + cr(x, df=3) + gp(scale(y))"
    design = build(formula, data.assign(x=with_gap(data.x)), missing="drop")
    copy = pickle.loads(pickle.dumps(design))
    assert_allclose(as_matrix(copy.encode(data[:3])), as_matrix(design.rows)[:3], atol=1e-12)
    assert_same(build(formula, design.frame), design)
