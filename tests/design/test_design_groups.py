"""From formulas with groups, multipliers and curves to arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid

from gpreg import DataError, FormulaError
from gpreg.design import build_design
from gpreg.design.expressions.programs import gap_program
from gpreg.terms.registry import parse
from tests.oracle import CURVE, GRID, grouped_example

DATA = grouped_example()
DATA["age"] = DATA.id.str[1:].astype(float) ** 1.5


def design(right, data=DATA, context=None, **options):
    return build_design(parse(f"y ~ {right}", context), data, context=context, **options)


def codes(rows, label="(1 | id)"):
    return rows.inputs[label][:, -1]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("(a|id)", {"(a | id)": ("Intercept", "a")}),
        ("(0+log(a)|C(id))", {"(0 + log(a) | id)": ("log(a)",)}),
        ("(f - 1 | id)", {"(f - 1 | id)": ("f[p]", "f[q]")}),
        ("(a*f | id)", {"(a * f | id)": ("Intercept", "a", "f[T.q]", "a:f[T.q]")}),
        ("(1|site/id)", {"(1 | site)": ("Intercept",), "(1 | site:id)": ("Intercept",)}),
        ("gp(a, group='id', kernel='rq', by=u)", {"gp(a, by=u, group=id)": ("a",)}),
        ("gp(a, by=f)", {"gp(a, by=f)[p]": ("a",), "gp(a, by=f)[q]": ("a",)}),
    ],
)
def test_labels_and_inputs(right, expected):
    assert {term.label: term.inputs for term in design(right).gps} == expected


@pytest.mark.parametrize(
    ("right", "error", "message"),
    [
        ("a * (1 | id)", FormulaError, "own brackets"),
        ("a + 1 | id", FormulaError, "own brackets"),
        ("a - (1 | id)", FormulaError, "own brackets"),
        ("( | id)", FormulaError, "reads"),
        ("(0 | id)", FormulaError, "no effects"),
        ("(1 | id + site)", FormulaError, "a term each"),
        ("(gp(a) | id)", FormulaError, "group=g"),
        ("(1 | id) + (a | id)", FormulaError, "both let the intercept"),
        ("(1 | y)", FormulaError, "also on the right"),
        ("(1 | idd)", DataError, "no column 'idd'"),
        ("(1 | one)", DataError, "only one group"),
        ("(1 | gappy)", DataError, "cannot be imputed"),
        ("(one | id)", DataError, "constant"),
        ("gp(a, by=one)", DataError, "constant"),
        ("gp(a, by=poly(u, 2))", FormulaError, "one number or factor"),
        ("gp(a, grup=id)", FormulaError, "group"),
        ("curve(cols('x_*'))", FormulaError, "an input of gp"),
        ("gp(curve(cols('x_*'), deriv=-1))", FormulaError, "deriv="),
        ("gp(curve(cols('x_*'), grid=[0, 1]))", DataError, "2 points, but the curve has 12"),
        ("flinear(a, b, c, grid=[0, 2, 1])", FormulaError, "in order"),
        ("flinear(a)", DataError, "at least 2 columns"),
        ("flinear(a, gappy)", DataError, "point of a curve"),
    ],
)
def test_errors(right, error, message):
    with pytest.raises(error, match=message):
        design(right, DATA.assign(one=1, gappy=DATA.b.mask(DATA.index == 3)))


def test_a_dot_leaves_out_ids_and_keeps_multipliers():
    data = DATA[["y", "a", "u", "z", "b", "id", "site"]]
    found = design(". + gp(a, by=u, group=id) + (b | site)", data)
    assert found.coefficients == ("Intercept", "u", "z", "b")


def test_nested_codes_are_consecutive_and_name_their_levels():
    built = design("(1 | id) + (1 | site)")
    own = codes(built.rows).astype(int)
    assert_array_equal(np.array(built.gps[0].group.levels)[own], DATA.id)
    assert DATA.site.iloc[np.argsort(own)].is_monotonic_increasing


def test_unseen_and_absent_ids_are_fresh_subjects():
    built = design("(1 | id)")
    new = codes(built.encode({"id": ["q", "s0", None, "q", "r", None]}))
    assert new.tolist() == [14, 0, 16, 14, 15, 17]
    assert codes(built.encode({"a": [1, 2]})).tolist() == [14, 15]


def test_unseen_ids_keep_their_identity_across_frames():
    frames = {"id": ["q", "r", None]}, {"id": ["r", "p", None]}
    first, second = map(codes, design("(1 | id)").encode_together(*frames))
    assert (first.tolist(), second.tolist()) == ([14, 15, 17], [15, 16, 17])


@pytest.mark.parametrize("trained", [int, float, str, "category"])
@pytest.mark.parametrize("given", [[3, 8], [3.0, 8.0], ["3", "new"]])
def test_ids_match_across_types(trained, given):
    built = design("(1 | id)", DATA.assign(id=DATA.rater.astype(trained)))
    assert codes(built.encode({"id": given})).tolist() == [3, 5]
    longer = built.extended(pd.DataFrame({"id": given, "y": [0.0, 1.0]}))
    assert codes(longer.rows).tolist() == [*DATA.rater, 3, 5]
    assert codes(longer.encode({"id": given})).tolist() == [3, 5]


@pytest.mark.parametrize("ids", [10**18 + DATA.rater, pd.to_datetime(DATA.rater, unit="D")])
def test_long_numbers_and_dates_as_ids(ids):
    data = DATA.assign(id=ids)
    built = design("(1 | id)", data)
    assert_array_equal(codes(built.rows), DATA.rater)
    assert_array_equal(codes(built.encode(data[5:9])), DATA.rater[5:9])
    assert_array_equal(codes(built.extended(data[5:9]).rows)[-4:], DATA.rater[5:9])


def test_rows_without_an_id_can_be_dropped():
    data = DATA.assign(id=DATA.id.mask(DATA.index < 3))
    assert len(design("(1 | id)", data, missing="drop").rows) == len(DATA) - 3


def test_a_curves_distance_is_that_of_its_exact_derivative():
    data = pd.DataFrame(np.outer(DATA.a, GRID**2), columns=CURVE).assign(y=DATA.y)
    built = design("gp(curve(cols('x_*'), grid=s, deriv=2))", data, {"s": GRID})
    (x,) = built.rows.inputs.values()
    assert_allclose(np.square(x).sum(axis=1), (2 * DATA.a) ** 2 * np.ptp(GRID))


def test_flinear_integrates_over_the_unit_interval_by_default():
    built, grid = design("flinear(cols('x_*'))"), np.linspace(0, 1, GRID.size)
    centred = (DATA[CURVE] - DATA[CURVE].mean()).to_numpy()[:5]
    (x,) = built.encode(DATA[:5]).inputs.values()
    assert_allclose(x @ np.exp(built.gps[0].grid), trapezoid(centred * np.exp(grid), grid))


def test_columns_that_run_downwards_keep_their_grid():
    data = DATA[["y", *CURVE[::-1]]]
    (term,) = design("flinear(cols('x_*'), grid=s)", data, {"s": GRID[::-1]}).gps
    assert dict(zip(term.inputs, term.grid, strict=True)) == dict(zip(CURVE, GRID, strict=True))


def with_gaps():
    age = DATA.age.mask(DATA.id.isin(["s1", "s2"]) | (DATA.index == DATA.id.eq("s3").idxmax()))
    return DATA.assign(age=age, a=DATA.a.mask(DATA.index == 9), f=DATA.f.mask(DATA.index == 7))


def test_a_subjects_covariate_is_one_unknown():
    built = design("a + age + z + (1 | id) + (1 | site)", with_gaps())
    age, a = built.gaps
    assert_array_equal(age.values, DATA.age.mask(DATA.id.isin(["s1", "s2"])))
    assert_array_equal(age.unit, codes(built.rows))
    assert_array_equal(a.unit, np.arange(len(DATA)))
    assert (a.predictor_names, a.parents) == (("z",), (0,))
    new = built.encode(DATA[:2].assign(id=["s4", "new"], age=np.nan))
    assert_array_equal(new.gaps[:, 0], [8, np.nan])


@pytest.mark.parametrize(
    "right",
    [
        "gp(b, a, by=f, group=id)",
        "gp(curve(cols('x_*')), a, by=age)",
        "(1 + f * a | id) + (log(a) || site)",
    ],
)
def test_programs_give_every_column_of_a_term(right):
    built = design(right, with_gaps())
    truth = DATA.assign(f=DATA.f == "q")[[gap.name for gap in built.gaps]].to_numpy(float)
    expected = design(right).rows.inputs
    for v in range(len(built.gaps)):
        recipe = gap_program(built, v, built.rows, [(0.0, 50.0)] * len(built.gaps))
        outputs = recipe.compile().evaluate(np.zeros((1, 0)), truth)[0]
        assert_allclose(outputs[:, :-2], np.hstack([expected[label] for label in recipe.inputs]))


def test_an_extended_design_keeps_its_state_and_gains_subjects():
    built = design("scale(z) + age + gp(a, group=id)", with_gaps(), weights="w")
    new = DATA[:4].assign(id=["new", "new", "gone", "s1"], age=[np.nan, 5, 1, 2])
    new = new.assign(y=[1, 2, np.nan, 3])
    longer, label = built.extended(new), "gp(a, group=id)"
    assert longer.gps[0].group.levels == (*built.gps[0].group.levels, "new")
    assert_array_equal(longer.response.values, [*DATA.y, 1, 2, 3])
    assert_array_equal(longer.response.weights, [*DATA.w, *DATA.w[[0, 1, 3]]])
    assert_allclose(longer.rows.linear[-3:, 1], built.rows.linear[[0, 1, 3], 1])
    assert codes(longer.rows, label).tolist() == [*codes(built.rows, label), 14, 14, 1]
    age = longer.gaps[0]
    assert_array_equal(age.values[-3:], [5, 5, 2])
    assert_array_equal(age.unit, codes(longer.rows, label))
    assert (age.values[age.unit == 1] == 2).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"y": np.nan}, "None of these"), ({"id": None}, "id 'id'"), ({"z": np.nan}, r"mi\(z\)")],
)
def test_rows_that_cannot_extend_a_design(change, message):
    with pytest.raises(DataError, match=message):
        design("z + (1 | id)").extended(DATA[:2].assign(**change))
