"""Which processes a plan's structure may hold.

A chain can rewrite a multiplier only in the columns of a basis. And it integrates out a unit's own
effects to draw that unit's multiplier, so the structure must then hold those and nothing else.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from gpreg.errors import DataError
from gpreg.solvers.process import Process, distinct_rows


def own_effects(processes: Sequence[Process]) -> list[Process]:
    """Those with groups, each of which lies within one unit of a multiplier that moves."""
    units = next((each.multiplier_units for each in processes if each.multiplier_moves), None)
    if units is None:
        return []

    def is_own(process: Process) -> bool:
        groups = process.x[:, -1:]
        return distinct_rows(groups)[1].size == distinct_rows(groups, units[:, None])[1].size

    return [each for each in processes if each.layout.grouped and is_own(each)]


def for_structure(
    processes: Sequence[Process], expandable: Collection[str]
) -> tuple[list[Process], list[Process]]:
    """The processes that a structure may hold, and those that it must."""
    own, readers = own_effects(processes), [each for each in processes if each.layout.reads_rows]
    free = own or [each for each in readers if not each.multiplier_moves]
    for each in readers:
        if each not in free and each.label not in expandable:
            beside = " beside the subjects' own effects" * (not each.multiplier_moves)
            raise DataError(
                f"In a model with latent classes, {each.term} needs a basis{beside}: no select=, "
                "and either a smooth kernel on up to three inputs or few distinct inputs. Use "
                "kernel='se', or round its inputs."
            )
    return free, own or [each for each in free if each.label not in expandable]
