"""Saved fits with shapes or a coefficient surface. `load` finds their knots and grids again."""

import json

import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES


@pytest.mark.parametrize("name", ["shapes", "surface"])
def test_it_predicts_as_it_did(name):
    expected = json.loads((FIXTURES / f"format3-{name}.json").read_text())
    prediction = gpreg.load(FIXTURES / f"format3-{name}.gpreg").get_prediction(expected["new"])
    assert_allclose(prediction.summary_frame(), expected["predictions"], 1e-4, 1e-6)
