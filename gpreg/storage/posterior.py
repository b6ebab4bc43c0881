"""What a fit found: its draws or its optimum, and the latent values that it predicts from.

An axis over parameters follows the model's list of their names. The names of the fields of
`Convergence`, `SiteData` and `Spread` belong to the format.
"""

from __future__ import annotations

from dataclasses import fields, replace
from typing import TYPE_CHECKING

import numpy as np

from gpreg._types import Floats
from gpreg.marginal.ascent import Peak
from gpreg.posterior.classes.assigning import stated_classes
from gpreg.posterior.classes.membership import Membership
from gpreg.posterior.classes.predictor import ClassPredictor
from gpreg.posterior.components import SiteData, Spread
from gpreg.posterior.convergence import Convergence
from gpreg.posterior.imputations import Imputations
from gpreg.posterior.integration import Integrator
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.posterior import Posterior
from gpreg.posterior.predictor import Predictor
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan
from gpreg.storage.archive import Record, require, shaped
from gpreg.storage.plan import decode_plan, encode_plan

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def encode_posterior(posterior: Posterior) -> Record:
    drawn, checks = posterior.drawn, posterior.convergence
    return {
        "method": posterior.method,
        "notes": posterior.remarks,
        "plain_reports": posterior.plain_reports,
        "plan": encode_plan(posterior.fit.plan),
        "latent": _encode_latent(posterior.model),
        "chains": checks
        and {"draws": posterior.draws, "imputed": posterior.imputed, **vars(checks)},
        "optimum": posterior.optimum and _encode_optimum(posterior.optimum),
        "membership": _encode_membership(posterior),
        "drawn": drawn and {**drawn.record(), "slopes": _encode_slopes(drawn.slopes)},
    }


def decode_posterior(record: Record, problem: Problem) -> Posterior:
    fit, plain = _decode_fit(record, problem), bool(record["plain_reports"])
    return replace(fit, plain_reports=plain, unknowns=_decode_membership(record, problem))


def _encode_membership(posterior: Posterior) -> Record | None:
    if not (own := next((x for x in posterior.unknowns if isinstance(x, Membership)), None)):
        return None
    return {name: getattr(own, name) for name in ("probabilities", "log_densities", "rhat")}


def _decode_membership(record: Record, problem: Problem) -> tuple[Membership, ...]:
    if not (classes := problem.design.classes):
        return ()
    own, subjects = record["membership"], stated_classes(problem).size
    probabilities = shaped(own["probabilities"], subjects, classes.count)
    return (Membership(own["rhat"], probabilities, shaped(own["log_densities"], None, subjects)),)


def _decode_fit(record: Record, problem: Problem) -> Posterior:
    plan, size = decode_plan(record["plan"], problem), len(problem.parameters)
    model = _decode_latent(record["latent"], problem, plan)
    method, notes = record["method"], tuple(record["notes"])
    if record["optimum"]:
        optimum = _decode_optimum(record["optimum"], problem, plan)
        return Posterior(problem, method, model, optimum=optimum, remarks=notes)
    own, drawn = record["chains"], None
    draws = shaped(own["draws"], None, None, size)
    imputed = shaped(own["imputed"], *draws.shape[:2], problem.missing.sum())
    convergence = Convergence(*(own[each.name] for each in fields(Convergence)))
    for term in problem.eta.updated_terms:
        own = record["drawn"]
        drawn = term.restore(own, _decode_slopes(own["slopes"], problem), len(draws))
    return Posterior(problem, method, model, draws, imputed, convergence, None, notes, drawn)


def _encode_optimum(optimum: Optimum) -> Record:
    root, covariance = optimum._root
    return {
        "criterion": optimum.method,
        "values": optimum.values,
        "llf": optimum.llf,
        "covariance_root": root,
        "coefficient_root": optimum.linear_root,
        "theta": optimum.peak.theta,
        "theta_covariance": covariance,
        "search_covariance": optimum.peak.covariance,
        "height": optimum.peak.value,
        "converged": optimum.peak.converged,
    }


