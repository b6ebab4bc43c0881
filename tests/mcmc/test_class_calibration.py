"""Simulation-based calibration of latent classes, on quantities that are free of the labels."""

import warnings
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gpreg
from tests.mcmc import calibration
from tests.mcmc.calibration import KEPT, STRIDE, feature_ranks, miscalibrated

TERM, SUBJECTS, REPLICATES = "gp(t, by=latent(id))", 10, 200
PRIORS = {
    "Intercept": stats.norm(0.5, 0.5),
    f"{TERM}.lengthscale": stats.lognorm(0.3, scale=1.5),
    f"{TERM}.sd": stats.lognorm(0.3, scale=0.8),
    "(1 | id).sd": stats.lognorm(0.3, scale=0.5),
}
OWN_CURVES = {
    "gp(t, group=id).lengthscale": stats.lognorm(0.3, scale=1),
    "gp(t, group=id).sd": stats.lognorm(0.3, scale=0.4),
}
SIGMA = {"sigma": stats.lognorm(0.3, scale=0.5)}
# The left side and the other terms, latent()'s options, further priors, and the response
CASES = {
    "gaussian": ("y ~ gp(t, group=id)", "k=3, given='u'", OWN_CURVES | SIGMA, calibration.gaussian),
    "poisson": ("poisson(y) ~ 1", "k=2", {}, calibration.poisson),
    "binary": (
        "binary(y) ~ gp(t, group=id)",
        "k=2, given='u'",
        OWN_CURVES,
        calibration.successes(calibration.plain(stats.logistic), 1),
    ),
}


def curves(t, groups, truth, label, rng):
    """Independent ones for the groups, at each row."""
    own = calibration.se((t[:, None] - t) / truth[f"{label}.lengthscale"])
    own *= groups[:, None] == groups
    return truth[f"{label}.sd"] * rng.multivariate_normal(0 * t, own, method="eigh")


def simulate(priors, k, given, respond, rng):
    subject = np.arange(SUBJECTS).repeat(np.resize([3, 7, 5], SUBJECTS))
    while True:
        t, u = rng.uniform(-2, 2, subject.size), rng.normal(1, 2, SUBJECTS)
        truth = {name: prior.rvs(random_state=rng) for name, prior in priors.items()}
        slopes = given * rng.normal(0, 2.5 / np.sqrt(2), k)
        logs = np.log(rng.dirichlet(np.ones(k))) + np.outer((u - u.mean()) / u.std(), slopes)
        classes = np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)
        curve = curves(t, classes[subject], truth, TERM, rng)
        eta = truth["Intercept"] + curve + rng.normal(0, truth["(1 | id).sd"], SUBJECTS)[subject]
        if "gp(t, group=id).sd" in truth:
            eta += curves(t, subject, truth, "gp(t, group=id)", rng)
        data = pd.DataFrame({"id": subject, "t": t, "u": u[subject], "y": respond(eta, truth, rng)})
        if data["y"].nunique() > 1:
            return data, truth, classes, special.softmax(logs, axis=1), curve, eta


def partition_features(classes, chances):
    """From (draws, subjects) and (draws, subjects, classes)."""
    own = np.take_along_axis(chances, classes[..., None], axis=2)[..., 0]
    return {
        "pairs together": (classes[:, :, None] == classes[:, None]).sum(axis=(1, 2)),
        "the first two together": classes[:, 0] == classes[:, 1],
        "the first's chance of its class": own[:, 0],
        "the first's greatest chance": chances[:, 0].max(axis=1),
        "log prior of the classes": np.log(own).sum(axis=1),
    }


def replicate(name, rng):
    start, options, priors, respond = CASES[name]
    priors, k = PRIORS | priors, int(options[2])
    data, truth, classes, chances, curve, eta = simulate(
        priors, k, "given" in options, respond, rng
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpreg.ConvergenceWarning)
        fit = gpreg.fit(
            f"{start} + (1 | id) + gp(t, by=latent(id, {options}))", data, priors=priors,
            draws=KEPT * STRIDE, warmup=150, chains=1, seed=rng, n_jobs=1,
        )  # fmt: skip
    draws, y = fit.draws.iloc[::STRIDE], data["y"].to_numpy(float)
    ranks = {key: np.sum(draws[key].to_numpy() < value) for key, value in truth.items()}
    others = [label for label in ("Intercept", *fit.posterior.design.term_labels) if label != TERM]
    for label, true, exclude in (("curve", curve, others), ("eta", eta, None)):
        drawn = fit.sample_mean(seed=rng, size=KEPT, which="linear", exclude=exclude).to_numpy()
        ranks |= feature_ranks(label, np.vstack([true, drawn]), y, rng)

    u = data.groupby("id")["u"].first().to_numpy()
    slopes = draws.reindex(columns=[f"{TERM}.u[{c + 1}]" for c in range(k)], fill_value=0.0)
    logs = np.log(draws.filter(like=".share[").to_numpy())[:, None]
    logs = logs + (u - u.mean())[:, None] * slopes.to_numpy()[:, None]
    features = partition_features(
        np.vstack([classes, fit.posterior.fit.classes[::STRIDE]]),
        np.vstack([chances[None], special.softmax(logs, axis=2)]),
    )
    for key, values in features.items():
        ranks[key] = np.argmax(np.lexsort([rng.random(KEPT + 1), values]) == 0)
    return ranks


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_ranks_are_uniform(name):
    rng = np.random.default_rng(crc32(name.encode()))
    ranks = pd.DataFrame([replicate(name, child) for child in rng.spawn(REPLICATES)])
    assert miscalibrated(ranks, rng) == {}
