"""A basis made for the data's own inputs, so that its size follows them and not their range."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpreg._cython.bases.interpolated import MANY_FUNCTIONS, Interpolated
from gpreg._types import Floats
from gpreg.solvers.bases.base import Candidate
from gpreg.solvers.bases.curve import CurveBasis
from gpreg.solvers.bases.nested import (
    MISSED,
    Correlation,
    NestedFunctions,
    inverse_of_interpolation,
    missed_variance,
    nested_functions,
)
from gpreg.solvers.demand import LEAST_HEADROOM, Demand
from gpreg.solvers.process import Process, distinct_rows
from gpreg.solvers.rank import estimated_rank

MOST_INPUTS, MOST_FUNCTIONS = 3, 2000
COSTLY = 5e9  # operations to build it, above which headroom costs more than building it again
MOST_CELLS = 2e7  # distinct points × functions, several of which are held while they are made
# Of the variance: the share that rounding in the functions allows, and the least that may be asked
# for. A demand leaves room for the sd to grow, so it is stricter than most θ need.
ROUNDING, LEAST_ERROR = 1e-9, 2e-11
MOST_ASKEW = 0.4  # in log, how far the ratios of the length-scales may be from the reference's
GROWTH = 1.35  # the least by which an outgrown basis reaches further
OVERHEAD = 1.5e8  # operations to build any basis
SPARE_REACHES = (32, 8, 4, 2)
# The draws at which new points are tested, as quantiles of their roughness, and their weights.
# The roughest counts, since between the data its interpolant can swing to many times its sd.
PROBES, PROBE_WEIGHTS = (0.12, 0.5, 0.85, 0.97, 0.998), (0.24, 0.5, 0.2, 0.056, 0.004)


@dataclass(frozen=True, eq=False)
class Interpolation(CurveBasis):
    """`NestedFunctions` for the kernel at its `reference` values, and at all shorter or longer
    length-scales in the same ratios. Until it is `built`, its size is an estimate."""

    kind = "interpolation"
    reference: Floats = field(default_factory=lambda: np.zeros(0))  # with an sd of 1
    shortest: float = 1.0  # the factor of the last rung
    estimate: int = 0
    made: NestedFunctions | None = None

    @classmethod
    def covering(cls, process: Process) -> Interpolation | None:
        layout = process.layout
        suits = layout.linear_points is None and layout.separable and not layout.grouped
        if not suits or layout.dimension > MOST_INPUTS or process.moving.any():
            return None
        basis = cls(process, cls.reach_of(process))
        return basis if basis.reach > 0 else None

    @property
    def fixed_slots(self) -> set[int]:
        factors = self.process.layout.factors
        return {each.shape_slot for each in factors if each.shape_slot is not None}

    def candidate(
        self, demand: Demand, tolerance: float, outgrown: Interpolation | None
    ) -> Candidate | None:
        error, slots = demand.error(self.process, tolerance), self._scale_slots
        most = min(MOST_FUNCTIONS, len(self.process.support[0]))
        if error < LEAST_ERROR or (outgrown and outgrown.capacity >= most):
            return None
        error = _allowed(error, self._estimated(demand.values, error))
        reference = demand.values.copy()
        reference[self._sd_slot] = 1
        # A Gaussian spectrum is cut off at a frequency that grows as the root of the digits.
        finer = max(1.0, 1.1 * np.sqrt(np.log(error) / np.log(MISSED)))
        factor = finer * (reference[slots] / demand.shortest(slots)[slots]).max()
        least = factor / demand.headroom * min(demand.headroom, GROWTH)
        if outgrown:
            before = outgrown.shortest * (reference[slots] / outgrown.reference[slots]).min()
            least = max(least, GROWTH * before)
        basis = replace(self, reference=reference)._reaching(float(max(factor, least)))
        if basis._setup > COSTLY:
            basis = basis._reaching(float(least))
        if (
            basis.estimate > MOST_FUNCTIONS
            or basis.estimate * len(self.process.support[0]) > MOST_CELLS
        ):
            return None
        # Spare functions cost a draw nothing, and may save repeating a run.
        for spare in SPARE_REACHES if basis._setup < demand.spare else ():
            if (wider := basis._reaching(spare * basis.shortest))._setup < demand.spare:
                basis = wider
                break
        return Candidate(basis, basis.typical_columns(demand, tolerance), basis.building)

    def _reaching(self, factor: float) -> Interpolation:
        size = self._estimated(self._shortened(factor), MISSED)
        return replace(self, shortest=factor, estimate=size)

    @property
    def _setup(self) -> float:
        return len(self.process.support[0]) * self.estimate * (30 * self.estimate + 3000)

    @property
    def building(self) -> float:
        return 0.0 if self.made else OVERHEAD + self._setup

    def built(self) -> Interpolation:
        if self.made:
            return self
        made = nested_functions(
            self._correlation, *self.process.support, self.shortest, MOST_FUNCTIONS
        )
        return replace(self, made=made)

    def typical_columns(self, demand: Demand, tolerance: float) -> float:
        error = _allowed(demand.error(self.process, tolerance), self.capacity / 2)
        return min(self._estimated(demand.values, error), self.capacity)

    def resolves(self, demand: Demand, tolerance: float) -> bool:
        values = demand.shortest(self._scale_slots)
        missed = self.compile(tolerance).missed(values, self.capacity)[0]
        return missed <= _allowed(demand.error(self.process, tolerance), self.capacity)

    def is_worth_keeping(self, demand: Demand, tolerance: float) -> bool:
        """Not if the length-scales are in other ratios, since the shortest decides its size."""
        slots = self._scale_slots
        askew = np.ptp(np.log(demand.values[slots] / self.reference[slots]))
        if self._setup > COSTLY:
            demand = replace(demand, headroom=min(demand.headroom, LEAST_HEADROOM))
        may_grow = 2 * self._setup < demand.spare and self.capacity < len(self.process.support[0])
        return askew < MOST_ASKEW and not may_grow and self.resolves(demand, tolerance)

    def record(self) -> dict[str, Any]:
        own = {"reach": self.reach, "reference": self.reference, "shortest": self.shortest}
        return own | asdict(self._functions) | {"rungs": self._functions.rungs[:-1]}

    @classmethod
    def restore(cls, record: dict[str, Any], process: Process) -> Interpolation | None:
        arrays = {name: np.asarray(record[name]) for name in NestedFunctions.__annotations__}
        made = NestedFunctions(**arrays | {"rungs": np.append(arrays["rungs"], np.inf)})
        reference, m = np.asarray(record["reference"], float), made.size
        suits = (
            cls.covering(process)
            and reference.size > max(process.layout.slots)
            and made.nodes.shape == made.centres.shape == (m, process.layout.dimension)
            and made.of_kernel.shape == made.of_earlier.shape == (m, m)
            and made.errors.shape == (2, made.rungs.size, m)
            and made.rungs.size > 1
            and made.ends.size == made.factors.size > 0
            and (np.diff(made.ends, prepend=0) > 0).all()
            and made.ends[-1] == m
        )
        basis = cls(process, record["reach"], reference, record["shortest"], m, made)
        return basis if suits else None

    @property
    def capacity(self) -> int:
        return self.made.size if self.made else self.estimate

    def operations(self, share: float) -> float:
        size = share * self.capacity
        return 3 * size**3 + 60 * size**2  # allowing for the draws that need more than is typical

    def compile(self, tolerance: float) -> Interpolated:
        made, slots = self._functions, self._scale_slots
        return Interpolated(
            self.process.layout.plain.compile(), made.nodes, self._inverse, slots,
            self.reference[slots], self._sd_slot, made.rungs, made.errors, tolerance, self.reach,
        )  # fmt: skip

    def write_columns(self, x: Floats, out: Floats) -> None:
        inputs = x[:, : self.process.layout.dimension]
        number, first = distinct_rows(inputs)
        columns = self._functions.at(self._correlation, inputs[first])
        np.take(columns.T, number, axis=1, out=out.T, mode="clip")
        if self.process.layout.by:
            out *= x[:, -1:]

    def beyond(self, x: Floats, tolerance: float, values: Floats, precisions: Floats) -> Floats:
        """It rises smoothly, so that a curve has no step for a derivative to trip over, once the
        functions miss more at a point than at any of the data's, and enough to matter."""
        rows = np.flatnonzero(self.multiplier(x))
        number, first = distinct_rows(x[rows, : self.process.layout.dimension])
        points, made = x[rows[first], : self.process.layout.dimension], self._functions
        expansion, kernel = self.compile(tolerance), self.process.layout.plain.compile()
        roughness = (self.reference[self._scale_slots] / values[:, self._scale_slots]).max(axis=1)
        probes = np.argsort(roughness)[(np.array(PROBES) * len(values)).astype(int)]
        sizes = [expansion.size_for(values[k], precisions[k]) for k in probes]
        columns, excess = made.at(self._correlation, points, max(sizes)), np.zeros(len(points))
        for k, m, weight in zip(probes, sizes, PROBE_WEIGHTS, strict=True) if rows.size else ():
            variance, nodes = values[k, self._sd_slot] ** 2, made.nodes[:m]
            unit = np.where(np.arange(values.shape[1]) == self._sd_slot, 1.0, values[k])
            correlations = kernel.matrix(unit, points, nodes), kernel.matrix(unit, nodes)
            missed = missed_variance(columns[:, :m], *correlations, self._inverse[:m, :m])[:, -1]
            # A posterior variance is about m over the total precision where the data are densest.
            harmless = 0.002 * m / max(variance * self.reach * precisions[k], 1e-300)
            excess += weight * missed / max(2 * expansion.missed(values[k], m)[1], harmless)
        out, ramp = np.zeros(len(x)), np.clip((excess[number] - 1) / 2, 0, 1)
        out[rows] = ramp**3 * (10 - 15 * ramp + 6 * ramp**2)
        return out

    @property
    def _functions(self) -> NestedFunctions:
        assert self.made
        return self.made

    @cached_property
    def _inverse(self) -> Floats:
        made = self._functions
        return inverse_of_interpolation(made.at(self._correlation, made.nodes))

    @property
    def _scale_slots(self) -> list[int]:
        return sorted({slot for each in self.process.layout.factors for slot in each.slots})

    @property
    def _sd_slot(self) -> int:
        return self.process.layout.amplitudes[0][0]

    def _shortened(self, factor: float) -> Floats:
        values = self.reference.copy()
        values[self._scale_slots] /= factor
        return values

    @property
    def _correlation(self) -> Correlation:
        """With a workspace of its own."""
        kernel = self.process.layout.plain.compile()
        return lambda factor, a, b: kernel.matrix(self._shortened(factor), a, b)

    def _estimated(self, values: Floats, error: float) -> int:
        return estimated_rank(self.process, values, error)


def _allowed(error: float, size: float) -> float:
    return max(error * max(size / MANY_FUNCTIONS, 1), ROUNDING)
