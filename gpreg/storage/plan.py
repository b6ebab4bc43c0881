"""A solver's plan as plain numbers, so that coefficients keep their meaning whatever a later
planner would choose."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg.problem.problem import Problem
from gpreg.solvers.bases.base import Basis
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import fits_in_memory
from gpreg.solvers.process import Process
from gpreg.solvers.registry import BASES, STRUCTURES
from gpreg.solvers.structures.base import MOST_BYTES, Structure
from gpreg.storage.archive import Record, require, shaped


def encode_plan(plan: Plan) -> Record:
    return {
        "bases": list(map(_encode_basis, plan.bases)),
        "structure": plan.structure and _encode_structure(plan.structure),
        "coefficient_prior": plan.fixed_prior,
        "tolerance": plan.tolerance,
        "nugget": plan.nugget,
    }


def decode_plan(record: Record, problem: Problem) -> Plan:
    processes = {each.label: each for each in problem.processes}
    bases = tuple(_decode_basis(each, processes[each["term"]]) for each in record["bases"])
    structure = record["structure"] and _decode_structure(record["structure"], processes, problem)
    size = problem.columns.shape[1] + 1
    prior = shaped(record["coefficient_prior"], size, size)
    plan = Plan(bases, structure, problem.columns, prior, record["tolerance"], record["nugget"])
    plan = replace(plan, fixed_counts=problem.linear.fixed_counts)
    held = [*(each.process for each in bases), *(structure.processes if structure else ())]
    once = sorted(each.label for each in held) == sorted(processes)
    require(once, "its plan does not hold each of the model's processes once")
    solved = plan.solved.bases
    require(bases[: len(solved)] == solved, "its drawn bases do not follow its other bases")
    limit = f"its plan would take more than {MOST_BYTES / 1e9:g} GB, which no fit does"
    require(fits_in_memory(plan.solved, holds_rows=False), limit)
    return plan


def _encode_basis(basis: Basis) -> Record:
    return {"kind": basis.kind, "term": basis.process.label, **basis.record()}


def _decode_basis(record: Record, process: Process) -> Basis:
    if basis := BASES[record["kind"]].restore(record, process):
        return basis
    raise ValueError(f"the basis of {process.label} does not suit it")


def _encode_structure(structure: Structure) -> Record:
    terms = [each.label for each in structure.processes]
    return {"kind": structure.kind, "terms": terms, **structure.record()}


def _decode_structure(record: Record, processes: dict[str, Process], problem: Problem) -> Structure:
    held = tuple(processes[label] for label in record["terms"])
    require(held and all(each.layout.reads_rows for each in held), "its structure is not known")
    require(len({each.predictor for each in held}) == 1, "its structure spans linear predictors")
    values = np.array([each.fixed or each.start for each in problem.parameters])
    weights = problem.response.weights if problem.unchanging else None
    if structure := STRUCTURES[record["kind"]].restore(record, held, values, weights):
        return structure
    raise ValueError(f"the solver {record['kind']!r} does not suit {', '.join(record['terms'])}")
