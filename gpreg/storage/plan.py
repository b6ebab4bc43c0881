"""A solver's plan as plain numbers, so that coefficients keep their meaning whatever a later
planner would choose."""

from __future__ import annotations

from gpreg.inference.problem import Problem
from gpreg.solvers.balanced import Balanced
from gpreg.solvers.basis import Basis, Polynomials, Table
from gpreg.solvers.blocks import Blocks
from gpreg.solvers.nearest import Nearest
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import Process
from gpreg.solvers.state_space import ORDERS, StateSpace
from gpreg.solvers.structure import Structure
from gpreg.storage.archive import Record, shaped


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
    structure = record["structure"] and _decode_structure(record["structure"], processes)
    size = problem.columns.shape[1] + 1
    prior = shaped(record["coefficient_prior"], size, size)
    return Plan(bases, structure, problem.columns, prior, record["tolerance"], record["nugget"])


def _encode_basis(basis: Basis) -> Record:
    if isinstance(basis, Polynomials):
        box = {"lower": basis.lower, "upper": basis.upper, "reach": basis.reach}
        return {"kind": "chebyshev", "term": basis.process.label, "sizes": basis.sizes, **box}
    assert isinstance(basis, Table)
    return {"kind": "table", "term": basis.process.label}


def _decode_basis(record: Record, process: Process) -> Basis:
    d = process.layout.dimension
    match record:
        case {"kind": "chebyshev", "sizes": sizes} if len(sizes) == d and min(sizes) > 0:
            lower, upper = shaped(record["lower"], d), shaped(record["upper"], d)
            return Polynomials(process, lower, upper, record["reach"], tuple(sizes))
        # A table's points must equal the inputs to the last bit, so they are found again here.
        case {"kind": "table"} if table := Table.covering(process):
            return table
    raise ValueError(f"the basis of {process.label} does not suit it")


def _encode_structure(structure: Structure) -> Record:
    terms = [each.label for each in structure.processes]
    if isinstance(structure, StateSpace):
        return {"kind": "state_space", "terms": terms, "order": structure.order}
    if isinstance(structure, Nearest):
        cells = {"scales": structure.scales, "cells": structure.cells, "reach": structure.reach}
        return {"kind": "vecchia", "terms": terms, **cells}
    assert isinstance(structure, Blocks)
    kind = "balanced" if isinstance(structure, Balanced) else "blocks"
    return {"kind": kind, "terms": terms, "key": structure.key}


def _decode_structure(record: Record, processes: dict[str, Process]) -> Structure:
    held = tuple(processes[label] for label in record["terms"])
    match record:
        case {"kind": "blocks", "key": key}:
            return Blocks(held, key)
        case {"kind": "balanced", "key": key}:
            return Balanced(held, key)
        case {"kind": "state_space", "order": order} if order in ORDERS.values():
            return StateSpace(held, order)
        case {"kind": "vecchia", "scales": scales, "cells": cells} if cells > 0:
            reach = record.get("reach", 1)
            if reach > 0 or cells <= len(held[0].x):
                return Nearest(held, shaped(scales, held[0].layout.dimension), cells, max(reach, 0))
    raise ValueError(f"the solver {record['kind']!r} is not known")
