"""The samplers are calibrated for every response and solver."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpreg
from gpreg.mcmc import sampler, schedule, theta
from gpreg.mcmc.cheap_moves import CheapMoves
from gpreg.mcmc.crossed import choice
from gpreg.solvers.bases import interpolation
from tests.mcmc.calibration import (
    KEPT,
    Case,
    beta,
    calibrate,
    categories,
    gamma,
    gaussian,
    gev,
    levels_on_z,
    matern12,
    matern32,
    miscalibrated,
    negbin,
    of_the_subject,
    plain,
    poisson,
    power,
    regression_on_z,
    se,
    simulate,
    student,
    successes,
    t,
)

QUICK, LONG = 50, 1000  # simulated fits for each case


def runs(quick, names):
    """Every case has a long run, and some have a short one among the quick tests."""
    return [(name, QUICK) for name in quick] + [
        pytest.param(name, LONG, marks=pytest.mark.slow) for name in names
    ]


def gp_priors(column):
    return {
        f"gp({column}).lengthscale": stats.lognorm(0.4, scale=1.2),
        f"gp({column}).sd": stats.gamma(4, scale=0.3),
    }


MEAN = {"Intercept": stats.norm(0.3, 0.8), "z": stats.norm(-0.2, 0.6)} | gp_priors("x")
NOISE = {"sigma": stats.lognorm(0.5, scale=0.5)}
CUTPOINTS = dict.fromkeys(["cutpoint[1|2]", "cutpoint[2|3]"], stats.gamma(3, scale=0.5))
SKEWED = {"z": stats.gamma(2, loc=-0.8, scale=0.4)}
LOGIT, PROBIT = categories(plain(stats.logistic)), categories(plain(stats.norm))
ORDINAL = "ordinal(y, levels=[0, 1, 2, 3])"

RESPONSES = {
    "gaussian": Case("y ~ z + gp(x)", MEAN | NOISE, gaussian),
    "logit": Case("binary(y) ~ z + gp(x)", MEAN, LOGIT),
    "probit": Case("binary(y, link='probit') ~ z + gp(x)", MEAN, PROBIT),
    "ordinal": Case(f"{ORDINAL} ~ z + gp(x)", MEAN | CUTPOINTS, LOGIT),
}

POWER = {"link.r": stats.lognorm(0.6)}
LINKS = {  # the noise, and the prior on its shape
    "logit": (plain(stats.logistic), {}),
    "probit": (plain(stats.norm), {}),
    "cloglog": (plain(stats.gumbel_r), {}),
    "t": (t, {"link.df": stats.lognorm(0.6, scale=4)}),
    "splogit": (power(stats.logistic), POWER),
    "spprobit": (power(stats.norm), POWER),
    "gev": (gev, {"link.xi": stats.beta(4, 4, loc=-1, scale=2)}),
}


def linked(family, link):
    noise, priors = LINKS[link]
    respond, arguments = categories(noise), "y"
    if family == "binomial":
        respond, arguments = successes(noise, 4), "y, 4"
    if family == "ordinal":
        arguments, priors = "y, levels=[0, 1, 2, 3]", priors | CUTPOINTS
        respond = categories(plain(stats.gumbel_l)) if link == "cloglog" else respond
    return Case(f"{family}({arguments}, link='{link}') ~ z + gp(x)", MEAN | priors, respond)


def numeric(respond, **priors):
    return Case(f"{respond.__name__}(y) ~ z + gp(x)", MEAN | priors, respond)


NUMERIC = {
    "poisson": numeric(poisson),
    "negbin": numeric(negbin, dispersion=stats.lognorm(0.7, scale=0.4)),
    "gamma": numeric(gamma, shape=stats.lognorm(0.7, scale=3)),
    "beta": numeric(beta, precision=stats.lognorm(0.5, scale=25)),
    "student": numeric(student, **NOISE, nu=stats.lognorm(0.5, scale=5)),
}
LINKED = {
    f"{family}-{link}": linked(family, link)
    for family in ("binary", "binomial", "ordinal")
    for link in LINKS
    if family == "binomial" or link not in ("logit", "probit")
}
# Each link and each family once; the other pairs are among the further combinations.
MAIN_LINKED = ("binary-splogit", "binomial-t", "ordinal-spprobit", "ordinal-gev", "ordinal-cloglog")


def with_rough_term(case):
    """A kernel too rough for a basis, beside one that is cheaper on it."""
    return replace(
        case,
        formula=f"{case.formula} + gp(w, kernel='matern12')",
        priors=case.priors | gp_priors("w"),
        curves={"x": se, "w": matern12},
        rows=80,
    )


def with_gaps(case, name, solver="auto"):
    """Gaps in the GP's input x, or in a further linear covariate."""
    priors = {
        f"mi({name}).Intercept": stats.norm(-0.4, 0.4),
        f"mi({name}).z": stats.norm(0.4, 0.3),
        f"mi({name}).sd": stats.lognorm(0.3, scale=1),
    }
    formula = case.formula
    if name != "x":
        formula, priors[name] = f"{formula} + mi({name}, given='z')", stats.norm(0.5, 0.7)
    gaps = case.gaps | {name: regression_on_z(name)}
    options = {"solver": solver}
    return replace(case, formula=formula, priors=case.priors | priors, gaps=gaps, options=options)


