"""Which cutpoints each row of an ordinal response depends on.

A row lies between two, of which one is even and one odd. So moving all the even ones at once, or
all the odd ones, gives every derivative in a few passes over the rows, however many there are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.problem.problem import Problem


@dataclass(frozen=True)
class Cutpoints:
    slots: Integers  # among the parameters, in increasing order
    beside: Integers  # (2, rows): each row's even slot and its odd. An end level's may be idle.

    @classmethod
    def of(cls, problem: Problem) -> Cutpoints | None:
        """None unless some are free."""
        if "cutpoint" not in problem.kinds[problem.space.free]:
            return None
        slots = np.flatnonzero(problem.kinds == "cutpoint")
        codes = problem.response.values.astype(np.intp)
        places = np.array([codes - codes % 2, codes - 1 + codes % 2])
        return cls(slots, slots[places.clip(0, slots.size - 1)])

    def nudge(self, values: Floats, parity: int) -> tuple[float, Floats]:
        """A step that is small beside every gap, and what it adds to the values."""
        step = 1e-4 * float(np.diff(values[self.slots]).min(initial=1.0))
        change = np.zeros(values.size)
        change[self.slots[parity::2]] = step
        return step, change
