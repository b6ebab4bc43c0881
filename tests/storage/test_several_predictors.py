"""Saved fits with a curve for the noise and a missing covariate, and with coupled predictors."""

import json

import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES

EXPECTED = json.loads((FIXTURES / "predictors.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["fits"])
def test_it_predicts_as_it_did_even_when_saved_again(name, tmp_path):
    old = gpreg.load(FIXTURES / f"format3-{name}.gpreg")
    old.save(tmp_path / "again.gpreg")
    for fit in (old, gpreg.load(tmp_path / "again.gpreg")):
        predictions = fit.get_prediction(EXPECTED["new"]).summary_frame()
        assert_allclose(predictions, EXPECTED["fits"][name], 1e-4, 1e-6, equal_nan=False)