def with_incomplete_factor(case):
    priors = {}
    for level in "bc":
        priors[f"g[T.{level}]"] = stats.norm(0, 1.2)
        priors[f"mi(g)[{level}].Intercept"] = stats.norm(0, 0.5)
        priors[f"mi(g)[{level}].z"] = stats.norm(0, 0.5)
    formula, gaps = f"{case.formula} + mi(g, given='z')", {"g": levels_on_z("g", list("abc"))}
    return replace(case, formula=formula, priors=case.priors | priors, gaps=gaps)


def grouped(left, respond, priors, term, **options):
    """A mean curve in x, and for each subject a curve in x or random effects."""
    sd = stats.gamma(4, scale=0.25)
    own = {
        "gp(x, group=id)": gp_priors("x, group=id"),
        "(1 | id)": {"(1 | id).sd": sd},
        "(1 + w | id)": {
            "(1 + w | id).sd[Intercept]": sd,
            "(1 + w | id).sd[w]": sd,
            "(1 + w | id).cor": stats.beta(3, 2, loc=-1, scale=2),
        },
    }
    curves = ("x",) if term.startswith("gp") else ()
    formula, priors = f"{left} ~ z + gp(x) + {term}", MEAN | priors | own[term]
    return Case(formula, priors, respond, options=options, rows=50, subject_curves=curves)


def with_subject_gaps(case):
    priors = {
        "v": stats.norm(0.5, 0.7),
        "mi(v).Intercept": stats.norm(-0.4, 0.4),
        "mi(v).sd": stats.lognorm(0.3, scale=1),
    }
    formula, gaps = f"{case.formula} + mi(v, given='1')", {"v": of_the_subject("v")}
    return replace(case, formula=formula, priors=case.priors | priors, gaps=gaps)


def with_selection(case):
    formula = f"{case.formula} + spike_slab(a, b, c, structure='none', name='s')"
    # By default a, b and c would join x's regression, with coefficients that no prior has drawn.
    formula = formula.replace("gp(x)", "gp(mi(x, given='z'))") if "x" in case.gaps else formula
    priors = {"s.sd": stats.lognorm(0.4, scale=0.7), "s.level": stats.norm(0, 0.5)}
    return replace(case, formula=formula, priors=case.priors | priors, selected=tuple("abc"))


