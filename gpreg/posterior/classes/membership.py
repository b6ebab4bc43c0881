"""Which class each subject is in, and how well the other subjects predict it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.posterior.convergence import GROSS_RHAT, MOST_RHAT

MOST_DRAWS = 1000  # of the subjects' densities


@dataclass(frozen=True, eq=False)
class Membership:
    """The names of its fields belong to the saved format."""

    probabilities: Floats  # (subjects, classes)
    # Of each subject's rows together, with its class and own effects integrated out.
    log_densities: Floats  # (draws, subjects)
    rhat: float  # of whether a subject is in a class, for the worst of them

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]]) -> Membership:
        """From the chains' relabelled records. Averaging the probabilities with which the classes
        were drawn is more precise than counting the classes."""
        chains = [each["class_probabilities"] for each in records]
        parts = (part for each in chains for part in np.array_split(each, min(len(each), 2)))
        sums = np.array([part.sum(axis=0, dtype=float) for part in parts])
        halves = sums / sums.sum(axis=2, keepdims=True)
        densities = np.concatenate([each["subject_densities"] for each in records])
        kept = densities[:: -(-len(densities) // MOST_DRAWS)].astype(float)
        return cls(halves.mean(axis=0), kept, _rhat(halves))

    @property
    def likeliest(self) -> Integers:
        return np.asarray(self.probabilities.argmax(axis=1))

    def problems(self) -> list[str]:
        text = f"they divide the subjects differently (R-hat is {self.rhat:.3f} for one's class)"
        return [text] if self.rhat > MOST_RHAT else []


def _rhat(halves: Floats) -> float:
    """From each half-chain's probabilities. The variance within chains is taken to be that of a
    coin's toss, or else one brief excursion of a subject whose class is all but sure would fail.

    Among hundreds a few exceed the limit by chance, so the worst 1% are passed over unless gross.
    """
    between = halves.var(axis=0, ddof=min(len(halves) - 1, 1)).max(axis=1)
    ranked = -np.sort(-np.sqrt(1 + between / 0.25))
    return float(ranked[0] if ranked[0] > GROSS_RHAT else ranked[ranked.size // 100])
