"""Fits saved in format 3 keep their predictions, and keep them when they are saved again."""

import json

import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES


def cases():
    """A JSON file has new rows, and the predictions of the fit of its own name or of several."""
    rtols = {"shapes": 1e-4, "surface": 1e-4, "predictors": 1e-4, "responses": 1e-3}
    for stem, rtol in rtols.items():
        expected = json.loads((FIXTURES / f"format3-{stem}.json").read_text())
        for name, predictions in (expected.get("fits") or {stem: expected["predictions"]}).items():
            yield pytest.param(name, expected["new"], predictions, rtol, id=name)


@pytest.mark.parametrize(("name", "new", "predictions", "rtol"), list(cases()))
def test_it_predicts_as_it_did_even_when_saved_again(name, new, predictions, rtol, tmp_path):
    old = gpreg.load(FIXTURES / f"format3-{name}.gpreg")
    old.save(tmp_path / "again.gpreg")
    for fit in (old, gpreg.load(tmp_path / "again.gpreg")):
        found = fit.get_prediction(new).summary_frame()
        assert_allclose(found, predictions, rtol, 1e-6, equal_nan=False)
