"""Point estimates against statsmodels, scikit-learn and general-purpose optimisers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_hess

import gpreg
from tests.oracle import Kernel, Regression, Term, columns, example, logit_laplace, planned

DATA = example(80)
NAMES = ["Intercept", "z", "u"]
X = columns(DATA, NAMES[1:])


@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares(weights):
    expected = sm.WLS(DATA.y - DATA.o, X, DATA.w if weights else 1.0).fit()
    ml, reml = (
        gpreg.fit("y ~ z + u + offset(o)", DATA, method=method, weights=weights)
        for method in ("ml", "reml")
    )
    assert_allclose(ml.params[NAMES], expected.params, 1e-8)
    assert ml.llf == pytest.approx(expected.llf)
    assert ml.aic == pytest.approx(expected.aic + 2)  # gpreg counts sigma
    assert ml.params["sigma"] ** 2 == pytest.approx(expected.ssr / len(DATA), 1e-5)
    assert reml.params["sigma"] ** 2 == pytest.approx(expected.scale, 1e-5)
    assert_allclose(reml.bse[NAMES], expected.bse, 1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("link", ["Logit", "Probit"])
def test_binary_regression(link, intercept):
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    x = X if intercept else X[:, 1:]
    model = sm.GLM(DATA.event, x, family, offset=DATA.o, freq_weights=DATA.w)
    expected = model.fit(method="newton")  # for the observed information
    formula = f"binary(event, link='{link.lower()}') ~ {int(intercept)} + z + u + offset(o)"
    fit = gpreg.fit(formula, DATA, method="ml", weights="w")
    assert_allclose(fit.params, expected.params, atol=1e-6)
    assert_allclose(fit.bse, expected.bse, 1e-5)
    assert fit.llf == pytest.approx(expected.llf)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_regression(link, intercept):
    model = OrderedModel(DATA.grade, X[:, 1:], distr=link)
    expected = model.fit(method="newton", disp=False)
    # statsmodels holds the first cutpoint and then the logs of the gaps.
    raw = expected.params.to_numpy()
    values = np.append(raw[:2], model.transform_threshold_params(raw)[1:-1])
    jacobian = np.eye(5)
    jacobian[2:, 2:] = np.tri(3) * np.append(1, np.exp(raw[3:]))
    change = np.eye(5)
    if intercept:
        change = np.vstack([-change[2], change[:2], change[2:] - change[2]])
    root = change @ jacobian @ np.linalg.cholesky(expected.cov_params())
    formula = f"ordinal(grade, link='{link}') ~ {int(intercept)} + z + u"
    fit = gpreg.fit(formula, DATA, method="ml")
    free = root.any(axis=1)
    assert_allclose(fit.params[fit.bse > 0], (change @ values)[free], atol=1e-4)
    assert_allclose(fit.bse[fit.bse > 0], np.linalg.norm(root, axis=1)[free], 2e-3)
    assert fit.llf == pytest.approx(expected.llf)
    assert fit.aic == pytest.approx(expected.aic)


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_scikit_learn_regressor(solver):
    kernel = ConstantKernel() * RBF(0.3) + WhiteKernel()
    expected = GaussianProcessRegressor(kernel).fit(DATA[["a"]], DATA.y)
    fit = gpreg.fit("y ~ 0 + gp(a)", DATA, method="ml", solver=solver)
    assert fit.llf == pytest.approx(expected.log_marginal_likelihood_value_, abs=1e-4)
    estimates = fit.params[["gp(a).sd", "gp(a).lengthscale", "sigma"]] ** [2, 1, 2]
    assert_allclose(estimates, np.exp(expected.kernel_.theta), 5e-3)
    assert_allclose(fit.predict(), expected.predict(DATA[["a"]]), atol=1e-3)


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_scikit_learn_classifier(solver):
    expected = GaussianProcessClassifier(ConstantKernel() * RBF(0.3)).fit(DATA[["a"]], DATA.event)
    fit = gpreg.fit("binary(event) ~ 0 + gp(a)", DATA, method="ml", solver=solver)
    assert fit.llf == pytest.approx(expected.log_marginal_likelihood_value_, abs=1e-4)
    estimates = fit.params[["gp(a).sd", "gp(a).lengthscale"]] ** [2, 1]
    assert_allclose(estimates, np.exp(expected.kernel_.theta), 1e-2)


def test_laplace_maximum_with_an_intercept():
    def loss(point):
        covariance = Kernel("se", *point[2:])(*[DATA[["a"]].to_numpy()] * 2)
        mean = X[:, :2] @ point[:2] + DATA.o.to_numpy()
        return -logit_laplace(covariance, mean, DATA.event.to_numpy(), np.ones(len(DATA)))[0]

    bounds = [(None, None)] * 2 + [(0.05, 10)] * 2
    expected = minimize(loss, [-1, 0.4, 1.5, 0.25], bounds=bounds, options={"eps": 1e-6})
    errors = np.sqrt(np.diag(np.linalg.inv(approx_hess(expected.x, loss))))
    names = ["Intercept", "z", "gp(a).sd", "gp(a).lengthscale"]
    for solver in ("basis", "dense"):
        formula = "binary(event) ~ z + offset(o) + gp(a)"
        fit = gpreg.fit(formula, DATA, method="ml", solver=solver)
        assert fit.llf == pytest.approx(-expected.fun, abs=1e-4)
        assert_allclose((fit.params[names] - expected.x) / errors, 0, atol=1e-2)
        assert_allclose(fit.bse[names], errors, 2e-2)


def test_the_posterior_mode_is_on_the_datas_scale():
    priors = {
        "Intercept": stats.norm(1, 0.5),
        "z": stats.t(3, 0, 0.1),
        "gp(a).sd": stats.halfnorm(scale=1),
        "gp(a).lengthscale": stats.gamma(3, scale=0.1),
        "sigma": stats.lognorm(0.3, scale=0.4),
    }

    def log_likelihood(point):
        truth = Regression(DATA, [Term("a", Kernel("se", *point[2:4]))], point[4])
        return truth.log_likelihood(point[:2])

    def loss(point):
        densities = [each.logpdf(x) for each, x in zip(priors.values(), point, strict=True)]
        return -log_likelihood(point) - sum(densities)

    fit = gpreg.fit("y ~ z + offset(o) + gp(a)", DATA, method="map", priors=priors, weights="w")
    found = fit.params[list(priors)].to_numpy()
    assert fit.llf == pytest.approx(log_likelihood(found), abs=1e-4)
    best = minimize(loss, found, bounds=[(None, None)] * 2 + [(0.01, None)] * 3)
    assert loss(found) == pytest.approx(best.fun, abs=1e-4)


@pytest.mark.parametrize("method", ["ml", "reml", "map"])
@pytest.mark.parametrize("name", ["linear", "se", "dense"])
def test_a_model_with_no_free_parameter(name, method):
    truth = planned(name)
    priors = truth.params | {"Intercept": -1.0, "z": 0.4}
    fit = gpreg.fit(truth.formula, truth.data, method=method, priors=priors, weights="w")
    assert fit.llf == pytest.approx(truth.log_likelihood([-1.0, 0.4]), abs=1e-4)
    assert fit.params.to_dict() == pytest.approx(priors)
    assert not fit.bse.any()


def test_models_with_only_an_offset():
    gaussian = gpreg.fit("y ~ 0 + offset(o)", DATA, method="ml")
    assert gaussian.params["sigma"] == pytest.approx(np.sqrt(np.mean((DATA.y - DATA.o) ** 2)))
    binary = gpreg.fit("binary(event) ~ 0 + offset(o)", DATA, method="ml")
    assert binary.llf == pytest.approx(stats.logistic.logcdf((2 * DATA.event - 1) * DATA.o).sum())
    assert_allclose(binary.predict(), stats.logistic.cdf(DATA.o))


@pytest.mark.parametrize(
    "formula",
    [
        "binary(high) ~ z",
        "binary(high) ~ gp(z)",
        "ordinal(band) ~ z",
        "ordinal(band) ~ 0 + z",
        "ordinal(high) ~ 0 + z",
    ],
)
def test_separated_classes_need_a_prior(formula):
    data = DATA.assign(high=(DATA.z > 4.5).astype(int), band=np.digitize(DATA.z, [2, 4.5]))
    with pytest.raises(gpreg.DataError, match=r"separated.*map"):
        gpreg.fit(formula, data, method="ml")
    fit = gpreg.fit(formula, data, method="map")
    assert np.isfinite(fit.bse).all()
    assert fit.score()["error_rate"] < 0.15


def test_a_rare_level_with_no_events_is_separation_among_many_rows():
    data = pd.DataFrame({"event": np.random.default_rng(0).integers(0, 2, 2200), "g": "common"})
    data.loc[[1, 3, 5], ["event", "g"]] = 0, "rare"
    with pytest.raises(gpreg.DataError, match="separated"):
        gpreg.fit("binary(event) ~ g", data, method="ml")


@pytest.mark.parametrize("seed", [2, 5])
def test_solvers_agree_where_a_straight_line_leaves_a_flat_ridge(seed):
    formula, data = "y ~ z + gp(a) + gp(b)", example(200, seed)
    basis, dense = (gpreg.fit(formula, data, method="reml", solver=s) for s in ("basis", "dense"))
    assert dense.llf == pytest.approx(basis.llf, abs=1e-3)
    assert dense.params["sigma"] == pytest.approx(basis.params["sigma"], 1e-3)


@pytest.mark.parametrize("solver", ["basis", "dense"])
@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")  # sigma has no interior maximum
def test_a_noiseless_response_is_interpolated(solver):
    x = np.linspace(0, 1, 40)
    fit = gpreg.fit("y ~ gp(x)", {"x": x, "y": np.sin(6 * x)}, method="ml", solver=solver)
    between = x[1:] - 0.01
    assert_allclose(fit.predict({"x": between}), np.sin(6 * between), atol=1e-4)


@pytest.mark.parametrize("method", ["ml", "map", "mcmc"])
def test_faint_noise_is_not_lost_in_the_nugget(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5, 120))
    data = {f"x{j}": column for j, column in enumerate(x)}
    data["y"] = x[0] + x[1] ** 2 + x[2] * x[3] + 1e-3 * rng.normal(size=120)
    fit = gpreg.fit("y ~ gp(cols('x*'))", data, method=method, seed=1)
    assert 0.7e-3 < fit.params["sigma"] < 1.4e-3
