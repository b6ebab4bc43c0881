"""Subjects on a common grid, together with mean curves that need no basis however rough they are.

A cohort is a set of n subjects with the same inputs and precisions. Each has a curve of its own,
and some curves are shared by the whole cohort and absent from the others. With A for the own
covariance plus the noise and S for the shared one, the subjects' contrasts have covariance A, and
√n times their mean has B = A + nS. So a cohort costs two factorisations of one grid.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpreg._cython.solvers.reflected import Reflected
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.singular import gaussian_draws
from gpreg.solvers.structures.base import Query, Request, Structure
from gpreg.solvers.structures.blocks import Blocks, by_group, nest_in

MOST_COHORTS = 40


@dataclass(frozen=True, eq=False)
class _AtSites(Blocks):
    """Blocks whose rows are already their sites."""

    @cached_property
    def numbering(self) -> tuple[Integers, Integers]:
        count = len(self.processes[0].x)
        return np.arange(count, dtype=np.intc), np.arange(count)


def _multiplied(process: Process, x: Floats) -> Floats:
    """A shared process's inputs, followed by a multiplier even if it has none."""
    return x.copy() if process.layout.by else np.column_stack([x, np.ones(len(x))])


@dataclass(frozen=True, eq=False)
class Balanced(Blocks):
    """The processes that have no groups are the shared ones."""

    kind = "balanced"
    solvers: ClassVar = {}  # solver="blocks" allows it

    @classmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        """For subjects on a few grids: with all the other curves, the plain ones or the levels'."""
        others = [each for each in request.processes if not each.layout.grouped]
        if request.weights is None or not others:
            return
        plain = [each for each in others if not each.layout.by]
        by_level = [each for each in others if each.layout.by and not each.x[:, -1].all()]
        choices = [others, *(some for some in (plain, by_level) if 0 < len(some) < len(others))]
        for blocks in by_group(request):
            if len({each.group for each in blocks.processes}) > 1:
                continue
            if np.sum(blocks.twins == np.arange(blocks.twins.size)) > MOST_COHORTS:
                continue
            for shared in choices:
                held = request.ordered([*blocks.processes, *shared])
                if request.is_met_by(held):
                    balanced = request.remembered(cls(held, blocks.key))
                    if len(balanced.cohorts) <= MOST_COHORTS and balanced._suits(request.weights):
                        yield balanced

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        own, balanced = [each for each in held if each.layout.grouped], cls(held, record["key"])
        suits = weights is not None and nest_in(own, record["key"]) and balanced._suits(weights)
        return balanced if suits else None

    @property
    def block_starts(self) -> None:
        return None

    def _suits(self, weights: Floats) -> bool:
        totals = np.bincount(self.site, weights)
        alike = all((totals[sites] == totals[sites[0]]).all() for sites in self.cohort_sites)
        return alike and all(len(self.cohorts_of(each)) == 1 for each in self.shared)

    @property
    def shared(self) -> list[Process]:
        return [each for each in self.processes if not each.layout.grouped]

    @cached_property
    def cohort_sites(self) -> list[Integers]:
        """(subjects, grid) for each cohort."""
        sizes = np.diff(self.starts)
        return [self.starts[each][:, None] + np.arange(sizes[each[0]]) for each in self.cohorts]

    def cohorts_of(self, process: Process) -> list[int]:
        multiplier = _multiplied(process, process.x[self.numbering[1]])[:, -1]
        return [c for c, sites in enumerate(self.cohort_sites) if multiplier[sites[0]].any()]

    @cached_property
    def apart(self) -> Blocks:
        """The subjects' own processes alone: every block has covariance A."""
        own = (each for each in self.processes if each.layout.grouped)
        return _AtSites(tuple(each.take(self.numbering[1]) for each in own), self.key)

    @cached_property
    def reflected(self) -> Blocks:
        """The first block of each cohort has covariance B, and the others A."""
        factors, processes = np.zeros(self.count), []
        for sites in self.cohort_sites:
            factors[sites[0]] = np.sqrt(len(sites))
        for process in (each.take(self.numbering[1]) for each in self.processes):
            if not process.layout.grouped:
                x = _multiplied(process, process.x)
                x[:, -1] *= factors
                layout = replace(process.layout, by=True, centre=np.zeros(x.shape[1]))
                process = replace(process, x=x, layout=layout)
            processes.append(process)
        return _AtSites(tuple(processes), self.key)

    def compile(self, nugget: float) -> Reflected:
        return Reflected(self.reflected.dense(nugget), self.cohorts)

    def merge(self, means: Floats, weights: Floats, last: int) -> tuple[Floats, Integers]:
        """Columns that a cohort has in common vanish from its contrasts."""
        widths = np.full(self.starts.size - 1, means.shape[1], np.intc)
        for cohort, sites in zip(self.cohorts, self.cohort_sites, strict=True):
            if (means[sites, :-last] == means[sites[0], :-last]).all():
                widths[cohort[1:]] = last
        return self.compile(0.0).reflected(means), widths

    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query:
        return _Query(self, rows, labels, nugget)

    def operations(self, columns: float) -> float:
        return self.reflected.operations(columns)

    def screening_rows(self, count: int) -> Integers:
        """All of them: fewer subjects would cost as much."""
        return np.arange(self.site.size)

    def __str__(self) -> str:
        return f"{super().__str__()} with shared curves"


class _Part(NamedTuple):
    """The rows that one cohort informs, and the distinct points among them."""

    rows: Integers
    points: Integers  # of each row, among all the cohorts' points
    span: slice  # its own among those
    size: int  # of the cohort


