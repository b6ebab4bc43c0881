import pickle
import subprocess
import sys
from dataclasses import replace

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpreg.errors import FormulaError
from gpreg.priors import Distribution, Parameter, ParameterSpace, apply_priors

FROZEN = [
    stats.norm(1, 2),
    stats.t(4, loc=-1, scale=3),
    stats.cauchy(scale=2),
    stats.laplace(1, 0.5),
    stats.logistic(-2, 2),
    stats.uniform(1, 4),
    stats.halfnorm(scale=3),
    stats.halfcauchy(1, 2),
    stats.expon(scale=4),
    stats.gamma(a=2.5, scale=3),
    stats.gamma(0.5),
    stats.invgamma(3, scale=2),
    stats.lognorm(1.2, scale=30),
    stats.fisk(1.5, scale=2),
    stats.burr(1.5, 1.7, scale=2),
    stats.invweibull(1.5, scale=2),
    stats.loguniform(0.1, 50),
    stats.reciprocal(1, 5),
    stats.beta(2, 0.7, scale=2),
    stats.truncnorm(-1, np.inf, 2, 3),
    stats.truncnorm(40, 41),
    stats.weibull_min(1.7, scale=2),
    stats.chi2(5, scale=2),
]
every_distribution = pytest.mark.parametrize("frozen", FROZEN, ids=lambda frozen: frozen.dist.name)
LOGISTIC = Distribution("logistic")


def differences(function, x, step=1e-6):
    steps = step * np.eye(len(x))
    return np.array([(function(x + h) - function(x - h)) / (2 * step) for h in steps]).T


def cutpoints(count=4):
    return [
        Parameter(f"cutpoint[{j}|{j + 1}]", "cutpoint", "", j, LOGISTIC, ordered=j > 0)
        for j in range(count)
    ]


def model():
    positive = Distribution("lognorm", (1.0,))
    first, *others = cutpoints()
    return [
        Parameter("z", "coefficient", "z", 3.0, Distribution("norm", (), 1, 2), scale=0.1),
        Parameter("gp(a, b).lengthscale[a]", "lengthscale", "gp(a, b)", 1.0, positive, lower=0),
        Parameter("gp(a, b).lengthscale[b]", "lengthscale", "gp(a, b)", 2.0, positive, lower=0),
        Parameter("gp(a, b).gamma", "shape", "gp(a, b)", 1.5, fixed=1.5, lower=0, upper=2),
        replace(first, fixed=0.0),
        *others,
    ]


@every_distribution
def test_distributions_match_scipy(frozen):
    ours = Distribution.from_scipy(frozen)
    levels = np.array([0, 1e-4, 0.1, 0.5, 0.8, 0.9999, 1])
    assert_allclose(ours.ppf(levels), frozen.ppf(levels), rtol=1e-8, atol=1e-12)
    x = np.r_[frozen.ppf(levels[1:-1]), -60, 0, 300, np.nan]
    assert_allclose(ours.logpdf(x), frozen.logpdf(x), rtol=1e-10, atol=1e-12)
    assert_allclose(ours.cdf(x), frozen.cdf(x), rtol=1e-8, atol=1e-14)
    assert_allclose(ours.support, frozen.support())


def test_half_t_is_a_folded_t():
    ours, x = Distribution("halft", (3,), scale=7.8), np.array([0, 1, 50.0])
    assert_allclose(ours.logpdf(x), np.log(2) + stats.t.logpdf(x, 3, scale=7.8))
    assert_allclose(ours.cdf(x), 2 * stats.t.cdf(x, 3, scale=7.8) - 1)
    assert_allclose(ours.ppf(ours.cdf(x)), x)
    assert ours.logpdf(-1) == -np.inf
    assert str(ours) == "half-t(3, scale=7.8)"


def test_densities_hold_far_in_the_tails():
    x = mpmath.mpf(10) ** 200
    cauchy = -mpmath.log(mpmath.pi * (1 + x**2))
    assert_allclose(Distribution("cauchy").logpdf(1e200), float(cauchy))
    fisk = mpmath.log(3 * x**2 / (1 + x**3) ** 2)
    assert_allclose(Distribution("fisk", (3,)).logpdf(1e200), float(fisk))
    assert_allclose(LOGISTIC.logpdf([-1e4, 1e4]), -1e4)


@every_distribution
def test_each_density_has_the_right_slope(frozen):
    flat = Parameter("a", "coefficient", "", frozen.ppf(0.3))
    space = ParameterSpace(apply_priors([flat], {"a": frozen}))
    for theta in (space.start, space.start + 1.3):
        value, gradient = space.log_prior(theta, False)
        assert_allclose(value, frozen.logpdf(space.values(theta))[0], atol=1e-10)
        expected = differences(lambda t: space.log_prior(t, False)[0], theta)
        assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize(
    "priors",
    [
        {},
        {"gp(a, b).gamma": stats.beta(2, 3, scale=2), "cutpoint[3|4]": 1.5},
        {"cutpoint[2|3]": stats.uniform(0.8, 2), "gp(a, b).lengthscale": 3},
        {"cutpoint": "flat"},
    ],
)
def test_the_map_and_its_derivatives(priors):
    parameters = apply_priors(model(), priors)
    parameters.append(Parameter("below", "shape", "", -1.0, LOGISTIC, upper=2.0))
    space = pickle.loads(pickle.dumps(ParameterSpace(parameters)))
    assert_allclose(space.values(space.start), [p.start for p in parameters])
    rng = np.random.default_rng(1)
    thetas = rng.normal(size=(6, space.free.size))
    assert_allclose(space.theta(space.values(thetas)), thetas)
    for theta, values in zip(thetas, space.values(thetas), strict=True):
        assert np.all(np.diff(values[4:8]) > 0)
        jacobian = differences(space.values, theta)
        assert_allclose(space.jacobian(theta), jacobian, atol=1e-7)
        gradient = rng.normal(size=values.size)
        assert_allclose(space.pull(theta, gradient), gradient @ jacobian, atol=1e-7)
        volume = space.log_prior(theta, True)[0] - space.log_prior(theta, False)[0]
        assert_allclose(volume, np.linalg.slogdet(jacobian[space.free])[1], atol=1e-6)
        for with_volume in (False, True):
            expected = differences(lambda t, flag=with_volume: space.log_prior(t, flag)[0], theta)
            assert_allclose(space.log_prior(theta, with_volume)[1], expected, atol=1e-6)


