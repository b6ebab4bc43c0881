"""How well three overlapping classes of 100 irregularly observed subjects are found again."""

import argparse
from functools import partial
from itertools import combinations
from time import perf_counter, process_time

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import zscore
from sklearn.metrics import adjusted_rand_score

import gpreg
from benchmarks import studies
from benchmarks.peers.with_r import run_r
from benchmarks.studies import Plan, Records
from benchmarks.workloads import Array

SUBJECTS, SHARES = 100, (0.45, 0.35, 0.2)
FORMULA = "y ~ gp(t, by=latent(id, k=3)) + gp(t, group=id)"
# The sds of the noise, and of a subject's own level, slope and wiggle
DESIGNS = {
    "noise": (0.9, 0.0, 0.0, 0.0),
    "levels": (0.6, 0.7, 0.0, 0.0),
    "curves": (0.4, 0.5, 0.3, 0.3),
}
# The best of ten starts, for the splines that BIC chooses. Where subjects have effects of their
# own, flexmix then fits those too, from that partition and from a random one.
FLEXMIX = """
    suppressMessages({library(flexmix); library(splines)})
    splines <- lapply(sprintf("y ~ ns(t, df=%d)", c(3, 5, 7)), as.formula)
    fit <- function(driver, cluster=NULL)
        flexmix(. ~ . | id, train, k=3, cluster=cluster, model=driver, control=list(minprior=0))
    best <- function(fits) fits[[which.min(sapply(fits, BIC))]]
    report <- function(model, seconds)
        list(classes=clusters(model)[!duplicated(train$id)], seconds=seconds)
    seconds <- cpu(plain <- best(lapply(rep(splines, 10), function(each) fit(FLXMRglm(each)))))
    out <- list(flexmix=report(plain, seconds))
"""
WITH_EFFECTS = """
    driver <- FLXMRlmm(splines[[match(nrow(parameters(plain)) - 2, c(3, 5, 7))]], random={},
                       varFix=c(Random=TRUE, Residual=TRUE))
    seconds <- seconds + cpu(mixed <- best(list(fit(driver, clusters(plain)), fit(driver))))
    out[["flexmix, random effects"]] <- report(mixed, seconds)
"""


def class_curves(rng: np.random.Generator) -> Array:
    """On a grid over (0, 1). Each adds up a step, a bump and a line, and no two are much alike."""
    t = np.linspace(0, 1, 200)
    while True:
        step, bump = rng.uniform(0.2, 0.8, (2, 3, 1))
        a, b, c = rng.normal(size=(3, 3, 1))
        curves = a * expit(15 * (t - step)) + b * np.exp(-np.square((t - bump) / 0.2)) + c * t
        if np.corrcoef(curves)[np.triu_indices(3, 1)].max() < 0.5:
            return 0.7 * zscore(curves, axis=1) + rng.normal(0, 0.3, (3, 1))


def cohort(design: str, rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """Each subject has 3 to 12 rows, at times of its own."""
    noise, *own = DESIGNS[design]
    classes = rng.choice(3, SUBJECTS, p=SHARES)
    subject = np.arange(SUBJECTS).repeat(rng.integers(3, 13, SUBJECTS))
    t, curves = rng.uniform(size=subject.size), class_curves(rng)
    level, slope, wiggle = (rng.normal(size=(SUBJECTS, 3)) * own)[subject].T
    phase = rng.uniform(0, 2 * np.pi, SUBJECTS)[subject]
    y = curves[classes[subject], (199 * t).round().astype(int)] + rng.normal(0, noise, t.size)
    y += level + slope * (2 * t - 1) + wiggle * np.sqrt(2) * np.sin(2 * np.pi * t + phase)
    return pd.DataFrame({"id": subject, "t": t, "y": y}), classes


def replicate(design: str, peer: bool, rng: np.random.Generator) -> Records:
    data, classes = cohort(design, rng)
    start = process_time()
    fit, converged = studies.fit(FORMULA, data, rng)
    found = {"gpreg": (fit.membership.idxmax(axis=1), process_time() - start)}
    if peer:
        _, level, slope, _ = DESIGNS[design]
        code = FLEXMIX + WITH_EFFECTS.format("~ t" if slope else "~ 1") * bool(level)
        out = run_r(code, (data, data[:1]), seed=1)
        found |= {name: (own["classes"], own["seconds"]) for name, own in out.items()}
    scores = {name: adjusted_rand_score(classes, own) for name, (own, _) in found.items()}
    return [
        {"method": name, "ari": score, "gap": scores["gpreg"] - score}
        | {"seconds": found[name][1], "converged": converged}
        for name, score in scores.items()
    ]


def recovery(design: str, peer: bool, plan: Plan) -> None:
    print(f"{design}: the adjusted Rand index, gpreg's lead in it, and CPU seconds")
    by_method = plan.run(partial(replicate, design, peer), 8).groupby("method", sort=False)
    for name, own in by_method:
        print(
            f"{name:24} {own['ari'].mean():.3f} ({own['ari'].sem():.3f})  {own['gap'].mean():+.3f} "
            f"({own['gap'].sem():.3f})  median {own['seconds'].median():.1f} s, "
            f"most {own['seconds'].max():.1f} s",
            flush=True,
        )


def seeds(plan: Plan) -> None:
    """The search for a start has no seed, so the subjects are also renamed in each fit."""
    rng = np.random.default_rng(plan.seed)
    data, tables, seconds = cohort("curves", rng)[0], [], []
    for seed in range(plan.replicates or 10):
        names, start = rng.permutation(SUBJECTS), perf_counter()
        fit = gpreg.fit(FORMULA, data.assign(id=names[data["id"]]), seed=seed, n_jobs=plan.jobs)
        seconds.append(perf_counter() - start)
        tables.append(fit.membership.loc[names].to_numpy())
    differing = max(np.sum(a.argmax(1) != b.argmax(1)) for a, b in combinations(tables, 2))
    print(
        f"seeds: between any two of {len(tables)} fits, at most {differing} likeliest classes "
        f"differ, and a probability by {np.ptp(tables, axis=0).max():.3f}; median "
        f"{np.median(seconds):.1f} s, most {max(seconds):.1f} s by the clock"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.classes", description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="leave out R's flexmix")
    args, plan = studies.parse_command(parser, {**DESIGNS, "seeds": None})
    for name in args.studies:
        if name == "seeds":
            seeds(plan)
        else:
            recovery(name, not args.no_peers, plan)


if __name__ == "__main__":
    main()
