"""The solvers for large data, against the dense one on data small enough for both."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpreg
from gpreg.marginal import modes, objective
from gpreg.marginal.approximation_check import verified
from gpreg.marginal.ascent import Peak, ascend
from gpreg.marginal.criterion import Criterion
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.starts import first_demand
from gpreg.mcmc.sampler import demand_of_draws
from gpreg.optimise.estimate import Estimate
from gpreg.solvers import plan, planner
from gpreg.solvers.demand import Demand
from gpreg.solvers.structures.vecchia import Vecchia
from tests import FIXTURES

KERNELS = ["matern12", "matern32", "matern52"]


def series(n=150, seed=0):
    rng = np.random.default_rng(seed)
    t, z = rng.uniform(0, 10, n).round(2), rng.normal(size=n)
    f = np.sin(t) + 0.5 * z
    frame = {"t": t, "z": z, "u": rng.uniform(size=n), "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame(frame | {"y": f + rng.normal(0, 0.3, n), "event": f > rng.logistic(size=n)})


def surface(n, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(size=(2, n))
    f = np.sin(5 * a) * np.cos(4 * b)
    y, event = f + rng.normal(0, 0.3, n), 2 * f > rng.logistic(size=n)
    return pd.DataFrame({"a": a, "b": b, "y": y, "event": event})


def worst_shift(fit, exact, new):
    """Of the means and the sds, in posterior sds."""
    ours, theirs = (each.get_prediction(new).summary_frame() for each in (fit, exact))
    return ((ours - theirs)[["mean", "mean_se"]].abs().max(axis=1) / theirs["mean_se"]).max()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("lengthscale", [0.003, 1, 3000])
def test_state_space_is_exact(kernel, lengthscale):
    priors = {"gp(t).lengthscale": lengthscale, "gp(t).sd": 1.3, "sigma": 0.4}
    formula, options = f"y ~ z + gp(t, kernel='{kernel}')", {"priors": priors, "weights": "w"}
    fit, exact = (
        gpreg.fit(formula, series(), method="reml", solver=solver, **options)
        for solver in ("state_space", "dense")
    )
    new = pd.DataFrame({"t": [5.003, -2, series().t[0], 1e4, 10.1, 5.003], "z": 0.3})
    assert fit.llf == pytest.approx(exact.llf, abs=1e-5)
    assert worst_shift(fit, exact, new) < 1e-4
    assert_allclose(fit.effect("gp(t)")["se"], exact.effect("gp(t)")["se"], rtol=1e-3)
    assert_allclose(fit.posterior.edf()["gp(t)"], exact.posterior.edf()["gp(t)"], atol=1e-4)


@pytest.mark.parametrize(
    ("term", "lengthscale"),
    [
        ("gp(t)", 0.0001),
        ("gp(t)", 0.05),
        ("gp(t)", 30),
        ("gp(t, kernel='spherical')", 0.7),
        ("gp(t, kernel='periodic', period=3)", 0.03),
        ("gp(u, t, ard=False)", 0.1),
    ],
)
def test_a_band_is_exact(term, lengthscale):
    label = "gp(u, t)" if "u, t" in term else "gp(t)"
    priors = {f"{label}.lengthscale": lengthscale, f"{label}.sd": 1.3, "sigma": 0.4}
    fit, exact = (
        gpreg.fit(f"y ~ z + {term}", series(400), method="reml", solver=each, priors=priors)
        for each in ("banded", "dense")
    )
    new = series(300, seed=1).assign(t=lambda rows: np.r_[-2, 1e4, 10.1, 5, 5, rows.t[5:] + 0.002])
    assert "banded" in fit.posterior.solver
    assert fit.llf == pytest.approx(exact.llf, abs=1e-5)
    assert worst_shift(fit, exact, new) < 1e-4
    assert_allclose(fit.posterior.edf()[label], exact.posterior.edf()[label], atol=1e-4)


@pytest.mark.parametrize("left", ["y", "binary(event)"])
def test_a_long_series_with_a_short_lengthscale_gets_a_band_and_the_dense_optimum(left):
    rng, t = np.random.default_rng(0), np.arange(700.0)
    f = np.convolve(rng.normal(size=t.size), stats.norm.pdf(np.arange(-5, 6), 0, 1.2), "same") * 4
    data = {"t": t, "y": f + rng.normal(0, 0.5, t.size), "event": f > rng.logistic(size=t.size)}
    fit = gpreg.fit(f"{left} ~ gp(t)", data, method="map")
    exact = gpreg.fit(f"{left} ~ gp(t)", data, method="map", solver="dense")
    assert fit.posterior.solver.startswith("banded")
    assert_allclose(fit.params, exact.params, rtol=0.01, atol=1e-3)


def test_draws_outgrow_a_band_by_their_shape_as_by_their_lengthscale():
    data = {"t": np.arange(720.0), "y": np.random.default_rng(0).normal(size=720)}
    problem = gpreg.Model("y ~ gp(t, kernel='rq')", data, solver="banded")._problem
    names = [each.name for each in problem.parameters]
    values = np.ones((100, len(names)))
    values[:, names.index("gp(t).alpha")] = 20
    band = problem.planner(0.01).plan(demand_of_draws(problem, values, 10))
    assert not band.is_outgrown(demand_of_draws(problem, values, 10))
    values[:10, names.index("gp(t).alpha")] = 5
    assert band.is_outgrown(demand_of_draws(problem, values, 10))


def test_an_estimate_is_not_left_at_the_limit_of_a_band():
    t = np.arange(720.0)
    data = {"t": t, "y": np.sin(t / 6) + np.random.default_rng(0).normal(0, 0.3, t.size)}
    problem = gpreg.Model("y ~ gp(t)", data, solver="banded")._problem.for_optimiser("map")
    planner, theta = problem.planner(0.01), problem.space.start.copy()
    values = problem.space.values(theta)
    values[problem.kinds == "lengthscale"] = 1
    narrow, covariance = planner.plan(Demand(values, 10)), objective.rough_covariance(problem)

    def climb(start):
        return replace(start, peak=ascend(start.criterion, start.peak.theta, covariance, 1e-3))

    peak = Peak(problem.space.theta(values), -np.inf, covariance=covariance, converged=False)
    top = climb(Estimate(Criterion(problem, narrow, "map"), peak)).refined(planner, climb)
    assert top.marginal().values[problem.kinds == "lengthscale"] > 10


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("left", ["y", "binary(event)"])
def test_state_space_finds_the_dense_optimum(kernel, left):
    formula = f"{left} ~ z + gp(t, kernel='{kernel}')"
    fit, exact = (
        gpreg.fit(formula, series(), method="map", solver=each) for each in ("state_space", "dense")
    )
    assert_allclose(fit.params, exact.params, rtol=0.01, atol=1e-3)
    assert_allclose(fit.bse, exact.bse, rtol=0.03)


@pytest.mark.parametrize(
    ("solver", "formula", "data"),
    [
        ("state_space", "y ~ z + gp(t, kernel='matern32') + gp(u)", series(80)),
        ("state_space", "binary(event) ~ z + gp(t, kernel='matern52')", series(80)),
        ("banded", "binary(event) ~ z + gp(t, kernel='spherical')", series(80)),
        ("vecchia", "y ~ gp(a, b, kernel='matern52', ard=False)", surface(120)),
        ("vecchia", "binary(event) ~ gp(a, b, kernel='matern52', ard=False)", surface(120)),
    ],
)
def test_posteriors_agree_with_the_dense_solver(solver, formula, data, monkeypatch):
    """Vecchia's approximation is held to half as many nodes as there are inputs."""
    holding = Vecchia._holding
    halved = staticmethod(lambda process, demand: replace(holding(process, demand), cells=60))
    monkeypatch.setattr(Vecchia, "_holding", halved)
    monkeypatch.setattr(Vecchia, "variants", lambda own: [own])
    priors = {f"gp({'a, b' if 'a' in data else 't'}).sd": stats.lognorm(0.4)}
    fit, exact = (
        gpreg.fit(formula, data, solver=each, seed=1, priors=priors) for each in (solver, "dense")
    )
    assert solver != "vecchia" or "60 nodes for 120 distinct inputs" in fit.posterior.solver
    assert (abs(fit.params - exact.params) < 0.2 * exact.bse).all()
    assert worst_shift(fit, exact, data.head(10)) < 0.25


