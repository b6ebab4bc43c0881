"""Fits saved in format 2. They stand for those that users hold, so they are never written again.

`load` chooses a default covariate model's form again from the saved data, and the saved draws mean
nothing under any other form. In "gaps" the covariates have two modes, counts and a lump at zero.
"""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES

EXPECTED = json.loads((FIXTURES / "format2.json").read_text())
NEW = pd.DataFrame(EXPECTED["new"]).astype(dict.fromkeys("vcu", float))


@pytest.mark.parametrize("name", EXPECTED["fits"])
def test_it_predicts_as_it_did_even_when_saved_again(name, tmp_path):
    old, expected = gpreg.load(FIXTURES / f"format2-{name}.gpreg"), EXPECTED["fits"][name]
    old.save(tmp_path / "again.gpreg")
    for fit in (old, gpreg.load(tmp_path / "again.gpreg")):
        assert fit.params.to_dict() == pytest.approx(expected["params"], rel=1e-9)
        predictions = fit.get_prediction(NEW).summary_frame()
        assert_allclose(predictions, expected["predictions"], 1e-4, 1e-6, equal_nan=False)


def test_the_skewed_input_has_an_interpolation_basis():
    fit = gpreg.load(FIXTURES / "format2-interpolation.gpreg")
    assert [basis.kind for basis in fit.posterior.fit.plan.bases] == ["interpolation"]
