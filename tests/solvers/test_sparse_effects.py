"""The optimisers' structure for large crossed and nested random effects, against other solvers."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.starts import first_demand
from gpreg.solvers.structures.sparse import effects, panels
from gpreg.solvers.structures.sparse.effects import SparseEffects
from tests import FIXTURES

SLOPES = "x + (1 + x | a) + (1 + x | near) + (1 | region)"


def network(rows=700, first=150, second=90):
    """`b` is crossed with `a` at random, `near` only locally, and `near` nests in `region`."""
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(first, size=rows), rng.integers(second, size=rows), rng.normal(size=rows)
    near = a * second // first + rng.integers(4, size=rows)
    own, other, local, slope = rng.normal(0, 0.7, (4, first))
    eta = x * (1 + slope[a] / 2) + own[a] + other[b] + local[near]
    columns = {"a": a, "b": b, "near": near, "region": near // 10, "x": x}
    return pd.DataFrame(columns).assign(
        y=eta + np.sin(2 * x) + rng.normal(size=rows),
        event=eta > rng.logistic(size=rows),
        count=rng.poisson(np.exp(eta / 2)),
    )


@pytest.fixture(params=["dense factor", "panels", "iteration"])
def way(request, monkeypatch):
    """Small data are then treated as large ones would be."""
    monkeypatch.setattr(SparseEffects, "operations", lambda self, columns: 0.0)
    if request.param == "panels":
        monkeypatch.setattr(panels, "NARROWEST", 8)
        monkeypatch.setattr(panels, "CALLS", 0)
    if request.param == "iteration":
        monkeypatch.setattr(effects, "AFFORDABLE", 0)
        monkeypatch.setattr(effects, "STEPS", 0)
    return request.param


@pytest.mark.parametrize("left", ["y", "binary(event)"])
def test_the_likelihood_and_its_gradient_are_those_of_blocks(left, way):
    problem = gpreg.Model(f"{left} ~ {SLOPES}", network())._problem
    plan = replace(problem.planner(1e-7), solver="blocks").plan(first_demand(problem))
    structure = SparseEffects(problem.processes, batches=8)
    assert way == "iteration" or (len(structure._panels.widths) > 2) == (way == "panels")
    theta = problem.space.start + np.random.default_rng(1).normal(0, 0.3, problem.space.free.size)
    exact = marginal_for(problem, plan, integrate=True)
    sparse = marginal_for(problem, replace(plan, bases=(), structure=structure), integrate=True)
    assert abs(sparse(theta) - exact(theta)) < 1e-6 + 3 * sparse.error
    assert (0 < sparse.error < 0.1) if way == "iteration" else sparse.error == 0
    found, expected = sparse.gradient()[0], exact.gradient()[0]
    assert np.linalg.norm(found - expected) < (0.01 if sparse.error else 1e-5) * np.linalg.norm(
        expected
    )


@pytest.mark.parametrize(
    ("formula", "method"),
    [("y ~ gp(x) + (1 | a) + (1 | near)", "reml"), ("poisson(count) ~ (1 | a) + (1 | b)", "ml")],
)
def test_a_fit_reports_what_an_exact_one_does(formula, method, way, tmp_path):
    data = network()
    new = data.head(30).assign(b=np.arange(30) * 4, near=np.arange(30) * 4)  # some are unseen
    fit = gpreg.fit(formula, data, method=method)
    exact = gpreg.fit(formula, data, method=method, solver="blocks")
    assert "sparse effects" in fit.posterior.solver
    assert ("standard error is" in str(fit.summary())) == (way == "iteration")
    assert fit.llf == pytest.approx(exact.llf, abs=0.1 if way == "iteration" else 3e-3)
    assert ((fit.params - exact.params).abs() < 0.07 * exact.bse).all()
    assert_allclose(fit.bse, exact.bse, rtol=0.03)
    assert fit.posterior.edf() == pytest.approx(exact.posterior.edf(), rel=0.01)
    found, expected = (each.get_prediction(new).summary_frame() for each in (fit, exact))
    assert (np.abs(found["mean"] - expected["mean"]) < 0.02 * expected.mean_se).all()
    assert_allclose(found.mean_se, expected.mean_se, rtol=0.05 if way == "iteration" else 3e-3)
    assert_allclose(fit.ranef().se, exact.ranef().se, rtol=0.05 if way == "iteration" else 3e-3)
    fit.save(tmp_path / "fit.gpreg")
    for again in (gpreg.load(tmp_path / "fit.gpreg"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(again.get_prediction(new).summary_frame(), found, rtol=1e-6)


def test_joint_draws_and_further_rows_agree_with_an_exact_fit(way):
    data, formula = network(), "y ~ x + (1 + x | a) + (1 | near)"
    new = pd.DataFrame({"a": [3, 3, 140, 999, 999], "near": [2, 80, 80, 2, 999], "x": np.arange(5)})
    fits = [gpreg.fit(formula, data, method="ml", solver=each) for each in ("auto", "blocks")]
    found, expected = (np.cov(each.sample_mean(new, size=1500, seed=0).T) for each in fits)
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert np.abs((found - expected) / scale).max() < 0.15
    updated = [each.condition(new.assign(y=3.0)) for each in fits]
    assert "sparse effects" in updated[0].posterior.solver
    assert_allclose(*(each.predict(new) for each in updated), atol=0.01)


@pytest.mark.parametrize("formula", ["quiet ~ 1", "y ~ 0"])
def test_iteration_copes_with_next_to_no_noise_and_with_no_coefficients(formula, monkeypatch):
    data, formula = network(), f"{formula} + (1 | a) + (1 | b)"
    data["quiet"] = np.sin(data.a) + np.cos(7 * data.b) + 1e-4 * data.x
    exact = gpreg.fit(formula, data, method="reml", solver="blocks")
    monkeypatch.setattr(SparseEffects, "operations", lambda self, columns: 0.0)
    monkeypatch.setattr(SparseEffects, "_panels", None)
    fit = gpreg.fit(formula, data, method="reml")
    assert "by iteration" in fit.posterior.solver
    assert ((fit.params - exact.params).abs() < 0.07 * exact.bse).all()


def test_thousands_of_levels_are_fitted_by_iteration():
    data = network(20_000, 4000, 3000)
    fit = gpreg.fit("y ~ x + (1 | a) + (1 | b)", data, method="reml")
    assert "by iteration" in fit.posterior.solver and not fit.posterior.trouble()
    assert fit.params["(1 | b).sd"] == pytest.approx(0.7, abs=3 * fit.bse["(1 | b).sd"])


def test_a_sampler_never_gets_it(way):
    problem = gpreg.Model("y ~ (1 | a) + (1 | b)", network())._problem
    assert "sparse effects" not in str(problem.planner(1e-3).plan(first_demand(problem)))


def test_a_fit_saved_in_format_4_predicts_as_it_did():
    fit = gpreg.load(FIXTURES / "format4-sparse-effects.gpreg")
    frame = fit.get_prediction(
        {"a": [1, 5, 999], "b": [2, 999, 7], "x": [0, 1, -1]}
    ).summary_frame()
    expected = [[0.550172, 0.606811], [1.59923, 0.91586], [-1.598108, 1.207584]]
    assert "sparse effects" in fit.posterior.solver
    assert_allclose(frame[["mean", "mean_se"]], expected, atol=2e-6)