def with_selected_inputs(case, gappy=False):
    priors = {
        "g.lengthscale": stats.lognorm(0.4, scale=2),
        "g.sd": stats.gamma(4, scale=0.4),
        "g.level": stats.norm(0, 0.6),
    }
    if gappy:
        imputing = with_gaps(case, "c")
        case = replace(imputing, formula=case.formula)
        del case.priors["c"]
    last = "mi(c, given='z')" if gappy else "c"
    formula = f"{case.formula} + gp(a, b, {last}, select=True, name='g')"
    return replace(case, formula=formula, priors=case.priors | priors, inputs=tuple("abc"), rows=25)


GROUPED = {
    "gaussian-curves": grouped("y", gaussian, NOISE, "gp(x, group=id)", solver="blocks"),
    "gaussian-slopes": grouped("y", gaussian, NOISE, "(1 + w | id)", solver="blocks"),
    "logit-curves": grouped("binary(y)", LOGIT, {}, "gp(x, group=id)", solver="blocks"),
    "logit-intercepts": grouped("binary(y)", LOGIT, {}, "(1 | id)"),
}
CASES = {
    **GROUPED,
    "gaussian-imputed-subject": with_subject_gaps(GROUPED["gaussian-slopes"]),
    "gaussian-imputed-curves": with_gaps(
        replace(GROUPED["gaussian-curves"], rows=25), "x", "blocks"
    ),
    **{
        f"{name}-{solver}": replace(case, options={"solver": solver})
        for name, case in RESPONSES.items()
        for solver in ("basis", "dense")
    },
    "gaussian-both": with_rough_term(RESPONSES["gaussian"]),
    "ordinal-both": with_rough_term(RESPONSES["ordinal"]),
    "gaussian-skewed-prior": Case("y ~ z + gp(x)", MEAN | NOISE | SKEWED, gaussian, rows=12),
    "logit-skewed-prior": Case("binary(y) ~ z + gp(x)", MEAN | SKEWED, LOGIT),
    **{
        f"{name}-imputed-{solver}": with_gaps(RESPONSES[name], "x", solver)
        for name in ("gaussian", "ordinal")
        for solver in ("basis", "dense")
    },
    "gaussian-imputed-linear": with_gaps(RESPONSES["gaussian"], "v"),
    "ordinal-imputed-linear": with_gaps(RESPONSES["ordinal"], "v"),
    "gaussian-imputed-factor": with_incomplete_factor(RESPONSES["gaussian"]),
    "gaussian-imputed-selected": with_selection(with_gaps(RESPONSES["gaussian"], "v")),
    "logit-imputed-selected": with_selection(with_gaps(RESPONSES["logit"], "v")),
    **NUMERIC,
    **{name: LINKED[name] for name in MAIN_LINKED},
}
WITH_CANDIDATES = {
    "logit-curves": GROUPED["logit-curves"],
    "ordinal-slopes": grouped(ORDINAL, LOGIT, CUTPOINTS, "(1 + w | id)", solver="blocks"),
    "poisson-intercepts": grouped("poisson(y)", poisson, {}, "(1 | id)", solver="blocks"),
    "logit-imputed-curves": with_gaps(replace(GROUPED["logit-curves"], rows=25), "x", "blocks"),
}


def with_items(case):
    priors = case.priors | {"(1 | item).sd": stats.gamma(4, scale=0.25)}
    return replace(case, formula=f"{case.formula} + (1 | item)", priors=priors, options={})


