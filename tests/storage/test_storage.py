"""Saving and loading, against the fit that was saved and against files from format 1."""

import datetime
import io
import json
import pickle
import zipfile
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal
from scipy import stats

import gpreg
from gpreg.optimise.penalised import fitting
from gpreg.solvers import planner
from tests import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
QUICK = {"draws": 10, "warmup": 10, "chains": 2, "seed": 1, "n_jobs": 1}
RESPONSES = [
    *("y", "student(y)", "binary(b)", "binomial(k, 5, link='probit')", "ordinal(o)"),
    *("poisson(k)", "negbin(k)", "gamma(p)"),
]
TERMS = [
    "f + gp(x)",
    "z + gp(x, group=id)",
    "z + (1 | id)",
    "spike_slab(cols('c_*'))",
    "gp(x, z, penalty='lasso', lam=0.01)",
    "gp(gappy)",
    "0 + nl('a * exp(r * x)', a=1, r=0.1)",
    "gp(curve(cols('c_*')))",
]
METHODS = ["mcmc", "map", "ml", "reml", "gcv"]


def sample(n=36, seed=0):
    rng = np.random.default_rng(seed)
    x, z, id = rng.uniform(0, 3, n), rng.normal(size=n), np.arange(n) % 6
    y = np.sin(2 * x) + 0.5 * z + 0.3 * np.cos(id) + rng.normal(0, 0.5, n)
    columns = {
        "y": y,
        "b": y + rng.normal(size=n) > 0,
        "k": rng.binomial(5, 1 / (1 + np.exp(-y))),
        "o": pd.cut(y, [-9, -0.4, 0.4, 9], labels=["low", "mid", "high"]),
        "p": np.exp(y),
        "x": x,
        "z": z,
        "w": rng.uniform(0.5, 2, n),
        "f": np.array(["u", "v"])[np.arange(n) // 2 % 2],
        "id": [f"s{each}" for each in id],
        "gappy": np.where(np.arange(n) % 9 == 2, np.nan, x),
    }
    columns |= {f"c_{j}": z * np.cos(j) + rng.normal(size=n) for j in range(4)}
    return pd.DataFrame(columns, index=pd.Index(np.arange(n)[::-1] * 3, name="row"))


DATA, NEW = sample(), sample(8, seed=1)
NEW.loc[NEW.index[0], ["id", "x"]] = "unseen", 3.5


def predictions(fit, new=NEW):
    return fit.get_prediction(new).summary_frame()


def assert_same(loaded, fit, new=NEW):
    assert str(loaded.summary()) == str(fit.summary())
    assert_frame_equal(loaded.conf_int(), fit.conf_int(), rtol=1e-9)
    assert np.isfinite(np.asarray(fit.predict(new.dropna()))).all()
    for rows in (new, None):
        assert_frame_equal(predictions(loaded, rows), predictions(fit, rows), rtol=1e-8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.gpreg"


@pytest.fixture
def reloaded(path):
    def through_a_file(fit):
        fit.save(path)
        return gpreg.load(path)

    return through_a_file


def cells():
    """Every response with every term, by MCMC and by one optimiser in turn; y by all of them."""
    for i, response in enumerate(RESPONSES):
        for j, term in enumerate(TERMS):
            methods = METHODS if response == "y" else ["mcmc", METHODS[1 + (i + j) % 3]]
            yield from ((response, term, method) for method in methods)
    yield "binary(b)", TERMS[0], "gcv"


def is_refused(response, term, method):
    if "spike_slab" in term and response not in ("y", "binary(b)", "ordinal(o)"):
        return True
    if "spike_slab" in term or "gappy" in term:
        return method != "mcmc"
    if "penalty" in term and method in ("mcmc", "reml"):
        return True
    return method == "gcv" and response != "y"


@pytest.mark.parametrize(("response", "term", "method"), list(cells()))
def test_every_model_survives_or_is_refused(response, term, method, reloaded):
    formula = f"{response} ~ {term}"
    if is_refused(response, term, method):
        with pytest.raises((gpreg.FormulaError, gpreg.DataError)):
            gpreg.fit(formula, DATA, method=method, **QUICK)
    else:
        fit = gpreg.fit(formula, DATA, method=method, **QUICK)
        assert_same(loaded := reloaded(fit), fit)
        assert loaded.plot().axes


PRIORS = {"z": stats.t(4, 0, 2), "sigma": 0.5, "gp(x).sd": stats.gamma(2), "Intercept": "flat"}
CONSTANTS = {"g": np.array([0, 1, 3, 4.0]), "P": 1.5, "K": 2, "N": 5, "order": ["v", "u"]}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ z + gp(x)", {"solver": "dense", "weights": "w"}),
        ("binary(b) ~ gp(x)", {"solver": "basis", "method": "ml"}),
        ("y ~ gp(x) + gp(x, group=id) + (1 + z | id)", {"solver": "blocks"}),
        ("poisson(k) ~ gp(x, kernel='matern32')", {"solver": "state_space"}),
        ("y ~ gp(x, kernel='periodic', period=2)", {"solver": "banded"}),
        ("y ~ gp(x, z) + gp(w)", {"solver": "low_rank"}),
        ("y ~ gp(x, z)", {"solver": "low_rank", "method": "reml"}),
        ("y ~ gp(gappy, z)", {"solver": "dense"}),
        ("y ~ z + gp(x)", {"priors": PRIORS}),
        ("y ~ z + gp(x)", {"priors": PRIORS, "method": "ml"}),
        ("y ~ z + gp(x)", {"priors": "reference"}),
        ("ordinal(o) ~ z", {"priors": {"cutpoint": stats.norm(1, 2)}}),
        ("y ~ gp(x, by=f) + bs(z, df=4) + offset(log(w))", {"method": "reml"}),
        ("y ~ . - b - k - o - p - id - x", {"missing": "drop", "method": "ml"}),
        ("y ~ z + mi(gappy, lower=0, given='I(w^K)')", {"context": CONSTANTS}),
        ("y ~ gp(mi(x))", {}),
        ("y ~ gp(x, z, w, penalty='scad')", {}),
        ("binomial(k, N) ~ I(z^K) + C(f, levels=order)", {"context": CONSTANTS}),
        ("y ~ flinear(cols('c_*'), grid=g) + I(z^2) + (1 | id)", {"context": CONSTANTS}),
        ("y ~ gp(x, kernel='periodic', period=2 * P) + nl('a^z', a=P)", {"context": CONSTANTS}),
        ("y ~ gp(x) + spike_slab(cols('c_*'), structure=g)", {"context": CONSTANTS}),
    ],
)
def test_options_survive(formula, options, reloaded):
    fit = gpreg.fit(formula, DATA, **options, **QUICK)
    assert_same(reloaded(reloaded(fit)), fit)
    assert_frame_equal(predictions(pickle.loads(pickle.dumps(fit))), predictions(fit))


