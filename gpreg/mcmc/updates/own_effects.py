"""Find the subjects whose rows all share one missing value, so that their effects can follow it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpreg._cython.missing.absorber import Absorber
from gpreg._types import Integers, Mask
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import Process, distinct_rows


class OwnEffects(NamedTuple):
    absorber: Absorber
    share_blocks: bool  # then the prior ties units together, and they must move one at a time


def own_effects(
    plan: Plan, starts: Integers, rows: Integers, width: int, with_structure: bool
) -> OwnEffects | None:
    """Unit u has rows[starts[u]:starts[u + 1]], and `width` candidates."""
    unit, position = np.full((2, len(plan.fixed)), -1)
    unit[rows] = np.repeat(np.arange(starts.size - 1), np.diff(starts))
    position[rows] = np.arange(rows.size) - starts[unit[rows]]
    blocks = plan.structure.block_starts if with_structure and plan.structure else None
    row, block, member = np.hstack([np.zeros((3, 0), int), *_bearings(plan, blocks, unit)])
    if not row.size:
        return None

    # A holding is a unit's effects in one block, or in all the tables.
    holdings, holding = np.unique(np.stack([unit[row], block]), axis=1, return_inverse=True)
    owners, held = holdings
    member_starts, members = _listed(holding.ravel(), member, member)
    row_starts, own_rows = _listed(holding.ravel(), row, member * (block >= 0))
    shared = held[held >= 0]
    longest = np.diff(row_starts).max()
    if blocks is not None:
        longest = np.diff(blocks)[shared].max(initial=longest)
    own_starts = np.searchsorted(owners, np.arange(starts.size))
    lists = member_starts, members, row_starts, own_rows, position[own_rows]
    absorber = Absorber(width, longest, own_starts, held, *lists)
    return OwnEffects(absorber, np.unique(shared).size < shared.size)


def _bearings(plan: Plan, blocks: Integers | None, unit: Integers) -> Iterator[Integers]:
    """For each term: rows, and the block and site, or −1 and a column, of an effect on each."""
    if plan.structure and blocks is not None:
        grouped = (each for each in plan.structure.processes if each.layout.grouped)
        rows = np.flatnonzero(np.any([_inside_units(each, unit) for each in grouped], axis=0))
        site = plan.site[rows]
        yield np.stack([rows, np.searchsorted(blocks, site, side="right") - 1, site])
    for basis, span in zip(plan.bases, plan.spans, strict=True):
        rows = np.flatnonzero(basis.process.layout.grouped and _inside_units(basis.process, unit))
        if (columns := basis.group_columns(rows)) is not None:
            own = span.start + columns.ravel()
            yield np.stack([rows.repeat(columns.shape[1]), np.full(own.size, -1), own])


def _listed(holding: Integers, items: Integers, rank: Integers) -> tuple[Integers, Integers]:
    """Where each holding's distinct items start, and those items in order of rank."""
    holding, _, items = np.unique(np.stack([holding, rank, items]), axis=1)
    return np.searchsorted(holding, np.arange(holding[-1] + 2)), items


def _inside_units(process: Process, unit: Integers) -> Mask:
    """The rows whose group lies wholly in one unit."""
    group, first = distinct_rows(process.x[:, -1:])
    strays = np.bincount(group, unit != unit[first][group])
    return np.asarray((strays[group] == 0) & (unit >= 0))