@pytest.mark.parametrize(
    ("solver", "formula", "data"),
    [
        ("state_space", "y ~ gp(t, kernel='matern32')", series()),
        ("banded", "y ~ gp(t, kernel='spherical')", series()),
        ("vecchia", "y ~ gp(a, b, kernel='matern32')", surface(150)),
    ],
)
def test_joint_draws_have_the_dense_covariance(solver, formula, data):
    new = pd.DataFrame({"t": [3, 3.2, 11, 11.5], "a": [0.5, 0.53, 3, 3.1], "b": 0.5})
    fit, exact = (gpreg.fit(formula, data, method="map", solver=each) for each in (solver, "dense"))
    ours, theirs = (each.sample_predictive(new, seed=1, size=6000) for each in (fit, exact))
    assert_allclose(ours.std(), theirs.std(), rtol=0.06)
    assert_allclose(ours.corr(), theirs.corr(), atol=0.07)


@pytest.mark.parametrize("left", ["y", "binary(event)"])
def test_vecchia_stays_near_the_dense_fit(left, monkeypatch):
    monkeypatch.setattr(modes, "verified", lambda problem, plan, *_: (plan, 0.0))  # unrefined
    formula, data = f"{left} ~ gp(a, b, kernel='matern32', ard=False)", surface(1400)
    fit = gpreg.fit(formula, data, method="ml", solver="vecchia")
    exact = gpreg.fit(formula, data, method="ml", solver="dense")
    assert "1,024 nodes" in fit.posterior.solver
    assert (abs(fit.params - exact.params) < 0.3 * exact.bse).all()
    assert worst_shift(fit, exact, surface(200, seed=1)) < 0.15