def test_vecchia_survives(reloaded, monkeypatch):
    monkeypatch.setattr(planner, "AFFORDABLE", 0)
    fit = gpreg.fit("y ~ gp(x, z, kernel='matern32')", DATA, solver="vecchia", **QUICK)
    assert "Vecchia" in str(fit.summary(full=True))
    assert_same(reloaded(fit), fit)


def test_a_wide_term_survives(reloaded, monkeypatch):
    monkeypatch.setattr(fitting, "WIDE", 2)
    fit = gpreg.fit("y ~ gp(x, z, w)", DATA, method="ml")
    assert_same(loaded := reloaded(fit), fit)
    assert loaded.selected == fit.selected


@pytest.mark.parametrize(
    ("formula", "method"),
    [
        ("y ~ scale(z) + gp(x) + gp(x, group=id)", "mcmc"),
        ("ordinal(o) ~ f + gappy + (1 | id)", "mcmc"),
        ("binary(b) ~ z + gp(x) + (1 | id)", "ml"),
        ("y ~ gp(x, z, penalty='lasso', lam=0.01)", None),
    ],
)
def test_conditioning_works_before_and_after(formula, method, reloaded):
    fit = gpreg.fit(formula, DATA, method=method, **QUICK)
    first, second = sample(7, 2).assign(id="t2"), sample(7, 3).assign(id="t1")
    once = fit.condition(first)
    twice = once.condition(second)
    assert_same(reloaded(twice), twice)
    assert_allclose(predictions(reloaded(once).condition(second)), predictions(twice), rtol=1e-5)


def test_other_results_survive(reloaded):
    data = DATA.assign(age=DATA.id.str[1].astype(float) ** 2)
    data.iloc[:3, data.columns.get_loc("age")] = np.nan  # known from the subjects' other rows
    data.iloc[7, data.columns.get_loc("y")] = np.nan
    fit = gpreg.fit("y ~ age + gappy + gp(x) + (1 | id)", data, **QUICK)
    loaded = reloaded(fit)
    assert_same(loaded, fit, data)
    for table in (
        lambda each: each.draws,
        lambda each: each.imputed,
        lambda each: each.ranef(),
        lambda each: each.effect("gp(x)"),
        lambda each: each.sample_predictive(data, seed=1),
    ):
        assert_frame_equal(table(loaded), table(fit))
    assert loaded.dic("marginal") == pytest.approx(fit.dic("marginal"))


