"""Operators, booleans, `.`, codes, level orders and cycles mean what a user of R expects."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpreg
from gpreg.design import build_design
from gpreg.errors import DataError, FormulaError
from gpreg.terms.registry import parse

N = 48
ROW = np.arange(N)
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {name: RNG.normal(size=N) for name in "yxz"}
    | {"k": RNG.integers(20, 70, N), "g": RNG.choice([*"abc"], N), "flag": ROW % 3 == 0}
    | {"id": ROW % 4, "day": pd.date_range("2020-12-01", periods=N), "month": ROW % 12 + 1}
)
QUICK = {"draws": 20, "warmup": 20, "chains": 1, "seed": 0, "n_jobs": 1}


def build(right, data=DATA, **options):
    formula = right if "~" in right else f"y ~ {right}"
    return build_design(parse(formula, options.get("context")), data, **options)


def column(term, data=DATA, **options):
    return build(f"offset({term})", data, **options).rows.offset


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("10 * k %/% 10", lambda d: 10 * (d.k // 10)),
        ("x / k %% 100 * 2", lambda d: d.x / d.k * 2),
        ("-k %% 7", lambda d: (-d.k) % 7),
        ("k %% 3^2 %/% 2", lambda d: (d.k % 9) // 2),
        ("2^-x^2", lambda d: 2 ** -(d.x**2)),
        ("x + 2 * id %in% c(1, 2)", lambda d: d.x + 2 * d.id.isin([1, 2])),
        ("-id %in% -2:-1", lambda d: d.id.isin([1, 2])),
        ("!id %in% c(0:1, 3) | x > 1", lambda d: (d.id == 2) | (d.x > 1)),
        ("x * !flag + 1", lambda d: 0 * d.x),
        ("id %in% 1 == flag", lambda d: (d.id == 1) == d.flag),
        ("10 * k // 10", lambda d: d.k),  # Python's spellings keep Python's precedence
        ("id + 1 not in [1, 2]", lambda d: d.id > 1),
        ("0 < x < 1", lambda d: d.x.between(0, 1)),
        ("id %in% c('1', '3')", lambda d: d.id % 2),
        ("factor(id) %in% '1'", lambda d: d.id == 1),
        ("flag == 'TRUE'", lambda d: d.flag),
        ("g %in% 'a'", lambda d: d.g == "a"),
    ],
)
def test_operators(term, expected):
    assert_allclose(column(term), expected(DATA))
    (offset,) = parse(f"y ~ offset({term})").offsets
    assert_allclose(column(offset.text), expected(DATA))  # as a saved file reads it


@pytest.mark.parametrize(
    "days", [DATA.day, DATA.day.dt.date, DATA.day.dt.tz_localize("Asia/Tokyo")]
)
@pytest.mark.parametrize("as_factor", [False, True])
def test_dates_match_however_they_are_written(days, as_factor):
    data = DATA.assign(day=days.astype("category") if as_factor else days)
    others = [datetime.date(2020, 12, 2), pd.Timestamp("2020-12-03"), np.datetime64("2020-12-04")]
    found = column("day %in% c('2020-12-25', others)", data, context={"others": others})
    assert np.flatnonzero(found).tolist() == [1, 2, 3, 24]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("day %in% 'Christmas'", "Write a date as"),
        ("k %in% 'a'", "holds numbers"),
        ("k %in% id", "change with the rows"),
        ("k %in% 1:id", "whole numbers"),
        ("!log(x)", "undefined"),
        ("ifelse(log(x), 1, 0)", "undefined"),
    ],
)
def test_tests_that_mean_nothing_are_refused(term, message):
    with pytest.raises((DataError, FormulaError), match=message):
        column(term)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("a %in% b", "a:b"),
        ("a + b %in% a", "a b:a"),
        ("(a + b) %in% (c + d)", "a:c:d b:c:d"),
        ("a * b %in% c", "a b:c a:b:c"),
        ("a %in% b:c / d", "a:b:c a:b:c:d"),
        ("(a + b)/c", "a b a:b:c"),
    ],
)
def test_nesting(right, expected):
    terms = [":".join(atom.text for atom in term) for term in parse(f"y ~ {right}").linear]
    assert terms == expected.split()


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("flag * x", ["Intercept", "flag", "x", "flag:x"]),
        ("0 + flag", ["flag[False]", "flag[True]"]),
        ("0 + I(x > 0)", ["I(x > 0)[False]", "I(x > 0)[True]"]),
        ("flag:x", ["Intercept", "flag[False]:x", "flag[True]:x"]),
        ("flag/x", ["Intercept", "flag", "flag[False]:x", "flag[True]:x"]),
        ("I(1 * flag):x", ["Intercept", "I(1 * flag):x"]),
    ],
)
def test_booleans_are_factors(right, names):
    design = build(right)
    assert list(design.coefficients) == names
    as_factor = build(right.replace("flag", "C(flag)") if "1 *" not in right else right)
    assert_array_equal(design.rows.linear, as_factor.rows.linear)
    assert_array_equal(design.encode(DATA[:1].astype({"flag": int})).linear, design.rows.linear[:1])


def test_booleans_split_curves_and_random_effects():
    first, second, random = build("gp(x, by=z > 0) + (0 + flag | id)").gps
    assert (first.label, second.label) == ("gp(x, by=z > 0)[False]", "gp(x, by=z > 0)[True]")
    assert random.inputs == ("flag[False]", "flag[True]")


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        (". + x:z", ["x", "z", "g", "x:z"]),
        ("I(x^2) + .", ["I(x ^ 2)", "x", "z", "g"]),
        ("x * .", ["x", "z", "g", "x:z", "x:g"]),
        (". + gp(x, by=g)", ["z", "g"]),
        (". + (1 + x | g)", ["x", "z"]),
    ],
)
def test_a_dot_keeps_main_effects(right, terms):
    assert list(build(right, DATA[[*"yxzg"]]).linear_terms) == terms


def test_a_dot_inside_a_process_takes_what_is_left():
    assert build("k + gp(.)", DATA[[*"yxzk"]]).gps[0].inputs == ("x", "z")


def test_the_effect_of_a_match_shows_at_its_values():
    fit = gpreg.fit("y ~ I(month %in% 7:8)", DATA, method="ml")
    curve = fit.effect("I(month in [7, 8])")
    assert np.ptp(curve["mean"]) == pytest.approx(abs(fit.params.iloc[1]))


BASE = 20210301000000000
CODES = [None, *(BASE + int(k) for k in DATA.id[1:])]
OTHERS = {name: DATA[name].to_numpy() for name in "yx"}
CONTAINERS = {
    "list": lambda: OTHERS | {"code": CODES},
    "nullable": lambda: OTHERS | {"code": pd.array(CODES, "Int64")},
    "unsigned": lambda: OTHERS | {"code": pd.array(CODES, "UInt64")},
    "pandas on Arrow": lambda: OTHERS | {"code": pd.array(CODES, "int64[pyarrow]")},
    "decimals": lambda: OTHERS | {"code": [code and Decimal(code) for code in CODES]},
    "polars": lambda: pl.DataFrame(OTHERS | {"code": CODES}),
    "polars column": lambda: OTHERS | {"code": pl.Series(CODES)},
    "Arrow": lambda: pa.table(OTHERS | {"code": CODES}),
    "Arrow column": lambda: OTHERS | {"code": pa.array(CODES)},
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_long_codes_stay_apart(container):
    data = CONTAINERS[container]()
    right = "C(code) + I(code == {0}):x + (1 | code)"
    right += " + offset(code %in% c({0}, '{1}')) + gp(code %% 10)"
    design = build(right.format(BASE + 1, BASE + 2), data, missing="drop")
    short = build(right.format(1, 2), DATA.assign(code=DATA.id)[1:])
    for rows in (design.rows, design.encode(data).take(slice(1, None))):
        assert_array_equal(rows.linear, short.rows.linear)
        assert_array_equal(rows.offset, short.rows.offset)
        for found, expected in zip(rows.inputs.values(), short.rows.inputs.values(), strict=True):
            assert_array_equal(found, expected)


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
@pytest.mark.parametrize("base", [BASE, 10**25])
@pytest.mark.parametrize(
    ("right", "gap"), [("C(code)", False), ("C(code)", True), ("(1 | code)", False)]
)
def test_long_codes_fit_predict_and_save_as_short_ones_do(base, right, gap, tmp_path):
    found = []
    for start in (0, base):
        data = DATA.assign(code=pd.Series([start + int(k) for k in DATA.id], dtype=object))
        data["y"] += DATA.id
        gappy = data.assign(code=data.code.mask(gap & (ROW == 5)))
        fit = gpreg.fit(f"y ~ x + {right}", gappy[:40], **QUICK).condition(data[40:])
        fit.save(tmp_path / "fit.gpreg")
        found.append(gpreg.load(tmp_path / "fit.gpreg").predict(data[:8]))
    assert_allclose(*found)
    with pytest.raises(DataError, match="given as floats"):
        fit.predict(data.astype({"code": float}))


def test_long_numbers_are_still_numbers():
    data = DATA.assign(t=BASE + 10**9 * ROW)
    design = build(f"t + I(t == {BASE})", data)
    assert design.coefficients == ("Intercept", "t", f"I(t == {BASE})")
    assert_allclose(design.rows.linear[:, 1], data.t)


LEVELS = ["low", "mid", "high"]
GRADE = pd.Categorical.from_codes([2, 0, 1, -1] * 12, LEVELS, ordered=True)
DICTIONARY = pa.array(GRADE)
PARTIAL = pa.DictionaryArray.from_arrays(
    pa.array([0], pa.int8()), DICTIONARY.dictionary[2:], ordered=True
)
ENUM = pl.Series("grade", DICTIONARY.to_pylist(), pl.Enum(LEVELS))


@pytest.mark.parametrize(
    "data",
    [
        pa.table(OTHERS | {"grade": DICTIONARY}),
        pa.table(OTHERS | {"grade": pa.chunked_array([PARTIAL, DICTIONARY[1:]])}),
        OTHERS | {"grade": DICTIONARY},
        OTHERS | {"grade": pd.arrays.ArrowExtensionArray(DICTIONARY)},
        OTHERS | {"grade": ENUM},
        pl.DataFrame(OTHERS).with_columns(ENUM).lazy(),
        pl.DataFrame(OTHERS).with_columns(ENUM).to_arrow(),
    ],
)
def test_declared_levels_keep_their_order(data):
    response = build("ordinal(grade) ~ x", data).response
    assert list(response.levels) == LEVELS
    assert_array_equal(response.values, GRADE.codes[GRADE.codes >= 0])
    design = build("grade + I(grade > 'low'):x", data, missing="drop")
    assert design.coefficients[1:3] == ("grade[T.mid]", "grade[T.high]")


@pytest.mark.parametrize(
    ("values", "options", "period"),
    [
        (np.arange(1, 13), "df=5", 12),
        (np.delete(np.arange(1, 13), 5), "df=5", 12),
        (np.arange(0, 24, 0.5), "df=5, constraints='center'", 24),
        (np.arange(7), "knots=c(2, 4)", 7),
        (np.arange(3, 10), "df=4, period=12", 12),
        (np.arange(48), "df=12, period=12", 12),
        (np.arange(48), "knots=c(3, 6, 12, 21), period=12", 12),
        (np.arange(25), "df=5, period='range'", 24),
        (np.arange(1, 13), "df=5, lower_bound=0.5, upper_bound=12.5", 12),
    ],
)
def test_a_cycle_closes_one_step_after_its_last_value(values, options, period):
    design = build(f"0 + cc(t, {options})", DATA.assign(t=np.resize(values, N)))
    t = values[0] + period * np.linspace(0, 1, 30, endpoint=False)
    turn, later = (design.encode({"t": t + shift}).linear for shift in (0, -3 * period))
    assert_allclose(turn, later, atol=1e-10)
    assert len(np.unique(turn.round(6), axis=0)) == 30


def test_no_month_is_special():
    basis = build("0 + cc(month, df=6)").rows.linear
    assert_allclose(np.roll(basis, (2, 1), (0, 1)), basis, atol=1e-10)


WIDE = {f"x{j}": RNG.normal(size=N) for j in range(45)}
FLAGS = {f"b{j}": RNG.random(N) < 0.5 for j in range(30)}


@pytest.mark.parametrize(
    "right",
    [
        ".^3",
        f"({' + '.join(WIDE)})^9",
        "*".join(WIDE),
        f"({'*'.join(WIDE)} | id)",
        "(cols('x*')^4 || id)",
        "(cols('x*')^2 | id)",
        ":".join(FLAGS),
        "cols('x*'):cols('x*'):cols('b*')",
    ],
)
def test_too_many_terms(right):
    with pytest.raises(FormulaError, match="10,000"):
        build(right, WIDE | FLAGS | {"y": DATA.y, "id": DATA.id})
