"""The spike and slab against enumeration, quadrature and its own prior."""

import pickle
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, ndtr

import gpreg
from gpreg.priors import Parameter
from gpreg.terms.spike_slab.field import NUGGET, Geometry, directions, factorise

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")


def correlated(n, k, seed=0, rho=0.6):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, k))
    for j in range(1, k):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    x = x * rng.uniform(0.5, 3, k) + rng.normal(size=k)
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(k)]), rng


def standardised(x):
    x = np.asarray(x, float)
    return (x - x.mean(axis=0)) / x.std(axis=0)


def enumerate_models(y, blocks, fixed, noises, slabs, log_prior):
    """Weights over (model, noise covariance, slab sd), and the slopes' means under each."""
    x, widths = np.hstack(blocks), [block.shape[1] for block in blocks]
    contrasts = np.linalg.svd(fixed)[0][:, fixed.shape[1] :]  # flat priors on the fixed effects
    z, r = contrasts.T @ standardised(x), contrasts.T @ y
    models = np.array(list(product([0, 1], repeat=len(blocks))))
    masks = models.repeat(widths, axis=1)
    logs = np.empty((len(models), len(noises), len(slabs)))
    means = np.empty((*logs.shape, x.shape[1]))
    for (i, noise), (j, slab) in product(enumerate(noises), enumerate(slabs)):
        covariance = contrasts.T @ noise @ contrasts
        white = np.linalg.solve(covariance, np.column_stack([z, r]))
        gram = (z.T @ white[:, :-1]) * masks[:, None] * masks[..., None]
        system, right = np.eye(x.shape[1]) + slab**2 * gram, masks * (z.T @ white[:, -1])
        mean = slab**2 * np.linalg.solve(system, right[..., None])[..., 0]
        logs[:, i, j] = np.vecdot(mean, right) - np.linalg.slogdet(system)[1]
        logs[:, i, j] -= r @ white[:, -1] + np.linalg.slogdet(covariance)[1]
        means[:, i, j] = mean / x.std(axis=0)
    logs = logs / 2 + log_prior(models)[:, None, None]
    weights = np.exp(logs - logsumexp(logs))
    return models, weights, np.tensordot(weights, means, 3)


def binomial_prior(levels):
    def log_prior(models):
        p, size = ndtr(np.asarray(levels) / np.sqrt(2)), models.sum(axis=1, keepdims=True)
        return logsumexp(size * np.log(p) + (models.shape[1] - size) * np.log1p(-p), axis=1)

    return log_prior


def quantiles(distribution, count):
    return distribution.ppf((np.arange(count) + 0.5) / count)


def test_ten_columns_agree_with_enumeration_when_everything_is_learnt():
    data, rng = correlated(30, 10)
    x, data["z"] = data.to_numpy(), rng.normal(size=30) + data.x1
    data["y"] = 2 + data.z + standardised(x)[:, [2, 3, 7]] @ [0.7, 0.4, -0.5] + rng.normal(size=30)
    sigma, slab, level = stats.uniform(0.6, 1), stats.lognorm(0.5, scale=0.7), stats.norm(-0.7, 0.6)
    sigmas, slabs = quantiles(sigma, 20), quantiles(slab, 20)
    models, weights, means = enumerate_models(
        data.y.to_numpy(), np.hsplit(x, 10), np.column_stack([np.ones(30), data.z]),
        [s**2 * np.eye(30) for s in sigmas], slabs, binomial_prior(quantiles(level, 200)),
    )  # fmt: skip
    fit = gpreg.fit(
        "y ~ z + spike_slab(cols('x*'), structure='none', name='s')", data, seed=1, draws=6000,
        priors={"sigma": sigma, "s.sd": slab, "s.level": level},
    )  # fmt: skip
    by_model, draws = weights.sum(axis=(1, 2)), fit.draws
    np.testing.assert_allclose(fit.inclusion, by_model @ models, atol=0.012)
    np.testing.assert_allclose(fit.params[fit.inclusion.index], means, atol=0.01)
    sizes = np.bincount(draws.model_size.astype(int), minlength=11) / len(draws)
    np.testing.assert_allclose(sizes, np.bincount(models.sum(axis=1), by_model), atol=0.015)
    assert draws.sigma.mean() == pytest.approx(weights.sum(axis=(0, 2)) @ sigmas, abs=0.006)
    assert draws["s.sd"].mean() == pytest.approx(weights.sum(axis=(0, 1)) @ slabs, abs=0.012)
    rest = np.linalg.lstsq(np.column_stack([np.ones(30), data.z]), data.y - x @ means)[0]
    np.testing.assert_allclose(draws[["Intercept", "z"]].mean(), rest, atol=0.02)


