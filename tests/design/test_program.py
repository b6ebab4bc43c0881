"""Compiled expressions, against the design's own encoding and against NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpreg.design import build_design
from gpreg.design.expressions.programs import computed_program, gap_program
from gpreg.errors import FormulaError
from gpreg.terms.registry import parse

N = 300  # more than one chunk
CONTEXT = {"soft": lambda x: np.log1p(np.exp(x)), "both": lambda a, b: a * b, "half": 0.5}
NO_PARAMETERS = np.empty((1, 0))


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, N),
            "w": rng.normal(size=N),
            "k": rng.choice([2, 5, 7], N),
            "g": rng.choice(["a", "b", "c"], N),
            "flag": pd.array(rng.random(N) < 0.5, dtype="boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, N), "D"),
        }
    )
    frame = frame.mask(rng.random(frame.shape) < 0.2)
    return frame.assign(y=rng.normal(size=N), z=rng.uniform(1, 2, N), h=rng.choice(["u", "v"], N))


def build(terms, data):
    return build_design(parse(f"y ~ {terms}", CONTEXT), data, context=CONTEXT)


def ranges_of(design):
    return [(np.nanmin(gap.values) - 0.9, np.nanmax(gap.values) + 1) for gap in design.gaps]


def random_gaps(design, n, rng):
    columns = [
        rng.integers(len(gap.levels), size=n) if gap.levels else rng.uniform(*bounds, n)
        for gap, bounds in zip(design.gaps, ranges_of(design), strict=True)
    ]
    return np.column_stack(columns).astype(float)


EXACT = [
    "gp(x)",
    "z + log(x) + sqrt(x) + I(x^2) + I(x^half) + I(2^-w) + log(x, base=3) + exp10(w)",
    "x*w*z + gp(x, z) + gp(w) + gp(log(z), I(x / z))",
    "g*x + h*g + g:w:h",
    "0 + g:h + C(k, contr.sum)*x + k:z + flag*w",
    "I(x > 2) + I(x <= w + 3) + I(w >= 0 & z < 1.5) + I(!(x < 3) | flag) + I(2 < x < 4)",
    "I(round(x) %in% c(2, 3)) + I(round(x) != 4) + round(w, 1) + I(x %% 2) + I(x %/% 2)",
    "ifelse(w > 0, log(x), z) + ifelse(no=x, yes=z, test=flag) + pmax(x, 2 * z) + np.arctan2(x, w)",
    "I((g == 'a') * x) + I((h == 'u') * w) + I(g %in% c('a', 'c')):z + gp(k, flag)",
    "scale(x) + center(w):z + gp(scale(x * z)) + poly(z, 2):x + I(soft(z) * x)",
    "C(x > w + 3)*h + sin(w) + tanh(x) + abs(w)",
    "offset(log(x)) + gp(day) + day:g",
    "log(x - 0.9) + I(log(x - 0.8) > 0) + I(2 * x) + x",
]
TABULATED = ["bs(x, df=5)*g + poly(w, 3):z", "I(soft(w) * x) + cr(log(x), df=4)", "poly(day, 2)"]


@pytest.mark.parametrize("terms", EXACT + TABULATED)
def test_a_gap_program_gives_what_encoding_gives(data, terms):
    design, rng = build(terms, data), np.random.default_rng(1)
    completed = random_gaps(design, N, rng)
    chosen = rng.integers(N, size=700)
    tolerance = 1e-11 if terms in EXACT else 2e-4
    for v, gap in enumerate(design.gaps):
        recipe = pickle.loads(pickle.dumps(gap_program(design, v, design.rows, ranges_of(design))))
        program = recipe.compile()
        tried = completed[chosen]
        tried[:, v] = random_gaps(design, 700, rng)[:, v]
        cases = [
            (design.rows, completed, ()),
            (design.rows.take(chosen), tried, (chosen, v, tried[:, v])),
        ]
        for rows, values, options in cases:
            full = design.complete(rows, values)
            zeros = np.zeros(len(rows))
            expected = np.column_stack(
                [
                    full.linear[:, recipe.linear],
                    *(full.inputs[label] for label in recipe.inputs),
                    full.offset if gap.name == "x" else zeros,
                    zeros,
                ]
            )
            found = program.evaluate(NO_PARAMETERS, completed, *options)[0]
            assert_allclose(found, expected, atol=tolerance, rtol=tolerance)
        # Nothing else moves with the gap.
        before = design.complete(design.rows.take(chosen), completed[chosen])
        moved = ~np.isclose(before.linear, full.linear, equal_nan=True).all(axis=0)
        assert tuple(np.flatnonzero(moved)) == recipe.linear
        for label, x in full.inputs.items():
            assert (label in recipe.inputs) != np.array_equal(x, before.inputs[label])


def test_steps_are_not_smoothed(data):
    design = build("I(day > '2020-02-01') + C(floor(x / 3))", data)
    completed = random_gaps(design, N, np.random.default_rng(1))
    for v in range(2):
        recipe = gap_program(design, v, design.rows, ranges_of(design))
        found = recipe.compile().evaluate(NO_PARAMETERS, completed)[0, :, 0]
        assert set(found) == {0, 1}
        assert (
            np.mean(found != design.complete(design.rows, completed).linear[:, recipe.linear[0]])
            < 0.01
        )


def test_a_table_covers_its_range_and_the_known_values_only(data):
    design = build("poly(x, 2)", data)
    rows = design.encode({"x": [9.0, None, None, None]})
    program = gap_program(design, 0, rows, [(0.0, 6.0)]).compile()
    found = program.evaluate(NO_PARAMETERS, np.array([[9.0], [0.0], [-0.1], [np.nan]]))[0, :, 0]
    assert np.isnan(found).tolist() == [False, False, True, True]


def test_nonlinear_terms(data):
    design = build(
        "nl('a*b*mi(x)/(1 + a*x)', a=1, b=2) + nl('exp(-c*z^half) * (h == \"u\")', c=1, name='f')",
        data,
    )
    rng = np.random.default_rng(1)
    completed, parameters = random_gaps(design, N, rng), rng.uniform(1, 2, (4, 3))
    x, (a, b, c) = completed[:, 0], parameters.T[:, :, None]
    first = a * b * x / (1 + a * x)
    second = np.exp(-c * np.sqrt(data.z.to_numpy())) * (data.h == "u").to_numpy()
    arguments = design.rows, ranges_of(design)
    for recipe, expected in [
        (computed_program(design, *arguments), first + second),
        (computed_program(design, *arguments, []), 0 * first),
        (gap_program(design, 0, *arguments), first),
    ]:
        assert_allclose(recipe.compile().evaluate(parameters, completed)[..., -1], expected)
    alone = computed_program(design, *arguments, ["f"]).compile()
    assert_allclose(alone.evaluate(parameters[:, 2:].copy(), completed)[..., -1], second)
    program = computed_program(design, *arguments).compile()
    with pytest.raises(ValueError, match="more parameters"):
        program.evaluate(parameters[:, :2], completed)
    with pytest.raises(ValueError, match="300 rows"):
        program.evaluate(parameters, completed[:5])


def test_a_nonlinear_term_on_new_rows_without_gaps(data):
    design = build("nl('a * scale(z)', a=1)", data)
    rows = design.encode({"z": [1.2, None]})
    found = computed_program(design, rows, []).compile().evaluate([[3.0]], rows.gaps)
    assert_allclose(found[0, :, 0], [3 * (1.2 - data.z.mean()) / data.z.std(), np.nan])


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("both(x, z)", r"impute 'x' inside both\(x, z\)"),
        ("bs(x * w, df=4)", "impute 'w'"),
        ("I(g == h)", "impute 'g'"),
        ("nl('1 + soft(a * z)', a=1)", r"soft\(a \* z\) in .*parameter 'a'"),
    ],
)
def test_what_cannot_be_compiled_is_refused_at_once(data, terms, message):
    with pytest.raises(FormulaError, match=message):
        build(terms, data)
