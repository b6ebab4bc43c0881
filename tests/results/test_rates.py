"""Means under a log link, where much of η is poorly determined."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from tests import FIXTURES


@pytest.fixture(scope="module")
def outbreak():
    t = np.linspace(0, 10, 150)
    counts = np.random.default_rng(0).poisson(6 * np.exp(-0.5 * ((t - 5) / 0.4) ** 2))
    return pd.DataFrame({"t": t, "k": counts})


@pytest.mark.parametrize(
    ("family", "method", "solver"),
    [
        ("poisson", "reml", "auto"),
        ("poisson", "ml", "dense"),
        ("poisson", "map", "auto"),
        ("negbin", "reml", "auto"),
    ],
)
def test_a_run_of_zeros_has_rates_near_zero(outbreak, family, method, solver):
    fit = gpreg.fit(f"{family}(k) ~ gp(t)", outbreak, method=method, solver=solver)
    table, total = fit.get_prediction().summary_frame(), outbreak.k.sum()
    assert fit.fittedvalues.sum() == pytest.approx(total, rel=0.01)
    assert fit.sample_predictive(seed=0).sum(axis=1).mean() == pytest.approx(total, rel=0.03)
    assert_allclose(table["mean"], fit.fittedvalues)
    assert table["mean"].between(table.mean_ci_lower, table.mean_ci_upper).all()
    quiet = table[abs(outbreak.t - 5) > 2]
    assert quiet.mean_ci_upper.max() < 0.3 and quiet.obs_ci_upper.max() <= 1
    change = fit.contrast({"t": [5.0]}, {"t": [1.0]}).iloc[0]
    assert 4 < change["lower"] < change["mean"] < change["upper"] < 10


@pytest.mark.parametrize("method", ["reml", "mcmc"])
def test_means_far_from_the_data_stay_on_its_scale(outbreak, method):
    fit = gpreg.fit("poisson(k) ~ gp(t)", outbreak, method=method, seed=0, n_jobs=1)
    assert fit.predict({"t": [11, 13, 30]}).max() < 5 * outbreak.k.max()


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_sparse_counts_add_up_for_seen_and_unseen_subjects(method):
    rng = np.random.default_rng(1)
    data = {"id": np.arange(500), "k": rng.poisson(np.exp(rng.normal(-2, 1.2, 500)))}
    fit = gpreg.fit("poisson(k) ~ (1 | id)", data, method=method)
    assert fit.fittedvalues.sum() == pytest.approx(data["k"].sum(), rel=0.01)
    assert fit.predict({"id": [-1]}).item() == pytest.approx(data["k"].mean(), rel=0.1)


@pytest.mark.parametrize("family", ["poisson", "negbin", "gamma"])
def test_optimised_rates_agree_with_sampled_ones(family):
    rng = np.random.default_rng(2)
    g, exposure = np.arange(240) // 4, rng.uniform(0.5, 2, 240)
    mean = exposure * np.exp(rng.normal(-0.5, 1, 60))[g] * rng.gamma(3, 1 / 3, 240)
    data = {"g": g, "e": exposure, "y": mean if family == "gamma" else rng.poisson(mean)}
    formula = f"{family}(y) ~ offset(log(e)) + (1 | g)"
    optimised = gpreg.fit(formula, data, method="reml")
    held = optimised.params.iloc[1:].to_dict()
    # A basis keeps η for every draw, where blocks would keep 500 and be off by up to 10%.
    sampled = gpreg.fit(formula, data, priors=held, solver="basis", seed=0, n_jobs=1)
    errors = np.log(optimised.fittedvalues / sampled.fittedvalues)
    assert abs(errors.mean()) < 0.015 and errors.abs().max() < 0.1


def test_a_glm_has_the_usual_fitted_values(outbreak):
    fit = gpreg.fit("poisson(k) ~ t", outbreak, method="ml")
    assert_allclose(fit.fittedvalues, np.exp(fit.params["Intercept"] + fit.params.t * outbreak.t))


@pytest.mark.parametrize("name", ["counts-reml", "counts-glm"])
def test_format_1_keeps_its_means_even_when_saved_again(name, tmp_path):
    expected = json.loads((FIXTURES / "format1-counts.json").read_text())[name]
    gpreg.load(FIXTURES / f"format1-{name}.gpreg").save(tmp_path / "again.gpreg")
    fit = gpreg.load(tmp_path / "again.gpreg")
    assert_allclose(fit.predict(expected["new"], "linear"), expected["linear"], rtol=1e-6)
    table = fit.get_prediction(expected["new"]).summary_frame()
    assert_allclose(table, pd.DataFrame(expected["frame"]), rtol=1e-4)
