"""Saved fits that have been altered: each is refused by `load`, quickly and with the reason."""

import copy
import io
import json
import struct
import tracemalloc
import zipfile
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest

import gpreg
from gpreg.results import Results
from gpreg.storage import archive
from tests.storage.test_storage import CONSTANTS, DATA, FIXTURES, QUICK, as_npy, rewrite

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
DRAWS = "arrays/fit/chains/draws.npy"
FITS = {
    "basis": ("y ~ z + gp(x)", {"solver": "basis"}),
    "gaps": ("ordinal(o) ~ mi(f) + gp(gappy)", {"solver": "dense"}),
    "blocks": ("y ~ gp(x) + (1 + z | id)", {"solver": "blocks", "method": "reml"}),
    "markov": ("y ~ gp(x, kernel='matern32')", {"solver": "state_space", "method": "ml"}),
    "penalised": ("y ~ gp(x, z, w, penalty='lasso')", {}),
    "selection": ("y ~ spike_slab(cols('c_*'), structure=g)", {"context": CONSTANTS}),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("fits"), DATA.assign(f=DATA.f.mask(DATA.x > 2.6))
    for name, (formula, options) in FITS.items():
        gpreg.fit(formula, data, **options, **QUICK).save(folder / name)
    return {name: folder / name for name in FITS} | {"vecchia": FIXTURES / "format1-vecchia.gpreg"}


@pytest.fixture
def saved(files, tmp_path):
    (path := tmp_path / "fit.gpreg").write_bytes(files["basis"].read_bytes())
    return path


def assert_refused(path, message):
    """Without first taking what the file asks for."""
    tracemalloc.start()
    try:
        with pytest.raises(gpreg.StorageError, match=message):
            gpreg.load(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def altered(record, place, value, path):
    """Write the record with one field replaced, by `value` or by that function of it."""
    record = copy.deepcopy(record)
    holder = reduce(getitem, place[:-1], record)
    holder[place[-1]] = value(holder[place[-1]]) if callable(value) else value
    arrays = {}
    document = json.dumps(archive._flatten(record, "arrays", arrays))
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("gpreg.json", document)
        for name, array in arrays.items():
            file.writestr(name, as_npy(array))
    return path


@pytest.mark.parametrize("name", ["gpreg.json", DRAWS])
@pytest.mark.parametrize("honest", [True, False], ids=["stated", "understated"])
def test_a_member_that_expands_hugely(name, honest, saved):
    with zipfile.ZipFile(saved) as file:
        members = {each: file.read(each) for each in file.namelist()}
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as file:
        for each, content in members.items():
            file.writestr(each, content + b" " * 60_000_000 * (each == name))
        if not honest:
            file.getinfo(name).file_size = len(members[name])
    assert_refused(saved, "expands to more than" if honest else "damaged")


def test_a_member_that_is_named_many_times(saved):
    rewrite(saved, DRAWS, lambda _: as_npy(np.zeros(4000)))
    more = {"more": [{"npy": DRAWS}] * 1000}
    with zipfile.ZipFile(saved) as file:
        members = {each: file.read(each) for each in file.namelist()}
    members["gpreg.json"] = json.dumps(json.loads(members["gpreg.json"]) | more)
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as file:
        for each, content in members.items():
            file.writestr(each, content)
    assert_refused(saved, "expands to more than")


@pytest.mark.parametrize(
    ("descr", "shape"),
    [("<f8", (10**6, 10**6, 5)), ("<f8", (10**13, 0, 5)), ("|V0", (10**7,)), ("<f8", (-1, 10, 5))],
)
def test_an_array_that_claims_more_than_it_holds(descr, shape, saved):
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    rewrite(saved, DRAWS, lambda _: buffer.getvalue())
    assert_refused(saved, "that it claims")


def test_an_unreadable_header(saved):
    rewrite(saved, DRAWS, lambda old: old[:8] + struct.pack("<H", 5) + b"{'''\n")
    assert_refused(saved, "damaged")


@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_nesting(depth, saved):
    rewrite(
        saved, "gpreg.json", lambda old: old[:-1] + b', "x": ' + b"[" * depth + b"]" * depth + b"}"
    )
    assert_refused(saved, "nested|recursion")


def test_a_file_too_large_for_the_machine(saved, monkeypatch):
    monkeypatch.setattr(archive, "machine_bytes", lambda: 10_000)
    assert_refused(saved, "of memory")


def fields(value, place=()):
    """The places of a record's fields, and of the first item of each list."""
    if place:
        yield place, value
    keys = (
        value if isinstance(value, dict) else range(len(value))[:1] if type(value) is list else ()
    )
    for key in keys:
        yield from fields(value[key], (*place, key))


def spoilt(value):
    """Replacements that no fit could hold."""
    if isinstance(value, np.ndarray):
        yield from (None, value[None], value.astype(complex), value.astype(str))
        if value.size:
            yield value[:0]
        if value.size and value.dtype.kind == "f":
            yield np.full_like(value, -np.inf)
    elif isinstance(value, dict | list):
        yield from ("text", 3)
    else:
        yield {"a": 1}
        if type(value) is float:
            yield from (np.nan, "1.0")
        if type(value) is int:
            yield from (0.5, "1")
        if type(value) is bool:
            yield "no"


# A label can be any value, and a missing diagnostic or score is NaN.
FREE = {"names", "constants", "scores", "imputed_rhat"}


@pytest.mark.parametrize("name", [*FITS, "vecchia"])
def test_any_field_of_the_wrong_type_or_shape(name, files, tmp_path):
    record, accepted = archive.read(files[name]), []
    assert gpreg.load(altered(record, ["fit", "notes"], [], tmp_path / "fit.gpreg"))
    for place, value in fields(record):
        shared = place[0] == "model" and place[1:2] != ("sparse",) and place[2:3] != ("terms",)
        if FREE & set(place) or place[-2:] == ("values", 0) or (shared and name != "gaps"):
            continue
        for other in spoilt(value):
            try:
                gpreg.load(altered(record, place, other, tmp_path / "fit.gpreg"))
            except gpreg.StorageError:
                continue
            accepted.append((place, other))
    assert not accepted


def with_entry(index, value):
    def change(array):
        array = array.copy()
        array[index] = value
        return array

    return change


TERMS = "model.formula.terms.options"
HUGE_RANGE = {"kind": "range", "names": ["f"], "range": [0, 10**9, 1]}


@pytest.mark.parametrize(
    ("name", "field", "value", "message"),
    [
        ("basis", "format", 0, "format"),
        ("basis", "fit.method", "gibbs", "fit.method must be one of 'mcmc'"),
        ("basis", "fit.method", "ml", "does not suit its method"),
        ("basis", "model.solver", "quick", "model.solver"),
        ("basis", "model.data.index.range", [0, 10**12, 1], "Length"),
        ("basis", "fit.plan.tolerance", -1.0, "fit.plan.tolerance"),
        ("basis", "fit.plan.nugget", np.inf, "fit.plan.nugget"),
        ("basis", "fit.plan.bases", [], "each of the model's processes once"),
        ("basis", "fit.plan.bases", lambda old: 2 * old, "each of the model's processes once"),
        ("basis", "fit.plan.bases.0.sizes", [10**6], "more than 4 GB"),
        ("basis", "fit.plan.bases.0.sizes", [10**30], "sizes"),
        ("basis", "fit.plan.bases.0.upper", np.zeros(1), "basis of gp"),
        ("basis", "fit.chains.thin", 0, "fit.chains.thin"),
        ("basis", "fit.chains.draws", with_entry((0, 3, 1), np.nan), "z cannot take"),
        ("basis", "fit.chains.draws", with_entry((0, 3, -1), 0), "sigma cannot take"),
        ("basis", "fit.latent.parameters", with_entry((3, 2), np.inf), "lengthscale cannot"),
        ("basis", "fit.latent.basis", with_entry((3, 0), np.nan), "fit.latent.basis"),
        ("basis", "fit.latent.weights", with_entry(0, 0), "fit.latent.weights"),
        ("gaps", "model.data.others.0", HUGE_RANGE, "kind must be"),
        ("gaps", "model.data.others.0.levels.dtype", "U100000000", "type of label"),
        ("gaps", "fit.chains.imputed", lambda old: old + 0.5, "imputed value that 'f'"),
        ("gaps", "fit.latent.imputations", None, "imputations"),
        ("gaps", "fit.latent.sites.inputs", None, "inputs"),
        ("gaps", "fit.latent.sites.of_rows", with_entry(0, 5), "distinct inputs"),
        ("blocks", "fit.method", "ml", "not that of its optimum"),
        ("blocks", "fit.optimum.values", with_entry(-2, 1.5), "cor cannot take"),
        ("blocks", "fit.optimum.theta_covariance", np.negative, "negative variance"),
        ("blocks", "fit.latent.spread", None, "spread"),
        ("blocks", "fit.latent.sites.root", None, "root"),
        ("blocks", "fit.plan.structure.key", "gp(x)", "does not suit"),
        ("markov", "fit.plan.structure.order", 3, "does not suit"),
        ("vecchia", "fit.plan.structure.cells", 10**12, "cells"),
        ("penalised", "model.sparse.path.chosen", -1, "chosen"),
        ("selection", "fit.drawn.inclusion", with_entry(0, 2), "probabilities"),
        ("selection", "fit.latent.slopes.columns", lambda old: old + 99, "indices"),
        ("selection", f"{TERMS}.response.options.link", "log", "link='log'"),
        ("selection", f"{TERMS}.response.options.family.family", "cauchy", "cauchy"),
        ("selection", f"{TERMS}.terms.each.0.options.kernel", "rq", "no kernel 'rq'"),
        ("selection", f"{TERMS}.terms.each.0.options.expected", -1, "above 0"),
    ],
)
def test_a_field_out_of_range(name, field, value, message, files, tmp_path):
    record = archive.read(files[name])
    record["model"]["data"]["index"] = HUGE_RANGE | {"range": [0, len(DATA), 1]}
    place = [int(key) if key.isdigit() else key for key in field.split(".")]
    assert_refused(altered(record, place, value, tmp_path / "fit.gpreg"), message)


def test_save_writes_nothing_that_load_would_refuse(files, tmp_path):
    posterior = gpreg.load(files["basis"]).posterior
    with pytest.raises(gpreg.StorageError, match=r"not saved.*cannot take"):
        Results(replace(posterior, draws=-posterior.draws)).save(tmp_path / "fit.gpreg")
    deep = reduce(lambda inner, _: (inner,), range(100), 1)
    fit = gpreg.fit("y ~ x", DATA.rename_axis([deep]), method="ml")
    with pytest.raises(gpreg.StorageError, match=r"not saved.*nested"):
        fit.save(tmp_path / "fit.gpreg")
    assert not list(tmp_path.iterdir())


def test_labels_that_compress_past_the_limit_are_saved_uncompressed(tmp_path):
    fit = gpreg.fit("y ~ x", DATA.set_axis(pd.Index(["a" * 600_000] * len(DATA))), method="ml")
    fit.save(tmp_path / "fit.gpreg")
    assert gpreg.load(tmp_path / "fit.gpreg").fittedvalues.index.equals(fit.fittedvalues.index)
