"""Format-1 files whose formulas would mean something else if they were typed today."""

import json

import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES

EXPECTED = json.loads((FIXTURES / "format1-formula.json").read_text())
CONTEXT = {"big": lambda x: x > 3}


@pytest.mark.filterwarnings("ignore:A saved fit holds no code")
@pytest.mark.parametrize("name", EXPECTED["fits"])
def test_old_formulas_keep_their_names_and_predictions(name, tmp_path):
    fit = gpreg.load(FIXTURES / f"format1-formula-{name}.gpreg", context=CONTEXT)
    fit.save(tmp_path / "again.gpreg")
    expected = EXPECTED["fits"][name]
    for each in (fit, gpreg.load(tmp_path / "again.gpreg", context=CONTEXT)):
        assert each.params.to_dict() == pytest.approx(expected["params"], rel=1e-9)
        found = each.get_prediction(EXPECTED["new"]).summary_frame()
        assert_allclose(found, expected["predictions"], 1e-4, 1e-6)
