"""The basis that follows the data, against the dense solver on inputs that are awkwardly placed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpreg
from gpreg.marginal.likelihood import marginal_for
from gpreg.optimise import maximum
from gpreg.problem.prior_draws import draw_responses
from gpreg.solvers.bases import interpolation
from gpreg.solvers.demand import Demand

ROWS, TOLERANCE = 160, 1e-4
LAYOUTS = {
    "even": lambda rng: rng.uniform(0, 10, ROWS),
    "skewed": lambda rng: rng.lognormal(0, 1.6, ROWS),
    "far": lambda rng: np.r_[99999, rng.uniform(0, 6, ROWS - 1)],
    "clusters": lambda rng: rng.uniform(0, 3, ROWS) + 500 * rng.integers(3, size=ROWS),
    "tied": lambda rng: rng.poisson(12, ROWS) / 2,
}
TERMS = [
    "gp(a)",
    "gp(a, b)",
    "gp(a, by=z)",
    "gp(a, by=g)",
    "gp(a, kernel='periodic', period=2.7)",
]


@pytest.fixture(autouse=True)
def preferred(monkeypatch):
    monkeypatch.setattr(interpolation, "OVERHEAD", -1e30)
    monkeypatch.setattr(maximum, "BASIS_TOLERANCE", TOLERANCE)


def example(layout, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": LAYOUTS[layout](rng), "b": rng.uniform(0, 2, ROWS)})
    data["z"], data["g"] = rng.normal(size=ROWS), rng.choice(["p", "q"], ROWS)
    return data.assign(y=np.sin(data.a) + rng.normal(0, 0.3, ROWS))


def marginals(formula, data, headroom=3):
    """By interpolation and by a dense matrix, with θ for length-scales and sds of 1."""
    found = []
    for solver in ("basis", "dense"):
        problem = gpreg.Model(formula, data, solver=solver)._problem
        values = problem.space.values(problem.space.start)
        values[np.isin(problem.kinds, ["lengthscale", "sd"])], values[-1] = 1, 0.3
        plan = problem.planner(TOLERANCE).plan(Demand(values, 10 * ROWS, headroom))
        found.append(marginal_for(problem, plan, integrate=True))
    assert {each.kind for each in found[0].plan.bases} == {"interpolation"}
    return *found, problem.space.theta(values), problem.kinds[problem.space.free] == "lengthscale"


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_likelihood_and_gradient_at_every_scale(layout, term):
    data, rng = example(layout), np.random.default_rng(1)
    _, dense, theta, scales = marginals(f"y ~ {term}", data)
    problem, askew = dense.problem, rng.uniform(0, 0.3, theta.size)
    for factor in (0.4, 1, 5, 300):
        at = theta + scales * np.log(factor) + askew
        # The Kullback-Leibler error is below the tolerance. So for data from the model at this θ,
        # the errors go as its square root.
        data["y"] = draw_responses(problem, problem.space.values(at[None]), rng)[0]
        own, dense = marginals(f"y ~ {term}", data)[:2]
        assert own(at) == pytest.approx(dense(at), abs=5 * np.sqrt(TOLERANCE))
        assert not own.solver.too_small
        assert_allclose(own.gradient()[0], dense.gradient()[0], atol=0.15, rtol=0.01)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_size_is_near_the_least_possible(layout):
    data = example(layout)
    own, _, theta, _ = marginals("y ~ gp(a)", data)
    own(theta)
    a = data.a.to_numpy()
    tail = np.linalg.eigvalsh(np.exp(-np.square(a[:, None] - a) / 2)).cumsum() / 0.3**2
    assert own.solver.expansions[0].count <= 1.3 * np.sum(tail > TOLERANCE) + 2


def test_a_scale_beyond_its_reach_is_reported():
    own, _, theta, scales = marginals("y ~ gp(a)", example("even"), headroom=1)
    own(theta - 2 * scales)
    assert own.demand().too_small == ["gp(a)"]


def test_a_period_that_is_learned_gets_another_basis():
    options = {"solver": "basis", "priors": {"gp(a).period": stats.lognorm(0.2, scale=2.7)}}
    problem = gpreg.Model(f"y ~ {TERMS[-1]}", example("even"), **options)._problem
    demand = Demand(problem.space.values(problem.space.start), ROWS)
    assert problem.planner(TOLERANCE).plan(demand).bases[0].kind == "chebyshev"


def fits(term, layout, **options):
    data, priors = example(layout), {"sigma": 0.3}
    for name in (each.name for each in gpreg.Model(f"y ~ {term}", data)._problem.parameters):
        priors |= {name: 1.0} if "lengthscale" in name or name.endswith(".sd") else {}
    own, dense = (
        gpreg.fit(f"y ~ {term}", data, priors=priors, solver=solver, **settings)
        for solver, settings in (("basis", options), ("dense", {"method": "map"}))
    )
    assert {each.kind for each in own.posterior.fit.plan.bases} == {"interpolation"}
    new = example(layout, seed=1)
    new.loc[:79, "a"] = np.linspace(-5, min(1.2 * data.a.max(), 60), 80)
    return own, dense, new


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("layout", ["skewed", "clusters", "tied"])
def test_predictions_at_between_and_beyond_the_data(layout, term, tmp_path):
    own, dense, new = fits(term, layout, method="map")
    found, right = (each.get_prediction(new).summary_frame() for each in (own, dense))
    assert_allclose((found["mean"] - right["mean"]) / right["mean_se"], 0, atol=0.1)
    assert_allclose(found["mean_se"], right["mean_se"], rtol=0.02)
    own.save(tmp_path / "fit.gpreg")
    assert_allclose(gpreg.load(tmp_path / "fit.gpreg").predict(new), found["mean"], atol=1e-6)


@pytest.mark.parametrize("layout", ["skewed", "tied"])
def test_draws_and_slopes_cross_from_the_basis_to_extrapolation_smoothly(layout):
    own, dense, new = fits("gp(a)", layout, method="mcmc", seed=1, n_jobs=1)
    fit = own.posterior.fit
    basis = fit.plan.bases[0]
    beyond = fit.beyond(basis, basis.process.inputs(own.posterior.design.encode(new)))
    assert (beyond == 0).any()
    assert (beyond == 1).any()
    assert not fit.beyond(basis, basis.process.x).any()
    found, right = (each.get_prediction(new).summary_frame() for each in (own, dense))
    assert_allclose((found["mean"] - right["mean"]) / right["mean_se"], 0, atol=0.15)
    assert_allclose(found["mean_se"], right["mean_se"], rtol=0.07)
    found, right = (each.effect("gp(a)", deriv=1, size=10_000) for each in (own, dense))
    assert_allclose(found.upper - found.lower, right.upper - right.lower, rtol=0.15)


def test_a_large_basis_between_small_ones():
    data = example("even").assign(a=lambda frame: 9 * frame.a)
    own, dense, theta, _ = marginals("y ~ gp(b) + gp(a) + gp(z)", data)
    assert own(theta) == pytest.approx(dense(theta), abs=5 * np.sqrt(TOLERANCE))
    assert own.solver.expansions[1].count > 100


def test_rows_of_only_one_level_need_nothing_of_the_others_curve():
    own, dense, new = fits("gp(a, by=g)", "skewed", method="map")
    new = new[new.g == "p"]
    assert_allclose(own.predict(new), dense.predict(new), atol=0.02)


def test_a_plan_is_changed_only_for_one_that_is_much_cheaper(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(200, 4)), columns=list("abcy"))
    problem = gpreg.Model("y ~ gp(a) + gp(b) + gp(c)", data)._problem
    values = problem.space.values(problem.space.start)
    values[problem.kinds == "lengthscale"] = 0.003
    demand, planner = Demand(values, 200), problem.planner(2e-3, 4000)
    bases = replace(planner, solver="basis").plan(demand)
    monkeypatch.setattr(interpolation, "OVERHEAD", 0)
    dense = planner.cheaper(bases, demand)
    assert len(dense.structure.processes) == 3
    assert planner.cheaper(dense, demand) is None