CROSSED = {
    "gaussian": with_items(GROUPED["gaussian-slopes"]),
    "logit": with_items(GROUPED["logit-intercepts"]),
    "poisson-slopes": with_items(grouped("poisson(y)", poisson, {}, "(1 + w | id)")),
}
SLOW_CASES = {
    "probit-imputed-selected": with_selection(with_gaps(RESPONSES["probit"], "v")),
    "ordinal-imputed-input-selected": with_selection(with_gaps(RESPONSES["ordinal"], "x", "dense")),
    "gaussian-imputed-subject-selected": with_selection(CASES["gaussian-imputed-subject"]),
    "logit-imputed-subject": with_subject_gaps(GROUPED["logit-intercepts"]),
    "logit-imputed-curves": with_gaps(GROUPED["logit-curves"], "x", "blocks"),
    **{name: case for name, case in LINKED.items() if name not in MAIN_LINKED},
    **{
        f"{name}-dense": replace(case, options={"solver": "dense"})
        for name, case in NUMERIC.items()
    },
    "binomial-imputed": with_gaps(LINKED["binomial-splogit"], "x"),
    "student-imputed": with_gaps(NUMERIC["student"], "x"),
}
QUICK_CASES = (
    "gaussian-basis", "logit-curves", "ordinal-dense", "gaussian-imputed-basis",
    "ordinal-imputed-linear", "logit-imputed-selected", "negbin", "binary-splogit",
)  # fmt: skip


@pytest.mark.parametrize(("name", "replicates"), runs(QUICK_CASES, CASES))
def test_ranks_are_uniform(name, replicates):
    assert calibrate(CASES[name], replicates, seed=[crc32(name.encode()), replicates]) == {}


@pytest.mark.parametrize(("name", "replicates"), runs(["poisson-intercepts"], WITH_CANDIDATES))
def test_ranks_are_uniform_when_blocks_hold_candidates(name, replicates, monkeypatch, kept_phases):
    monkeypatch.setattr(schedule, "POOR_ACCEPTANCE", 9)
    seed = [crc32(name.encode()), replicates]
    assert calibrate(WITH_CANDIDATES[name], replicates, seed=seed) == {}
    assert np.mean([phase.spec.candidates > 1 for phase in kept_phases]) > 0.9


@pytest.mark.parametrize(
    ("name", "replicates"), runs(["gaussian-dense"], ["gaussian-basis", "gaussian-dense"])
)
def test_ranks_are_uniform_when_an_emulator_screens(name, replicates, monkeypatch, kept_phases):
    monkeypatch.setattr(sampler, "EMULATED_FROM", 0)
    assert calibrate(CASES[name], replicates, seed=[1, replicates]) == {}
    assert np.mean([bool(phase.theta_update.emulations) for phase in kept_phases]) > 0.7


@pytest.mark.parametrize("replicates", [QUICK, pytest.param(LONG, marks=pytest.mark.slow)])
def test_ranks_are_uniform_with_less_than_a_sweep_a_draw(replicates, monkeypatch, kept_phases):
    monkeypatch.setattr(schedule, "SPARING_FROM", 0)
    assert calibrate(CASES["gaussian-dense"], replicates, seed=[2, replicates]) == {}
    assert sum(phase.theta_update.moves < 1 for phase in kept_phases) > 0.7 * replicates


@pytest.mark.parametrize(("name", "replicates"), runs(["gaussian"], ["gaussian", "ordinal"]))
def test_ranks_are_uniform_term_by_term_on_interpolation(
    name, replicates, monkeypatch, kept_phases
):
    monkeypatch.setattr(interpolation, "OVERHEAD", -1e30)
    monkeypatch.setattr(theta, "WANTED_ACCEPTANCE", 0.8)  # so that moves leave some blocks out
    case = RESPONSES[name]
    case = replace(
        case,
        formula=f"{case.formula} + gp(w) + (1 | id)",
        priors=case.priors | gp_priors("w") | {"(1 | id).sd": stats.gamma(4, scale=0.15)},
        curves={"x": se, "w": se},
    )
    assert calibrate(case, replicates, seed=[3, replicates]) == {}
    assert np.mean([phase.theta_update.chances.min() < 1 for phase in kept_phases]) > 0.8
    assert all(phase.spec.plan.bases[0].kind == "interpolation" for phase in kept_phases)
    assert np.mean([len(phase.theta_update.emulations) > 1 for phase in kept_phases]) > 1 / 3


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "curve"), [("se", se), ("matern32", matern32)])
def test_ranks_are_uniform_at_low_rank_with_cheap_moves(kernel, curve, monkeypatch, kept_phases):
    def forced(problem, plan, columns):
        own = np.isin(problem.space.free, plan.structure.kernel_slots)
        return CheapMoves(np.flatnonzero(~own & (problem.kinds[problem.space.free] != "sigma")), 2)

    monkeypatch.setattr(CheapMoves, "of", forced)
    case = RESPONSES["gaussian"]
    case = replace(
        case,
        formula=f"y ~ z + gp(x, kernel='{kernel}') + gp(w)",
        priors=case.priors | gp_priors("w"),
        curves={"x": curve, "w": se},
        options={"solver": "low_rank"},
        rows=60,
    )
    assert calibrate(case, LONG, seed=crc32(kernel.encode())) == {}
    assert np.mean([phase.theta_update.cheap is not None for phase in kept_phases]) > 0.8
    sets = (phase.spec.merged[1].sets.values() for phase in kept_phases)
    assert np.median([len(each.x) for own in sets for each in own if each]) < case.rows / 2


