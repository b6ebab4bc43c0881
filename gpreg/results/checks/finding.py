"""What one check reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEVEL = 0.02  # of each test. No response gets more than three, so a right model seldom fails one.


class Finding(NamedTuple):
    statistic: float
    p_value: float  # NaN where the statistic describes the fit and tests nothing
    material: bool  # whether a departure of this size matters, if it is real
    where: str  # the column or term at which it is worst
    advice: str

    @property
    def flagged(self) -> bool:
        return bool(self.material and not self.p_value > LEVEL)


def worst(findings: Sequence[Finding]) -> Finding | None:
    """Of one check made in several places, with Bonferroni's allowance for having looked."""
    adjusted = [
        each._replace(p_value=float(np.minimum(each.p_value * len(findings), 1)))
        for each in findings
    ]
    pairs = zip(adjusted, np.nan_to_num([each.p_value for each in findings]), strict=True)
    ranked = sorted(pairs, key=lambda pair: (not pair[0].flagged, pair[1], -pair[0].statistic))
    return ranked[0][0] if ranked else None