def test_a_space_with_nothing_free():
    space = ParameterSpace([Parameter("sigma", "sigma", "", 1.0, fixed=2.0)])
    assert space.values(space.start).tolist() == [2.0]
    assert space.values(np.empty((3, 0))).shape == (3, 1)
    assert space.jacobian(space.start).shape == (1, 0)
    assert space.log_prior(space.start, True)[0] == 0


def test_an_overflowing_value_has_no_density():
    space = ParameterSpace(model())
    assert space.log_prior(np.full(space.free.size, 800.0), True)[0] == -np.inf


def test_ordered_logistic_cutpoints_give_dirichlet_probabilities():
    draws = ParameterSpace(cutpoints(3)).sample(np.random.default_rng(2), 4000)
    for share in np.diff(stats.logistic.cdf(draws), prepend=0, append=1).T:
        assert stats.kstest(share, stats.beta(1, 3).cdf).pvalue > 1e-3


def test_samples_respect_bounds_order_and_unlike_priors():
    priors = {"gp(a, b).lengthscale": stats.norm(), "cutpoint[2|3]": stats.expon()}
    space = ParameterSpace(apply_priors(model(), priors | {"cutpoint[3|4]": 2}))
    rng = np.random.default_rng(3)
    draws = space.sample(rng, 3000)
    assert stats.kstest(draws[:, 1], stats.halfnorm.cdf).pvalue > 1e-3
    low, high = rng.logistic(size=50_000), rng.exponential(size=50_000)
    kept = (low > 0) & (low < high) & (high < 2)
    assert stats.ks_2samp(draws[:, 5], low[kept]).pvalue > 1e-3
    assert stats.ks_2samp(draws[:, 6], high[kept]).pvalue > 1e-3
    with pytest.raises(FormulaError, match="z has a flat prior"):
        ParameterSpace(apply_priors(model(), {"z": "flat"})).sample(rng, 1)


def test_a_start_moves_only_when_the_prior_rules_it_out():
    def start(prior):
        return apply_priors(model(), {"gp(a, b).lengthscale": prior})[1].start

    for vague in (stats.uniform(0, 1e5), stats.halfnorm(scale=1e5), stats.invgamma(1e-3, 0, 1e-3)):
        assert start(vague) == 1
    assert 48 < start(stats.norm(50, 1)) < 52


def test_the_more_specific_key_wins():
    priors = {"gp(a, b).lengthscale[b]": 5, "gp(a, b).lengthscale": stats.uniform(10, 10)}
    _, a, b, *_ = apply_priors(model(), priors)
    assert (a.lower, a.upper, a.fixed, b.fixed) == (10, 20, None, 5)
    assert 10.5 < a.start < 19.5


@pytest.mark.parametrize("values", [[1, 2, 4], (0, 1, 2, 4), np.array([1.0, 2, 4])])
def test_a_sequence_fixes_each_element(values):
    assert [p.fixed for p in apply_priors(model(), {"cutpoint": values})[4:]] == [0, 1, 2, 4]


def test_a_distribution_frees_a_shape_but_not_the_first_cutpoint():
    updated = apply_priors(model(), {"gp(a, b).gamma": stats.expon(), "cutpoint": stats.norm()})
    assert (updated[3].fixed, updated[3].upper, updated[4].fixed) == (None, 2, 0)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"gp(a, b).lenghtscale": 1}, r"Did you mean 'gp\(a, b\).lengthscale'"),
        ({"z": stats.gumbel_r()}, "gumbel_r cannot be used.*weibull_min"),
        ({"z": stats.norm}, "frozen"),
        ({"z": None}, "frozen"),
        ({"z": stats.norm(0, -1)}, "scale=-1"),
        ({"z": stats.norm([0, 1])}, "single numbers"),
        ({"z": "normal"}, "the text 'normal'"),
        ({"z": np.nan}, "finite"),
        ({"gp(a, b).gamma": 2.5}, "at most 2"),
        ({"gp(a, b).lengthscale": 0}, "above 0"),
        ({"gp(a, b).lengthscale": "flat"}, "improper"),
        ({"gp(a, b).lengthscale": [1, 2, 3]}, "3 values"),
        ({"gp(a, b).lengthscale": stats.uniform(-2, 1)}, "no probability"),
        ({"cutpoint": [1, 3, 2]}, "must increase"),
        ({"cutpoint": 1}, "must increase"),
        ({"cutpoint[2|3]": stats.uniform(-2, 1)}, "must increase"),
        ({"cutpoint[0|1]": stats.norm()}, "identify"),
    ],
)
def test_bad_priors_are_explained(priors, message):
    with pytest.raises(FormulaError, match=message):
        apply_priors(model(), priors)


def test_default_priors_do_not_import_scipy_stats():
    script = (
        "import sys, gpreg.families; from gpreg.priors import Distribution;"
        "prior = Distribution('halft', (3,)); prior.logpdf(prior.ppf(prior.cdf(1)));"
        "sys.exit('scipy.stats' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
