"""The low-rank structure, and cheap moves beside a structure, against the dense solver."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from gpreg.marginal.approximation_check import MOST_SHIFT, MOST_TAIL_ERROR
from gpreg.marginal.likelihood import marginal_for
from gpreg.mcmc import sampler, start
from gpreg.mcmc.cheap_moves import CheapMoves
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.structures.blocks import Blocks
from gpreg.solvers.structures.low_rank import structure
from tests import FIXTURES
from tests.solvers.test_large import worst_shift


def field(n, seed=0):
    """Clustered, tied and weighted."""
    rng = np.random.default_rng(seed)
    a, b, c, d = (rng.normal(size=(4, n)) / 8 + rng.integers(2, size=(4, n)) / 2).round(2)
    u, w = rng.uniform(size=n), rng.uniform(0.5, 2, n)
    y = np.sin(5 * a) * np.cos(4 * b) + np.sin(4 * u) / 3 + rng.normal(0, 0.3, n) / np.sqrt(w)
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "u": u, "w": w, "y": y})


@pytest.mark.parametrize("terms", ["gp(a)", "u + gp(a, b)", "gp(a, b, c, d, ard=False) + gp(u)"])
def test_an_optimum_is_the_dense_one(terms):
    fit, exact = (
        gpreg.fit(f"y ~ {terms}", field(250), method="reml", weights="w", solver=each)
        for each in ("low_rank", "dense")
    )
    new = field(50, seed=1).assign(a=lambda rows: np.r_[30, 1.2, rows.a[2:]])
    assert "low rank" in fit.posterior.solver
    assert fit.llf == pytest.approx(exact.llf, abs=0.01)
    assert worst_shift(fit, exact, new) < 0.03
    assert_allclose(fit.bse, exact.bse, rtol=0.03)
    assert fit.posterior.edf() == pytest.approx(exact.posterior.edf(), rel=0.01)
    assert fit.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.1)


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("gp(a, b)", [0.3, 0.35, 0.7, 0.3]),
        ("gp(a, b, kernel='matern52')", [0.6, 0.7, 1, 0.3]),
        ("gp(a, b, kernel='rq', ard=False)", [0.4, 0.8, 4, 0.3]),
        ("gp(u, kernel='powexp', gamma=1.5)", [1.5, 0.4, 0.55]),
    ],
)
def test_few_nodes_give_the_likelihood_wherever_a_chain_may_go(term, values):
    problem = gpreg.Model(f"y ~ {term}", field(300), weights="w", solver="low_rank")._problem
    centre = np.log(values)
    sds = np.select(
        [problem.kinds[problem.space.free] == k for k in ("sd", "sigma")], [0.5, 0.05], 0.3
    )
    demand = Demand(problem.space.values(centre), 2000, evaluations=2000)
    plan = problem.planner(sampler.GAUSSIAN_TOLERANCE, 2000).plan(demand)
    dense = replace(plan, structure=Blocks(plan.structure.processes))
    own, exact = (marginal_for(problem, each, integrate=True) for each in (plan, dense))
    errors, falls, sizes = [], [], set()
    for theta in centre + np.random.default_rng(0).normal(size=(40, sds.size)) * sds:
        errors.append(own(theta) - exact(theta))
        falls.append(-exact(theta))
        sizes.add(len(own.solver.sites.nodes.x))
    reached = np.array(falls) < min(falls) + 30
    # A rough kernel's length-scales are rounded much further, so it has the limits of Vecchia's.
    # The errors' sd bounds the shift of any posterior mean, in posterior sds.
    most = MOST_TAIL_ERROR if plan.structure.rounding.power else 0.15
    errors = np.array(errors)[reached]
    assert reached.sum() > 25 and 0 < np.abs(errors).max() < most and errors.std() < MOST_SHIFT
    assert len(sizes) > 3 and np.median([*sizes]) < plan.site_count / 2


def test_no_theta_is_ruled_out_before_the_plan_counts_as_outgrown():
    rng = np.random.default_rng(0)
    data = {"a": rng.uniform(size=900), "b": rng.uniform(size=900), "y": rng.normal(size=900)}
    problem = gpreg.Model("y ~ gp(a, b)", data, solver="low_rank")._problem
    demand = Demand(problem.space.values(np.log([0.3, 0.3, 1, 1])), 900, evaluations=2000)
    plan = problem.planner(sampler.GAUSSIAN_TOLERANCE, 2000).plan(demand)
    marginal, allowed, resolved = marginal_for(problem, plan, integrate=True), [], []
    for scale in np.geomspace(0.1, 0.02, 8):  # only one input shortens, so the ratios go askew
        allowed.append(np.isfinite(marginal(np.log([scale, 0.3, 1, 1]))))
        resolved.append(not plan.is_outgrown(marginal.demand()))
    assert resolved[0] and not allowed[-1]
    assert sum(resolved) < sum(allowed)


def test_draws_outgrow_the_nodes_by_their_sd_alone():
    rng = np.random.default_rng(0)
    data = {"a": rng.uniform(size=3000), "y": rng.normal(size=3000)}
    problem = gpreg.Model("y ~ gp(a, kernel='matern12')", data, solver="low_rank")._problem
    values = np.tile(problem.space.values(np.log([2, 1, 1])), (100, 1))
    demand = replace(sampler.demand_of_draws(problem, values, 3000), evaluations=2000)
    plan = problem.planner(sampler.GAUSSIAN_TOLERANCE, 2000).plan(demand)
    assert not plan.is_outgrown(demand)
    values[:5, problem.kinds == "sd"] = 3
    assert plan.is_outgrown(sampler.demand_of_draws(problem, values, 3000))


def test_a_run_that_outgrows_its_nodes_gets_more(monkeypatch):
    """The first plan is made for far too long a length-scale, and the model has no basis."""
    data, around = field(400), start._demand_around
    options = {"solver": "low_rank", "draws": 200, "seed": 0, "n_jobs": 1}
    planned = gpreg.fit("y ~ gp(a, b)", data, **options)
    monkeypatch.setattr(structure, "FEW_NODES", 10)

    def too_smooth(problem, *arguments):
        demand = around(problem, *arguments)
        values = demand.values * np.where(problem.kinds == "lengthscale", 1.4, 1)
        return replace(demand, values=values, extremes=None)

    monkeypatch.setattr(start, "_demand_around", too_smooth)
    plans = []
    monkeypatch.setattr(Plan, "is_outgrown", recording(Plan.is_outgrown, plans))
    fit = gpreg.fit("y ~ gp(a, b)", data, **options)
    assert plans[-1].structure.most > min(each.structure.most for each in plans)
    assert ((fit.params - planned.params).abs() / planned.bse).max() < 0.3


def recording(method, instances):
    return lambda self, *arguments: instances.append(self) or method(self, *arguments)


def test_a_prior_draw_has_the_kernel_for_its_covariance_in_any_units():
    problem = gpreg.Model("y ~ gp(a, b)", field(60), solver="low_rank")._problem
    values = problem.space.values(np.log([0.4, 0.4, 1e-4, 1]))
    structure = problem.planner(1e-4).plan(Demand(values, 1.0)).structure
    sites = structure.compile(1e-11)
    root = np.array([sites.prior_draw(values, each) for each in np.eye(sites.prior_size)])
    kernel = structure.processes[0].layout.compile().matrix(values, structure.inputs)
    assert_allclose(root.T @ root, kernel, atol=1e-11)


@pytest.mark.parametrize(
    ("solver", "term"), [("low_rank", "gp(a, b)"), ("state_space", "gp(a, kernel='matern32')")]
)
def test_cheap_moves_leave_the_posterior_as_it_is(solver, term, monkeypatch):
    """They are forced here, on few rows, and checked against a dense run that has none."""
    formula, data, made = f"y ~ {term} + gp(u)", field(70), []

    def forced(problem, plan, columns):
        own = [*plan.bases[0].process.layout.slots]
        made.append(plan)
        return CheapMoves(np.flatnonzero(np.isin(problem.space.free, own)), 3)

    exact = gpreg.fit(formula, data, solver="dense", seed=1, n_jobs=1)
    monkeypatch.setattr(CheapMoves, "of", forced)
    fit = gpreg.fit(formula, data, solver=solver, seed=2, n_jobs=1)
    assert made and all(each.structure for each in made)
    positive = [name for name in fit.draws if name != "Intercept"]
    ours, theirs = (np.log(each.draws[positive]) for each in (fit, exact))
    # Each run has an effective size over 800, so the means differ by an sd of 0.05 at most.
    assert ((ours.mean() - theirs.mean()).abs() / theirs.std()).max() < 0.15
    assert_allclose(ours.std(), theirs.std(), rtol=0.12)
    assert worst_shift(fit, exact, field(30, seed=1)) < 0.15


def test_other_responses_are_refused_by_name():
    with pytest.raises(gpreg.FormulaError, match="a Gaussian response"):
        gpreg.fit("binary(y > 0) ~ gp(a, b)", field(50), solver="low_rank")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("smooth", [[0.237231, 0.145219], [0.836033, 0.189416], [-0.403113, 0.784768]]),
        ("rough", [[0.266934, 0.219825], [0.841308, 0.262273], [-0.311162, 0.914669]]),
    ],
)
def test_a_fit_saved_in_format_4_predicts_as_it_did(name, expected):
    fit = gpreg.load(FIXTURES / f"format4-low-rank-{name}.gpreg")
    new = {"a": [0.1, 0.3, 2], "b": [0.5, 0.2, 0], "u": [0.2, 0.5, 0.9]}
    assert "low rank" in fit.posterior.solver
    assert_allclose(
        fit.get_prediction(new).summary_frame()[["mean", "mean_se"]], expected, atol=2e-6
    )


def test_a_run_holds_no_smooth_curve_at_nodes_beside_many_others():
    """Each set of nodes would need the cross-products of all their columns."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.uniform(0, 6, (500, 20))).add_prefix("x")
    formula = "y ~ " + " + ".join(f"gp({name})" for name in data)
    data["y"] = np.sin(data.iloc[:, :10]).sum(axis=1) + rng.normal(0, 0.5, 500)
    problem = gpreg.Model(formula, data)._problem
    planner = problem.planner(sampler.GAUSSIAN_TOLERANCE, 2000)
    assert start.find_start(problem, problem, planner).plan.structure is None
