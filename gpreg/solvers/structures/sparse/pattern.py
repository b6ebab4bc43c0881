"""Where the precision matrix of several random effects is not zero.

The first term has the most effects, and is eliminated. Those of the others are the *rest*.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats, Integers, Mask, Matrix


class Points(NamedTuple):
    """Rows at which some of the terms act."""

    levels: Sequence[Integers]  # for each term
    inputs: Sequence[Floats]  # for each term, the z that its effects multiply
    present: Mask  # (rows, terms); elsewhere the inputs are zero, and the levels mean nothing


class Cells:
    """The distinct places among some rows and columns, in the order of a CSR matrix."""

    def __init__(self, rows: Integers, columns: Integers, shape: tuple[int, int]) -> None:
        keys = rows.astype(np.int64) * shape[1] + columns
        distinct, slots = np.unique(keys.ravel(), return_inverse=True)
        self.shape, self.slots = shape, slots.astype(np.intc)
        self.rows, self.columns = (each.astype(np.intc) for each in np.divmod(distinct, shape[1]))
        self.starts = np.searchsorted(self.rows, np.arange(shape[0] + 1)).astype(np.intc)

    def summed(self, entries: Floats) -> Matrix:
        """The matrix that has these at the places given, added up where they repeat."""
        from scipy.sparse import csr_array

        sums = np.bincount(self.slots, entries.ravel(), self.rows.size)
        return csr_array((sums, self.columns, self.starts), self.shape)


class Pattern:
    """Of the sites, at which every term acts. Levels are numbered from zero, with none unused."""

    def __init__(self, sites: Points) -> None:
        self.sites, widths = sites, [z.shape[1] for z in sites.inputs]
        self.counts = [int(level.max()) + 1 for level in sites.levels]
        ends = [0, *accumulate(widths)]
        self.spans = [slice(*each) for each in pairwise(ends)]  # of a site's entries, by term
        self.term = np.repeat(np.arange(len(widths)), widths)  # of each entry
        sizes = np.multiply(self.counts, widths)
        self.eliminated, self.rest = int(sizes[0]), int(sizes[1:].sum())
        # For each term, the numbers (levels, effects) of its effects among the first or the rest.
        parts = np.arange(self.eliminated), *np.split(np.arange(self.rest), sizes[1:-1].cumsum())
        self.numbers: list[Integers] = [
            own.astype(np.intc).reshape(count, -1)
            for own, count in zip(parts, self.counts, strict=True)
        ]
        ranks = self._ranks()
        self.numbers[1:] = [ranks[own] for own in self.numbers[1:]]

    def _ranks(self) -> Integers:
        """An order for the rest in which those that share a level of the first term are near."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        rest, size = self.places(self.sites)[1], self.rest + self.counts[0]
        hubs = (self.rest + self.sites.levels[0]).astype(np.intc).repeat(rest.shape[1])
        graph = csr_array((np.ones(hubs.size, bool), (hubs, rest.ravel())), (size, size))
        order = reverse_cuthill_mckee(graph + graph.T, symmetric_mode=True)
        return np.argsort(order[order < self.rest]).astype(np.intc)

    def places(self, points: Points) -> tuple[Integers, Integers]:
        """Each point's effects among the first term's, and among the rest."""
        first, *rest = (own[level] for own, level in zip(self.numbers, points.levels, strict=True))
        return first, np.hstack(rest)

    @cached_property
    def links(self) -> Cells:
        """Between the first term's effects and the rest."""
        first, rest = self.places(self.sites)
        return Cells(first[:, :, None], rest[:, None], (self.eliminated, self.rest))

    @cached_property
    def couplings(self) -> tuple[Cells, Integers, Integers]:
        """Between two terms of the rest, with the pairs of a site's entries that make them."""
        rest, term = self.places(self.sites)[1], self.term[self.spans[1].start :]
        a, b = np.nonzero(term[:, None] != term)
        return Cells(rest[:, a], rest[:, b], (self.rest, self.rest)), a, b

    @cached_property
    def reach(self) -> Integers:
        """For each of the rest, one past the last that it or an earlier one shares a level with."""
        links, last = self.links, np.zeros(self.rest, np.intc)
        np.maximum.at(last, links.columns, links.columns[links.starts[1:] - 1][links.rows])
        return np.maximum.accumulate(last) + 1
