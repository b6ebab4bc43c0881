"""One case of the field trial, in a process that `isolated.run` starts."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path

import gpreg
from benchmarks.field.groups import CASES
from benchmarks.isolated import Figures
from benchmarks.jobs import pay_for_imports
from benchmarks.measure import timed
from benchmarks.peers.with_r import run_r
from gpreg.results.terms.effects import effect_labels


def with_gpreg(
    name: str, seed: int, method: str, follow_ups: bool = False, solver: str = "auto"
) -> Iterator[Figures]:
    train, test = CASES[name].split(seed)
    pay_for_imports()
    with warnings.catch_warnings(record=True, action="always") as caught:
        options = {"method": method, "seed": seed, "n_jobs": 1, "solver": solver}
        fit, seconds = timed(gpreg.fit, CASES[name].formula, train, **options)
    warned = any(each.category is gpreg.ConvergenceWarning for each in caught)
    yield {"seconds": seconds, "warned": warned}
    calls = {
        "summary": lambda: str(fit.summary()),
        "plot": fit.plot,
        "predict": lambda: fit.predict(test),
        "intervals": lambda: fit.get_prediction(test).summary_frame(),
        "effect": lambda: [fit.effect(each) for each in effect_labels(fit.posterior.design)[:1]],
    }
    if method == "mcmc":
        calls["loo"] = fit.loo
    if follow_ups:
        yield {"calls": {name: timed(call)[1] for name, call in calls.items()}}
    yield {"log_score": fit.score(test)["log_score"]}


def with_peer(name: str, seed: int) -> Iterator[Figures]:
    case = CASES[name]
    scripts = (Path(__file__).parent / "peers" / f"{each}.R" for each in ("setup", case.peer))
    code = [
        f"text <- {json.dumps(case.peer_formula)}; family <- {json.dumps(case.family)}",
        *(each.read_text() for each in scripts),
        "out <- list(seconds = seconds, log_score = mean(density))",
    ]
    yield run_r("\n".join(code), case.split(seed), seed)