DAYS = pd.date_range("2020-03-20", periods=len(DATA), tz="Europe/Paris", name="day")
COUNT = np.arange(len(DATA))
INDEXES = {
    "range": pd.RangeIndex(5, 5 + len(DATA)),
    "repeated text": pd.Index(DATA.id),
    "zoned": DAYS,
    "offset": DAYS.tz_convert(datetime.timezone(datetime.timedelta(hours=-3))),
    "durations": DAYS - DAYS[0],
    "periods": pd.period_range("2020-01", periods=len(DATA), freq="M"),
    "intervals": pd.interval_range(0, len(DATA)),
    "factor": pd.CategoricalIndex(DATA.o),
    "levels": pd.MultiIndex.from_arrays([DATA.id, DAYS]),
    "nullable": pd.Index([None, *COUNT[1:]], dtype="Int64"),
    "mixed": pd.Index(
        [DAYS[0], DAYS.date[0], (1, "a"), Decimal("1.5"), UUID(int=1), b"a", np.inf, *COUNT[7:]]
    ),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_any_index_survives(index, reloaded):
    fit = gpreg.fit("y ~ x", DATA.set_axis(index), method="ml")
    assert_index_equal(reloaded(fit).fittedvalues.index, index, exact=True)


def test_any_column_survives(reloaded):
    odd = {"npy": DAYS, "a/é": COUNT % 4 == 0, "bin": pd.cut(DATA.z, 2), "big": 2**60 + COUNT % 5}
    data = DATA.assign(f=pd.Categorical(DATA.f, ["v", "none", "u"]), **odd)
    fit = gpreg.fit("y ~ f + `a/é` + bin + gp(npy) + (1 | big)", data, method="reml")
    assert_same(loaded := reloaded(fit), fit, data)
    assert_frame_equal(loaded.posterior.design.frame, fit.posterior.design.frame)


def test_a_label_that_is_not_plain_data_is_refused(path):
    fit = gpreg.fit("y ~ x", DATA.set_axis([object() for _ in COUNT]), method="ml")
    with pytest.raises(gpreg.StorageError, match="index and levels"):
        fit.save(path)
    assert not path.exists()


def test_own_functions_must_be_given_again(path):
    context = {"bend": lambda x: x**2, "unused": print}
    fit = gpreg.fit("y ~ bend(x) + log(w)", DATA, method="ml", context=context)
    with pytest.warns(UserWarning, match="'bend'"):
        fit.save(path)
    with pytest.raises(gpreg.FormulaError, match=r"context=\{'bend': ...\}"):
        gpreg.load(path)
    with pytest.raises(gpreg.StorageError, match="the same bend"):
        gpreg.load(path, {"bend": np.sqrt})
    assert_same(gpreg.load(path, {"bend": np.square, "log": np.exp}), fit)


def test_later_changes_to_the_priors_dict_are_not_saved(reloaded):
    priors = {"sigma": 0.5}
    fit = gpreg.fit("y ~ x", DATA, priors=priors, method="map")
    priors["x"] = 2.0
    assert_same(reloaded(fit), fit)


@pytest.fixture
def saved(path):
    gpreg.fit("y ~ z + gp(x)", DATA, **QUICK).save(path)
    return path


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for each, content in members.items():
            archive.writestr(each, content)


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("call", ["open({!r}, 'w')", "np.save({!r}, z)", "z.tofile({!r})"])
def test_a_formula_in_a_file_runs_no_code(call, saved):
    def change(text):
        document = json.loads(text)
        term = call.format(str(saved.with_name("made")))
        document["model"]["formula"]["text"] = f"y ~ {term} + gp(x)"
        return json.dumps(document)

    rewrite(saved, "gpreg.json", change)
    with pytest.raises(gpreg.StorageError, match="no function"):
        gpreg.load(saved)
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gpreg.json", '{"format": 99}', "newer gpreg"),
        ("gpreg.json", '{"format": 1}', "has no '(model|fit)'"),
        ("gpreg.json", "[", "damaged"),
        ("arrays/fit/chains/draws.npy", as_npy(np.array([{}])), "allow_pickle"),
        ("arrays/fit/latent/parameters.npy", as_npy(np.ones((2, 2))), "shape"),
    ],
    ids=["newer", "empty", "not JSON", "pickled", "misshapen"],
)
def test_altered_files_are_refused(name, content, message, saved):
    rewrite(saved, name, lambda _: content)
    with pytest.raises(gpreg.StorageError, match=message):
        gpreg.load(saved)


def test_truncated_and_foreign_files_are_refused(saved):
    whole = saved.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.rindex(b"\x93NUMPY") + 130] ^= 1
    np.savez(other := io.BytesIO(), x=COUNT)
    damaged = dict.fromkeys([whole[: len(whole) // 2], whole[:-5], bytes(flipped)], "damaged")
    foreign = dict.fromkeys([b"", b"x,y\n", pickle.dumps([1]), other.getvalue()], "not a fit")
    for content, message in (damaged | foreign).items():
        saved.write_bytes(content)
        with pytest.raises(gpreg.StorageError, match=message):
            gpreg.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full(*arguments, **options):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "save", full)
    with pytest.raises(OSError, match="No space"):
        gpreg.fit("y ~ x", DATA, method="ml").save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


EXPECTED = json.loads((FIXTURES / "format1.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["fits"])
def test_format_1_still_opens(name):
    """These files stand for those that users hold, so they are never written again."""
    fit, expected = gpreg.load(FIXTURES / f"format1-{name}.gpreg"), EXPECTED["fits"][name]
    assert fit.params.to_dict() == pytest.approx(expected["params"], rel=1e-9)
    assert_allclose(fit.conf_int(), expected["intervals"], rtol=1e-6)
    assert_allclose(predictions(fit, EXPECTED["new"]), expected["predictions"], 1e-4, 1e-6)
    assert expected["solver"] in str(fit.summary(full=True))