def test_auto_chooses_by_size():
    rng = np.random.default_rng(0)
    data = dict(zip("aby", rng.normal(size=(3, 30_000)), strict=True))
    for right, name in [
        ("gp(a, kernel='matern32') + gp(b)", r"basis .* \+ state space"),
        ("gp(a) + gp(b)", r"with basis"),
    ]:
        assert pd.Series([repr(gpreg.Model(f"y ~ {right}", data))]).str.contains(name).all()


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
@pytest.mark.parametrize(
    ("right", "solver"),
    [
        ("gp(a, b)", "basis"),
        ("gp(a) + gp(b)", "basis"),
        ("gp(a) + (1 | g)", "blocks"),
        ("gp(a) + (1 | g) + (1 + b | h)", "basis"),
        ("(1 | g) + (1 | h)", "blocks"),
    ],
)
def test_streamed_summaries_are_those_of_the_whole_matrix(right, solver, monkeypatch):
    monkeypatch.setattr(plan, "CHUNK_CELLS", 1)
    rng = np.random.default_rng(0)
    data = surface(2500).assign(g=rng.integers(300, size=2500), h=rng.integers(120, size=2500))
    own = gpreg.fit(f"y ~ a + {right}", data, solver=solver, method="map").posterior.fit.plan
    assert own.is_sparse == ("| h" in right)
    weights, response = rng.uniform(size=(2, 2500))
    whole = np.column_stack([own.matrix, response])
    means, gram = own.stream(weights, response)
    if own.structure:
        members = (own.site == np.arange(own.site_count)[:, None]) * weights
        assert_allclose(means, members @ whole / members.sum(axis=1)[:, None], atol=1e-10)
        whole = whole - means[own.site]
    assert_allclose(np.tril(gram), np.tril(whole.T * weights @ whole), atol=1e-8)
    vector = rng.normal(size=own.width)
    assert_allclose(own.times(vector), own.matrix @ vector, atol=1e-9)


@pytest.mark.parametrize("solver", ["blocks", "basis"])
def test_wide_crossed_effects_agree_with_the_dense_solver(solver):
    rng = np.random.default_rng(1)
    g, h = rng.integers(130, size=700), rng.integers(110, size=700)
    data = surface(700).assign(g=g, h=h)
    data["y"] += rng.normal(size=130)[g] + rng.normal(size=110)[h] / 2
    new = data[:20].assign(g=np.arange(120, 140))
    fast, slow = (
        gpreg.fit("y ~ a + (1 | g) + (1 | h)", data, method="reml", solver=each)
        for each in (solver, "dense")
    )
    assert fast.posterior.fit.plan.is_sparse
    assert_allclose(fast.params, slow.params, rtol=0.01)
    for view in (
        lambda fit: fit.get_prediction(new).summary_frame(),
        lambda fit: fit.loo().pointwise,
        lambda fit: fit.ranef().select_dtypes("number"),
    ):
        assert_allclose(view(fast), view(slow), atol=0.01)


