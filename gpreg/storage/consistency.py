"""Check that the parts of a restored fit agree with its model and with one another."""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats
from gpreg.optimise.penalised.problem import Selection, SparseProblem
from gpreg.posterior.integration import Integrator
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.posterior import Posterior
from gpreg.posterior.predictor import Predictor
from gpreg.problem.problem import Problem
from gpreg.storage.archive import Record, require, shaped

MAY_VANISH = ("sd", "variance", "state")  # kinds of parameter


def check_fit(posterior: Posterior, record: Record) -> None:
    problem, sampled = posterior.problem, posterior.method == "mcmc"
    parts = {
        "chains": (record["chains"], sampled),
        "optimum": (record["optimum"], not sampled),
        "latent.spread": (record["latent"]["spread"], not sampled),
        "latent.imputations": (record["latent"]["imputations"], problem.covariates),
        "latent.classes": (record["latent"]["classes"] is not None, problem.design.classes),
        "membership": (record["membership"], problem.design.classes),
        "latent.sites": (record["latent"]["sites"], posterior.fit.plan.structure),
    }
    for name, (part, wanted) in parts.items():
        require(bool(part) == bool(wanted), f"fit.{name} does not suit its method and model")
    _check_values(posterior.fit.values, problem, "fit.latent.parameters")
    if posterior.fit.sites:
        _check_sites(posterior.fit, record["latent"]["sites"])
    if isinstance(posterior.model, Integrator):
        _check_imputed(posterior.model.imputations.values, problem)
    if posterior.optimum:
        _check_optimum(posterior, posterior.optimum)
    else:
        _check_chains(posterior)
    if isinstance(problem, SparseProblem) and problem.selection:
        _check_path(problem.selection, problem.slots.size)


def _check_values(values: Floats, problem: Problem, place: str) -> None:
    """`values` has a row for each draw."""
    require(len(values) > 0, f"{place} holds no draws")
    for slot, each in enumerate(problem.parameters):
        x = values[:, slot]
        # A floor above zero is the fitting's choice, not the model's.
        above = x > min(each.lower, 0) if each.lower >= 0 else x >= each.lower
        above |= (x == 0) & (each.kind in MAY_VANISH)
        valid = np.isfinite(x) & above & (x <= each.upper) | (x == each.fixed)
        if each.ordered:
            valid &= x >= values[:, slot - 1]
        require(valid.all(), f"{place} has a value that {each.name} cannot take")


def _check_sites(fit: Predictor, record: Record) -> None:
    assert fit.plan.structure and fit.sites
    structure, saved = fit.plan.structure, record["of_rows"]
    own = saved[structure.numbering[1]]
    alike = np.array_equal(own[structure.site], saved) and np.unique(own).size == own.size
    require(alike, "fit.latent.sites does not have the model's distinct inputs")
    moves = (fit.sites.inputs is not None) == bool(structure.moving.size)
    require(moves, "fit.latent.sites.inputs does not suit the model's gaps")
    problem = fit.problem
    drawn = not fit.spread and (
        problem.columns_move
        or any(term.updates_offset for term in problem.eta.terms)
        or fit.plan.drawn
        or not problem.family.conjugate
    )
    require((fit.sites.weights is None) == bool(drawn), "fit.latent.sites.weights does not suit it")
    rows = None if fit.sites.root is None else len(fit.sites.root)
    wanted = len(fit.spread.parameters) if fit.spread else None
    require(rows == wanted, "fit.latent.sites.root does not suit fit.latent.spread")


def _check_imputed(values: Floats, problem: Problem) -> None:
    """`values` has a row for each draw."""
    columns = np.split(values, problem.missing.sum(axis=0).cumsum(), axis=1)
    for gap, own in zip(problem.design.gaps, columns, strict=False):
        valid = (own >= gap.lower) & (own <= gap.upper)
        valid = np.isin(own, np.arange(len(gap.levels))) if gap.levels else valid
        require(valid.all(), f"it has an imputed value that {gap.name!r} cannot take")


def _check_chains(posterior: Posterior) -> None:
    assert posterior.draws is not None and posterior.imputed is not None and posterior.convergence
    problem, (chains, length, size) = posterior.problem, posterior.draws.shape
    _check_values(posterior.draws.reshape(chains * length, size), problem, "fit.chains.draws")
    _check_imputed(np.concatenate(posterior.imputed), problem)
    if drawn := posterior.drawn:
        assert posterior.fit.slopes is not None
        counts = drawn.slopes.shape[0], posterior.fit.slopes.shape[0]
        require(counts == (chains * length, posterior.components), "its slopes lack some draws")
        size += drawn.watched.size
    shaped(posterior.convergence.rhat, size)
    shaped(posterior.convergence.ess_bulk, size)


def _check_optimum(posterior: Posterior, optimum: Optimum) -> None:
    problem, values = posterior.problem, posterior.fit.values
    penalised = isinstance(problem, SparseProblem) and problem.selection is not None
    methods = ("penalised", "map") if penalised else (optimum.method,) * 2
    require((posterior.method, optimum.method) == methods, "fit.method is not that of its optimum")
    _check_values(optimum.values[None], problem, "fit.optimum.values")
    require(len(values) == 1, "fit.latent.parameters has several rows, for one optimum")
    shaped(optimum.peak.covariance, *optimum.peak.theta.shape * 2)
    fixed = posterior.fit.plan.fixed.shape[1]
    full = (
        len(optimum.root) >= problem.space.free.size + fixed and len(optimum.linear_root) >= fixed
    )
    require(full, "fit.optimum has a root of a covariance with too few rows")
    variances = optimum._root[1].diagonal()
    require((variances >= 0).all(), "fit.optimum.theta_covariance has a negative variance")


def _check_path(path: Selection, inputs: int) -> None:
    shaped(path.relevances, path.lams.size, inputs)
    shaped(path.scores, path.lams.size)
    shaped(path.errors, path.lams.size)
    shaped(path.penalty.pilot, inputs)