@pytest.mark.parametrize("solver", ["auto", "dense"])
def test_factors_weights_a_gp_and_random_effects_agree_with_enumeration(solver):
    data, rng = correlated(40, 4, seed=2)
    x, t, g, w = data.to_numpy(), rng.uniform(0, 3, 40), np.arange(40) % 5, rng.uniform(1, 2, 40)
    data = data.assign(f=rng.choice(list("abc"), 40), t=t, g=g, w=w)
    data["y"] = np.sin(2 * t) + 0.5 * standardised(x)[:, 1] + 0.9 * (data.f == "b")
    data["y"] += rng.normal(size=40)
    noise = np.diag(1 / w) + np.exp(-(np.subtract.outer(t, t) ** 2) / 2) + 0.25 * (g == g[:, None])
    blocks = [*np.hsplit(x, 4), pd.get_dummies(data.f, dtype=float).to_numpy()[:, 1:]]
    models, weights, means = enumerate_models(
        data.y.to_numpy(), blocks, np.ones((40, 1)), [noise], [0.6], binomial_prior([-0.3])
    )
    known = {"sigma": 1, "gp(t).sd": 1, "gp(t).lengthscale": 1, "(1 | g).sd": 0.5}
    fit = gpreg.fit(
        "y ~ gp(t) + (1 | g) + spike_slab(cols('x*'), f, structure='none', name='s')", data,
        weights="w", priors=known | {"s.sd": 0.6, "s.level": -0.3}, seed=1, draws=3000,
        solver=solver,
    )  # fmt: skip
    np.testing.assert_allclose(fit.inclusion, weights.ravel() @ models, atol=0.015)
    np.testing.assert_allclose(fit.params.iloc[-6:], means, atol=0.02)
    assert ((fit.draws["f[T.b]"] == 0) == (fit.draws["f[T.c]"] == 0)).all()
    left = data.y.to_numpy() - np.hstack(blocks) @ means
    inverse = np.linalg.inv(noise)
    residuals = inverse @ (left - inverse.sum(axis=0) @ left / inverse.sum()) / w
    np.testing.assert_allclose(fit.resid, residuals, atol=0.07)
    np.testing.assert_allclose(fit.predict(data), fit.fittedvalues, atol=0.02)


@pytest.mark.parametrize("structure", ["'index'", "'columns'", "places"])
def test_a_structure_agrees_with_enumeration_over_its_simulated_prior(structure):
    data, rng = correlated(30, 6, seed=3, rho=0.85)
    x, places = data.to_numpy(), rng.uniform(0, 4, (6, 2))
    data["y"] = standardised(x)[:, :3] @ [1, -1, 0.8] + rng.normal(size=30)
    scale, level = stats.lognorm(0.5, scale=1.2), stats.norm(-0.5, 0.4)
    distances = {
        "'index'": np.abs(np.subtract.outer(np.arange(6), np.arange(6))),
        "'columns'": np.sqrt(np.abs(2 - 2 * np.corrcoef(x.T) ** 2)),
        "places": np.linalg.norm(places - places[:, None], axis=2),
    }[structure]
    scales, counts = quantiles(scale, 40), []
    for each in scales:
        covariance = np.exp(-((distances / each) ** 2) / 2) + np.eye(6) + level.var()
        included = rng.multivariate_normal(np.full(6, level.mean()), covariance, 20_000) > 0
        counts.append(np.bincount(included @ 2 ** np.arange(5, -1, -1), minlength=64))
    models, weights, _ = enumerate_models(
        data.y.to_numpy(), np.hsplit(x, 6), np.ones((30, 1)), [np.eye(30)], [1],
        lambda _: np.log(np.sum(counts, axis=0)),
    )  # fmt: skip
    fit = gpreg.fit(
        f"y ~ spike_slab(cols('x*'), structure={structure}, kernel='se', name='s')", data, seed=1,
        priors={"sigma": 1, "s.sd": 1, "s.level": level, "s.lengthscale": scale}, draws=6000,
        context={"places": places},
    )  # fmt: skip
    np.testing.assert_allclose(fit.inclusion, weights.ravel() @ models, atol=0.015)
    expected = np.log(scales) @ (counts / np.sum(counts, axis=0)) @ weights.ravel()
    assert np.log(fit.draws["s.lengthscale"]).mean() == pytest.approx(expected, abs=0.03)


