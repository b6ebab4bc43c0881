"""Generated formulas and awkward data, and changes to the data that must not change a fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore")

RESPONSES = [
    *["y"] * 6, "log(p)", "student(y)", "binary(b)", "binary(b, link='gev')",
    "binary(b, link='splogit')", "binomial(o, 3, link='probit')", "ordinal(o)",
    "ordinal(o, link='t')", "poisson(k)", "negbin(k)", "gamma(p)", "b", "ordinal(g)",
]  # fmt: skip
TERMS = [
    *["gp(x)", "z"] * 3, "0", "g", "z:g", "log(p)", "poly(z, 2)", "bs(z, df=4)", "offset(z)",
    "gp(x, z)", "gp(x, kernel='matern32')", "gp(x, z, kernel='matern12', ard=False)",
    "gp(z, kernel='rq')", "gp(x, kernel='se * periodic + linear', period=2)", "gp(x, by=z)",
    "gp(x, by=g)", "gp(x, group=id)", "(1 | id)", "(1 + z | g)", "gp(mi(x))",
    "nl('a * tanh(z)', a=1)", "spike_slab(cols('w*'))", "gp(cols('w*'), penalty='lasso', lam=1)",
    "flinear(cols('w*'))", "gp(curve(cols('w*')))", "gp(g)", "gp(absent)",
]  # fmt: skip
QUICK = (0, 180, 20, 6860)  # the last has a penalty beside a random slope far from zero
METHODS = [None, None, "map", "ml", "reml", "gcv"]
SPOILERS = {
    "gaps": lambda v, rng: v.mask(rng.random(v.size) < 0.2),
    "empty": lambda v, rng: v.mask(np.ones(v.size, bool)),
    "constant": lambda v, rng: v.iloc[[0] * v.size].to_numpy(),
    "two values": lambda v, rng: v.iloc[np.arange(v.size) % 2].to_numpy(),
    "text": lambda v, rng: v.astype(str),
    "objects": lambda v, rng: v.astype(object),
    "nullable": lambda v, rng: v.convert_dtypes(),
    "huge": lambda v, rng: v * 1e8,
    "tiny": lambda v, rng: v * 1e-8,
    "shifted": lambda v, rng: v + 1e9,
    "outlier": lambda v, rng: v * np.where(np.arange(v.size) == 0, 1000, 1),
    "infinite": lambda v, rng: v * np.where(np.arange(v.size) == 0, np.inf, 1),
}


def clean_data(n, rng):
    x, z = rng.uniform(0, 6, n), rng.normal(size=n)
    y = np.sin(x) + 0.5 * z + 0.3 * rng.normal(size=n)
    columns = {
        "x": x,
        "z": z,
        "y": y,
        "p": rng.gamma(4, np.exp(y) / 4),
        "k": rng.poisson(np.exp(y)),
    }
    columns["o"] = np.digitize(y + 0.5 * rng.logistic(size=n), [-0.7, 0, 0.7])
    columns |= {"b": columns["o"] // 2, "id": rng.integers(6, size=n), "g": rng.choice([*"abc"], n)}
    return pd.DataFrame(columns | {f"w{j}": rng.normal(size=n) for j in range(6)})


def generate(seed):
    rng = np.random.default_rng(seed)
    terms = dict.fromkeys(rng.choice(TERMS, rng.integers(1, 4)))
    data = clean_data(rng.choice([2, 5, 12, 25, 25, 40]), rng)
    for column in rng.choice([*"xxzzypkob", "id", "w0"], rng.integers(3)):
        spoil = SPOILERS[rng.choice(list(SPOILERS))]
        if data[column].dtype.kind in "if":
            data[column] = spoil(data[column], rng)
    return f"{rng.choice(RESPONSES)} ~ {' + '.join(terms)}", data, rng.choice(METHODS)


def mended(formula, seed):
    """The formula without its mistakes, with enough clean rows. It has no reason to be refused."""
    left, right = formula.split(" ~ ")
    left = {"ordinal(g)": "ordinal(o)"}.get(left, left)
    right = right.replace("mi(x)", "mi(x), name='own'").replace("log(p)", "w1")
    for term in ("gp(g)", "gp(absent)", *["spike_slab(cols('w*'))"] * (left != "y")):
        right = right.replace(term, "w0")
    if "penalty" in right:
        right = right.replace("spike_slab(cols('w*'))", "w0")
    return f"{left} ~ {right}", clean_data(40, np.random.default_rng(seed)), None


def assert_fits(formula, data, method, seed):
    fit = gpreg.fit(formula, data, method=method, draws=20, warmup=20, chains=1, seed=seed)
    assert not fit.params.isna().any(), (formula, method)
    assert "Rows" in str(fit.summary())
    assert not fit.fittedvalues.isna().any(axis=None), (formula, method)


@pytest.mark.parametrize(
    "first",
    [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in range(0, 10_000, 20)],
)
def test_generated_pairs_fit_or_are_refused_until_mended(first):
    for seed in range(first, first + 20):
        formula, data, method = generate(seed)
        try:
            assert_fits(formula, data, method, seed)
        except (gpreg.FormulaError, gpreg.DataError):
            assert_fits(*mended(formula, seed), seed)


@pytest.mark.parametrize("left", ["y", "ordinal(o)"])
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    order=st.permutations(range(60)),
    unit=st.floats(-6, 6).map(lambda power: 10**power),
    origin=st.floats(-1e4, 1e4),
    name=st.text("aé .-%<$1", min_size=1, max_size=5).map(lambda text: f"v{text}v"),
)
def test_row_order_units_and_names_change_no_prediction(left, order, unit, origin, name):
    data = clean_data(60, np.random.default_rng(0))
    other = data.assign(**{name: (data["x"] + origin) * unit}).iloc[order]
    expected = gpreg.fit(f"{left} ~ z + gp(x)", data, method="map").predict(data)
    found = gpreg.fit(f"{left} ~ z + gp(`{name}`)", other, method="map").predict(other)
    np.testing.assert_allclose(found.sort_index(), expected, atol=5e-3)
