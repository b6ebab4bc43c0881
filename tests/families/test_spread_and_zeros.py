"""Families with a mass at zero or with several predictors, against densities written afresh."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gpreg
from gpreg._cython.likelihoods.zeros import Tweedie
from gpreg.families import FAMILIES, Response
from gpreg.families.shared import stacked

CONSTANTS = {"dispersion": 0.7, "shape": 2.5, "precision": 6.0, "sigma": 0.8, "zero": 0.3}
CONSTANTS |= {"nu": 5.0, "power": 1.4, "cutpoint[0|1]": -0.5, "cutpoint[1|2]": 0.9}


def tweedie(y, mean, dispersion, power):
    count = mean ** (2 - power) / (dispersion * (2 - power))
    shape, j = (2 - power) / (power - 1), np.arange(1, 150)[:, None]
    parts = stats.gamma.logpdf(y + (y == 0), j * shape, scale=mean / (count * shape))
    return np.where(y == 0, -count, special.logsumexp(parts + stats.poisson.logpmf(j, count), 0))


def log_density(name, y, eta, p):
    """`p` has each parameter, as a number or a value for each row."""
    kind, _, base = name.rpartition(" ")
    if kind:
        own = log_density(base, np.where(y == 0, 0.5, y), eta, p)
        at_zero = np.exp(log_density(base, 0, eta, p)) if FAMILIES[base].discrete else 0
        inflated = kind != "hurdle"
        zero = p["zero"] + inflated * (1 - p["zero"]) * at_zero
        return np.where(y == 0, np.log(zero), own + np.log((1 - zero) / (1 - at_zero)))
    mean, share = np.exp(eta), special.expit(eta)
    match name:
        case "poisson":
            return stats.poisson.logpmf(y, mean)
        case "negbin":
            return stats.nbinom.logpmf(y, 1 / p["dispersion"], 1 / (1 + p["dispersion"] * mean))
        case "gamma":
            return stats.gamma.logpdf(y, p["shape"], scale=mean / p["shape"])
        case "beta":
            return stats.beta.logpdf(y, share * p["precision"], (1 - share) * p["precision"])
        case "student":
            return stats.t.logpdf(y, p["nu"], eta, p["sigma"])
        case "tweedie":
            return tweedie(y, mean, p["dispersion"], p["power"])
    edges = np.array([-np.inf, p["cutpoint[0|1]"], p["cutpoint[1|2]"], np.inf])
    low, high = (special.expit((edges[y.astype(int) + k] - eta) / p["scale"]) for k in (0, 1))
    return np.log(high - low)


def models():
    for name, family in FAMILIES.items():
        options = family.formula_parameters({})
        if family.mass_at_zero:
            yield name, ()
        if name != "gaussian" and (family.mass_at_zero or name in ("negbin", "gamma", "beta")):
            yield from ((name, (each,)) for each in options)
            yield from [(name, options)] * (len(options) > 1)
    yield from [("student", ("sigma",)), ("ordinal", ("scale",)), ("nominal", ())]


every_model = pytest.mark.parametrize(("name", "modelled"), list(models()), ids=str)


def example(name, modelled, rows=300, varied=True):
    """The family, a response drawn from it, η (1, rows, ...) and the values (1, k)."""
    rng, kind = np.random.default_rng(0), FAMILIES[name]
    y = np.resize([0.0, 1, 2] if kind.discrete else [0.0, 0.2, 0.6][not kind.mass_at_zero :], rows)
    y = y if kind.discrete else y * rng.uniform(0.5, 1, rows)
    levels, options = (0, 1, 2) * kind.categorical, {"reference": 1}
    response = Response("y", kind, kind.links[0], y, np.ones(rows), levels)
    response = replace(response, modelled=modelled, options=options)
    family = kind(response, np.zeros(rows))
    values = np.array([[CONSTANTS[each.name] for each in family.parameters(False)]])
    width = len(kind.copies(response)) + len(modelled)
    eta = np.tile(
        rng.normal(0.3, 0.6, (1, rows if varied else 1, width)), (1 if varied else rows, 1)
    )
    eta[..., width - len(modelled) :] += np.log([CONSTANTS.get(each, 1) for each in modelled])
    eta = eta if width > 1 else eta[..., 0]
    return (
        family,
        replace(response, values=family.sample(response, eta, values, rng)[0]),
        eta,
        values,
    )


@every_model
def test_the_density_and_its_slopes(name, modelled):
    family, response, eta, values = example(name, modelled)
    y, weights = response.values, np.linspace(0.5, 2, 300)

    def exact(at):
        if name == "nominal":
            return special.log_softmax(np.insert(at, 1, 0, axis=1), 1)[
                np.arange(300), y.astype(int)
            ]
        links = {each: special.expit if each == "zero" else np.exp for each in modelled}
        own = {each: link(x) for (each, link), x in zip(links.items(), at.T[1:], strict=True)}
        return log_density(name, y, at[:, 0], CONSTANTS | own)

    response, at = replace(response, weights=weights), np.atleast_3d(eta)[0]
    assert_allclose(family.log_density(response, eta, values)[0], weights * exact(at), atol=1e-7)
    _, first, second = family.compile(response).derivatives(values[0], stacked(eta)[0])
    steps = 1e-4 * np.eye(at.shape[1])
    slopes = [weights * (exact(at + step) - exact(at - step)) / 2e-4 for step in steps]
    assert_allclose(first, np.ravel(slopes), atol=1e-5, rtol=1e-6)
    if len(steps) == 1:
        bends = weights * (exact(at + 1e-4) - 2 * exact(at) + exact(at - 1e-4)) / 1e-8
        assert_allclose(second, bends, atol=1e-4)


@every_model
def test_draws_agree_with_the_moments_the_distribution_function_and_the_information(name, modelled):
    family, response, eta, values = example(name, modelled, 20_000, varied=False)
    y, rng = response.values, np.random.default_rng(1)
    mean, variance = family.mean(eta, values)[0, 0], family.variance(eta, values)[0, 0]
    assert abs(y.mean() - mean) < 4 * np.sqrt(variance / y.size)
    assert_allclose(y.var(), variance, rtol=0.08)
    (below,), (through,) = family.cdf(response, eta, values)
    assert stats.kstest(below + rng.random(y.size) * (through - below), "uniform").pvalue > 1e-4

    likelihood = family.compile(response)
    _, first, second = likelihood.derivatives(values[0], stacked(eta)[0])
    count = likelihood.predictors
    expected = np.atleast_2d(np.cov(first.reshape(count, -1)))
    entries = -second.reshape(-1, y.size)
    found = np.eye(count) * entries[:count].T[:, None]
    if likelihood.coupled:
        k, j = np.tril_indices(count, -1)
        found[:, j, k] = found[:, k, j] = entries[count:].T
    assert count == 1 or np.linalg.eigvalsh(found).min() > -1e-12
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(found.mean(axis=0) / scale, expected / scale, atol=0.1)


@every_model
def test_gaps_give_nan_and_no_rows_give_nothing(name, modelled):
    family, response, eta, values = example(name, modelled, 12)
    eta[:, 1], response.values[1:3] = np.nan, (response.values.max(), np.nan)
    for rows in (slice(None), slice(0)):
        part, at, gap = response.take(rows), eta[:, rows], (np.arange(12) == 1)[None, rows]
        for result in (
            family.mean(at, values),
            family.sample(part, at, values, np.random.default_rng(0)),
        ):
            assert np.array_equal(np.isnan(result), gap)
        for result in (family.log_density(part, at, values), *family.cdf(part, at, values)):
            assert np.array_equal(np.isnan(result), gap | np.isnan(part.values))


@pytest.mark.parametrize("power", [1.01, 1.2, 1.6, 1.99])
def test_the_tweedie_series_is_accurate_for_few_terms_and_for_many(power):
    def exact(y, dispersion):
        count, shape = 1 / mpmath.mpf(dispersion * (2 - power)), (2 - power) / (power - 1)
        x, centre = y * count * shape, int(count * y ** (2 - power))
        reach = 9 * int(np.sqrt(centre * (power - 1)) + 3)
        terms = (
            j * (mpmath.log(count) + shape * mpmath.log(x)) - count - x
            - mpmath.loggamma(j + 1) - mpmath.loggamma(j * mpmath.mpf(shape))
            for j in range(max(centre - reach, 1), centre + reach)
        )  # fmt: skip
        return float(mpmath.log(mpmath.fsum(map(mpmath.exp, terms)) / y))

    for y, dispersion in [(1e-6, 3.0), (0.4, 30.0), (2.3, 1.0), (1.2, 0.02), (1.01, 2e-3)]:
        found = Tweedie(np.array([y]), np.ones(1)).total(np.array([dispersion, power]), np.zeros(1))
        assert_allclose(found, exact(y, dispersion), atol=1e-7, rtol=1e-9)


def test_the_tweedie_density_integrates_to_its_distribution_function_when_it_is_nearly_normal():
    family, response, _, _ = example("tweedie", ())
    for dispersion in (1e-2, 1e-5, 1e-11):
        y = 1 + np.sqrt(dispersion) * np.linspace(-8, 1, 300)
        at = replace(response, values=y), np.zeros((1, 300)), np.array([[dispersion, 1.5]])
        area = np.trapezoid(np.exp(family.log_density(*at))[0], y)
        assert_allclose(area, family.up_to(*at)[0, -1], rtol=1e-4)


def test_the_modal_tweedie_power_does_not_depend_on_the_units():
    rng = np.random.default_rng(0)
    y = rng.gamma(2.0 * rng.poisson(1.5, 80))
    fits = [gpreg.fit("tweedie(y) ~ 1", {"y": y * unit}, method="map") for unit in (1e-6, 1, 1e6)]
    assert np.ptp([each.params["power"] for each in fits]) < 0.1 * fits[1].bse["power"]
