"""The samplers are calibrated for censored responses. One column y codes all that was observed."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpreg
from gpreg.families import Curves, survival
from gpreg.marginal import hazard
from gpreg.mcmc import sampler
from gpreg.mcmc.crossed import choice
from tests.mcmc import calibration
from tests.mcmc.calibration import STRIDE, Case, miscalibrated, regression_on_z, replicate
from tests.mcmc.test_calibration import MEAN, NOISE

QUICK, LONG, ROWS = 30, 250, 40
W = np.arange(ROWS) % 5 / 2
ENTRY = 0.1 * (W > 1)
SHAPE = {"shape": stats.lognorm(0.3, scale=1.5)}
FRAILTY = {"(1 | id).sd": stats.gamma(4, scale=0.2)}
GAP = {
    "v": stats.norm(0.3, 0.5),
    "mi(v).Intercept": stats.norm(0, 0.5),
    "mi(v).z": stats.norm(0.3, 0.3),
    "mi(v).sd": stats.lognorm(0.3, scale=0.8),
}
SURVIVAL = "survival(abs(y), y > 0, entry=0.1 * (w > 1){}) ~ z + gp(x)"
# A fit lays its cells out by the data. The prior must not depend on those, so these stand in.
LAYOUT = pd.DataFrame({"y": np.linspace(0.11, 1.5, ROWS), "w": W})
REFERENCE = gpreg.Model("survival(y, 1) ~ gp(y, by=w, name='v(t)')", LAYOUT)._problem.response
CELLS = Curves(REFERENCE, ["v(t)"])
TRUE_LEVELS = []


def scales(label, sd):
    return {
        f"{label}.lengthscale": stats.lognorm(0.5, scale=0.4),
        f"{label}.sd": stats.gamma(3, scale=sd / 3),
    }


def censored(times, rng):
    """Negative where it is censored. Data with too few events are drawn again."""
    ends = rng.uniform(0.3, 2.5, ROWS)
    return np.where(times < ends, times, -ends) * (np.sum(times < ends) > 2)


def weibull_times(eta, truth, rng):
    shape = truth["shape"]
    times = censored((ENTRY**shape + rng.exponential(np.exp(-eta))) ** (1 / shape), rng)
    return times * (times.any() and 0.32 < np.median(times[times > 0]) < 3.1)  # a unit of 1


def curve(truth, label, rng):
    r = np.sqrt(3) * np.abs(CELLS.nodes[:, None] - CELLS.nodes) / truth[f"{label}.lengthscale"]
    shares = CELLS.shares[CELLS.labels.index(label)]
    centring = np.eye(len(r)) - shares
    covariance = centring @ ((1 + r) * np.exp(-r)) @ centring.T
    covariance *= truth[f"{label}.sd"] ** 2 / (shares @ covariance.diagonal())
    return rng.multivariate_normal(np.zeros(len(r)), covariance, method="eigh")


def gp_times(eta, truth, rng):
    """The first event of a Poisson process with a rate for each cell."""
    levels = [curve(truth, label, rng) for label in ("baseline", "v(t)") if f"{label}.sd" in truth]
    TRUE_LEVELS[:] = np.ravel(levels)
    rates = np.exp(
        eta[:, None] + levels[0] + np.outer(W - W.mean(), sum(levels[1:], 0 * levels[0]))
    )
    times = np.maximum(CELLS.edges[:-1], ENTRY[:, None]) + rng.exponential(1 / rates)
    return censored(np.where(times < [*CELLS.edges[1:-1], np.inf], times, np.inf).min(axis=1), rng)


def bracketed(noise):
    """Above 2 it is 2, below −1 it is −2, and otherwise it is rounded down if it is negative."""

    def respond(eta, truth, rng):
        y = np.clip(eta + noise(truth, rng), -2, 2)
        y = np.where(y < 0, np.floor(y), y)
        return y * (np.ptp(y) > 1)  # data whose brackets all touch are drawn again

    return respond


def interval(dist, scale=""):
    lower, upper = "ifelse(y < -1, -far, y)", "ifelse(y < 0, y + 1, ifelse(y < 2, y, far))"
    return f"interval({scale}({lower}), {scale}({upper}), dist='{dist}') ~ z + gp(x)"


GP = Case(SURVIVAL.format(""), MEAN | scales("baseline", 0.7), gp_times, rows=ROWS)
NORMAL = Case(
    interval("normal"),
    MEAN | NOISE,
    bracketed(lambda truth, rng: rng.normal(0, truth["sigma"], ROWS)),
    options={"context": {"far": 500.0}},
    rows=ROWS,
)
CASES = {
    "varying": replace(
        GP,
        formula=f"{GP.formula} + gp(abs(y), by=w, name='v(t)')",
        priors=GP.priors | scales("v(t)", 0.7) | {"w": stats.norm(0, 0.5)},
    ),
    "frailty": replace(GP, formula=f"{GP.formula} + (1 | id)", priors=GP.priors | FRAILTY),
    "crossed": replace(
        GP,
        formula=f"{GP.formula} + (1 | id) + (1 | item)",
        priors=GP.priors | FRAILTY | {"(1 | item).sd": stats.gamma(4, scale=0.1)},
    ),
    "imputed": replace(
        GP,
        formula=f"{GP.formula} + mi(v, given='z')",
        priors=GP.priors | GAP,
        gaps={"v": regression_on_z("v")},
    ),
    "weibull": Case(SURVIVAL.format(", dist='weibull'"), MEAN | SHAPE, weibull_times, rows=ROWS),
    "interval": NORMAL,
    "interval-subjects": replace(
        NORMAL,
        formula=f"{NORMAL.formula} + gp(w, group=id)",
        priors=NORMAL.priors | scales("gp(w, group=id)", 0.6),
        subject_curves=("w",),
    ),
    "interval-spread": replace(
        NORMAL,
        formula=f"{NORMAL.formula}; sigma ~ w",
        priors=MEAN | {"sigma.Intercept": stats.norm(-0.3, 0.3), "sigma.w": stats.norm(0, 0.3)},
        respond=bracketed(
            lambda truth, rng: rng.normal(
                0, np.exp(truth["sigma.Intercept"] + truth["sigma.w"] * W)
            )
        ),
    ),
    "interval-student": replace(
        NORMAL,
        formula=interval("student"),
        priors=NORMAL.priors | {"nu": stats.lognorm(0.5, scale=5)},
        respond=bracketed(lambda truth, rng: truth["sigma"] * rng.standard_t(truth["nu"], ROWS)),
    ),
    "interval-weibull": replace(
        NORMAL,
        formula=interval("weibull", "exp"),
        priors=MEAN | SHAPE,
        respond=bracketed(lambda truth, rng: np.log(rng.weibull(truth["shape"], ROWS))),
    ),
}


@pytest.mark.parametrize(
    ("name", "replicates"),
    [("varying", QUICK), *(pytest.param(name, LONG, marks=pytest.mark.slow) for name in CASES)],
)
def test_ranks_are_uniform(name, replicates, monkeypatch):
    fits, fit = [], gpreg.fit

    def kept(*arguments, **options):
        fits[:] = [fit(*arguments, **options)]
        return fits[0]

    def with_candidates(self, *arguments):
        start(self, *arguments)
        self.candidates = self.spec.more_candidates()

    monkeypatch.setattr(calibration.gpreg, "fit", kept)
    monkeypatch.setattr(survival, "Curves", lambda _, labels: Curves(REFERENCE, labels))
    if name in ("varying", "frailty"):  # walk along ridges, however slight
        monkeypatch.setattr(hazard, "IMITATED", 0.01)
    if name == "crossed":
        monkeypatch.setattr(choice, "ADVANTAGE", 0)
    if name == "frailty":
        start = sampler.Sampler.__init__
        monkeypatch.setattr(sampler.Sampler, "__init__", with_candidates)
    rng, table = np.random.default_rng([crc32(name.encode()), replicates]), []
    for child in rng.spawn(replicates):
        table.append(replicate(CASES[name], child))
        posterior = fits[0].posterior
        drawn = posterior.draws[0, ::STRIDE][:, posterior.problem.latent_slots]
        for j in range(0, drawn.shape[1], 3):
            table[-1][f"level {j}"] = np.sum(drawn[:, j] < TRUE_LEVELS[j])
    assert miscalibrated(pd.DataFrame(table), rng) == {}
