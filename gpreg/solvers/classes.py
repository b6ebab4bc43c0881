"""What latent classes of subjects ask of a plan.

A chain rewrites the multipliers of the classes' curves, so those need bases. And it integrates out
a subject's own effects to draw its class, so the structure must hold those and nothing else.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from gpreg.errors import DataError
from gpreg.solvers.process import Process, distinct_rows


def own_effects(processes: Sequence[Process]) -> list[Process]:
    """Those with groups, each of which lies within one of the subjects that have classes."""
    subjects = next((each.subjects for each in processes if each.subjects is not None), None)
    if subjects is None:
        return []

    def is_own(process: Process) -> bool:
        groups = process.x[:, -1:]
        return distinct_rows(groups)[1].size == distinct_rows(groups, subjects[:, None])[1].size

    return [each for each in processes if each.layout.grouped and is_own(each)]


def beside_classes(
    processes: Sequence[Process], expandable: Collection[str]
) -> tuple[list[Process], list[Process]]:
    """The processes that a structure may hold, and those that it must."""
    own = own_effects(processes)
    free = own or [each for each in processes if each.layout.reads_rows and each.subjects is None]
    for each in processes:
        if each.layout.reads_rows and each not in free and each.label not in expandable:
            beside = " beside the subjects' own effects" * (each.subjects is None)
            raise DataError(
                f"In a model with latent classes, {each.term} needs a basis{beside}: no select=, "
                "and either a smooth kernel on up to three inputs or few distinct inputs. Use "
                "kernel='se', or round its inputs."
            )
    return free, own or [each for each in free if each.label not in expandable]
