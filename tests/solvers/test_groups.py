"""Grouped terms, varying coefficients and curves, against the dense oracle and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from tests.oracle import (
    CurveTerm,
    Effects,
    FunctionalLinear,
    Kernel,
    Regression,
    Term,
    assert_moments,
    columns,
    grouped_example,
    logit_laplace,
)
from tests.solvers.test_solvers import ACCURACY, assert_gradient

DATA = grouped_example()
SE, ROUGH = Kernel("se", 0.8, 0.3), Kernel("matern32", 0.7, 0.4)
# Each model's terms, and the solvers that can hold them.
MODELS = {
    "by a number": ([Term("a", SE, by="u")], "dense basis"),
    "by a factor": ([Term("a", SE, by="f", levels=["p", "q"])], "dense basis"),
    "subject curves": (
        [Term("a", SE), Term("a b", Kernel("se", 0.6, 0.3, 0.9), group="id")],
        "dense blocks",
    ),
    "rough curves": ([Term("a", ROUGH, group="site:rater")], "dense blocks"),
    "by and group": ([Term("a", SE, by="f", levels=["p", "q"], group="id")], "dense blocks"),
    "slopes": ([Effects("id", 0.7, "a", 1.1, cor=-0.4)], "dense blocks basis"),
    "uncorrelated": ([Effects("id", 0.7, "a", 1.1)], "dense blocks basis"),
    "nested": (
        [Effects("site", 0.9), Effects("id", 0.5), Term("a", SE, group="id")],
        "dense blocks",
    ),
    "crossed": (
        [Effects("id", 0.7, "a", 0.5, cor=0.3), Effects("rater", 0.6)],
        "dense blocks basis",
    ),
    "curve": ([CurveTerm(1.2, 3.0, 0.6)], "dense"),
    "curve's slope": ([CurveTerm(1.2, 4.0, 0.6, deriv=1), Effects("id", 0.5)], "auto"),
    "flinear": ([FunctionalLinear(SE, DATA)], "basis"),
    "flinear and groups": ([FunctionalLinear(ROUGH, DATA), Effects("id", 0.5)], "dense blocks"),
}
CASES = [(name, solver) for name, (_, solvers) in MODELS.items() for solver in solvers.split()]
each_case = pytest.mark.parametrize(("name", "solver"), CASES)


def new_rows():
    """Seen subjects, two rows of an unseen one, another, and a subject met at a new site."""
    new = grouped_example(8, seed=1)
    new["id"] = ["s1", "s1", "s12", "new", "new", "other", "s2", "s3"]
    return new.assign(site=[1, 1, 0, 2, 2, 9, 9, 0], rater=[0, 1, 2, 3, 7, 7, 0, 1])


def assert_agrees(truth, solver, new):
    options = {"priors": truth.params, "weights": "w", "solver": solver}
    fit = gpreg.fit(truth.formula, truth.data, method="reml", **options)
    assert fit.llf == pytest.approx(truth.restricted_log_likelihood(), abs=ACCURACY)
    mean, covariance = truth.predict(new)
    frame = fit.get_prediction(new).summary_frame()
    assert_allclose(frame["mean"], mean, atol=ACCURACY)
    assert_allclose(frame["mean_se"], np.sqrt(covariance.diagonal()), atol=ACCURACY)
    assert_allclose(fit.fittedvalues, truth.predict(truth.data)[0], atol=ACCURACY)
    draws = fit.sample_predictive(new, size=4000, seed=0)
    assert_moments(draws, mean, covariance + np.diag(truth.sigma**2 / new.w))


@each_case
def test_likelihood_predictions_and_joint_draws(name, solver):
    assert_agrees(Regression(DATA, MODELS[name][0], sigma=0.4), solver, new_rows())


@pytest.mark.parametrize("equal_weights", [True, False])
def test_long_curves_on_a_shared_grid(equal_weights):
    data = grouped_example(300).assign(a=np.tile(np.linspace(0, 1, 60), 5))
    data = data.assign(id=np.repeat(["s1", "s2", "s3", "s4", "s12"], 60)).sample(
        frac=1, random_state=0
    )
    data = data.assign(w=1.0) if equal_weights else data
    truth = Regression(data, [Term("a", SE), Term("a", ROUGH, group="id")], sigma=0.4)
    assert_agrees(truth, "blocks", new_rows())
    assert_gradient(truth.formula, data, "reml", solver="blocks")


BY_LEVEL = Term("a", ROUGH, by="f", levels=["p", "q"])
OWN_CURVE = Term("a", Kernel("matern32", 0.5, 0.6), group="id")


@pytest.mark.parametrize(
    "terms",
    [
        [Term("a", ROUGH), OWN_CURVE],
        [BY_LEVEL, OWN_CURVE, Effects("id", 0.5)],
        [Term("a", SE), BY_LEVEL, OWN_CURVE],
    ],
)
def test_rough_mean_curves_on_a_shared_grid(terms, tmp_path):
    data = grouped_example(360).assign(a=np.tile(np.linspace(0, 1, 60), 6))
    data["id"] = np.repeat(["s1", "s2", "s3", "s4", "s12", "s5"], 60)
    data["f"], data["w"] = np.repeat(list("pqpqpp"), 60), 1 + data["a"]
    truth = Regression(data.sample(frac=1, random_state=0), terms, sigma=0.4)
    options = {"weights": "w", "solver": "blocks"}
    assert "shared curves" in str(gpreg.Model(truth.formula, data, priors=truth.params, **options))
    assert_agrees(truth, "blocks", new_rows())
    assert_gradient(truth.formula, data, "reml", solver="blocks")

    options = {"priors": truth.params, "weights": "w", "method": "reml"}
    fits = [gpreg.fit(truth.formula, data, solver=each, **options) for each in ("blocks", "dense")]
    for label in dict.fromkeys(each.term for each in fits[0].posterior.problem.processes):
        fast, slow = (fit.effect(label).select_dtypes("number") for fit in fits)
        assert_allclose(fast, slow, atol=ACCURACY)
    assert fits[0].posterior.edf() == pytest.approx(fits[1].posterior.edf(), rel=1e-4)

    sampled = gpreg.fit(
        truth.formula, data, priors=truth.params, weights="w", solver="blocks", seed=1
    )
    assert "shared curves" in sampled.posterior.solver
    assert_allclose((sampled.params - fits[1].params)[:2] / fits[1].bse[:2], 0, atol=0.1)
    assert_allclose(sampled.bse[:2], fits[1].bse[:2], rtol=0.06)
    sampled.save(tmp_path / "fit")
    assert_allclose(gpreg.load(tmp_path / "fit").predict(new_rows()), sampled.predict(new_rows()))


@each_case
@pytest.mark.parametrize(("response", "method"), [("y", "reml"), ("binary(event)", "ml")])
def test_gradients(name, solver, response, method):
    formula = " + ".join([f"{response} ~ z", *map(str, MODELS[name][0])])
    assert_gradient(formula, DATA, method, solver=solver)


@each_case
def test_laplace_likelihood(name, solver):
    truth, beta = Regression(DATA, MODELS[name][0], sigma=1.0), {"Intercept": -1.0, "z": 0.4}
    priors = {key: value for key, value in truth.params.items() if key != "sigma"} | beta
    formula = truth.formula.replace("y ~", "binary(event) ~")
    fit = gpreg.fit(formula, DATA, method="ml", priors=priors, weights="w", solver=solver)
    mean = DATA.o.to_numpy() + columns(DATA) @ [*beta.values()]
    expected = logit_laplace(truth.kernel(DATA, DATA), mean, DATA.event.values, DATA.w.values)[0]
    assert fit.llf == pytest.approx(expected, abs=10 * ACCURACY)


@pytest.mark.parametrize("name", MODELS)
def test_simulated_responses_have_the_models_covariance(name):
    data, terms = DATA.iloc[:24].assign(w=1.0), MODELS[name][0]
    terms = [FunctionalLinear(t.kernel, data) if hasattr(t, "mean") else t for t in terms]
    truth, rng = Regression(data, terms, sigma=0.1), np.random.default_rng(0)
    params = truth.params | {"Intercept": 0.0, "z": 0.0}
    draws = [gpreg.simulate(truth.formula, data, params, rng) - data.o for _ in range(20)]
    white = np.linalg.solve(np.linalg.cholesky(truth.total), np.transpose(draws))
    assert white.var() == pytest.approx(1, abs=4 * np.sqrt(2 / white.size))


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", ["ml", "reml"])
def test_random_slopes_agree_with_mixedlm(method):
    from statsmodels.api import MixedLM

    rng = np.random.default_rng(2)
    g, t = rng.integers(30, size=240), rng.uniform(0, 3, 240)
    level, slope = rng.multivariate_normal([1, 2], [[1, 0.3], [0.3, 0.5]], 30)[g].T
    data = pd.DataFrame({"g": g, "t": t, "y": level + slope * t + rng.normal(0, 0.5, 240)})
    fit = gpreg.fit("y ~ t + (t | g)", data, method=method)
    x = columns(data, ["t"])
    peer = MixedLM(data.y.values, x, g, x).fit(reml=method == "reml", gtol=1e-8)
    sds = np.sqrt(np.diag(peer.cov_re))
    expected = [*peer.fe_params, *sds, peer.cov_re[0, 1] / sds.prod(), np.sqrt(peer.scale)]
    assert_allclose(fit.params, expected, atol=2e-3)
    assert fit.llf == pytest.approx(peer.llf, abs=1e-4)
    assert_allclose(fit.fittedvalues, peer.fittedvalues, atol=2e-3)


def test_a_slash_is_a_term_for_each_depth():
    data = DATA.assign(within=DATA.id.str[1:].astype(int) // 4)  # the same labels at each site
    truth = Regression(data, [Effects("site", 0.9), Effects("site:within", 0.5)], sigma=0.4)
    formula = "y ~ offset(o) + z + (1 | site/within)"
    fit = gpreg.fit(formula, data, method="ml", priors=truth.params, weights="w")
    assert fit.llf == pytest.approx(truth.log_likelihood(truth.beta), abs=ACCURACY)


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["auto", "dense"])
@pytest.mark.parametrize(
    "term", ["gp(a, by=u)", "gp(a, by=u, group=id)", "(0 + u | id)", "(1 + u || id)"]
)
def test_a_missing_multiplier_is_recovered_from_a_precise_response(term, solver):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"a": rng.random(120), "u": rng.normal(size=120), "id": np.arange(120) % 4})
    slope = 2 + (data.id if "id" in term else 0) + (data.a if "gp" in term else 0)
    data["y"] = slope * data.u + rng.normal(0, 0.2, 120)
    gappy = data.assign(u=data.u.mask(data.index < 8))
    fit = gpreg.fit(f"y ~ {term}", gappy, solver=solver, seed=0, n_jobs=1, draws=200, chains=1)
    assert_allclose(fit.imputed["median"], data.u[:8], atol=0.3)
