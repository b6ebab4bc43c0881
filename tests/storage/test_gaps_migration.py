"""Saved fits with imputed covariates. In format 1 the default model was a normal regression."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES

EXPECTED = json.loads((FIXTURES / "format1-gaps.json").read_text())
NEW = pd.DataFrame(EXPECTED["new"]).astype(dict.fromkeys("xvw", float))


@pytest.mark.parametrize("name", EXPECTED["fits"])
def test_it_predicts_as_it_did_even_when_saved_again(name, tmp_path):
    old, expected = gpreg.load(FIXTURES / f"format1-gaps-{name}.gpreg"), EXPECTED["fits"][name]
    old.save(tmp_path / "again.gpreg")
    for fit in (old, gpreg.load(tmp_path / "again.gpreg")):
        assert fit.params.to_dict() == pytest.approx(expected["params"], rel=1e-9)
        assert_allclose(fit.predict(NEW), expected["new"], 1e-6)
        assert_allclose(np.asarray(fit.fittedvalues)[:6], expected["fitted"], 1e-6)


@pytest.mark.parametrize(("version", "confined"), [(3, False), (4, True)])
def test_uneven_values_are_imputed_as_they_were_in_the_fit(version, confined, tmp_path):
    stem = FIXTURES / f"format{version}-uneven"
    fit, expected = gpreg.load(f"{stem}.gpreg"), json.loads(stem.with_suffix(".json").read_text())
    fit.save(tmp_path / "again.gpreg")
    fit = gpreg.load(tmp_path / "again.gpreg")
    assert ("one of the 4 values seen" in str(fit.summary(full=True))) == confined
    found = fit.get_prediction(expected["new"]).summary_frame()
    assert_allclose(found, expected["predictions"], 1e-4)
