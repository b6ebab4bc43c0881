"""A solver's plan as plain numbers, so that coefficients keep their meaning whatever a later
planner would choose."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpreg.problem.problem import Problem
from gpreg.solvers.basis import Basis, Polynomials, Table
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import MOST_BYTES, fits_in_memory, nests
from gpreg.solvers.process import Process
from gpreg.solvers.structures.balanced import Balanced
from gpreg.solvers.structures.base import Structure
from gpreg.solvers.structures.blocks import Blocks
from gpreg.solvers.structures.state_space import StateSpace
from gpreg.solvers.structures.vecchia import Vecchia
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
    held = [*(each.process for each in bases), *(structure.processes if structure else ())]
    once = sorted(each.label for each in held) == sorted(processes)
    require(once, "its plan does not hold each of the model's processes once")
    limit = f"its plan would take more than {MOST_BYTES / 1e9:g} GB, which no fit does"
    require(fits_in_memory(plan, holds_rows=False), limit)
    return plan


def _encode_basis(basis: Basis) -> Record:
    if isinstance(basis, Polynomials):
        box = {"lower": basis.lower, "upper": basis.upper, "reach": basis.reach}
        return {"kind": "chebyshev", "term": basis.process.label, "sizes": basis.sizes, **box}
    assert isinstance(basis, Table)
    return {"kind": "table", "term": basis.process.label}


def _decode_basis(record: Record, process: Process) -> Basis:
    d = process.layout.dimension
    match record:
        case {"kind": "chebyshev", "sizes": sizes} if Polynomials.covering(process):
            lower, upper = shaped(record["lower"], d), shaped(record["upper"], d)
            basis = Polynomials(process, lower, upper, record["reach"], tuple(sizes))
            covers = (lower < upper).all() and basis.contains(process.x[~process.moving]).all()
            if len(sizes) == d and covers:
                return basis
        # A table's points must equal the inputs to the last bit, so they are found again here.
        case {"kind": "table"} if table := Table.covering(process):
            return table
    raise ValueError(f"the basis of {process.label} does not suit it")


def _encode_structure(structure: Structure) -> Record:
    terms = [each.label for each in structure.processes]
    if isinstance(structure, StateSpace):
        return {"kind": "state_space", "terms": terms, "order": structure.order}
    if isinstance(structure, Vecchia):
        cells = {"scales": structure.scales, "cells": structure.cells, "reach": structure.reach}
        return {"kind": "vecchia", "terms": terms, **cells}
    assert isinstance(structure, Blocks)
    kind = "balanced" if isinstance(structure, Balanced) else "blocks"
    return {"kind": kind, "terms": terms, "key": structure.key}


def _decode_structure(record: Record, processes: dict[str, Process], problem: Problem) -> Structure:
    held = tuple(processes[label] for label in record["terms"])
    require(held and all(each.layout.grid is None for each in held), "its structure is not known")
    first, alone = held[0], len(held) == 1
    match record:
        case {"kind": "blocks", "key": None}:
            return Blocks(held)
        case {"kind": "blocks", "key": key} if _are_blocks(held, key):
            return Blocks(held, key)
        case {"kind": "balanced", "key": key} if problem.unchanging:
            own, balanced = [each for each in held if each.layout.grouped], Balanced(held, key)
            if _are_blocks(own, key) and balanced.suits(problem.response.weights):
                return balanced
        case {"kind": "state_space", "order": order} if alone:
            values = np.array([each.fixed or each.start for each in problem.parameters])
            markov = StateSpace.holding(first, values)
            if markov and markov.order == order:
                return markov
        case {"kind": "vecchia", "cells": cells, "reach": reach} if alone:
            suits = first.layout.is_plain and not first.moving.any()
            if suits and (reach > 0 or cells <= len(first.x)):
                return Vecchia(held, shaped(record["scales"], first.layout.dimension), cells, reach)
    raise ValueError(f"the solver {record['kind']!r} does not suit {', '.join(record['terms'])}")


def _are_blocks(held: Sequence[Process], key: str) -> bool:
    """Whether they all nest in the one so labelled."""
    return any(own.label == key and all(nests(each, own) for each in held) for own in held)
