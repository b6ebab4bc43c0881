"""The sampler is calibrated for responses with a mass at zero or with several predictors."""

from zlib import crc32

import numpy as np
import pytest
from scipy import special, stats

from tests.mcmc import calibration
from tests.mcmc.calibration import Case, calibrate, se
from tests.mcmc.test_calibration import CUTPOINTS, MEAN, ORDINAL

REPLICATES, ROWS = 200, 40
W = np.arange(ROWS) % 5 / 2  # the column w


def predictor_priors(name, level=None, size=0.5):
    """Of `name ~ w + gp(w)`."""
    return {
        **({} if level is None else {f"{name}.Intercept": stats.norm(level, size)}),
        f"{name}.w": stats.norm(0, 0.6 * size),
        f"{name}.gp(w).lengthscale": stats.lognorm(0.3, scale=0.8),
        f"{name}.gp(w).sd": stats.gamma(4, scale=0.2 * size),
    }


def predictor(name, truth, rng):
    correlation = se((W[:5, None] - W[:5]) / truth[f"{name}.gp(w).lengthscale"])
    curve = np.resize(rng.multivariate_normal(np.zeros(5), correlation, method="eigh"), ROWS)
    line = truth.get(f"{name}.Intercept", 0) + truth[f"{name}.w"] * W
    return line + truth[f"{name}.gp(w).sd"] * curve


def tweedie(eta, truth, rng):
    power, scale = truth["power"], truth["dispersion"] * np.exp((truth["power"] - 1) * eta)
    terms = rng.poisson(np.exp(eta) / scale / (2 - power))
    return rng.gamma(terms * (2 - power) / (power - 1), (power - 1) * scale)


def inflated(base):
    return lambda eta, truth, rng: base(eta, truth, rng) * (rng.random(ROWS) > truth["zero"])


def hurdle(base):
    def positive(eta, truth, rng):
        y = base(eta, truth, rng)
        while not y.all():
            y = np.where(y == 0, base(eta, truth, rng), y)
        return y

    return inflated(positive)


def ordinal(eta, truth, rng):
    cutpoints = [0, truth["cutpoint[1|2]"], truth["cutpoint[2|3]"]]
    return np.searchsorted(cutpoints, eta + truth["scale"] * rng.logistic(size=ROWS))


def nominal(eta, truth, rng):
    logits = [0 * W, predictor("1", truth, rng), predictor("2", truth, rng)]
    return np.argmax(logits + rng.gumbel(size=(3, ROWS)), axis=0)


def case(left, base, constants, **levels):
    """`levels` has a typical η for each parameter that gets a formula."""

    def respond(eta, truth, rng):
        links = {name: special.expit if name == "zero" else np.exp for name in levels}
        own = {name: link(predictor(name, truth, rng)) for name, link in links.items()}
        return base(eta, truth | own, rng)

    def usable(y):
        return y.nunique() > 1 and ("zeros=" not in left or not y.all())

    formula, priors = f"{left} ~ z + gp(x)", MEAN | constants
    for name, level in levels.items():
        formula += f"; {name} ~ w + gp(w)"
        priors |= predictor_priors(name, level)
    return Case(formula, priors, respond, rows=ROWS, usable=usable)


ZERO, POWER = {"zero": stats.beta(3, 6)}, {"power": stats.beta(4, 4, loc=1.1, scale=0.8)}
DISPERSION = {"dispersion": stats.lognorm(0.5, scale=0.6)}
poisson, negbin = calibration.poisson, calibration.negbin
CASES = {
    "tweedie": case("tweedie(y)", tweedie, DISPERSION | POWER),
    "inflated-poisson": case("poisson(y, zeros='inflated')", inflated(poisson), ZERO),
    "hurdle-negbin": case("negbin(y, zeros='hurdle')", hurdle(negbin), DISPERSION | ZERO),
    "tweedie-dispersion": case("tweedie(y)", tweedie, POWER, dispersion=-0.3),
    "inflated-negbin-both": case(
        "negbin(y, zeros='inflated')", inflated(negbin), {}, dispersion=-1, zero=-0.8
    ),
    "hurdle-poisson-zero": case("poisson(y, zeros='hurdle')", hurdle(poisson), {}, zero=-0.8),
    "hurdle-gamma-shape": case(
        "gamma(y, zeros='hurdle')", hurdle(calibration.gamma), ZERO, shape=1.3
    ),
    "hurdle-beta-both": case(
        "beta(y, zeros='hurdle')", hurdle(calibration.beta), {}, precision=3.5, zero=-0.8
    ),
    "student-sigma": case(
        "student(y)", calibration.student, {"nu": stats.lognorm(0.5, scale=5)}, sigma=-0.7
    ),
    "ordinal-scale": case(ORDINAL, ordinal, CUTPOINTS, scale=None),
    "nominal": Case(
        "nominal(y) ~ w + gp(w)",
        predictor_priors("1", 0.3, 1.0) | predictor_priors("2", -0.3, 1.0),
        nominal,
        curves={},
        rows=ROWS,
        usable=lambda y: y.nunique() == 3,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_ranks_are_uniform(name):
    assert calibrate(CASES[name], REPLICATES, seed=crc32(name.encode())) == {}
