"""A solver that passes over only the incomplete rows, against one that passes over them all."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpreg
from gpreg._cython.solvers.incomplete import IncompleteObservations
from gpreg._cython.solvers.observations import Observations
from gpreg.mcmc.target import TargetSpec
from gpreg.solvers.statistics import CompleteRows


@pytest.mark.parametrize("sites", [0, 7, 60])
@pytest.mark.parametrize("response_moves", [False, True])
def test_the_summary_follows_the_incomplete_rows(sites, response_moves):
    rng, n = np.random.default_rng(0), 60
    columns = np.asfortranarray(rng.normal(size=(n, 5)))
    site = (rng.permutation(n) % sites if sites else np.zeros(0)).astype(np.intc)
    complete, (weights, response) = rng.random(n) < 0.7, rng.uniform(0.5, 2, (2, n))
    if sites:
        complete &= site != 3  # a site of incomplete rows alone
    known = CompleteRows.of(complete, columns, site, weights, response)
    quick = IncompleteObservations(columns, site, sites, known)
    plain = Observations(columns, site, sites)

    columns[~complete] = rng.normal(size=(np.sum(~complete), 5))
    weights = np.where(complete, weights, rng.uniform(0.5, 2, n))
    response = np.where(complete & (not response_moves), response, rng.normal(size=n))
    for rows in (quick, plain):
        rows.observe(weights, response)
    for found, expected in zip(quick.summary(), plain.summary(), strict=True):
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ z + gp(x)",
        "y ~ scale(x) * z + offset(z / 2) + (1 | id)",
        "y ~ gp(x, kernel='matern32') + bs(x, df=4):z",
        "binary(y > 0) ~ gp(x, by=z) + gp(z, group=id)",
    ],
)
def test_a_chain_takes_the_same_path(formula, monkeypatch, kept_phases):
    rng, n = np.random.default_rng(0), 80
    x, z = rng.normal(size=(2, n))
    y = np.sin(x) + z + rng.normal(0, 0.5, n)
    data = {"x": np.where(rng.random(n) < 0.15, np.nan, x), "z": z, "y": y, "id": np.arange(n) % 8}
    options = {"seed": 1, "draws": 6, "warmup": 0, "chains": 1}
    quick = gpreg.fit(formula, data, **options)
    assert kept_phases[-1].spec.complete
    monkeypatch.setattr(TargetSpec, "_complete_rows", lambda self: None)
    assert_allclose(quick.draws, gpreg.fit(formula, data, **options).draws, rtol=1e-4, atol=1e-6)