def importance_sample(log_likelihood, dimension, rng):
    """Draws of standard normal coordinates, from a t that is fitted in stages, and log weights."""
    centre, shape = np.zeros(dimension), np.eye(dimension)
    for size in (5000, 5000, 5000, 30_000):
        proposal = stats.multivariate_t(centre, shape, df=5)
        u = proposal.rvs(size, random_state=rng)
        logs = log_likelihood(u) - np.square(u).sum(axis=1) / 2 - proposal.logpdf(u)
        weights = np.exp(logs - logsumexp(logs))
        centre, shape = weights @ u, np.cov(u.T, aweights=weights) + 0.01 * np.eye(dimension)
    return u, logs


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("levels", [2, 3])
def test_categories_agree_with_importance_sampling_of_every_model(link, levels):
    data, rng = correlated(24, 3, seed=4)
    x, cdf, slab = data.to_numpy(), expit if link == "logit" else ndtr, stats.lognorm(0.4)
    y = np.digitize(0.9 * standardised(x)[:, 0] + rng.normal(size=24), [0, 1][: levels - 1])
    w = rng.integers(1, 3, 24)
    scales = x.repeat(w, axis=0).std(axis=0)

    def log_likelihood(u, model):
        eta = u[:, 3] + x @ (model * u[:, :3] * np.exp(0.4 * u[:, 4:5]) / scales).T
        edges = [-np.inf, 0, *[0.3 + 2 * ndtr(u[:, 5])] * (levels - 2), np.inf]
        rows = [cdf(edges[c + 1] - e) - cdf(edges[c] - e) for c, e in zip(y, eta, strict=True)]
        return w @ np.log(np.array(rows) + 1e-300)

    models = np.array(list(product([0, 1], repeat=3)))
    parts = [importance_sample(partial(log_likelihood, model=each), 6, rng) for each in models]
    u, logs = map(np.concatenate, zip(*parts, strict=True))
    weights, included = np.exp(logs - logsumexp(logs)), models.repeat(len(u) // 8, axis=0)
    intercepts, sds = u[:, 3], np.exp(0.4 * u[:, 4])
    slopes = included * u[:, :3] * sds[:, None] / scales
    assert 1 / (weights @ weights) > 10_000
    priors = {"Intercept": stats.norm(0, 1), "s.sd": slab, "s.level": 0}
    priors |= {"cutpoint": stats.uniform(0.3, 2)} if levels > 2 else {}
    fit = gpreg.fit(
        f"{'ordinal' if levels > 2 else 'binary'}(y, link='{link}') ~ "
        "spike_slab(cols('x*'), structure='none', name='s')",
        data.assign(y=y, w=w), weights="w", priors=priors, seed=1, draws=5000,
    )  # fmt: skip
    np.testing.assert_allclose(fit.inclusion, weights @ included, atol=0.025)
    np.testing.assert_allclose(fit.params.iloc[-3:], weights @ slopes, atol=0.025)
    assert fit.draws.Intercept.mean() == pytest.approx(weights @ intercepts, abs=0.04)
    assert fit.draws["s.sd"].mean() == pytest.approx(weights @ sds, abs=0.025)


def test_categories_beside_a_dense_gp_agree_with_the_basis_solver():
    data, rng = correlated(40, 4, seed=7)
    data["t"] = rng.uniform(0, 3, 40)
    data["y"] = 1.5 * standardised(data)[:, 0] + np.sin(2 * data.t) + rng.normal(size=40) > 0
    formula = "binary(y) ~ gp(t) + spike_slab(cols('x*'), structure='none')"
    dense, basis = (gpreg.fit(formula, data, solver=s, seed=1) for s in ("dense", "basis"))
    np.testing.assert_allclose(dense.inclusion, basis.inclusion, atol=0.05)
    np.testing.assert_allclose(dense.fittedvalues, basis.fittedvalues, atol=0.05)


@pytest.mark.slow
def test_calibration_with_sparse_factors():
    """Truths from the exact prior have uniform ranks among the draws, and honest inclusions."""
    data, rng = correlated(25, 60, seed=5)
    z, distances = standardised(data), np.abs(np.subtract.outer(np.arange(60), np.arange(60)))
    priors = {
        "sigma": stats.lognorm(0.3),
        "s.sd": stats.lognorm(0.4),
        "s.level": stats.norm(-2, 0.4),
        "s.lengthscale": stats.lognorm(0.6, scale=4),
    }
    ranks, surprises = [], []
    for seed in range(60):
        truth = {name: prior.rvs(random_state=rng) for name, prior in priors.items()}
        root = np.linalg.cholesky(np.exp(-distances / truth["s.lengthscale"]) + np.eye(60))
        included = truth["s.level"] + root @ rng.normal(size=60) > 0
        y = z @ (included * rng.normal(0, truth["s.sd"], 60)) + rng.normal(0, truth["sigma"], 25)
        fit = gpreg.fit(
            "y ~ spike_slab(cols('x*'), structure='index', name='s')", data.assign(y=y),
            priors=priors, chains=1, draws=300, seed=seed, n_jobs=1,
        )  # fmt: skip
        truth["model_size"] = included.sum()
        gaps = (fit.draws[list(truth)] - pd.Series(truth)).to_numpy()
        ranks.append((gaps < 0).mean(axis=0) + rng.random() * (gaps == 0).mean(axis=0))
        surprises.append((included - fit.inclusion) @ fit.inclusion)
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.002
    assert stats.ttest_1samp(surprises, 0).pvalue > 0.002


@pytest.mark.parametrize(
    ("angular", "kernel", "scale", "error"), [(False, "matern12", 6, 0.01), (True, "se", 0.7, 0.05)]
)
def test_sparse_factors_reproduce_the_kernel(angular, kernel, scale, error):
    x, points = correlated(200, 300, rho=0.8)[0].to_numpy(), np.arange(300.0)[:, None]
    exact = np.exp(-np.abs(points - points.T) / scale)
    if angular:
        points, exact = (
            directions(x, np.arange(301)),
            np.exp((np.corrcoef(x.T) ** 2 - 1) / scale**2),
        )
    fixed = Parameter("l", "selection", "", scale, fixed=scale)
    root = factorise(Geometry(points, angular), kernel, fixed).colour(
        np.zeros(301, int), np.eye(301)
    )
    assert np.abs(root.T @ root - (1 - NUGGET) * exact - NUGGET * np.eye(300)).max() < error


@pytest.fixture(scope="module")
def wide():
    data, rng = correlated(60, 300, seed=6)
    data["y"] = 5 + 2 * data.x10 - 1.5 * data.x200 + rng.normal(size=60)
    return data, gpreg.fit("y ~ spike_slab(cols('x*'), name='s')", data, seed=1)


def test_results_describe_the_draws(wide):
    data, fit = wide
    draws, columns = fit.draws, list(data.columns[:-1])
    assert fit.selected == ["x10", "x200"]
    np.testing.assert_allclose(fit.params[columns], draws[columns].mean(), atol=1e-12)
    np.testing.assert_allclose(fit.bse, draws.std(), atol=1e-12)
    np.testing.assert_allclose(fit.conf_int(0.2), draws.quantile([0.1, 0.9]).T, atol=1e-12)
    np.testing.assert_allclose(fit.cov_params(), np.cov(draws.T), atol=1e-10)
    assert (draws.model_size == (draws[columns] != 0).sum(axis=1)).all()
    mean = draws.Intercept.mean() + data[columns] @ fit.params[columns]
    np.testing.assert_allclose(fit.predict(data), mean)
    np.testing.assert_allclose(fit.predict(data, exclude="s"), draws.Intercept.mean())
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data), mean)
    assert fit.sample_predictive(data, seed=1).mean().to_numpy() == pytest.approx(mean, abs=0.1)
    assert len(str(fit.summary()).splitlines()) < 60
    assert "x200" in str(fit.summary())
    assert fit.leave_one_out.ic == pytest.approx(fit.dic(), abs=8)
    assert [
        t.get_text() for t in fit.plot("selection").axes[1].get_yticklabels()[:2]
    ] == fit.selected