def _decode_optimum(record: Record, problem: Problem, plan: Plan) -> Optimum:
    size, free = len(problem.parameters), problem.space.free.size
    theta, values = shaped(record["theta"], None), shaped(record["values"], size)
    shaped(theta[:free], free)
    peak = Peak(theta, record["height"], record["search_covariance"], record["converged"])
    linear_root = shaped(record["coefficient_root"], None, size)
    optimum = Optimum(problem, plan, record["criterion"], peak, values, record["llf"], linear_root)
    root = shaped(record["covariance_root"], None, size)
    vars(optimum)["_root"] = root, shaped(record["theta_covariance"], free, free)  # as if cached
    return optimum


def _encode_latent(model: Predictor | Integrator) -> Record:
    fit, imputations = model, None
    if isinstance(fit, Integrator):
        own, coarse, fit = fit.imputations, fit.coarse, fit.fit
        imputations = {
            "parameters": own.parameters,
            "values": own.values,
            "linear": own.eta,
            "coarse": coarse,
        }
    sites = fit.sites and {"of_rows": fit.plan.site, **vars(fit.sites)}
    return {
        "parameters": fit.values,
        "basis": fit.basis,
        "weights": fit.weights,
        "scales": fit.scales,
        "sites": sites,
        "spread": fit.spread and vars(fit.spread),
        "slopes": None if fit.slopes is None else _encode_slopes(fit.slopes),
        "imputations": imputations,
        "classes": fit.classes if isinstance(fit, ClassPredictor) else None,
    }


def _decode_latent(record: Record, problem: Problem, plan: Plan) -> Predictor | Integrator:
    size, imputations, spread = len(problem.parameters), None, None
    values = shaped(record["parameters"], None, size)
    count = len(values)
    if own := record["imputations"]:
        imputations = Imputations(
            shaped(own["parameters"], count, problem.covariates.size if problem.covariates else 0),
            shaped(own["values"], count, problem.missing.sum()),
            shaped(own["linear"], count, problem.predictors * problem.missing.any(axis=1).sum()),
        )
        problem = imputations.typical(problem)
        plan = problem.adopt(plan)
    if own := record["spread"]:
        root = shaped(own["parameters"], None, size)
        spread = Spread(root, shaped(own["basis"], len(root), plan.basis_columns))
    predictor = Predictor(
        problem,
        plan,
        values,
        shaped(record["basis"], count, plan.basis_columns),
        _decode_weights(record["weights"], problem),
        shaped(record["scales"], count),
        _decode_sites(record["sites"], plan, count) if plan.structure else None,
        spread,
        _decode_slopes(record["slopes"], problem) if problem.eta.updated_terms else None,
    )
    if classes := problem.design.classes:
        own = shaped(record["classes"], count, stated_classes(problem).size)
        require((own < classes.count).all(), "fit.latent.classes has a class that it lacks")
        predictor = ClassPredictor.of(predictor, own)
    if imputations:
        return Integrator(predictor, imputations, record["imputations"]["coarse"])
    return predictor


def _decode_weights(weights: Floats, problem: Problem) -> Floats:
    count, size = problem.predictors, problem.offset.size
    shaped(weights, size if weights.size <= size else size * (count + 1) // 2)
    require((weights[:size] > 0).all(), "fit.latent.weights must be positive")
    return weights


def _decode_sites(record: Record, plan: Plan, count: int) -> SiteData:
    """Sites are matched through their rows, since their order may differ between releases."""
    assert plan.structure
    structure = plan.structure
    saved = record["of_rows"][structure.numbering[1]]

    def at_sites(array: np.ndarray, *leading: int | None) -> np.ndarray:
        return shaped(array, *leading, record["of_rows"].max() + 1).take(saved, axis=-1)

    weights, root, inputs = record["weights"], record["root"], record["inputs"]
    moving = count, structure.moving.size, structure.inputs.shape[1]
    return SiteData(
        at_sites(record["values"], count),
        None if weights is None else at_sites(weights),
        None if root is None else at_sites(root, None),
        None if inputs is None else shaped(inputs, *moving),
    )


def _encode_slopes(slopes: csr_array) -> Record:
    return {"values": slopes.data, "columns": slopes.indices, "starts": slopes.indptr}


def _decode_slopes(record: Record, problem: Problem) -> csr_array:
    from scipy.sparse import csr_array

    (term,) = problem.eta.updated_terms
    shape = record["starts"].size - 1, term.drawn_columns
    slopes = csr_array((record["values"], record["columns"], record["starts"]), shape=shape)
    slopes.check_format()
    return slopes
