"""Predictions, scores and plots for every family, against scipy.stats and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

import gpreg
from gpreg.results.comparing.criteria import explained

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")

# Each left side, with its distribution given η, the trials and the parameters
FAMILIES = {
    "poisson(y)": lambda eta, n, p: stats.poisson(np.exp(eta)),
    "negbin(y)": lambda eta, n, p: stats.nbinom(
        1 / p["dispersion"], 1 / (1 + p["dispersion"] * np.exp(eta))
    ),
    "gamma(y)": lambda eta, n, p: stats.gamma(p["shape"], scale=np.exp(eta) / p["shape"]),
    "beta(y)": lambda eta, n, p: stats.beta(*(p["precision"] * expit([eta, -eta]))),
    "student(y)": lambda eta, n, p: stats.t(p["nu"], eta, p["sigma"]),
    "binomial(y, n)": lambda eta, n, p: stats.binom(n, expit(eta)),
}
TRUTH = {"precision": 12.0, "dispersion": 0.5, "shape": 3.0, "nu": 4.0, "sigma": 0.4}


def make(left, size=150, seed=0):
    rng = np.random.default_rng(seed)
    x, n = rng.normal(size=size), rng.integers(5, 30, size)
    y = FAMILIES[left](1 + 0.7 * x, n, TRUTH).rvs(random_state=rng)
    return pd.DataFrame({"x": x, "n": n, "y": y})


@pytest.mark.parametrize("left", FAMILIES)
def test_predictions_and_scores_follow_from_the_draws(left):
    fit, new = gpreg.fit(f"{left} ~ x", make(left), seed=1), make(left, 12, seed=1)
    draws = {name: column.to_numpy()[:, None] for name, column in fit.draws.items()}
    x, n, y = new[["x", "n", "y"]].to_numpy().T
    given = FAMILIES[left](draws["Intercept"] + draws["x"] * x, n, draws)
    scale, discrete = n if "binomial" in left else 1, hasattr(given.dist, "pmf")
    mean = given.mean().mean(axis=0)

    table = fit.get_prediction(new).summary_frame(0.1)
    assert table["mean"].to_numpy() == pytest.approx(mean / scale)
    for column, level in [("obs_ci_lower", 0.05), ("obs_ci_upper", 0.95)]:
        limit = np.round(table[column].to_numpy() * scale, 9)
        assert (given.cdf(limit).mean(axis=0) > level - 0.005).all()
        assert (given.cdf(limit - discrete).mean(axis=0) < level + 0.005).all()

    density = (given.pmf if discrete else given.pdf)(y).mean(axis=0)
    expected = [np.mean(((y - mean) / scale) ** 2), np.log(density).mean()]
    assert fit.score(new)[["mse", "log_score"]].tolist() == pytest.approx(expected)
    assert fit.sample_predictive(new, seed=1).mean().to_numpy() == pytest.approx(mean, 0.06, 0.05)
    assert fit.dic() == pytest.approx(fit.loo().ic, abs=2)


@pytest.mark.parametrize("left", ["poisson(y)", "gamma(y)", "binomial(y, n)"])
def test_deviance_explained_and_residuals_agree_with_a_glm(left):
    data = make(left).assign(e=np.linspace(0, 1, 150))
    fit = gpreg.fit(f"{left} ~ x + offset(e)", data, method="ml")
    y, family = {
        "p": (data["y"], sm.families.Poisson()),
        "g": (data["y"], sm.families.Gamma(sm.families.links.Log())),
        "b": (np.column_stack([data["y"], data["n"] - data["y"]]), sm.families.Binomial()),
    }[left[0]]
    glm = sm.GLM(y, sm.add_constant(data["x"]), family, offset=data["e"]).fit()
    share = explained(fit.posterior, fit.training, fit.estimates.values)
    assert share == pytest.approx(1 - glm.deviance / glm.null_deviance, abs=1e-4)
    assert f"deviance explained {share:.1%}" in str(fit.summary())
    response = (glm.model.endog - glm.fittedvalues).to_numpy()
    assert fit.resid.to_numpy() == pytest.approx(response, abs=0.02 * glm.fittedvalues.max())


@pytest.mark.parametrize("left", FAMILIES)
def test_plots_of_each_family(left):
    fit = gpreg.fit(f"{left} ~ gp(x)", make(left, 400), method="map")
    diagnostics = fit.plot("diagnostics")
    assert stats.kstest(diagnostics.axes[0].lines[0].get_ydata(), "norm").pvalue > 0.05
    last = {"po": "Hanging rootogram", "ne": "Hanging rootogram", "bi": "Calibration"}
    assert diagnostics.axes[3].get_title() == last.get(left[:2], "Observed against fitted")
    assert len(fit.plot().axes) == (1 if "student" in left else 2)
    *replicated, observed = (line.get_ydata() for line in fit.plot("ppc").axes[0].lines)
    assert np.corrcoef(observed, np.mean(replicated, axis=0))[0, 1] > 0.9


def test_a_student_mean_is_the_linear_predictor_in_every_table():
    data, new = make("student(y)", 40), {"x": [-4.0, 0.123, np.nan]}
    fit = gpreg.fit("student(y) ~ gp(mi(x))", data, solver="dense", draws=100, seed=1, n_jobs=1)
    linear = fit.predict(new, which="linear").tolist()
    assert fit.predict(new).tolist() == linear
    assert fit.get_prediction(new).summary_frame()["mean"].tolist() == linear


def test_the_link_plot():
    data = make("binomial(y, n)")
    fixed = gpreg.fit("binomial(y, n, link='splogit') ~ x", data, priors={"link.r": 0.5}, seed=1)
    (ax,) = fixed.plot("link").axes
    eta, chance = ax.lines[0].get_data()
    assert chance == pytest.approx(1 - expit(-eta / 0.5) ** 0.5)
    free = gpreg.fit("binomial(y, n, link='gev') ~ x", data, method="ml")
    assert free.plot("link").axes[1].get_xlabel() == "link.xi"
    with pytest.raises(gpreg.NotAvailableError, match="binary"):
        gpreg.fit("y ~ x", data, method="ml").plot("link")


def test_a_nonlinear_term_is_a_term_like_any_other():
    data = make("poisson(y)")
    model = gpreg.Model("poisson(y) ~ nl('a * tanh(x)', a=1, name='rise')", data)
    fit = model.fit("map")
    assert "Terms: rise" in repr(model)
    assert fit.plot().axes[0].get_title() == "rise"
    assert fit.predict(which="linear", exclude="rise").to_numpy() == pytest.approx(
        fit.params["Intercept"]
    )