def test_a_linear_term_is_not_a_candidate_and_a_constant_column_has_no_effect(wide):
    data = wide[0].iloc[:, [*range(12), -1]].assign(x1=3.0)
    fit = gpreg.fit("y ~ x10 + spike_slab(.)", data, seed=1, draws=200)
    assert "x10" not in fit.inclusion
    assert fit.params["x1"] == 0
    assert fit.params.index.is_unique


def test_units_and_signs_of_columns_change_nothing(wide):
    data = wide[0].iloc[:, [*range(5, 15), -1]]
    other = data.assign(x10=7 - 1000 * data.x10, y=data.y / 50)
    a, b = (gpreg.fit("y ~ spike_slab(cols('x*'))", each, seed=1) for each in (data, other))
    np.testing.assert_allclose(a.inclusion, b.inclusion, atol=0.04)
    assert b.params["x10"] == pytest.approx(-a.params["x10"] / 50_000, rel=0.03)


def test_the_prior_is_centred_on_the_expected_size(wide):
    model = gpreg.Model("y ~ spike_slab(cols('x*'), structure='index', expected=30)", wide[0])
    assert model.sample_prior(5, seed=1).shape == (5, 60)
    posterior = model.fit(draws=10, chains=1, seed=1).posterior
    sizes = posterior.prior_draws(np.random.default_rng(0), 2000)[:, 1]
    assert np.median(sizes) == pytest.approx(30, abs=4)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ spike_slab()", {}, "needs columns"),
        ("y ~ spike_slab(x0, x1, structure='idnex')", {}, "index"),
        ("y ~ spike_slab(x0, x1, structure=[1, 2, 3])", {}, "coordinates for 3"),
        ("y ~ spike_slab(x0, x1, kernel='periodic')", {}, "no kernel"),
        ("y ~ spike_slab(x0, x1, expected=2)", {}, "below the number"),
        ("y ~ spike_slab(x0) + spike_slab(x1)", {}, "one spike_slab"),
        ("y ~ x0 + spike_slab(x0)", {}, "already a linear term"),
        ("y ~ spike_slab(x0, gap)", {}, "cannot impute"),
        ("y ~ spike_slab(x0, x1)", {"method": "ml"}, "mcmc"),
        ("y ~ spike_slab(x0, x1)", {"priors": {"model_size": 1}}, "expected="),
        ("poisson(b) ~ spike_slab(x0, x1)", {}, "logit or probit"),
        ("binary(b, link='cloglog') ~ spike_slab(x0, x1)", {}, "logit or probit"),
    ],
)
def test_what_cannot_work_is_refused(wide, formula, options, message):
    data = wide[0].assign(gap=wide[0].x5.mask(wide[0].index == 3), b=np.arange(60) % 2)
    with pytest.raises((gpreg.FormulaError, gpreg.DataError), match=message):
        gpreg.fit(formula, data, **options)
