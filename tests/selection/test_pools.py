"""Pools of correlated inputs, which gp(..., select=True) has among more inputs than rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gpreg
from gpreg.kernels.layout import FactorLayout, KernelLayout, ProductLayout
from gpreg.kernels.pools import Pools
from tests import FIXTURES
from tests.selection.test_selected_inputs import fitted, runs_are_not_extended  # noqa: F401

FORMULA = "y ~ gp(., select=True, name='g')"


def pooled_squares(x, points, listed, size):
    """The members of one pool, and the squared distances that it puts between points at ℓ = 1."""
    correlations = np.corrcoef(x.T)
    members = np.argsort(-np.abs(correlations[listed]))[:size]
    own, ridge = correlations[np.ix_(members, members)], size / min(size, len(x))
    metric = (size + ridge) / size**2 * own @ np.linalg.inv(own + ridge * np.eye(size))
    gaps = ((points[:, None] - points) / x.std(axis=0))[..., members]
    return members, np.einsum("ijp,pq,ijq->ij", gaps, metric, gaps)


def kernel_on(x, largest):
    """Its values are the size of the pools, the sd, two columns, and their rates."""
    pools = Pools.of(0, x - x.mean(axis=0), x.std(axis=0), largest)
    factor = FactorLayout("se", (4, 5), None, (2, 3), pools)
    return KernelLayout((ProductLayout((factor,), 1),), np.zeros(x.shape[1])).compile()


@pytest.mark.parametrize("size", [1, 2, 8, 16])
def test_the_kernel_has_the_stated_distance_even_when_its_points_change(size):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(8, 20)) + rng.normal(size=(8, 1))) * rng.lognormal(size=20)
    kernel, spreads, points = kernel_on(x, 16), x.std(axis=0), np.asfortranarray(x)
    values = [size, 1.5, 3, 11, 0.5 / spreads[3], 0.2 / spreads[11]]
    moved = points.copy("F")
    moved[2, np.argsort(-np.abs(np.corrcoef(x.T)[3]))[size - 1]] += 1
    for each in (points, points, moved, x[:3], np.vstack([x, 2 * x])):
        squares = sum(w**2 * pooled_squares(x, each, q, size)[1] for q, w in [(3, 0.5), (11, 0.2)])
        np.testing.assert_allclose(kernel.matrix(values, each), 1.5**2 * np.exp(-squares / 2))


def test_a_pool_of_copies_is_one_input():
    x = np.random.default_rng(1).normal(size=(6, 1)) * [1, -2, 3, 4, 5, 6, 7, 8]
    kernel = kernel_on(x, 8)
    alone, *pooled = (kernel.matrix([size, 1, 2, 0, 0.3, 0], x) for size in (1, 4, 8))
    np.testing.assert_allclose(pooled, [alone, alone], atol=1e-9)


@pytest.mark.parametrize(
    "left", ["y", pytest.param("binary(y, link='probit')", marks=pytest.mark.slow)]
)
def test_inclusion_and_the_size_of_the_pools_agree_with_weighted_draws_from_the_prior(left):
    rng, n, k, gaussian = np.random.default_rng(2), 7, 15, left == "y"
    shared = rng.normal(size=(n, 1))
    x = rng.normal(size=(n, k)) + 1.5 * shared * (np.arange(k) < 5)
    y = 1.5 * shared[:, 0] if gaussian else 1 * (shared[:, 0] > 0)
    level, sd = stats.norm(-1.8, 0.4), stats.lognorm(0.4, scale=2)
    priors = {"g.level": level, "g.lengthscale": 2.0, "g.sd": sd} | (
        {"sigma": 0.5} if gaussian else {}
    )
    draws, size = (10_000, 60_000) if gaussian else (60_000, 500_000)
    data = pd.DataFrame(x * 2.0 ** np.arange(k)).add_prefix("x").assign(y=y)
    formula = f"{left} ~ 0 + gp(., select=True, pool=True, name='g')"
    fit = fitted(formula, data, priors=priors, draws=draws, warmup=300)

    chosen = rng.random((size, k)) < special.ndtr(level.rvs((size, 1), rng) / np.sqrt(2))
    relevances = chosen / rng.lognormal(np.log(2), 1, (size, k)) ** 2
    sizes = rng.choice([1, 2, 4], size, p=np.diff(np.square([1, 2, 4, 7])) / 48)
    squares, shares = np.empty((size, n, n)), np.empty((size, k))
    for m in (1, 2, 4):
        members, own = zip(*(pooled_squares(x, x, q, m) for q in range(k)), strict=True)
        squares[sizes == m] = np.tensordot(relevances[sizes == m], own, 1)
        shares[sizes == m] = relevances[sizes == m] @ np.eye(k)[list(members)].mean(axis=1)
    covariances = sd.rvs((size, 1, 1), rng) ** 2 * np.exp(-squares / 2)
    root = np.linalg.cholesky(covariances + (0.5**2 if gaussian else 1e-9) * np.eye(n))
    if gaussian:
        logs = -np.square(np.linalg.solve(root, y)).sum(axis=1) / 2
        logs -= np.log(root.diagonal(0, 1, 2)).sum(axis=1)
    else:
        eta = root @ rng.standard_normal((size, n, 4))
        logs = special.logsumexp(special.log_ndtr((2 * y - 1)[:, None] * eta).sum(axis=1), axis=1)
    weights, tolerance = special.softmax(logs), 0.04 if gaussian else 0.02
    inclusion = weights @ (shares > 0)
    assert np.ptp(inclusion) > 0.3
    np.testing.assert_allclose(fit.inclusion, inclusion, atol=tolerance)
    drawn = fit.draws.filter(like="relevance") > 0.1
    np.testing.assert_allclose(drawn.mean(), weights @ (shares > 0.1), atol=tolerance)
    for m in (1, 2, 4):
        share = np.mean(fit.draws["g.pool"] == m)
        assert share == pytest.approx(weights @ (sizes == m), abs=tolerance)


def wide(rng, rows=40):
    """The first 30 of 200 inputs measure one thing, with much error."""
    shared = rng.normal(size=rows)
    x = rng.normal(size=(rows, 200)) + shared[:, None] * (np.arange(200) < 30)
    return pd.DataFrame(x).add_prefix("x"), shared


def test_inputs_that_act_alone_are_not_pooled():
    data, _ = wide(rng := np.random.default_rng(3))
    data = data.assign(y=data["x3"] + np.sin(data["x100"]) + 0.2 * rng.normal(size=40))
    fit = fitted(FORMULA, data, draws=100, warmup=260, chains=2)
    assert fit.selected == ["x3", "x100"]
    assert set(fit.draws["g.pool"]) == {1}


def test_pools_predict_better_where_many_inputs_share_the_signal(tmp_path):
    rng = np.random.default_rng(4)
    (data, shared), (new, truth) = wide(rng), wide(rng, 200)
    data = data.assign(y=shared + 0.3 * rng.normal(size=40))
    pooled = fitted(FORMULA, data, draws=100, warmup=100)
    apart = fitted("y ~ gp(., select=True, pool=False)", data, draws=100, warmup=100)
    assert np.std(pooled.predict(new) - truth) < 0.9 * np.std(apart.predict(new) - truth)
    assert pooled.inclusion[:30].mean() > 5 * pooled.inclusion[30:].mean()
    assert "reached its limit" not in str(pooled.summary())
    pooled.save(tmp_path / "fit.gpreg")
    pd.testing.assert_series_equal(
        gpreg.load(tmp_path / "fit.gpreg").predict(new), pooled.predict(new)
    )


def test_pooled_inputs_may_have_gaps():
    data, shared = wide(np.random.default_rng(5), 20)
    data = data.iloc[:, 18:42].assign(y=shared, x20=data["x20"].mask(data.index < 2))
    fit = fitted(FORMULA, data, draws=40)
    assert fit.draws["g.pool"].max() > 1
    assert np.corrcoef(fit.predict(data), shared)[0, 1] > 0.9


def test_prior_draws_have_pools():
    data, shared = wide(np.random.default_rng(6), 5)
    priors = {"g.level": -3.0, "g.lengthscale": 1.0, "g.sd": 1.0, "g.pool": 8, "sigma": 1e-3}
    model = gpreg.Model(
        "y ~ 0 + gp(., select=True, pool=True, name='g')", data.assign(y=shared), priors=priors
    )
    x, rng = data.to_numpy(), np.random.default_rng(0)
    chosen = rng.random((4000, 200)) < special.ndtr(-3 / np.sqrt(2))
    each = [pooled_squares(x, x, q, 8)[1] for q in range(200)]
    squares = np.tensordot(chosen * rng.lognormal(0, 2, chosen.shape), each, 1)
    expected = np.exp(-squares / 2).mean(axis=0)
    np.testing.assert_allclose(model.sample_prior(1000, seed=0).corr(), expected, atol=0.09)


def test_pools_need_more_inputs_than_rows():
    data, shared = wide(np.random.default_rng(7))
    square = data.iloc[:, :40].assign(y=shared)
    with pytest.raises(gpreg.DataError, match="40 inputs and 40 rows"):
        gpreg.Model("y ~ gp(., select=True, pool=True)", square)
    assert "g.pool" not in fitted(FORMULA, square, draws=20, warmup=20).params
    assert "g.pool" in fitted(FORMULA, square[:39], draws=20, warmup=20).params


@pytest.mark.parametrize(("name", "pooled"), [("format3-wide", False), ("format4-pools", True)])
def test_a_saved_fit_predicts_as_it_did_even_when_saved_again(name, pooled, tmp_path):
    expected = json.loads((FIXTURES / "pools.json").read_text())
    old = gpreg.load(FIXTURES / f"{name}.gpreg")
    old.save(tmp_path / "again.gpreg")
    for fit in (old, gpreg.load(tmp_path / "again.gpreg")):
        assert ("g.pool" in fit.params) == pooled
        np.testing.assert_allclose(fit.predict(expected["new"]), expected[name], rtol=1e-4)
