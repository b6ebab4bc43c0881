"""Every update of the sampler is calibrated when there are several linear predictors."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import pytest
from scipy import stats

from gpreg.mcmc.crossed import choice
from tests.mcmc.calibration import Case, calibrate, matern12, regression_on_z, se
from tests.mcmc.test_calibration import MEAN, gp_priors, with_gaps

QUICK, COSTLY, LONG = 20, 50, 100  # simulated fits
EFFECTS = {"(1 | id).sd": stats.gamma(4, scale=0.15), "(1 | item).sd": stats.gamma(4, scale=0.15)}
SPREAD = {
    "Intercept": stats.norm(-0.7, 0.5),
    "z": stats.norm(0, 0.3),
    "gp(x).lengthscale": stats.lognorm(0.4, scale=1.2),
    "gp(x).sd": stats.gamma(4, scale=0.15),
}


def named(name, priors):
    return {f"{name}.{key}": prior for key, prior in priors.items()}


def normal(eta, truth, rng):
    return rng.normal(eta, np.exp(truth["sigma"]))


def unequal(terms="gp(x)", priors=(), correlation=se, both="", **options):
    """`both` has further terms for both formulas, and `priors` their priors."""
    formula = f"y ~ z + gp(x){both}; sigma ~ z + {terms}{both}"
    priors = MEAN | dict(priors) | named("sigma", SPREAD | dict(priors))
    return Case(
        formula, priors, normal, options=options, rows=40, further={"sigma": {"x": correlation}}
    )


def nominal(terms="", priors=(), **options):
    """Its predictors are coupled."""

    def respond(eta, truth, rng):
        logits = np.array([0 * truth["1"], truth["1"], truth["2"]])
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=0)

    own = {"Intercept": stats.norm(0, 0.6), "z": stats.norm(0, 0.6)} | gp_priors("x") | dict(priors)
    return Case(
        f"nominal(y) ~ z + gp(x){terms}",
        named("1", own) | named("2", own),
        respond,
        curves={},
        options=options,
        rows=50,
        further={"1": {"x": se}, "2": {"x": se}},
        usable=lambda y: y.nunique() == 3,
    )


def with_gaps_in_both(case, names):
    """In a further linear covariate v, which every predictor has."""
    sides = [f"{side} + v" for side in case.formula.split(";")]
    priors = {f"{name}v": stats.norm(0.2, 0.3) for name in names} | {
        "mi(v).Intercept": stats.norm(-0.4, 0.4),
        "mi(v).z": stats.norm(0.4, 0.3),
        "mi(v).sd": stats.lognorm(0.3, scale=1),
    }
    formula = ";".join(sides).replace("+ v", "+ mi(v, given='z')", 1)
    gaps = {"v": regression_on_z("v")}
    return replace(case, formula=formula, priors=case.priors | priors, gaps=gaps)


def many_levels():
    """Enough cutpoints for their own update."""
    cuts = {f"cutpoint[{j}|{j + 1}]": stats.gamma(3, scale=0.7) for j in range(1, 7)}

    def respond(eta, truth, rng):
        latent = eta + np.exp(truth["scale"]) * rng.logistic(size=eta.size)
        return np.searchsorted([0, *(truth[name] for name in cuts)], latent)

    formula = f"ordinal(y, levels={list(range(8))}) ~ z + gp(x); scale ~ z"
    priors = MEAN | cuts | {"scale.z": stats.norm(0, 0.3)}
    return Case(formula, priors, respond, rows=60, further={"scale": {}})


def with_skewed_prior(case):
    return replace(case, priors=case.priors | {"sigma.z": stats.gamma(2, loc=-0.4, scale=0.2)})


ROUGH = unequal("gp(x, kernel='matern12')", correlation=matern12, solver="state_space")
CASES = {
    "curves": unequal(),
    "rough-noise": with_skewed_prior(ROUGH),
    "subjects": unequal(both=" + (1 | id)", priors={"(1 | id).sd": EFFECTS["(1 | id).sd"]}),
    "imputed-input": with_gaps(unequal(), "x"),
    "imputed-rough-input": with_gaps(replace(ROUGH, rows=25), "x", "dense"),
    "imputed-linear": with_gaps_in_both(with_skewed_prior(unequal()), ["", "sigma."]),
    "coupled-imputed-dense": with_gaps(nominal(), "x", "dense"),
    "many-cutpoints": many_levels(),
}
CROSSED = {
    "normal": unequal(both=" + (1 | id) + (1 | item)", priors=EFFECTS),
    "coupled": nominal(" + (1 | id) + (1 | item)", EFFECTS),
}


def test_ranks_are_uniform_for_a_noise_curve():
    assert calibrate(CASES["curves"], QUICK, seed=0) == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_ranks_are_uniform(name):
    replicates = COSTLY if CASES[name].gaps else LONG
    assert calibrate(CASES[name], replicates, seed=crc32(name.encode())) == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", CROSSED)
def test_ranks_are_uniform_with_effects_drawn_term_by_term(name, monkeypatch, kept_phases):
    monkeypatch.setattr(choice, "ADVANTAGE", 0)
    assert calibrate(CROSSED[name], COSTLY, seed=crc32(name.encode())) == {}
    assert all(len(phase.spec.problem.drawn) == 4 for phase in kept_phases)


@pytest.mark.slow
def test_a_fit_of_the_wrong_noise_fails():
    def doubled(eta, truth, rng):
        return rng.normal(eta, np.exp(2 * truth["sigma"]))

    assert calibrate(replace(CASES["curves"], respond=doubled), QUICK, seed=0)
