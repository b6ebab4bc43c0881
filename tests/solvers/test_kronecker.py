"""Curves that predict curves: the common grid's solver, and `flinear(..., over=t)`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpreg
from gpreg.errors import FormulaError
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.starts import first_demand
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.target import TargetSpec
from gpreg.solvers.structures.kronecker import Kronecker
from tests.mcmc.calibration import FALSE_ALARM, se

GRID, TIMES = np.linspace(0, 1, 8), np.linspace(0, 10, 9)
SURFACE = "flinear(cols('x_*'), over=t)"
FORMULAS = {
    "surface": f"y ~ z + gp(t) + {SURFACE} + gp(t, group=id, kernel='matern32') + (1 | id)",
    "nonlinear": "y ~ w + gp(t, kernel='matern12') + gp(z) + gp(curve(cols('x_*')), t)",
}


def beta(s, t):
    return 3 * np.sin(3 * s + t / 3)


def curves(count, seed, times=TIMES):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 4)) @ np.cos(np.pi * np.outer(range(4), GRID))
    subjects = pd.DataFrame(x).add_prefix("x_").assign(id=range(count), z=rng.normal(size=count))
    data = subjects.merge(pd.DataFrame({"t": times}), how="cross")
    effect = np.trapezoid(data.filter(like="x_") * beta(GRID, data[["t"]].to_numpy()), GRID)
    data["eta"], data["w"] = np.cos(data.t / 2) + effect, rng.normal(size=len(data))
    return data.assign(y=rng.normal(data.eta, 0.2))


DATA = curves(12, seed=0).drop([3, 4, 50]).sample(frac=1, random_state=0)
NEW = pd.concat([DATA[:5], curves(14, seed=1, times=[0.4, 11])[-5:]], ignore_index=True)


@pytest.fixture(autouse=True)
def _however_small(monkeypatch):
    monkeypatch.setattr(Kronecker, "operations", lambda *_: 1.0)


@pytest.fixture(scope="module")
def fits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kronecker, "operations", lambda *_: 1.0)
        return {name: gpreg.fit(text, DATA, method="map") for name, text in FORMULAS.items()}


@pytest.mark.parametrize("name", FORMULAS)
def test_it_agrees_with_the_dense_solver(name, fits):
    fit = fits[name]
    dense = gpreg.fit(FORMULAS[name], DATA, method="map", solver="dense")
    assert "common grid (12 curves at 9 points)" in fit.posterior.solver
    assert_allclose(fit.params, dense.params, rtol=5e-3, atol=1e-4)
    assert fit.posterior.edf() == pytest.approx(dense.posterior.edf(), abs=0.02)
    for exclude in (None, list(fit.posterior.edf())[-1]):
        ours, theirs = (
            e.get_prediction(NEW, exclude=exclude).summary_frame() for e in (fit, dense)
        )
        assert_allclose(ours, theirs, atol=3e-3)
    ours, theirs = (np.cov(e.sample_mean(NEW, seed=0, size=2000).T) for e in (fit, dense))
    assert np.abs((ours - theirs) / np.sqrt(np.outer(*2 * [theirs.diagonal()]))).max() < 0.15


@pytest.mark.parametrize("solver", ["auto", "dense"])
def test_the_likelihood_and_its_gradient_are_those_of_the_definition(solver):
    problem = gpreg.Model(f"y ~ 0 + {SURFACE}", DATA, solver=solver)._problem
    plan = problem.planner(1e-9).plan(first_demand(problem))
    x = DATA.filter(like="x_").to_numpy()
    x, t = (x - x.mean(axis=0)) * np.trapezoid(np.eye(GRID.size), GRID), DATA.t.to_numpy()

    def density(theta):
        along_s, along_t, sd, sigma = problem.space.values(theta)
        across = x @ se((GRID[:, None] - GRID) / along_s) @ x.T
        covariance = sd**2 * across * se((t[:, None] - t) / along_t) + sigma**2 * np.eye(t.size)
        return stats.multivariate_normal.logpdf(DATA.y, cov=covariance)

    theta, marginal = np.log([0.3, 2, 1.5, 0.4]), marginal_for(problem, plan, integrate=True)
    assert marginal(theta) == pytest.approx(density(theta), abs=1e-6)
    slopes = [(density(theta + step) - density(theta - step)) / 2e-5 for step in 1e-5 * np.eye(4)]
    assert_allclose(marginal.gradient()[0], slopes, rtol=1e-5)


def test_the_sampler_sees_the_same_density_through_merged_columns(fits):
    fit = fits["nonlinear"].posterior.fit
    merged = TargetSpec(fit.problem, fit.plan, Surrogate.exact(fit.problem), []).solver()
    plain = fit.plan.compile()
    plain.rows.observe(fit.weights, fit.problem.centred)
    assert merged.condition(fit.values[0], 20) and plain.condition(fit.values[0], 20)
    assert_allclose(merged.root, plain.root, atol=1e-7)
    assert merged.quadratic == pytest.approx(plain.quadratic)


def test_the_surface_is_recovered_plotted_and_saved(tmp_path):
    fit = gpreg.fit(f"y ~ gp(t) + {SURFACE}", DATA, method="map")
    at = {"s": [0.2, 0.5, 0.8], "t": [2, 5, 8]}
    effect = fit.effect(SURFACE, at=at)
    assert list(effect)[:2] == ["s", "t"] and effect.se.max() < 0.5
    assert (np.abs(effect["mean"] - beta(effect.s, effect.t)) < 3 * effect.se).all()
    assert [ax.get_ylabel() for ax in fit.plot(terms=SURFACE).axes] == ["t", "t"]
    fit.save(tmp_path / "fit.gpreg")
    assert_allclose(gpreg.load(tmp_path / "fit.gpreg").predict(NEW), fit.predict(NEW), atol=1e-5)


def test_counts_at_irregular_times_need_no_grid():
    rng = np.random.default_rng(0)
    data = pd.concat(curves(30, 2, rng.uniform(0, 10, 3)).query("id == @k") for k in range(30))
    data["n"] = rng.poisson(np.exp(2 + data.eta / 2))
    fit = gpreg.fit(f"poisson(n) ~ gp(t) + {SURFACE}", data, method="map")
    new = curves(10, seed=3, times=[2, 5, 8])
    assert np.corrcoef(np.log(fit.predict(new)), new.eta)[0, 1] > 0.95


def test_subjects_may_share_a_curve():
    twice = pd.concat([DATA, DATA.assign(y=DATA.y + DATA.w / 5)[:-2]], ignore_index=True)
    ours, theirs = (
        gpreg.fit(f"y ~ {SURFACE}", twice, method="map", solver=s) for s in ("auto", "dense")
    )
    assert "24 curves" in ours.posterior.solver and ours.llf == pytest.approx(theirs.llf, abs=1e-3)


def test_simulated_responses_have_the_prior_s_covariance():
    data, label = curves(3, seed=0, times=[0, 1]), "gp(t, curve(cols('x_*')))"
    values = {"Intercept": 0, f"{label}.lengthscale": 2, f"{label}.sd": 1, "sigma": 1e-6}
    model = gpreg.Model(f"y ~ {label}", data, priors=values)
    x = data.filter(like="x_").to_numpy()
    squares = (
        np.trapezoid((x[:, None] - x) ** 2, GRID) + np.subtract.outer(*2 * [data.t.to_numpy()]) ** 2
    )
    assert_allclose(np.cov(model.sample_prior(300, seed=0).T), se(np.sqrt(squares) / 2), atol=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [("over=t + z", "over= takes one column"), ("over=t, kernel='se + matern12'", "be a sum")],
)
def test_options_that_make_no_surface_are_refused(options, message):
    with pytest.raises(FormulaError, match=message):
        gpreg.fit(f"y ~ flinear(cols('x_*'), {options})", DATA)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
def test_ranks_are_uniform_for_a_surface():
    """Of its parameters and of its value at three rows, with β drawn from its prior in NumPy."""
    formula, rng = "y ~ 0 + flinear(cols('x_*'), over=t, name='b')", np.random.default_rng(0)
    data = curves(6, seed=0, times=TIMES[::2])
    names = [each.name for each in gpreg.Model(formula, data)._problem.parameters]
    laws = [stats.lognorm(0.4, scale=median) for median in (0.3, 3, 1.5, 0.4)]
    options = {"priors": dict(zip(names, laws, strict=True)), "chains": 1, "draws": 19 * 8}
    x = data.filter(like="x_").to_numpy()
    x, t = (x - x.mean(axis=0)) * np.trapezoid(np.eye(GRID.size), GRID), data.t.to_numpy()
    ranks = []
    for seed in range(400):
        along_s, along_t, sd, sigma = truth = [law.rvs(random_state=rng) for law in laws]
        unit = x @ se((GRID[:, None] - GRID) / along_s) @ x.T * se((t[:, None] - t) / along_t)
        eta = sd * rng.multivariate_normal(0 * t, unit, method="eigh")
        fit = gpreg.fit(formula, data.assign(y=rng.normal(eta, sigma)), seed=seed, **options)
        assert "common grid" in fit.posterior.solver
        means = fit.sample_mean(data.iloc[[0, 12, 29]], seed=seed, size=19).to_numpy()
        draws = np.column_stack([fit.draws[names].to_numpy()[::8], means])
        ranks.append((draws < [*truth, *eta[[0, 12, 29]]]).sum(axis=0))
    counts = [np.bincount(own // 2, minlength=10) for own in np.transpose(ranks)]
    assert stats.chisquare(counts, axis=1).pvalue.min() > FALSE_ALARM / len(counts)
