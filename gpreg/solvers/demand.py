"""What a plan must resolve."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from gpreg._types import Floats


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

    def shortest(self, lengthscales: list[int]) -> Floats:
        """The values with the shortest length-scales to allow for, given their slots."""
        values = (self.values if self.extremes is None else self.extremes).copy()
        values[lengthscales] /= self.headroom
        return values

    def error(self, tolerance: float) -> float:
        """The share of the prior variance that is `tolerance` times the least posterior one."""
        return tolerance / max(self.signal_to_noise, 1)
