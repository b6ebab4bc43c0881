"""Which class each subject is in, and how well the other subjects predict it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.posterior.convergence import MOST_RHAT, worst_rhat

MOST_DRAWS = 1000  # of the subjects' densities


@dataclass(frozen=True, eq=False)
class Membership:
    """The names of its fields belong to the saved format."""

    probabilities: Floats  # (subjects, classes)
    # Of each subject's rows together, with its class and own effects integrated out.
    log_densities: Floats  # (draws, subjects)
    rhat: float  # the worst, of whether a subject is in its likeliest class

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]]) -> Membership:
        """From the chains' relabelled records. Averaging the probabilities with which the classes
        were drawn is more precise than counting the classes."""
        sums = np.sum([each["class_probabilities"].sum(0, float) for each in records], axis=0)
        densities = np.concatenate([each["subject_densities"] for each in records])
        likeliest = np.stack([each["classes"] == sums.argmax(axis=1) for each in records])
        return cls(
            sums / sums.sum(axis=1, keepdims=True),
            densities[:: -(-len(densities) // MOST_DRAWS)].astype(float),
            worst_rhat(likeliest.astype(float)),
        )

    @property
    def likeliest(self) -> Integers:
        return np.asarray(self.probabilities.argmax(axis=1))

    def problems(self) -> list[str]:
        text = f"they divide the subjects differently (R-hat is {self.rhat:.3f} for one's class)"
        return [text] if self.rhat > MOST_RHAT else []
