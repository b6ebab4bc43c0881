"""What defines a fit's posterior: the formula, the data, the priors and any penalty."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpreg._types import Floats
from gpreg.design import Design, build_design
from gpreg.optimise.penalised.fitting import penalised_term
from gpreg.optimise.penalised.path import no_penalty
from gpreg.optimise.penalised.penalties import Penalty
from gpreg.optimise.penalised.problem import Selection, SparseProblem
from gpreg.posterior.posterior import Posterior
from gpreg.priors import Distribution, Parameter
from gpreg.problem.problem import Problem
from gpreg.storage.archive import Record
from gpreg.storage.formula import context_of, decode_formula, encode_formula
from gpreg.storage.values import decode_frame, encode_frame


def encode_model(posterior: Posterior, earlier: Sequence[Design]) -> Record:
    """`earlier` holds the design before each call of `condition`."""
    problem, designs = posterior.problem, [*earlier, posterior.design]
    first = designs[0]
    further = [new.frame.iloc[len(old.rows) :] for old, new in pairwise(designs)]
    return {
        "formula": encode_formula(first.spec, context_of(first)),
        "data": encode_frame(first.frame),
        "conditioned_on": list(map(encode_frame, further)),
        "dropped": list(first.dropped.items()),
        "subject_level": list(first.encoder.subject_level.items()),
        "missing": "impute" if first.gaps else "drop",
        "weights": first.weights,
        "solver": problem.solver,
        "reference_prior": problem.reference is not None,
        "parameters": [_encode_parameter(each, problem) for each in problem.parameters],
        "sparse": _encode_sparse(posterior),
        "moments": _moments(posterior.design),
    }


def decode_model(
    record: Record, given: Mapping[str, Any], sampled: bool
) -> tuple[Problem, tuple[Design, ...]]:
    """The problem, and the designs before each call of `condition`."""
    spec, context = decode_formula(record["formula"], given)
    options = {"missing": record["missing"], "weights": record["weights"], "context": context}
    design = build_design(spec, decode_frame(record["data"]), **options)
    # The rows used cannot show these: the others are gone, and subjects' gaps have been filled.
    subject_level = {name: tuple(group) for name, group in record["subject_level"]}
    encoder = replace(design.encoder, subject_level=subject_level)
    design = replace(design, dropped=dict(record["dropped"]), encoder=encoder)

    saved = record["parameters"]
    chosen = {each["name"]: _choice(each) for each in saved if each["chosen"]}
    priors = "reference" if record["reference_prior"] else chosen
    problem = Problem.of(design, priors, record["solver"], impute=sampled)
    if record["sparse"]:
        problem = _decode_sparse(record["sparse"], problem)
    if [each.name for each in problem.parameters] != [each["name"] for each in saved]:
        raise ValueError("its formula and data do not give the parameters that were fitted")
    # Report the priors that were used, even where the defaults have changed since.
    pairs = zip(problem.parameters, saved, strict=True)
    parameters = tuple(replace(each, prior=_prior(own)) for each, own in pairs)
    problem = replace(problem, parameters=parameters)

    earlier = []
    for rows in record["conditioned_on"]:
        earlier.append(problem.design)
        problem = problem.extended(problem.design.extended(decode_frame(rows)))
    if not _agree(_moments(problem.design), record["moments"]):
        cause = f"; check that context= has the same {', '.join(given)}" if given else ""
        raise ValueError(f"its formula and data do not give the values that were fitted{cause}")
    return problem, tuple(earlier)


def _encode_parameter(each: Parameter, problem: Problem) -> Record:
    prior = each.prior and {
        "name": each.prior.name,
        "shapes": each.prior.shapes,
        "loc": each.prior.loc,
        "scale": each.prior.scale,
    }
    chosen = each.name in problem.chosen
    return {"name": each.name, "prior": prior, "fixed": each.fixed, "chosen": chosen}


def _prior(parameter: Record) -> Distribution | None:
    own = parameter["prior"]
    return own and Distribution(own["name"], tuple(own["shapes"]), own["loc"], own["scale"])


def _choice(parameter: Record) -> Any:
    """Its entry in `priors`."""
    return (_prior(parameter) or "flat") if parameter["fixed"] is None else parameter["fixed"]


def _encode_sparse(posterior: Posterior) -> Record | None:
    problem = posterior.problem
    if not isinstance(problem, SparseProblem):
        return None
    path = problem.selection and {
        "lams": problem.selection.lams,
        "relevances": problem.selection.relevances,
        "tune": problem.selection.tune,
        "scores": problem.selection.scores,
        "errors": problem.selection.errors,
        "chosen": problem.selection.chosen,
        "pilot": problem.selection.penalty.pilot,
        "lam2": problem.selection.penalty.lam2,
        "widening": problem.selection.widening,
    }
    relevances = np.square(problem.spreads / posterior.fit.values[0, problem.slots])
    return {"term": problem.term, "relevances": relevances, "path": path}


def _decode_sparse(record: Record, problem: Problem) -> SparseProblem:
    path, term = record["path"], penalised_term(problem.design.spec)
    sparse = SparseProblem.selecting(problem, record["term"], penalised=bool(path))
    penalty = no_penalty(sparse.slots.size)
    if term and term.penalty:
        lam, lam2 = float(path["lams"][path["chosen"]]), term.penalty.lam2 or path["lam2"]
        penalty = Penalty(term.penalty, path["pilot"], lam=lam, lam2=lam2)
        rest = {name: value for name, value in path.items() if name not in ("pilot", "lam2")}
        sparse = replace(sparse, selection=Selection(penalty, **rest))
    return sparse.on_support(record["relevances"], penalty)


def _moments(design: Design) -> Floats:
    """Two sums over each encoded column, which show whether it has been computed as before."""
    pattern = np.cos(np.arange(len(design.rows)))
    sums = ([pattern @ x, np.abs(x).sum(axis=0)] for x in map(np.nan_to_num, _encoded(design)))
    return np.hstack([np.reshape(each, (2, -1)) for each in sums])


def _encoded(design: Design) -> Iterator[np.ndarray]:
    rows = design.rows
    yield from (design.response.values, rows.offset, rows.linear, rows.gaps)
    yield from (rows.inputs[label] for label in sorted(rows.inputs))
    yield from (gap.unit for gap in design.gaps)


def _agree(found: Floats, saved: Floats) -> bool:
    return found.shape == saved.shape and bool(np.all(np.abs(found - saved) <= 1e-8 * saved[1]))
