"""Fixed effects that are drawn from one factorisation, against quadrature and other solvers."""

import numpy as np
import pytest
from scipy import stats

import gpreg


@pytest.mark.parametrize("informed", [False, True])
def test_the_draws_have_the_exact_moments(informed, kept_phases):
    rng, n = np.random.default_rng(0), 14
    data = {"a": rng.normal(3, 1, n), "b": rng.normal(0, 5, n), "w": rng.uniform(0.5, 3, n)}
    x, w = np.column_stack([np.ones(n), data["a"], data["b"]]), data["w"]
    y = data["y"] = x @ [1, 2, 0.3] + rng.normal(size=n)
    priors = {"sigma": stats.lognorm(0.7)} | ({"a": stats.norm(1, 0.25)} if informed else {})
    fit = gpreg.fit("y ~ a + b", data, weights="w", priors=priors, seed=1, draws=2000, n_jobs=1)
    assert all(phase.spec.regression for phase in kept_phases)

    sigmas, prior = np.linspace(0.3, 8, 1000), np.diag([0, 16.0 * informed, 0])
    precisions = (x.T * w) @ x / sigmas[:, None, None] ** 2 + prior
    covariances, pulls = np.linalg.inv(precisions), np.outer(sigmas**-2, (w * y) @ x) + prior[1]
    means = np.einsum("sij,sj->si", covariances, pulls)
    twice = (means * pulls).sum(axis=1) - w @ y**2 / sigmas**2 - np.linalg.slogdet(precisions)[1]
    log_mass = twice / 2 - n * np.log(sigmas) + priors["sigma"].logpdf(sigmas)
    mass = np.exp(log_mass - log_mass.max())
    means = np.column_stack([means, sigmas])
    squares = means**2 + np.pad(covariances.diagonal(0, 1, 2), ((0, 0), (0, 1)))
    mean, square = (np.average(each, axis=0, weights=mass) for each in (means, squares))
    sd = np.sqrt(square - mean**2)
    assert np.abs((fit.draws.mean() - mean) / sd).max() < 0.08
    np.testing.assert_allclose(fit.draws.std(), sd, rtol=0.08)


def panel(levels):
    rng, n = np.random.default_rng(1), 5 * levels
    g, x = np.arange(n) % levels, rng.uniform(0, 6, n)
    y = rng.normal(size=levels)[g] + np.sin(x) + rng.normal(0, 0.4, n)
    return {"g": g, "x": x, "own": np.sqrt(g), "z": rng.normal(size=n), "w": 1 + g % 3, "y": y}


@pytest.mark.parametrize("priors", [{}, {"z": stats.norm(1, 0.02)}])
def test_curves_beside_a_wide_factor_have_the_whole_solvers_evidence(priors, kept_phases):
    """One of the curves is constant within the levels, which can imitate all of it."""
    options = {"weights": "w", "priors": priors, "seed": 1, "draws": 20, "chains": 1}
    with pytest.warns(gpreg.ConvergenceWarning):
        fit = gpreg.fit("y ~ C(g) + z + gp(x) + gp(own)", panel(60), solver="basis", **options)
    spec, gaps = kept_phases[-1].spec, []
    solvers = spec.solver(), spec.regression.solver(spec.plan, spec.surrogate.weights.sum())
    for values, sigma in zip(fit.draws.to_numpy(), fit.draws["sigma"], strict=True):
        assert all(each.condition(values.copy(), sigma**-2) for each in solvers)
        whole, absorbed = (
            each.quadratic + each.log_determinant + each.fixed_log_determinant for each in solvers
        )
        gaps.append(whole - absorbed)
    assert np.ptp(gaps) < 1e-4


def test_they_have_the_dense_solvers_posterior(kept_phases):
    formula, data = "y ~ C(g) + z + gp(x)", panel(45)
    options = {"priors": {"z": stats.norm(0.3, 0.03)}, "seed": 1, "n_jobs": 1}
    fit = gpreg.fit(formula, data, **options)
    assert kept_phases[-1].spec.regression
    dense = gpreg.fit(formula, data, solver="dense", **options)
    assert not kept_phases[-1].spec.regression
    spread = stats.iqr(dense.draws, axis=0) / 1.35
    assert np.abs((fit.draws.median() - dense.draws.median()) / spread).max() < 0.15
    np.testing.assert_allclose(stats.iqr(fit.draws, axis=0) / 1.35, spread, rtol=0.15)
    own, exact = (each.get_prediction(data).summary_frame() for each in (fit, dense))
    assert np.abs((own["mean"] - exact["mean"]) / exact["mean_se"]).max() < 0.15
    np.testing.assert_allclose(own["mean_se"], exact["mean_se"], rtol=0.12)
