"""Saved fits of responses with a mass at zero or several predictors keep their predictions."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES

EXPECTED = json.loads((FIXTURES / "format3-responses.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["fits"])
def test_it_predicts_as_it_did(name):
    fit = gpreg.load(FIXTURES / f"format3-{name}.gpreg")
    found = fit.get_prediction(pd.DataFrame(EXPECTED["new"])).summary_frame()
    assert_allclose(found, EXPECTED["fits"][name], 1e-3, 1e-6, equal_nan=False)
