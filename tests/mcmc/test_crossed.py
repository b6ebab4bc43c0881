"""Crossed random effects drawn term by term have the posterior that the exact solver gives."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpreg
from gpreg.mcmc.crossed import choice
from gpreg.mcmc.crossed.pilot import find_pilot

pytestmark = pytest.mark.filterwarnings("error::gpreg.ConvergenceWarning")


def ratings(n=360, raters=40, items=24, seed=0):
    """Raters nest in four sites. `age` is a rater's own, and `time` nearly so."""
    rng = np.random.default_rng(seed)
    a, b, x = np.arange(n) % raters, rng.integers(items, size=n), rng.uniform(0, 6, n)
    age = rng.uniform(0, 6, raters)[a]
    data = pd.DataFrame({"a": a, "b": b, "site": a % 4, "x": x, "age": age})
    data["time"], data["w"] = age + rng.normal(0, 0.2, n), rng.uniform(0.5, 2, n)
    data["z"], data["half"] = rng.normal(size=n), np.where(x < 3, "low", "high")
    eta = rng.normal(size=raters)[a] + rng.normal(0, 0.7, items)[b] + np.sin(age) + np.sin(x) / 2
    eta += rng.normal(0, 0.5, items)[b] * data.z + rng.normal(0, 0.7, 4)[data.site]
    data["y"], data["k"] = eta + rng.normal(0, 0.7, n), rng.poisson(np.exp(eta / 2))
    data["grade"] = np.searchsorted([-1, 0.5], eta + rng.logistic(size=n))
    data["gappy"] = data.z.mask(rng.random(n) < 0.15)
    return data


DATA = ratings()
NEW = DATA.iloc[:6].assign(a=[0, 1, 2, 99, 99, 3], b=[0, 1, 77, 2, 77, 3], gappy=0.5)
BOTH = "(1 | a) + (1 | b)"
MODELS = {
    "weighted": (f"y ~ age + time + z + {BOTH}", {"weights": "w"}),
    "nested slopes": ("y ~ z + (1 | site) + (1 | a) + (1 + z | b)", {}),
    "curves": (f"y ~ gp(age) + gp(x) + {BOTH}", {}),
    "rough curve": (f"y ~ gp(x, kernel='matern12') + {BOTH}", {}),
    "no intercept": (f"y ~ 0 + half + {BOTH}", {}),
    "sampled intercept": (f"y ~ z + {BOTH}", {"priors": {"Intercept": stats.t(3, 1, 0.3)}}),
    "imputed": (f"y ~ age + gappy + {BOTH}", {}),
    "selected": (f"y ~ spike_slab(z, x, w, structure='none') + {BOTH}", {}),
    "binary": (f"binary(grade > 0) ~ time + gp(age) + {BOTH}", {}),
    "ordinal": (f"ordinal(grade) ~ z + {BOTH}", {}),
    "count slopes": ("poisson(k) ~ z + (1 | a) + (1 + z | b)", {}),
}


def linear_draws(fit):
    return fit.sample_mean(NEW, seed=0, size=1000, which="linear")


def both_ways(formula, **options):
    fits = []
    for advantage in (0, np.inf):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(choice, "ADVANTAGE", advantage)
            fits.append(gpreg.fit(formula, DATA, seed=1, n_jobs=1, **options))
    assert ["crossed" in each.posterior.solver for each in fits] == [True, False]
    return fits


@pytest.mark.parametrize("name", MODELS)
def test_the_posterior_is_the_exact_solvers(name):
    formula, options = MODELS[name]
    fits = both_ways(formula, **options)
    drawn, exact = (np.concatenate(each.posterior.draws) for each in fits)
    size = len(drawn[0])
    error = np.sqrt(sum(1 / each.posterior.convergence.ess_bulk[:size] for each in fits))
    varies = np.array([np.unique(each).size > 100 for each in exact.T])
    for level in (0.1, 0.5, 0.9):
        share = (drawn < np.quantile(exact, level, axis=0)).mean(axis=0)
        z = (share - level) / np.sqrt(level * (1 - level)) / error
        assert np.abs(z[varies]).max() < 4.5

    effects = [each.ranef() for each in fits]
    tables = [
        linear_draws(each).agg(["mean", "std"]).T.rename(columns={"std": "se"}) for each in fits
    ]
    for ours, theirs in (effects, tables):
        assert np.abs((ours["mean"] - theirs["mean"]) / theirs["se"]).max() < 0.3
        np.testing.assert_allclose(ours["se"], theirs["se"], rtol=0.25)


