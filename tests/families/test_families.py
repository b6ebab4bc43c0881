import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpreg.families import FAMILIES, Response
from gpreg.families.log_linear import NegativeBinomial, Poisson

NOISE = {"logit": stats.logistic, "probit": stats.norm}
CATEGORICAL = [(name, link) for name in ("binary", "ordinal") for link in NOISE]
EVERY = [("gaussian", "identity"), *CATEGORICAL]


def family_for(response):
    return response.family(response, np.zeros(response.values.size))


def example(name, link, rows=300, draws=3):
    rng = np.random.default_rng(1)
    levels = {"gaussian": (), "binary": ("no", "yes"), "ordinal": ("a", "b", "c", "d")}[name]
    y = rng.integers(len(levels), size=rows).astype(float) if levels else rng.normal(size=rows)
    response = Response("y", FAMILIES[name], link, y, rng.uniform(0.5, 3, rows), levels)
    family = pickle.loads(pickle.dumps(family_for(response)))
    values = np.sort(rng.uniform(0.2, 3, (draws, len(family.parameters(False)))))
    return family, response, np.asfortranarray(rng.normal(size=(draws, rows))), values


def test_gaussian_matches_scipy():
    family, response, eta, sigma = example("gaussian", "identity")
    exact = stats.norm(eta, sigma / np.sqrt(response.weights))
    assert_allclose(family.log_density(response, eta, sigma), exact.logpdf(response.values))
    assert_allclose(family.cdf(response, eta, sigma), [exact.cdf(response.values)] * 2, atol=1e-300)
    draws = family.sample(response, eta, sigma, np.random.default_rng(2))
    assert stats.kstest(exact.cdf(draws).ravel(), "uniform").pvalue > 1e-3


def test_gaussian_defaults_follow_the_units_of_y_and_of_the_weights():
    response = example("gaussian", "identity")[1]
    y = response.values
    family = family_for(replace(response, values=5 + 1000 * y, weights=np.full(y.size, 4.0)))
    (sigma,) = family.parameters(True)
    sd = 1000 * y.std(ddof=1)
    assert_allclose([family.level, family.amplitude], [5 + 1000 * y.mean(), sd])
    assert_allclose([sigma.prior.scale, sigma.lower], [2 * sd, 2e-6 * sd])


@pytest.mark.parametrize(("name", "link"), CATEGORICAL)
def test_categories_match_scipy(name, link):
    family, response, eta, values = example(name, link)
    cutpoints = values if name == "ordinal" else np.zeros((len(eta), 1))
    cumulative = NOISE[link].cdf(cutpoints[:, None] - eta[..., None])
    exact = np.diff(cumulative, prepend=0, append=1)
    assert_allclose(family.probabilities(eta, values), exact, atol=1e-14)
    assert_allclose(family.mean(eta, values), exact @ np.arange(exact.shape[2]))
    observed = np.s_[:, np.arange(eta.shape[1]), response.values.astype(int)]
    log_density = response.weights * np.log(exact[observed])
    assert_allclose(family.log_density(response, eta, values), log_density)
    below, up_to = family.cdf(response, eta, values)
    assert_allclose(up_to, exact.cumsum(axis=2)[observed])
    assert_allclose(up_to - below, exact[observed], atol=1e-14)


@pytest.mark.parametrize("link", NOISE)
def test_tiny_probabilities_keep_their_precision(link):
    family = example("ordinal", link)[0]
    found = family.probabilities(np.array([[-30.0, 32.0]]), np.array([[0.0, 1, 2]]))[0]
    tail = NOISE[link].sf([30, 31, 32])
    assert_allclose(found[0, 1:], -np.diff(tail, append=0))
    assert_allclose(found[1], found[0, ::-1])
    assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize(("name", "link"), CATEGORICAL)
def test_sampled_levels_have_the_right_frequencies(name, link):
    family, response, _, values = example(name, link, draws=1)
    eta = np.full((1, 20_000), 0.8)
    codes = family.sample(response.blank(eta.size), eta, values, np.random.default_rng(3))
    expected = family.probabilities(eta, values)[0].sum(axis=0)
    assert stats.chisquare(np.bincount(codes[0].astype(int)), expected).pvalue > 1e-3


@pytest.mark.parametrize("link", NOISE)
@pytest.mark.parametrize("intercept", [True, False])
def test_cutpoints_start_at_the_smoothed_proportions(link, intercept):
    y, weights = np.array([0.0, 2, 2]), np.array([7.0, 1, 1])
    family = family_for(
        Response("y", FAMILIES["ordinal"], link, y, weights, ("low", "mid", "high"))
    )
    first, second = family.parameters(intercept)
    assert (first.name, second.name) == ("cutpoint[low|mid]", "cutpoint[mid|high]")
    assert (first.fixed, first.ordered, second.ordered) == (0 if intercept else None, False, True)
    eta = family.level if intercept else 0
    found = family.probabilities(np.array([[eta]]), np.array([[first.start, second.start]]))
    assert_allclose(found.ravel(), np.array([7.5, 0.5, 2.5]) / 10.5)
    assert_allclose(second.prior.cdf(1), NOISE[link].cdf(1 - eta))


@pytest.mark.parametrize(("name", "link"), EVERY)
def test_gaps_give_nan_and_no_rows_give_nothing(name, link):
    family, response, eta, values = example(name, link, rows=5)
    eta[:, 1], response.values[2] = np.nan, np.nan
    rng = np.random.default_rng(4)
    for rows in (slice(None), slice(0)):
        part, linear = response.take(rows), eta[:, rows]
        no_eta = np.isnan(linear)
        of_eta = [family.mean(linear, values), family.sample(part, linear, values, rng)]
        if family.categorical:
            of_eta += list(family.probabilities(linear, values).transpose(2, 0, 1))
        for result in of_eta:
            assert np.array_equal(np.isnan(result), no_eta)
        for result in (family.log_density(part, linear, values), *family.cdf(part, linear, values)):
            assert np.array_equal(np.isnan(result), no_eta | np.isnan(part.values))


@pytest.mark.parametrize("name", ["poisson", "negbin"])
def test_small_and_large_counts_have_scipys_distribution_function(name):
    y = np.array([7, 0, 500, 40, np.nan, 41, 1, 7])
    eta, alpha = np.add.outer([-30, 0, 3, 6, 800], np.zeros(8)), np.geomspace(1e-3, 9, 5)[:, None]
    kind = {"poisson": Poisson, "negbin": NegativeBinomial}[name]
    response = Response("y", kind, "log", y, np.ones(8))
    family, mean = kind(response.take(y > 0), np.zeros(6)), np.exp(eta.clip(max=300))
    law = stats.poisson(mean)
    if name == "negbin":
        law = stats.nbinom(1 / alpha, 1 / (1 + alpha * mean))
    expected = law.cdf(y - 1), law.cdf(y)
    np.testing.assert_allclose(family.cdf(response, eta, alpha), expected, rtol=1e-9, atol=1e-12)
