"""Length-scales and periods at which a fit's residuals suggest another mode.

If a mode at another scale is the higher, then what the present one calls noise is correlated at
that scale. Testing for that takes a few passes over the rows, where a climb takes many
factorisations, so every scale between the closest inputs and their whole range can be tried.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import log, pi
from typing import NamedTuple

import numpy as np

from gpreg._cython.math.scale_scan import scale_evidence, sort_by_nearness
from gpreg._types import Floats, Integers
from gpreg.kernels.layout import FactorLayout
from gpreg.marginal.base import Marginal
from gpreg.marginal.objective import rough_covariance
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.process import Process
from gpreg.solvers.stacking import part

FAR = 20  # typical length-scales in the range, above which the usual starts do not span it
LEAST_EVIDENCE = 0.2
# Noise that a family cannot absorb is a mode in its own right, but not worth a costly climb.
MOST_FOR_NOISE = 2.5
# Another curve is rough enough to hide a scale if it has so many degrees of freedom, and so many
# for each row. The scale is then given this evidence. Any number of smooth curves hide none.
ROUGH, MASKING, UNSEEN = 30, 0.05, 3.0
CLOSEST = 0.02  # the quantile of the gaps between neighbouring inputs at which the scan ends
PATCHES, PATCH_ROWS = 4, 70
FREQUENCIES_PER_ROW, MOST_FREQUENCIES = 32, 2**21
PERIODOGRAM_PEAKS = 3
HARMONICS = (1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 7, 2, 3)


class Suggestion(NamedTuple):
    """A scale to climb from. Of its `starts`, which differ in the sd, only the highest is used."""

    evidence: float  # a log likelihood ratio for what the residuals show there
    slots: tuple[int, ...]  # that it moves
    starts: list[Floats]
    covariance: Floats
    key: tuple[object, ...]  # equal for suggestions that are much the same
    patches: Callable[[], Integers] | None = None  # a few sets of rows that are close at its scale
    noise: float = 0  # further evidence, from overdispersion, that can outweigh the prior
    hidden: bool = False  # whether other curves may have taken its evidence out of the residuals


def suggestions(marginal: Marginal) -> list[Suggestion]:
    """From the residuals at the θ that the marginal likelihood was last given, strongest first."""
    problem, precisions = marginal.problem, marginal.solver.scale * marginal.weights
    free = set(problem.space.free.tolist())
    factors = [
        (process, factor, summand.sd_slot)
        for process in problem.processes
        for summand in process.layout.summands
        for factor in summand.factors
        if process.layout.reads_rows and process.layout.grid is None and factor.name != "linear"
    ]
    if not factors:
        return []
    standardised, freedom = marginal.standardised_residuals(), _curves_freedom(marginal)
    found: list[Suggestion] = []
    rough = max(ROUGH, MASKING * len(problem.rows))
    for process, factor, sd_slot in factors:
        own = (part(x, process.predictor, len(problem.rows)) for x in (standardised, precisions))
        scan = _Scan(marginal, process, factor, sd_slot, *own)
        masked = any(each > rough for label, each in freedom.items() if label != process.label)
        moving = tuple(slot for slot in dict.fromkeys(factor.slots) if slot in free)
        for slots in dict.fromkeys([moving, *((slot,) for slot in moving)]) if moving else ():
            found += scan.lengthscales(slots, masked)
        if factor.name == "periodic" and factor.shape_slot in free:
            found += scan.periods()
    return sorted(found, key=lambda each: -each.evidence)


def _curves_freedom(marginal: Marginal) -> dict[str, float]:
    """The degrees of freedom of each process without groups, if there are several."""
    curves = [each.label for each in marginal.plan.processes if not each.layout.grouped]
    if len(curves) < 2:
        return {}
    conditional = Conditional(marginal.plan, marginal.solver, marginal.integrate)
    freedom = conditional.process_freedom(marginal.values)
    return {label: freedom[label] for label in curves}


class _Scan:
    """One factor of a kernel, with the standardised residuals of its process's rows."""

    def __init__(
        self,
        marginal: Marginal,
        process: Process,
        factor: FactorLayout,
        sd_slot: int | None,
        standardised: Floats,
        precisions: Floats,
    ) -> None:
        self.problem, self.values = marginal.problem, marginal.values
        self.process, self.factor, self.sd_slot = process, factor, sd_slot
        self.x, self.residuals, self.rows = process.x, standardised, np.arange(standardised.size)
        if process.layout.by:
            multiplier = self.x[:, process.layout.dimension]
            self.rows = rows = np.flatnonzero(multiplier)
            self.x, self.residuals = self.x[rows], standardised[rows] * np.sign(multiplier[rows])
            precisions = precisions[rows] * multiplier[rows] ** 2
        self.unit = np.sqrt(precisions.size / (precisions.sum() + 1e-300))  # of the residuals, in η

    def lengthscales(self, slots: tuple[int, ...], masked: bool) -> Iterator[Suggestion]:
        """Along the inputs of these length-scales, which keep the ratios of their typical sizes.

        If `masked`, another curve is rough enough to have taken this one's detail out of the
        residuals. Then the spacing of its inputs is tried whatever they show.
        """
        typical = np.array([each.start for each in self.problem.parameters])
        own = np.flatnonzero(np.isin(self.factor.slots, slots))
        x = self.x[:, own]
        if self.factor.name == "periodic":
            x = x / self.values[self.factor.shape_slot] % 1 * 2 * pi
        x = x / typical[np.take(self.factor.slots, own)]
        if not (longest := np.ptp(x, axis=0).max() if len(x) else 0):
            return
        if longest > FAR:  # a curve that spans far values or clusters leaves no trace either
            values = self.values.copy()
            values[list(slots)] = longest * typical[list(slots)]
            starts = [self._theta(values)]
            yield Suggestion(np.inf, slots, starts, rough_covariance(self.problem), (slots,))
        apart = 100 * longest * self.x[:, -1:] if self.process.layout.grouped else x[:, :0]
        table = np.ascontiguousarray(np.column_stack([x, apart, self.residuals]))
        widths = sort_by_nearness(table)
        if not (gaps := widths[(widths > 0) & (widths <= longest)]).size:
            return
        k = int(CLOSEST * gaps.size)
        shortest = max(np.partition(gaps, k)[k], 1e-12 * longest)
        scales = longest / 2.0 ** np.arange(1, np.log2(longest / shortest) + 2)
        evidence, sds, noise = scale_evidence(table, widths, scales).T
        gains = evidence.copy()
        modelled = any(each.gradual for each in self.problem.scales)
        if self.problem.family_slots.start == self.values.size and not modelled:  # it has no scale
            excess = max(float(np.mean(self.residuals**2)), 1.0) - 1
            if (gain := len(x) * (excess - np.log1p(excess)) / 2) > gains[-1]:
                gains[-1], sds[-1] = gain, np.sqrt(excess)
                evidence[-1] = max(evidence[-1], min(gain, MOST_FOR_NOISE))
        spacing = np.abs(np.log(2 * scales / np.median(gaps))).argmin()
        present = self.values[slots[0]] / typical[slots[0]]
        if unseen := masked and present > 2 * scales[spacing] and evidence[spacing] < UNSEEN:
            evidence[spacing], gains[spacing], sds[spacing], noise[spacing] = UNSEEN, UNSEEN, 1, 1
        for k in _local_maxima(evidence, LEAST_EVIDENCE):
            values = self.values.copy()
            values[list(slots)] = scales[k] * typical[list(slots)]
            for which, starts in enumerate(self._starts(values, sds[k], noise[k])):
                covariance = rough_covariance(self.problem)
                patches = partial(self._patches, x, apart)
                further, hidden = gains[k] - evidence[k], bool(unseen and k == spacing)
                # What other curves hide depends on the mode, so each gets its own trial.
                key = slots, k, which, hidden and self.values.tobytes()
                yield Suggestion(
                    evidence[k], slots, starts, covariance, key, patches, further, hidden
                )

    def _patches(self, *inputs: Floats) -> Integers:
        x = np.hstack(inputs)
        count = min(PATCH_ROWS, len(x))
        centres = x[np.argsort(x[:, 0])[(2 * np.arange(PATCHES) + 1) * len(x) // (2 * PATCHES)]]
        distances = (np.square(x - centre).sum(axis=1) for centre in centres)
        return self.rows[np.unique([each.argpartition(count - 1)[:count] for each in distances])]

    def periods(self) -> Iterator[Suggestion]:
        """The periodogram's peaks, and the periods of which the present one may be a multiple or a
        harmonic. A multiple leaves no trace in the residuals."""
        slot, x = self.factor.shape_slot, self.x[:, : self.process.layout.dimension]
        assert slot is not None
        parameter, period = self.problem.parameters[slot], self.values[slot]
        found = [(np.inf, period * each, 0.0) for each in HARMONICS]
        for column in x.T:
            found += self._periodogram_peaks(column, parameter.lower, parameter.upper)
        length = np.ptp(x, axis=0).max()
        for evidence, period, sd in found:
            if not parameter.lower < period < parameter.upper:
                continue
            values = self.values.copy()
            values[slot] = period
            values[list(self.factor.slots)] = self.problem.parameters[self.factor.slots[0]].start
            # Over the whole range, the phase must not slip by more than a fraction of a turn.
            own, precision = self.problem.space.free == slot, (30 * length / period) ** 2
            covariance = rough_covariance(self.problem) / (1 + own * precision)
            starts = next(self._starts(values, sd, np.sqrt(max(1 - sd**2, 0.05))))
            yield Suggestion(
                evidence, (slot,), starts, covariance, (slot, round(4 * length / period))
            )

    def _periodogram_peaks(
        self, x: Floats, lower: float, upper: float
    ) -> Iterator[tuple[float, float, float]]:
        """The evidence, period and sd of the sinusoids that best fit the residuals."""
        distinct = np.unique(x)
        if distinct.size < 2:
            return
        step = np.median(np.diff(distinct)) / 4
        size = min(1 << (FREQUENCIES_PER_ROW * distinct.size).bit_length(), MOST_FREQUENCIES)
        cells = np.rint((x - distinct[0]) / step % size).astype(np.intp) % size
        power = np.abs(np.fft.rfft(np.bincount(cells, self.residuals, size))[1 : size // 4]) ** 2
        periods = size * step / np.arange(1, size // 4)
        evidence = power / (self.residuals @ self.residuals + 1e-300)
        evidence *= (periods > lower) & (periods < upper)
        peaks = _local_maxima(evidence, log(distinct.size))
        # Of aliases, which fit equally well, the longest comes first.
        for k in sorted(peaks, key=lambda k: -round(evidence[k], 3))[:PERIODOGRAM_PEAKS]:
            yield evidence[k], periods[k], np.sqrt(2 * power[k]) / x.size

    def _starts(self, values: Floats, sd: float, noise: float) -> Iterator[list[Floats]]:
        """The process must carry the new detail, of this sd, and its old shape too, unless another
        process on the same inputs can take that over. Both sds are in the residuals' units."""
        problem, sd = self.problem, sd * self.unit
        values[problem.kinds == "sigma"] *= noise
        choices = [[sd]]
        if self.sd_slot is not None:
            old = min(values[self.sd_slot], problem.parameters[self.sd_slot].start)
            whole = np.hypot(old, sd)
            choices = [[whole, np.sqrt(whole * sd) or old / 2]] + [[sd]] * self._is_shadowed()
        for sds in choices:
            starts = np.tile(values, (len(sds), 1))
            if self.sd_slot is not None:
                starts[:, self.sd_slot] = sds
            yield list(self._theta(starts))

    def _theta(self, values: Floats) -> Floats:
        """A prior may rule a value out. Then it stops just short of the bound."""
        space = self.problem.space
        bounds = np.array([(each.lower, each.upper) for each in space.parameters]).T
        return space.theta(values.clip(*(1 - 1e-9) * bounds + 1e-9 * self.values))

    def _is_shadowed(self) -> bool:
        columns, own = self.problem.design.term_columns, self.process.term
        others = {p.term for p in self.problem.processes if p.predictor == self.process.predictor}
        others.remove(own)
        shared = any(set(columns[own]) & set(columns[other]) for other in others)
        return shared or len(self.process.layout.summands) > 1


def _local_maxima(series: Floats, least: float) -> list[int]:
    padded = np.r_[least, np.maximum(series, least), least]
    return np.flatnonzero((series > padded[:-2]) & (series >= padded[2:])).tolist()