@pytest.fixture(scope="module")
def pair():
    return SimpleNamespace(
        **dict(zip(["drawn", "exact"], both_ways(f"y ~ gp(x) + {BOTH}"), strict=True))
    )


def test_leave_one_out_densities_are_the_exact_solvers(pair):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        ours, theirs = pair.drawn.loo().pointwise, pair.exact.loo().pointwise
    assert np.abs(ours - theirs).mean() < 0.03
    assert abs(ours.sum() - theirs.sum()) < 2


def test_new_levels_are_shared_between_rows_in_joint_draws(pair):
    ours, theirs = (linear_draws(each).corr().to_numpy() for each in (pair.drawn, pair.exact))
    assert theirs[3, 4] > 0.5
    np.testing.assert_allclose(ours, theirs, atol=0.17)


def test_a_saved_fit_predicts_the_same(pair, tmp_path):
    pair.drawn.save(tmp_path / "fit")
    again = gpreg.load(tmp_path / "fit")
    pd.testing.assert_series_equal(again.predict(NEW), pair.drawn.predict(NEW))
    assert str(again.summary()) == str(pair.drawn.summary())


def test_a_marginal_deviance_is_refused(pair):
    with pytest.raises(gpreg.NotAvailableError, match="crossed"):
        pair.drawn.dic(kind="marginal")


@pytest.mark.parametrize(
    ("formula", "levels", "crossed"),
    [
        (f"y ~ {BOTH}", 20, False),
        (f"y ~ {BOTH}", 2000, True),
        (f"binary(grade > 0) ~ {BOTH}", 2000, True),
        ("y ~ (1 + z | a)", 2000, False),
    ],
)
def test_only_large_crossed_terms_leave_the_solver(formula, levels, crossed):
    model = gpreg.Model(formula, ratings(10_000, levels, levels))
    assert ("crossed effects" in str(model)) == crossed


def test_the_pilot_does_not_mistake_a_curve_for_effects():
    """Large counts magnify any misfit, which the search for modes would take for fine detail."""
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(600, size=3000), rng.integers(400, size=3000), rng.uniform(0, 6, 3000)
    eta = 1 + np.sin(x) + rng.normal(0, 1.5, 600)[a] + rng.normal(size=400)[b]
    data = {"a": a, "b": b, "x": x, "k": rng.poisson(np.exp(eta))}
    problem = choice.cheapest_form(gpreg.Model(f"poisson(k) ~ gp(x) + {BOTH}", data)._problem, 0.02)
    pilot = find_pilot(problem, 0.02)
    np.testing.assert_allclose([np.exp(state[1][0]) for state in pilot.states], [1.5, 1], rtol=0.2)
    assert np.std(pilot.effect + np.sin(x) - eta) < 0.7


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["imputed", "rough curve", "selected", "ordinal"])
def test_results_work_beside_other_terms(name, monkeypatch, tmp_path):
    monkeypatch.setattr(choice, "ADVANTAGE", 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpreg.ConvergenceWarning)
        fit = gpreg.fit(MODELS[name][0], DATA, seed=1, draws=100, chains=2)
    assert "crossed effects" in str(fit.summary(full=True))
    fit.save(tmp_path / "fit")
    again = gpreg.load(tmp_path / "fit")
    np.testing.assert_allclose(again.predict(NEW), fit.predict(NEW))
    np.testing.assert_allclose(again.loo().pointwise, fit.loo().pointwise)
    assert np.isfinite(fit.loo().pointwise).all()


def test_further_rows_inform_a_new_level(pair):
    higher = NEW.assign(y=NEW.y + 2)
    ours, theirs = (each.condition(higher).predict(NEW) for each in (pair.drawn, pair.exact))
    assert (ours - pair.drawn.predict(NEW)).abs().max() > 0.3
    np.testing.assert_allclose(ours, theirs, atol=0.1)
