"""Factors with many levels, whose columns are mostly zeros."""

import numpy as np
import pandas as pd
import pytest

import gpreg
from gpreg import _memory
from gpreg.solvers.conditional import Conditional


def crossed(rows, first, second):
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(first, size=rows), rng.integers(second, size=rows), rng.normal(size=rows)
    eta = x + rng.normal(size=first)[a] + rng.normal(0, 0.7, second)[b]
    y, event = eta + rng.normal(size=rows), eta > rng.logistic(size=rows)
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": y, "event": event})


@pytest.mark.parametrize("left", ["y", "binary(event)"])
def test_sparse_gradients_lead_to_the_same_optimum(left, monkeypatch):
    formula, data = f"{left} ~ x + (1 | a) + (1 | b)", crossed(900, 200, 110)
    sparse = gpreg.fit(formula, data, method="reml", solver="blocks")
    plan = sparse.posterior.fit.plan
    assert plan.is_sparse and plan.structure
    freedom = sparse.posterior.edf()
    monkeypatch.setattr(Conditional, "_block_terms", property(lambda self: self._site_terms))
    plain = gpreg.fit(formula, data, method="reml", solver="blocks")
    pd.testing.assert_series_equal(sparse.params, plain.params, rtol=1e-7)
    assert freedom == pytest.approx(plain.posterior.edf(), rel=1e-7)


@pytest.mark.parametrize("left", ["y", "binary(event)"])
def test_very_large_crossed_effects_beside_a_rough_curve_are_sent_to_mcmc(left):
    formula = f"{left} ~ gp(x, kernel='matern12') + (1 | a) + (1 | b)"
    with pytest.raises(gpreg.DataError, match="method='mcmc'"):
        gpreg.fit(formula, crossed(100_000, 10_000, 8000), method="reml")


def test_a_factor_too_wide_for_memory_is_refused_before_its_columns_are_made(monkeypatch):
    monkeypatch.setattr(_memory, "machine_bytes", lambda: 1e7)
    with pytest.raises(gpreg.DataError, match=r"200 levels of C\(a\).*random effect"):
        gpreg.fit("y ~ C(a)", crossed(5000, 200, 2))