@pytest.mark.parametrize(("name", "replicates"), runs(["logit"], CROSSED))
def test_ranks_are_uniform_with_effects_drawn_term_by_term(
    name, replicates, monkeypatch, kept_phases
):
    monkeypatch.setattr(choice, "ADVANTAGE", 0)
    assert calibrate(CROSSED[name], replicates, seed=[crc32(name.encode()), replicates]) == {}
    assert all(len(phase.spec.problem.drawn) == 2 for phase in kept_phases)


@pytest.mark.slow
@pytest.mark.parametrize("name", SLOW_CASES)
def test_ranks_are_uniform_in_further_combinations(name):
    assert calibrate(SLOW_CASES[name], LONG, seed=crc32(name.encode())) == {}


SELECTED_INPUTS = {
    "gaussian": with_selected_inputs(RESPONSES["gaussian"]),
    "gaussian-imputed": with_selected_inputs(RESPONSES["gaussian"], gappy=True),
    "logit-imputed": with_selected_inputs(RESPONSES["logit"], gappy=True),
    "ordinal": with_selected_inputs(RESPONSES["ordinal"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SELECTED_INPUTS)
def test_ranks_are_uniform_with_selected_inputs(name):
    assert calibrate(SELECTED_INPUTS[name], 150, seed=crc32(name.encode())) == {}


@pytest.mark.slow
def test_ranks_are_uniform_for_counts_with_a_subjects_missing_value():
    case = with_subject_gaps(WITH_CANDIDATES["poisson-intercepts"])
    assert calibrate(case, LONG, seed=5) == {}


@pytest.mark.parametrize("name", ["gaussian-both", "ordinal-both"])
def test_the_mixed_cases_use_both_solvers(name):
    case = CASES[name]
    data = simulate(case, np.random.default_rng(0))[0]
    plan = str(gpreg.Model(case.formula, data, priors=case.priors)).partition("starting with")[2]
    assert "basis" in plan and "state space" in plan


def test_a_fit_of_the_wrong_model_fails():
    wrong = replace(CASES["gaussian-basis"], curves={"x": matern12})
    assert calibrate(wrong, QUICK, seed=0)


def test_a_fit_of_the_wrong_covariate_model_fails():
    case = CASES["gaussian-imputed-linear"]
    shifted = {"v": lambda z, truth, rng: regression_on_z("v")(z, truth, rng) + 1}
    assert calibrate(replace(case, gaps=shifted), QUICK, seed=0)


@pytest.mark.parametrize(
    ("shift", "spread", "symptom"), [(1, 1, "location"), (0, 0.3, "width"), (0, 3, "width")]
)
def test_the_rank_test_names_the_fault(shift, spread, symptom):
    rng = np.random.default_rng(0)
    below = rng.normal(shift, spread, (QUICK, KEPT)) < rng.normal(size=(QUICK, 1))
    assert ("a", symptom) in miscalibrated(pd.DataFrame({"a": below.sum(axis=1)}), rng)
