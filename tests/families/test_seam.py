"""Outside gpreg/families, no code asks which family it has."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpreg
from gpreg import families
from tests.test_imports import FILES, imports

OUTSIDE = [name for name in FILES if not name.startswith("gpreg.families")]
IDENTITY = re.compile(r"(.*\.)?family(\.name|\.__class__)?|type\(.*family\)")


def questions(source):
    """The comparisons, matches and look-ups that turn on a family's class or name."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Compare(left, _, others):
                parts = [left, *others]
            case ast.Match(part) | ast.Subscript(_, part):
                parts = [part]
            case ast.Call(ast.Attribute(_, "get") | ast.Name("isinstance" | "issubclass"), parts):
                parts = parts[:1]
            case _:
                continue
        if any(IDENTITY.fullmatch(ast.unparse(part)) for part in parts):
            yield ast.unparse(node)


def test_no_code_looks_at_a_familys_name_or_class():
    for fault in ("y.family.name == 'gamma'", "TABLE[family.name]", "isinstance(p.family, A)"):
        assert list(questions(fault)) == [fault]
    assert [each for name in OUTSIDE for each in questions(FILES[name].read_text("utf-8"))] == []
    inner = {each for name in OUTSIDE for each in imports(name)} - set(OUTSIDE)
    assert {each for each in inner if each.startswith("gpreg.families.")} == set()


@pytest.mark.parametrize("name", ["gaussian", *families.WRAPPERS])
def test_a_family_behaves_the_same_under_another_name(name, monkeypatch, tmp_path):
    original = families.FAMILIES[name]
    twin = type("Twin", (original,), {"name": "twin"})
    for registry in (families.FAMILIES, families.WRAPPERS):
        monkeypatch.setitem(registry, "twin", twin)
    rng = np.random.default_rng(0)
    y = rng.integers(2 + original.per_level, size=40) if original.discrete else rng.random(40)
    data = pd.DataFrame({"x": rng.normal(size=40), "y": y, "w": rng.integers(1, 3, 40)})

    def outputs(wrapper):
        extras = ", y" if original.censored else ", 3" * len(original.extras)
        extras = ", w > 1" if original.timed else extras
        left = f"{wrapper}(y{extras})".removeprefix("gaussian")
        fit = gpreg.fit(f"{left} ~ 0 + x", data, method="map", weights="w")
        fit.save(tmp_path / f"{wrapper}.gpreg")
        fit = gpreg.load(tmp_path / f"{wrapper}.gpreg")
        table = fit.get_prediction(data[:5]).summary_frame()
        return fit.params, table, fit.score(data), fit.sample_predictive(seed=1, size=2)

    for found, expected in zip(outputs("twin"), outputs(name), strict=True):
        assert_array_equal(found, expected)
