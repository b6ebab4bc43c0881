"""Resolve a specification against training data."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, cast

import numpy as np
import pandas as pd

from gpreg._types import Floats, Mask
from gpreg.design.aliasing import find_aliased, is_constant
from gpreg.design.arrays import GPTerm, Response
from gpreg.design.columns import Columns, check_text_factor, is_time
from gpreg.design.design import Design, Encoder
from gpreg.design.evaluator import Evaluator
from gpreg.design.factors import Factor, learn_factor, learn_number
from gpreg.design.linear import Block, linear_matrix, plan_blocks
from gpreg.design.response import learn_response, levels_without_data, read_weights
from gpreg.design.selection import select_rows, wildcard_resolver
from gpreg.design.table import Table
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.formula.expression import Expression
from gpreg.formula.kernels import check_input_count
from gpreg.formula.spec import Atom, GPSpec, Spec, Wildcard
from gpreg.formula.terms import expand_terms

_MISSING = ("impute", "drop", "raise")
_PARAMETER_NAMES = ("Intercept", "sigma")


def build_design(
    spec: Spec,
    data: Any,
    *,
    missing: str = "impute",
    weights: str | None = None,
    context: Mapping[str, Any] | None = None,
    with_response: bool = True,
) -> Design:
    """Check the data against the specification, and turn it into arrays.

    Without `with_response` the data needs no response, and the response's values are zeros.
    """
    if not isinstance(missing, str) or missing not in _MISSING:
        raise FormulaError(f"missing= cannot be {missing!r}. {suggest(missing, _MISSING)}")
    if not isinstance(weights, str | None):
        raise FormulaError("weights= must be the name of a column of the data.")
    table = Table(data)
    plan = _Plan(spec, table, weights, context or {})
    outcome = Evaluator(spec.response.expression, table.names, context or {})
    outcome_reads = outcome.reads if with_response else ()
    covariates = plan.reads(plan.evaluators)
    if len(outcome.reads) == 1 and outcome.reads[0] in covariates:
        raise FormulaError(f"The response {outcome.reads[0]!r} is also on the right side of ~.")

    # In the data's order, so that wildcards find the same columns in `Design.frame`.
    found = table.read([*outcome_reads, *covariates, *([] if weights is None else [weights])])
    columns = {name: found[name] for name in table.names if name in found}
    index = table.index
    row_weights = np.ones(len(index)) if weights is None else read_weights(found[weights], weights)
    used, dropped = select_rows(columns, len(index), outcome_reads, row_weights, missing)
    if dropped:
        columns = {name: column[used] for name, column in columns.items()}
        index, row_weights = index[used], row_weights[used]

    response_factor, y, levels = None, np.zeros(len(index)), levels_without_data(spec.response)
    if with_response:
        response_factor, y = learn_response(spec.response, outcome, columns)
        levels = response_factor.levels
    name, family, link = outcome.expression.label, spec.response.family, spec.response.link

    # Free cutpoints play the part of an intercept.
    has_constant = spec.intercept or family == "ordinal"
    factors, values = _learn_factors(plan, table, columns, has_constant=has_constant)
    blocks = plan_blocks(plan.terms, factors, has_constant=has_constant, reserved=_PARAMETER_NAMES)
    linear = linear_matrix(blocks, values, len(index), intercept=spec.intercept)
    names = ["Intercept"] * spec.intercept + [name for block in blocks for name in block.names]
    _check_linear(linear, names)
    kept = np.ones(len(names), dtype=bool)
    kept[spec.intercept :] = ~find_aliased(linear[:, spec.intercept :], has_constant=has_constant)

    numbers, number_values = _learn_numbers(plan, columns)
    encoder = Encoder(
        factors, tuple(blocks), spec.intercept, kept, numbers, plan.offsets, plan.inputs
    )
    linear_terms = _term_positions(blocks, kept, start=int(spec.intercept))
    term_keys = {block.term: block.factors for block in blocks if block.term in linear_terms}
    if clash := term_keys.keys() & plan.inputs.keys():
        raise FormulaError(f"Two terms are called {min(clash)}. Give the gp() another name=.")
    return Design(
        spec=spec,
        response=Response(name, family, link, y, row_weights, levels),
        rows=encoder.assemble(linear, number_values),
        gps=tuple(_gp_term(gp, plan, columns) for gp in spec.gps),
        coefficients=tuple(compress(names, kept)),
        aliased=(*compress(names, ~kept), *_unused_levels(factors.values())),
        linear_terms=linear_terms,
        term_columns={label: plan.reads(keys) for label, keys in (term_keys | plan.inputs).items()},
        columns=columns,
        subtracted=tuple(dict.fromkeys(name for name in plan.mentioned if name not in columns)),
        index=index,
        dropped=dropped,
        weights=weights,
        encoder=encoder,
        response_factor=response_factor,
    )


class _Plan:
    """The right side with its wildcards expanded. Expressions are known by their text."""

    def __init__(
        self, spec: Spec, table: Table, weights: str | None, context: Mapping[str, Any]
    ) -> None:
        self.evaluators: dict[str, Evaluator] = {}

        def register(atoms: Iterable[Atom]) -> tuple[str, ...]:
            expressions = cast(list[Expression], list(atoms))
            for expression in expressions:
                if expression.text not in self.evaluators:
                    self.evaluators[expression.text] = Evaluator(expression, table.names, context)
            return tuple(dict.fromkeys(expression.text for expression in expressions))

        resolve = wildcard_resolver(spec, table.names, weights)
        written = [piece for summand in spec.summands for piece in summand.pieces]
        wild = any(isinstance(piece, Wildcard) for piece in written)
        terms = expand_terms(spec.summands, resolve) if wild else spec.linear
        self.terms = [register(term) for term in terms]
        self.named_effects = {term[0].text for term in spec.linear if len(term) == 1}
        self.offsets = register(spec.offsets)
        self.inputs = {
            gp.label: register(each for atom in gp.inputs for each in resolve(atom))
            for gp in spec.gps
        }
        # A mistyped name after a minus sign would otherwise leave its column in the model.
        atoms = (atom for piece in written if not isinstance(piece, str) for atom in resolve(piece))
        names = (atom.column for atom in atoms if isinstance(atom, Expression))
        self.mentioned = [name for name in names if name is not None]
        table.require(self.mentioned)

    def reads(self, keys: Iterable[str]) -> tuple[str, ...]:
        """The data columns that these expressions read."""
        return tuple(dict.fromkeys(name for key in keys for name in self.evaluators[key].reads))


def _learn_factors(
    plan: _Plan, table: Table, columns: Columns, *, has_constant: bool
) -> tuple[dict[str, Factor], dict[str, Floats]]:
    factors, values = {}, {}
    for key in dict.fromkeys(key for term in plan.terms for key in term):
        evaluator = plan.evaluators[key]
        name = evaluator.expression.column
        column = None if name is None else columns[name]
        if name and isinstance(column, pd.Categorical) and not table.is_categorical(name):
            check_text_factor(column, name)
        factors[key], values[key] = learn_factor(evaluator, columns)
        is_number = column is not None and not isinstance(column, pd.Categorical)
        if has_constant and is_number and key in plan.named_effects and is_constant(values[key]):
            raise DataError(
                f"The column {name!r} is constant, so it has no effect to estimate. Leave it out."
            )
    return factors, values


def _learn_numbers(plan: _Plan, columns: Columns) -> tuple[dict[str, Factor], dict[str, Floats]]:
    numbers, values = {}, {}
    for key in plan.offsets:
        numbers[key], values[key] = learn_number(plan.evaluators[key], columns, "an offset")
    for label, keys in plan.inputs.items():
        role = f"an input of {label}"
        for key in keys:
            numbers[key], values[key] = learn_number(plan.evaluators[key], columns, role)
            if is_constant(values[key]):
                raise DataError(f"{numbers[key].label!r} is constant, so it cannot be {role}.")
    return numbers, values


def _gp_term(gp: GPSpec, plan: _Plan, columns: Columns) -> GPTerm:
    expressions = [plan.evaluators[key].expression for key in plan.inputs[gp.label]]
    if not expressions:
        raise DataError(f"{gp.label} has no inputs: every column is used elsewhere.")
    check_input_count(gp.kernel, len(expressions), gp.label)
    units = ("days" if e.column and is_time(columns[e.column]) else "" for e in expressions)
    return GPTerm(gp.label, tuple(e.label for e in expressions), gp.kernel, gp.ard, tuple(units))


def _check_linear(linear: Floats, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"Two coefficients would be called {name!r}. Rename a column or level.")
    for name in compress(names, np.atleast_1d(~np.isfinite(linear).all(axis=0))):
        raise DataError(f"The product {name!r} overflows. Rescale its columns.")


def _term_positions(blocks: Sequence[Block], kept: Mask, start: int) -> dict[str, tuple[int, ...]]:
    """Each term's columns once the aliased ones are gone. A term with none left is not listed."""
    owners = (block.term for block in blocks for _ in block.names)
    positions: dict[str, list[int]] = {}
    for position, term in enumerate(compress(owners, kept[start:]), start):
        positions.setdefault(term, []).append(position)
    return {term: tuple(columns) for term, columns in positions.items()}


def _unused_levels(factors: Iterable[Factor]) -> list[str]:
    return [f"{factor.label}[T.{level}]" for factor in factors for level in factor.unused_levels]
