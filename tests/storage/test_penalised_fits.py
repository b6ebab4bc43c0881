"""Saved penalised fits keep their predictions, and just the intervals that they had."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES

EXPECTED = json.loads((FIXTURES / "penalised.json").read_text())
NEW = pd.DataFrame(EXPECTED["new"])


@pytest.mark.parametrize("name", EXPECTED["fits"])
def test_it_predicts_as_it_did_even_when_saved_again(name, tmp_path):
    old, expected = gpreg.load(FIXTURES / f"{name}.gpreg"), EXPECTED["fits"][name]
    old.save(tmp_path / "again.gpreg")
    for fit in (old, gpreg.load(tmp_path / "again.gpreg")):
        given = fit.get_prediction(NEW).summary_frame().dropna(axis=1)
        pd.testing.assert_frame_equal(given, pd.DataFrame(expected["predictions"]), rtol=1e-4)
        assert_allclose(fit.condition(NEW).predict(NEW), expected["conditioned"], 1e-4)
