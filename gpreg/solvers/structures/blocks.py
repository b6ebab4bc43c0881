"""Exact covariance matrices: one for each subject, or a single one over all the sites."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, cast

import numpy as np

from gpreg._cython.solvers.covariance import Covariance
from gpreg._cython.solvers.dense import Dense
from gpreg._cython.solvers.solver import Solver
from gpreg._memory import require_room_for_covariance
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.process import Process, distinct_rows, nests
from gpreg.solvers.singular import gaussian_draws
from gpreg.solvers.structures.base import MOST_BYTES, Query, Request, SolvedColumns, Structure

LARGE = 700  # sites in one matrix, from which a checked approximation may pay


@dataclass(frozen=True, eq=False)
class Blocks(Structure):
    kind, allows_unused_inputs = "blocks", True
    solvers: ClassVar = {
        "dense": "nothing",
        "blocks": "a term with group= or a random effect, and a basis for each term not nested "
        "in it",
    }
    key: str | None = None  # the process whose groups are the blocks; the others' nest in them

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        free = request.processes
        if request.solver == "dense" and free:
            yield request.remembered(cls(request.ordered(free)))
        if request.solver == "auto":  # hold the costliest terms densely, one more at a time
            for count in range(max(len(request.required), 1), len(free) + 1):
                if not any(map(_too_many_inputs, free[:count])):
                    yield request.remembered(cls(request.ordered(free[:count])))
        yield from (each for each in by_group(request) if request.is_met_by(each.processes))

    def record(self) -> dict[str, Any]:
        return {"key": self.key}

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        key = record["key"]
        return cls(held, key) if key is None or nest_in(held, key) else None

    @property
    def invites_approximation(self) -> bool:
        return len(self.processes) == 1 and self.count >= LARGE

    @property
    def block_starts(self) -> Integers | None:
        return self.starts

    @cached_property
    def _row_blocks(self) -> Integers:
        for process in self.processes:
            if process.label == self.key:
                return distinct_rows(process.x[:, -1:])[0]
        return np.zeros(len(self.processes[0].x), np.intp)

    @cached_property
    def numbering(self) -> tuple[Integers, Integers]:
        """Block by block, in order of the inputs, with the sites that move last."""
        alone = np.zeros((self._row_blocks.size, 1))
        alone[self.moving, 0] = 1 + np.arange(self.moving.size)
        site, first = distinct_rows(*(process.x for process in self.processes), alone)
        leading = self.processes[0].x[first, 0] if self.key else first
        order = np.lexsort((leading, alone[first, 0], self._row_blocks[first]))
        return np.argsort(order).astype(np.intc)[site], first[order]

    @cached_property
    def starts(self) -> Integers:
        return np.append(0, np.bincount(self._row_blocks[self.numbering[1]]).cumsum()).astype(
            np.intc
        )

    @cached_property
    def twins(self) -> Integers:
        """For each block, the last earlier one with the same inputs, or else itself."""
        twins, last = np.arange(self.starts.size - 1, dtype=np.intc), dict[bytes, int]()
        if self.key and not self.moving.size:
            pattern = self.relative(self.inputs, np.repeat(self.starts[:-1], np.diff(self.starts)))
            for b, (start, end) in enumerate(pairwise(self.starts.tolist())):
                signature = pattern[start:end].tobytes()
                twins[b], last[signature] = last.get(signature, b), b
        return twins

    @cached_property
    def cohorts(self) -> list[Integers]:
        """The sets of blocks that have the same inputs."""
        leaders = np.arange(self.twins.size)
        for b, twin in enumerate(self.twins.tolist()):
            leaders[b] = leaders[twin]
        order = np.argsort(leaders, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(leaders[order])) + 1)

    def relative(self, x: Floats, sites: Integers) -> Floats:
        """Inputs with their group codes counted from those of the given sites."""
        out = np.array(x, order="C")
        for process, span in zip(self.processes, self.spans, strict=True):
            if process.layout.grouped:
                out[:, span.stop - 1] -= self.inputs[sites, span.stop - 1]
        return out

    def compile(self, nugget: float) -> Covariance:
        return self.dense(nugget)

    def dense(self, nugget: float, inputs: Floats | None = None) -> Dense:
        kernels = [process.layout.compile() for process in self.processes]
        x = self.inputs if inputs is None else inputs
        return Dense(kernels, x, self.starts, self.twins, nugget)

    def merge(self, means: Floats, weights: Floats, last: int) -> tuple[Floats, Integers] | None:
        """Rotate subjects who differ only in the `last` columns of the sites' means.

        One of them takes √count times their mean, and the others orthonormal contrasts, in which
        all but those columns vanish. Returns the new means and how many columns each block needs.
        """
        if means.shape[1] == last:  # so few columns cost little beside the factors
            return None
        totals, alike = np.bincount(self.site, weights), dict[object, list[int]]()
        for c, cohort in enumerate(self.cohorts):
            for b in cohort.tolist():
                span = slice(self.starts[b], self.starts[b + 1])
                signature = c, totals[span].tobytes(), means[span, :-last].tobytes()
                alike.setdefault(signature, []).append(b)
        if len(alike) > self.twins.size / 2:
            return None
        merged, widths = means.copy(order="F"), np.full(self.twins.size, last, np.intc)
        for members in alike.values():
            size, count = self.starts[members[0] + 1] - self.starts[members[0]], len(members)
            sites = self.starts[members][:, None] + np.arange(size)
            own, k = means[sites, -last:], np.arange(1, count)[:, None, None]
            sums = own.cumsum(axis=0)
            merged[sites[1:], -last:] = (sums[:-1] - k * own[1:]) / np.sqrt(k * (k + 1))  # Helmert
            merged[sites[0], -last:] = sums[-1] / np.sqrt(count)
            merged[sites[0], :-last] *= np.sqrt(count)
            widths[members[0]] = means.shape[1]
        return merged, widths

    def use_merged(self, sites: Covariance, means: Floats, further: Any) -> None:
        cast(Dense, sites).merge(means, further)

    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query:
        return _Query(self, rows, labels, nugget)

    def slopes(
        self,
        solver: Solver,
        nugget: float,
        noise_share: float,
        values: Floats,
        left: SolvedColumns,
        right: SolvedColumns,
    ) -> Floats:
        out = np.zeros(values.size)
        cast(Dense, solver.sites).add_gradient(values, left.solved, right.solved, out)
        return out

    def operations(self, columns: float) -> float:
        sizes = np.diff(self.starts).astype(float)
        own = sizes[self.twins == np.arange(sizes.size)]
        kernels = 70 + sum(30 + 2 * each.layout.columns_read for each in self.processes)
        factors = np.sum(own**3 / 3 + own**2 * (columns + kernels) + 2e4)
        moves = 20 * np.square(np.repeat(sizes, np.diff(self.starts))[self.site[self.moving]]).sum()
        return factors + moves + 20 * sizes @ sizes + self.count * (columns + 10) ** 2

    def numbers(self) -> float:
        return 3.0 * np.square(np.diff(self.starts), dtype=float).sum()

    @property
    def learning_rate(self) -> float:
        return 1.0 if self.key else super().learning_rate

    def screening_rows(self, count: int) -> Integers:
        """Whole subjects."""
        if not self.key:
            return super().screening_rows(count)
        blocks = self._row_blocks
        order = np.random.default_rng(0).permutation(blocks.max() + 1)
        enough = np.searchsorted(np.bincount(blocks)[order].cumsum(), count) + 1
        return np.flatnonzero(np.isin(blocks, order[: max(enough, 5)]))

    def __str__(self) -> str:
        sizes = np.diff(self.starts)
        if self.key:
            return f"blocks ({sizes.size:,}, the largest of size {sizes.max():,})"
        return f"dense ({self.count:,} distinct inputs)"


def by_group(request: Request) -> Iterator[Blocks]:
    """For each process that has groups, the blocks of all those that nest in it."""
    if request.solver in ("auto", "blocks"):
        for key in (each for each in request.processes if each.layout.grouped):
            nested = [each for each in request.processes if nests(each, key)]
            yield request.remembered(Blocks(request.ordered(nested), key.label))


def nest_in(held: Sequence[Process], key: str) -> bool:
    """Whether they all nest in the one so labelled."""
    return any(own.label == key and all(nests(each, own) for each in held) for own in held)


def _too_many_inputs(process: Process) -> bool:
    """For one matrix, judged without a pass over all the rows."""
    most = int(np.sqrt(MOST_BYTES / 24))
    return len(process.x) > most and distinct_rows(process.x[: 2 * most])[1].size > most


class _Query(Query):
    """A row is informed by each block that holds one of its groups. Such a pair is a point."""

    def __init__(self, blocks: Blocks, rows: Rows, labels: Collection[str], nugget: float) -> None:
        self.blocks, self.size = blocks, len(rows)
        self.inputs = blocks.inputs.copy(order="F")
        self.dense = blocks.dense(nugget, self.inputs)
        self.wanted = [process.label in labels for process in blocks.processes]
        x = np.nan_to_num(np.hstack([process.inputs(rows) for process in blocks.processes]))
        self.terms = [
            (process.layout.compile(), np.asfortranarray(x[:, span]), span)
            for process, span in zip(blocks.processes, blocks.spans, strict=True)
            if process.label in labels
        ]
        block, self.rows = np.divmod(np.unique(self._pairs()), self.size)
        self.x = np.asfortranarray(x[self.rows])
        used, starts = np.unique(block, return_index=True)
        ends = np.append(starts[1:], block.size)[: starts.size]
        pattern = blocks.relative(self.x, blocks.starts[block])
        signatures = [pattern[start:end].tobytes() for start, end in zip(starts, ends, strict=True)]
        repeats = [a == b for a, b in pairwise([b"", *signatures])]
        self.pieces = np.column_stack([used, starts, ends, repeats]).astype(np.intc)

    def _pairs(self) -> Integers:
        """block × rows + row"""
        if not self.blocks.key:
            return np.arange(self.size)
        site_blocks = np.repeat(np.arange(self.blocks.starts.size - 1), np.diff(self.blocks.starts))
        pairs = []
        for _, x, span in self.terms:
            codes, known = x[:, -1].astype(np.intp), self.inputs[:, span.stop - 1].astype(np.intp)
            block_of = np.full(max(codes.max(), known.max()) + 1, -1)
            block_of[known] = site_blocks
            seen = np.flatnonzero(block_of[codes] >= 0)
            pairs.append(block_of[codes[seen]] * self.size + seen)
        return np.concatenate(pairs)

    def move_sites(self, inputs: Floats) -> None:
        self.inputs[self.blocks.site[self.blocks.moving]] = inputs

    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        means, explained = self.dense.explain(
            values, noise, np.asfortranarray(observed.T), self.x, self.pieces, self.wanted, variance
        )
        totals = np.array([np.bincount(self.rows, each, self.size) for each in means.T], float)
        if not variance:
            return totals, None
        prior = sum(kernel.variance(values, x) for kernel, x, _ in self.terms)
        return totals, np.asarray(prior - np.bincount(self.rows, explained, self.size), float)

    @cached_property
    def _clusters(self) -> list[tuple[Integers, list[tuple[int, Integers]]]]:
        """Independent sets of rows, each with its pieces and their points' places in the set."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        links: list[tuple[Integers, Integers]] = [
            (self.rows, np.repeat(self.pieces[:, 0], self.pieces[:, 2] - self.pieces[:, 1]))
        ]
        for _, x, _ in self.terms:
            links.append(
                (np.arange(self.size), x[:, -1].astype(self.rows.dtype) * bool(self.blocks.key))
            )
        rows = np.concatenate([own for own, _ in links])
        hubs = np.concatenate(
            [distinct_rows(key[:, None])[0] + k * self.size for k, (_, key) in enumerate(links, 1)]
        )
        nodes = (len(links) + 1) * self.size
        graph = coo_array((np.ones(rows.size), (rows, hubs)), (nodes, nodes))
        labels = distinct_rows(connected_components(graph, directed=False)[1][: self.size, None])[0]
        members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
        clusters: list[tuple[Integers, list[tuple[int, Integers]]]] = [(m, []) for m in members]
        for piece, (_, start, end, _) in enumerate(self.pieces.tolist()):
            own, pieces = clusters[labels[self.rows[start]]]
            pieces.append((piece, np.searchsorted(own, self.rows[start:end])))
        return clusters

    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        require_room_for_covariance(max((rows.size for rows, _ in self._clusters), default=0))
        sizes = np.diff(self.blocks.starts)[self.pieces[:, 0]] * np.diff(self.pieces[:, 1:3])[:, 0]
        ends = np.append(0, np.cumsum(sizes, dtype=np.intp))
        kept, nothing = np.empty(ends[-1]), np.zeros((noise.size, 1), order="F")
        self.dense.explain(values, noise, nothing, self.x, self.pieces, self.wanted, True, kept)
        out = np.empty((count, self.size))
        for rows, pieces in self._clusters:
            covariance = np.sum([kernel.matrix(values, x[rows]) for kernel, x, _ in self.terms], 0)
            for piece, at in pieces:
                explained = kept[ends[piece] : ends[piece + 1]].reshape(at.size, -1)
                part = slice(None) if at.size == rows.size else np.ix_(at, at)
                covariance[part] -= explained @ explained.T
            out[:, rows] = gaussian_draws(covariance, count, rng)
        return out
