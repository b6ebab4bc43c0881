"""Which class each subject is in, and how well the other subjects predict it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design import Design
from gpreg.posterior.classes.assigning import classified, stated_classes
from gpreg.posterior.components import Unknowns
from gpreg.posterior.convergence import GROSS_RHAT, MOST_RHAT
from gpreg.problem.problem import Problem

MOST_DRAWS = 1000  # of the subjects' densities


@dataclass(frozen=True, eq=False)
class Membership(Unknowns):
    """Its R-hat is of whether a subject is in a class. Its fields' names are those in a file."""

    probabilities: Floats  # (subjects, classes)
    # Of each subject's rows together, with its class and own effects integrated out.
    log_densities: Floats  # (draws, subjects)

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
        return cls(_rhat(halves), halves.mean(axis=0), kept)

    @property
    def likeliest(self) -> Integers:
        return np.asarray(self.probabilities.argmax(axis=1))

    def problems(self) -> list[str]:
        text = f"they divide the subjects differently (R-hat is {self.rhat:.3f} for one's class)"
        return [text] if self.rhat > MOST_RHAT else []

    def typical(self, problem: Problem) -> Problem:
        classes = stated_classes(problem)
        classes[: len(self.probabilities)] = self.likeliest
        return classified(problem, classes)

    def table(self, design: Design, edf: Mapping[str, float]) -> list[list[str]]:
        assert design.classes
        rows = [["Class", "likeliest for", "their mean probability", "edf"]]
        for c, label in enumerate(design.classes.curves):
            own = self.probabilities[self.likeliest == c, c]
            certainty = f"{own.mean():.3f}" if own.size else ""
            rows.append([str(c + 1), f"{own.size:,}", certainty, f"{edf[label]:.2f}"])
        return rows


def _rhat(halves: Floats) -> float:
    """From each half-chain's probabilities. The variance within chains is taken to be that of a
    coin's toss, or else one brief excursion of a subject whose class is all but sure would fail.

    Among hundreds a few exceed the limit by chance, so the worst 1% are passed over unless gross.
    """
    between = halves.var(axis=0, ddof=min(len(halves) - 1, 1)).max(axis=1)
    ranked = -np.sort(-np.sqrt(1 + between / 0.25))
    return float(ranked[0] if ranked[0] > GROSS_RHAT else ranked[ranked.size // 100])
