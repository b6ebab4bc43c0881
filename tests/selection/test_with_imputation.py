"""The spike and slab, in a model whose other covariates have missing values."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")


def test_every_model_and_completion_enumerated():
    rng, n, gone = np.random.default_rng(3), 24, 5
    x, t, g = rng.normal(size=(n, 3)), rng.uniform(0, 3, n), rng.integers(0, 2, n)
    x[:, 0] += 1.5 * g  # so that the selection depends on the imputed values
    y = 1.5 * g + 0.5 * x[:, 1] + np.sin(2 * t) + rng.normal(0, 0.7, n)
    data = pd.DataFrame(x, columns=list("abc")).assign(y=y, t=t, g=np.array(["u", "v"])[g])
    data.loc[: gone - 1, "g"] = None

    models, fills = (np.array(list(product([0, 1], repeat=size))) for size in (3, gone))
    rest = 0.49 * np.eye(n) + 0.25 * np.exp(-(np.subtract.outer(t, t) ** 2) / 2) + 4
    logs, slopes = np.empty((2, len(models), len(fills)))
    for (i, model), (j, fill) in product(enumerate(models), enumerate(fills)):
        z, column = 0.6 * model * x / x.std(axis=0), np.append(fill, g[gone:])
        covariance = rest + z @ z.T + 4 * np.outer(column, column)
        logs[i, j] = stats.multivariate_normal.logpdf(y, cov=covariance) + 0.4 * fill.sum()
        slopes[i, j] = 4 * column @ np.linalg.solve(covariance, y)
    weights = softmax(logs)

    priors = {"Intercept": stats.norm(0, 2), "g[T.v]": stats.norm(0, 2), "mi(g)[v].Intercept": 0.4}
    priors |= {"sigma": 0.7, "gp(t).sd": 0.5, "gp(t).lengthscale": 1, "s.sd": 0.6, "s.level": 0}
    fit = gpreg.fit(
        "y ~ mi(g, given='1') + gp(t) + spike_slab(a, b, c, structure='none', name='s')", data,
        priors=priors, draws=4000, seed=1,
    )  # fmt: skip
    assert_allclose(fit.inclusion, weights.sum(axis=1) @ models, atol=0.015)
    assert_allclose((fit.imputed_draws == "v").mean(), weights.sum(axis=0) @ fills, atol=0.025)
    assert fit.params["g[T.v]"] == pytest.approx(np.sum(weights * slopes), abs=0.025)


def proxied(n=200, k=40):
    """x0 goes with the incomplete v, and only v and x1 affect the response."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, k))).add_prefix("x")
    v, t = data.x0 + 0.5 * rng.normal(size=n), rng.uniform(0, 3, n)
    y = v + data.x1 + np.sin(2 * t) + 0.5 * rng.normal(size=n)
    return data.assign(y=y, v=v.mask(rng.random(n) < 0.4), t=np.where(np.arange(n) % 19, t, np.nan))


def test_a_proxy_for_an_incomplete_covariate_helps_to_impute_it_and_is_not_selected():
    fit = gpreg.fit("y ~ v + gp(t) + spike_slab(cols('x*'))", proxied(), draws=300, seed=1)
    assert list(fit.selected) == ["x1"]
    assert fit.params["v"] == pytest.approx(1, abs=0.1)


@pytest.mark.filterwarnings("ignore:Pareto k")
@pytest.mark.parametrize("response", ["y", "binary(y > 0)", "ordinal(o, link='probit')"])
def test_the_fit_reports_predicts_and_is_saved(response, tmp_path):
    data = proxied(100, 8)
    data["o"] = np.digitize(data.y, [-1, 1])
    formula = f"{response} ~ v + gp(t) + spike_slab(cols('x*'))"
    fit = gpreg.fit(formula, data, draws=100, warmup=100, chains=2, seed=1)
    fit.save(tmp_path / "fit.gpreg")
    loaded = gpreg.load(tmp_path / "fit.gpreg")
    assert str(loaded.summary()) == str(fit.summary()) and "x1" in list(loaded.selected)
    assert_allclose(loaded.predict(data), fit.predict(data))
    assert_allclose(loaded.loo().elpd, fit.loo().elpd)
    frame = loaded.get_prediction(data).summary_frame()
    assert np.isfinite(frame.select_dtypes(float)).all(axis=None)
    # Complete rows have the same prediction as new rows that they have in the fit.
    complete = data.notna().all(axis=1)
    assert_allclose(fit.predict(data)[complete], fit.fittedvalues[complete], atol=0.02)
    assert np.corrcoef(np.ravel(fit.predict(data)), np.ravel(fit.fittedvalues))[0, 1] > 0.85