class _Query(Query):
    """With a and c for a row's covariances with the grid through its own and the shared curves:

        mean = a'A⁻¹(y − ȳ) + (a + nc)'B⁻¹ȳ, for its subject's y and the cohort's mean ȳ;
        covariance = that of its own curve given A alone
                     + the shared prior + (a'A⁻¹a − (a + nc)'B⁻¹(a + nc))/n.

    The last line is the same for every subject, so it is found once for each distinct point.
    """

    def __init__(self, whole: Balanced, rows: Rows, labels: Collection[str], nugget: float) -> None:
        self.whole, self.size = whole, len(rows)
        own = [each.label for each in whole.apart.processes if each.label in labels]
        self.own = whole.apart.query(rows, own, nugget) if own else None
        self.apart, self.reflected = whole.apart.dense(nugget), whole.reflected.dense(nugget)
        self.wanted = [each.label in labels for each in whole.processes]
        self.parts: list[_Part] = []
        inputs = [np.nan_to_num(each.inputs(rows)) for each in whole.processes]
        points, pieces, start = [], [], 0
        for c, cohort in enumerate(whole.cohorts):
            informed, x = self._seen_from(c, inputs)
            tie, first = distinct_rows(x)
            if first.size:
                span = slice(start, start + first.size)
                self.parts.append(_Part(informed, start + tie, span, len(cohort)))
                pieces.append((cohort[0], span.start, span.stop, False))
                start = span.stop
            points.append(x[first])
        self.x = np.asfortranarray(np.vstack(points))
        self.pieces = np.array(pieces, np.intc).reshape(-1, 4)

    def _seen_from(self, cohort: int, inputs: list[Floats]) -> tuple[Integers, Floats]:
        """The rows that a cohort informs, as points whose covariance with its mean is a + nc."""
        whole, sites = self.whole, self.whole.cohort_sites[cohort]
        columns, informed = [], np.zeros(self.size, bool)
        for process, x, wanted in zip(whole.processes, inputs, self.wanted, strict=True):
            if process.layout.grouped:
                codes = process.x[whole.numbering[1][sites[:, 0]], -1]
                present = np.isin(x[:, -1], codes)
                x = np.column_stack([x[:, :-1], np.where(present, codes[0], -1)])
            else:
                x = _multiplied(process, x)
                x[:, -1] *= np.sqrt(len(sites)) * (whole.cohorts_of(process) == [cohort])
                present = x[:, -1] != 0
            informed |= present & wanted
            columns.append(x * wanted)
        return np.flatnonzero(informed), np.hstack(columns)[informed]

    def _terms(self, grouped: bool) -> list[tuple[Process, Floats, bool]]:
        """The own or the shared processes: their columns of the points, and whether wanted."""
        reflected = self.whole.reflected
        terms = zip(reflected.processes, reflected.spans, self.wanted, strict=True)
        return [(p, self.x[:, span], on) for p, span, on in terms if p.layout.grouped == grouped]

    def _through_own(self, values: Floats, noise: Floats, kept: Floats | None = None) -> Floats:
        """a'A⁻¹a at the points."""
        _, columns, wanted = zip(*self._terms(grouped=True), strict=True)
        x, nothing = np.asfortranarray(np.hstack(columns)), np.zeros((noise.size, 1), order="F")
        if not any(wanted):
            return np.zeros(len(x))
        return self.apart.explain(values, noise, nothing, x, self.pieces, wanted, True, kept)[1]

    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        means, variances = np.zeros((len(observed), self.size)), np.zeros(self.size)
        averages = np.empty_like(observed)
        for sites in self.whole.cohort_sites:
            averages[:, sites] = observed[:, sites].mean(axis=1, keepdims=True)
        if self.own:
            means, own = self.own.condition(values, noise, observed - averages, variance)
            variances = variances if own is None else own
        if not self.parts:
            return means, variances if variance else None
        at_points, explained = self.reflected.explain(
            values, noise, np.asfortranarray(averages.T), self.x, self.pieces, self.wanted, variance
        )
        left = np.zeros(len(self.x))
        if variance:
            shared = (term for term in self._terms(grouped=False) if term[2])
            left += sum(p.layout.compile().variance(values, x) for p, x, _ in shared)
            left += self._through_own(values, noise) - explained
        for part in self.parts:
            means[:, part.rows] += at_points[part.points].T
            variances[part.rows] += left[part.points] / part.size
        return means, variances if variance else None

    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        out = np.zeros((count, self.size))
        if self.own:
            out += self.own.deviations(values, noise, count, rng)
        if not self.parts:
            return out
        sizes = np.diff(self.whole.starts)[self.pieces[:, 0]] * np.diff(self.pieces[:, 1:3])[:, 0]
        own, mean = np.zeros((2, sizes.sum()))
        nothing = np.zeros((noise.size, 1), order="F")
        self._through_own(values, noise, own)
        self.reflected.explain(values, noise, nothing, self.x, self.pieces, self.wanted, True, mean)
        for part, end, size in zip(self.parts, np.cumsum(sizes), sizes, strict=True):
            points = part.span.stop - part.span.start
            a, b = (each[end - size : end].reshape(points, -1) for each in (own, mean))
            covariance = a @ a.T - b @ b.T
            for process, x, wanted in self._terms(grouped=False):
                if wanted:
                    covariance += process.layout.compile().matrix(values, x[part.span])
            draws = gaussian_draws(covariance / part.size, count, rng)
            out[:, part.rows] += draws[:, part.points - part.span.start]
        return out
