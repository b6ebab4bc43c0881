"""What a plan must resolve."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gpreg._types import Floats
from gpreg.solvers.process import Process

LEAST_HEADROOM = 1.2  # that a plan must have around a mode, whatever more was asked for
MANY_EVALUATIONS = 250  # of θ: a sampler's run, which repays more preparation than a search does
# Allow for a process's sd to grow so many times, and its variance to gain this share of the sum.
SD_GROWTH, LEAST_SHARE = 3, 0.03


@dataclass(frozen=True)
class Demand:
    """Parameter values, and the largest signal-to-noise ratio.

    The ratio is a process's variance times the total precision of the rows.
    """

    values: Floats
    signal_to_noise: float
    headroom: float = 1.0  # allow for length-scales this many times shorter
    extremes: Floats | None = None  # than these values, if not the typical ones
    too_small: Collection[str] = ()  # the processes whose bases are known to have fallen short
    tail: float = 0.005  # the share of evaluations that may need the whole of a basis
    evaluations: int = 100  # that the plan will serve: by default, those of a search
    spare: float = 0  # operations that each basis may spend on reaching further than it need

    longest: Floats | None = None  # the values whose kernels reach furthest, if not the typical
    shares: Mapping[str, float] = field(default_factory=dict)  # of the ratio, for each process

    def over(self, values: Floats, kinds: np.ndarray) -> Demand:
        """Extended to each row of values. A kernel reaches further with a lesser shape, and a
        long length-scale goes with a large sd."""
        least, most, lengthscales = values.min(0), values.max(0), kinds == "lengthscale"
        longest = np.select(
            [lengthscales | (kinds == "sd"), kinds == "shape"], [most, least], self.values
        )
        return replace(self, extremes=np.where(lengthscales, least, self.values), longest=longest)

    def among(self, processes: Collection[Process]) -> Demand:
        """A process with little of the variance needs less accuracy of its own."""
        variances = {each: each.largest_variance(self.values) for each in processes}
        shares = {}
        for process, own in variances.items():
            total = sum(v for each, v in variances.items() if each.predictor == process.predictor)
            shares[process.label] = min(SD_GROWTH**2 * own / (total or 1) + LEAST_SHARE, 1)
        return replace(self, shares=shares)

    def shortest(self, lengthscales: list[int]) -> Floats:
        """The values with the shortest length-scales to allow for, given their slots."""
        values = (self.values if self.extremes is None else self.extremes).copy()
        values[lengthscales] /= self.headroom
        return values

    def error(self, process: Process, tolerance: float) -> float:
        """The share of the prior variance that is `tolerance` times the least posterior one."""
        return tolerance / max(self.signal_to_noise * self.shares.get(process.label, 1), 1)