def rough_or_smooth(rows):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.uniform(size=(rows, 4)), columns=list("abcd"))
    smooth = np.sin(3 * data["a"]) + data["b"] * data["c"] + data["d"]
    rough = np.sin(40 * data["a"]) * np.sin(30 * data["b"])
    noise = rng.normal(0, 0.3, rows)
    return data.assign(smooth=smooth + noise, rough=rough + noise)


@pytest.mark.parametrize(
    ("formula", "approximate"),
    [
        ("smooth ~ gp(a, b, c, d, kernel='rq')", True),
        ("rough ~ gp(a, b, kernel='matern12')", False),
    ],
)
def test_auto_approximates_only_where_that_agrees_with_the_exact_model(formula, approximate):
    train = rough_or_smooth(800)
    problem = gpreg.Model(formula, train)._problem
    search = modes.find_modes(problem, problem.planner(2e-3, 4000), 2.5)
    assert ("Vecchia" in str(search.plan)) == approximate

    exact = gpreg.Model(formula, train, solver="dense")._problem
    best = modes.find_modes(exact, exact.planner(2e-3, 4000), 2.5)
    sds = np.sqrt(objective.covariance_at(best.objective, best.peaks[0]).diagonal())
    assert_allclose((search.peaks[0].theta - best.peaks[0].theta) / sds, 0, atol=0.2)


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
def test_a_fit_on_few_nodes_predicts_as_the_dense_one_and_survives_saving(tmp_path):
    data = rough_or_smooth(820)
    train, new, formula = data[:800], data[800:], "smooth ~ gp(a, b, c, d)"
    fit = gpreg.fit(formula, train, solver="vecchia", draws=250, chains=2, seed=1)
    assert fit.posterior.fit.plan.structure.reach == 0
    ours = fit.get_prediction(new).summary_frame()
    exact = gpreg.fit(formula, train, method="map").get_prediction(new).summary_frame()
    assert_allclose((ours["mean"] - exact["mean"]) / exact["mean_se"], 0, atol=0.6)
    assert_allclose(ours["mean_se"], exact["mean_se"], rtol=0.25)
    assert fit.sample_predictive(new, seed=0).std().between(0.27, 0.34).all()
    fit.save(tmp_path / "fit")
    assert_allclose(gpreg.load(tmp_path / "fit").predict(new), ours["mean"])


@pytest.mark.slow
def test_beyond_memory_an_approximation_is_checked_against_a_finer_one(monkeypatch):
    """On five inputs, kriging from near nodes alone misjudges the length-scales."""
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.uniform(size=(2200, 5)), columns=list("abcde"))
    data["y"] = np.sin(3 * data["a"]) + data["b"] * data["c"] + rng.normal(0, 0.1, 2200)
    exact = gpreg.fit("y ~ gp(.)", data, method="map", solver="dense")
    monkeypatch.setattr(planner, "MOST_BYTES", 1e8)
    fit = gpreg.fit("y ~ gp(.)", data, method="map")
    assert "Vecchia" in fit.posterior.solver
    assert_allclose((fit.params - exact.params) / exact.bse, 0, atol=0.3)


def test_a_band_saved_in_format_3_predicts_as_it_did():
    fit = gpreg.load(FIXTURES / "format3-banded.gpreg")
    predictions = fit.get_prediction({"t": [3, 100.4, 250]}).summary_frame()[["mean", "mean_se"]]
    expected = [[-0.168135, 0.222557], [0.434567, 0.700242], [-0.707794, 0.222557]]
    assert fit.posterior.solver == "banded (120 distinct inputs)"
    assert_allclose(predictions, expected, atol=2e-6)


def test_an_approximation_must_hold_at_every_mode():
    """A few nodes suit a smooth curve, but would make a rough one into independent noise."""
    problem = gpreg.Model("y ~ gp(t)", series(600), solver="vecchia")._problem
    first = problem.planner(1e-3).plan(first_demand(problem))
    smooth, rough = (np.log([each, 1, 0.6]) for each in (1.5, 0.02))

    def error_between_modes(*thetas):
        checked, _ = verified(
            problem, first, first.structure, thetas, lambda: np.eye(3) / 100, True
        )
        own, exact = (
            marginal_for(problem, replace(first, structure=each), integrate=True)
            for each in (checked.structure, first.structure.exact_form())
        )
        return abs(own(rough) - own(smooth) - exact(rough) + exact(smooth))

    assert error_between_modes(smooth) > 1
    assert error_between_modes(smooth, rough) < 0.25
