"""The part that each of the data's columns plays in a term."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpreg.design import Design


class Roles(NamedTuple):
    inputs: tuple[str, ...]  # what the term is drawn along
    splits: tuple[str, ...] = ()  # a factor `by` and any ids: there is a curve for each value
    curves: tuple[str, ...] = ()  # the values of `curve()` or `flinear()`
    coefficient: str = ""  # a numeric `by`, whose coefficient the term is


def of_term(design: Design, label: str) -> Roles:
    gp, encoder = next((gp for gp in design.gps if gp.term == label), None), design.encoder
    if gp is None:
        return Roles(design.term_columns[label])
    coding = encoder.inputs[gp.label]
    if not gp.has_curve:
        return Roles(design.term_columns[label], gp.group.columns if gp.group else ())

    def reads(keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(n for key in keys for n in encoder.numbers[key].evaluator.reads))

    by = encoder.factors[coding.blocks[0].factors[0]] if gp.by and coding.blocks else None
    levels = by.evaluator.reads if by and by.levels else ()
    return Roles(
        reads(key for _, key in coding.scalars),
        tuple(dict.fromkeys([*levels, *gp.unobserved, *coding.group])),
        reads(key for each in coding.inputs if not isinstance(each, str) for key in each.keys),
        by.label if by and not levels else "",
    )


def curve_columns(design: Design) -> list[str]:
    names = (name for gp in design.gps for name in of_term(design, gp.term).curves)
    return list(dict.fromkeys(names))


def grouped_terms(design: Design) -> list[str]:
    """Excluding these leaves the population's curve."""
    return list(dict.fromkeys(gp.term for gp in design.gps if gp.group))
