"""How θ is rounded to a rougher one, so that one set of nodes serves many θ.

A saved fit chooses its nodes again, so these rules are part of the format.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpreg._cython.solvers.kriged import Lattice
from gpreg._types import Floats
from gpreg.kernels import KernelLayout
from gpreg.solvers.process import Process
from gpreg.solvers.rank import error_power

# The finest steps, in logs. For a smooth kernel: of a length-scale and the signal-to-noise ratio.
SCALE_STEP, RATIO_STEP = 0.1, 1.4
# For a rough one: of the number of nodes, and of the error that a length-scale's step is worth.
NODES_STEP, WORTH_STEP = 0.2, 2.0
TRUSTED, MOST_POWER = 0.8, 5  # of the power of the length-scale at which a rough error falls
WEAK = 1.2  # ranges of an input. A longer length-scale is weakly known, and may wander down to it.


class Steps(NamedTuple):
    scale: float
    ratio: float


@dataclass(frozen=True, eq=False)
class Rounding:
    """The length-scales and any shape go down, and the signal-to-noise ratio up.

    What kriging misses of a rough kernel is in proportion to sd²/ℓᵖ, while its weights hardly
    depend on ℓ. So ℓ then takes long steps, and the ratio makes up for them.
    """

    layout: KernelLayout
    power: float  # p, or zero for a smooth kernel
    ratios: Floats  # in which the length-scales are kept; if none, each is rounded by itself
    coarseness: float = 1  # multiplies the steps that add nodes

    @classmethod
    def for_search(cls, layout: KernelLayout, roughest: Floats) -> Rounding:
        power = 0 if layout.smooth else TRUSTED * min(error_power(layout, roughest), MOST_POWER)
        return cls(layout, power, np.zeros(0))

    def for_run(self, process: Process, typical: Floats, roughest: Floats) -> Rounding:
        """In the ratios of the shortest length-scales, so that an input which hardly matters seldom
        decides. They are scaled up until one is typical."""
        shortest, weak = roughest.copy(), WEAK * np.ptp(process.extent, axis=0)
        np.minimum.at(shortest, [*self.layout.factors[0].slots], np.where(weak, weak, np.inf))
        shortest = shortest[self.scale_slots]
        return replace(self, ratios=shortest * (typical[self.scale_slots] / shortest).min())

    @property
    def scale_slots(self) -> list[int]:
        return sorted(set(self.layout.factors[0].slots))

    @property
    def shape_slots(self) -> list[int]:
        slot = self.layout.factors[0].shape_slot
        return [] if slot is None else [slot]

    @property
    def steps(self) -> Steps:
        if not self.power:
            return Steps(self.coarseness * SCALE_STEP, self.coarseness * RATIO_STEP)
        # m nodes miss about m^(−p/d) of the variance, and are allowed to miss √m times the error.
        exponent = self.power / self.layout.dimension + 0.5
        return Steps(min(WORTH_STEP / self.power, 1), self.coarseness * NODES_STEP * exponent)

    def in_ratios(self, values: Floats) -> Floats:
        """With the length-scales shortened to the ratios, but not to a step."""
        values, slots = values.copy(), self.scale_slots
        if self.ratios.size:
            values[slots] = self.ratios * (values[slots] / self.ratios).min()
        return values

    def least_demanding(self, values: Floats, error: float) -> tuple[Floats, float]:
        """As easy as any θ that rounds to these values and this error."""
        values, steps = values.copy(), self.steps
        values[self.scale_slots] *= np.exp(steps.scale * (1 - TRUSTED if self.power else 1))
        return values, error * np.exp(steps.ratio)

    def compile(self) -> Lattice:
        slots = self.scale_slots, self.shape_slots, self.layout.amplitudes[0][0]
        return Lattice(*slots, self.ratios, *self.steps, self.power)
