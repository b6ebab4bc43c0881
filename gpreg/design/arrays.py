"""Validated arrays: all that inference and prediction know of the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.formula.spec import KernelSpec


@dataclass(frozen=True)
class Response:
    """The response of n rows. Categories are coded 0, 1, ... in the order of `levels`."""

    name: str
    family: str
    link: str
    values: Floats
    weights: Floats  # positive; precisions for a Gaussian response, otherwise frequencies
    levels: tuple[Any, ...] = ()

    def take(self, rows: Integers | Mask | slice) -> Response:
        return replace(self, values=self.values[rows], weights=self.weights[rows])


@dataclass(frozen=True)
class GPTerm:
    """A `gp()` term, with its inputs resolved against the data."""

    label: str
    inputs: tuple[str, ...]
    kernel: KernelSpec
    ard: bool
    units: tuple[str, ...]  # per input: "days" for dates and durations, otherwise ""


@dataclass(frozen=True)
class Rows:
    """The covariates of n rows, in the data's units. A gap in new data is NaN."""

    linear: Floats  # (n, p), the intercept's column included
    offset: Floats  # (n,)
    inputs: dict[str, Floats]  # (n, d) for each GP label

    def __len__(self) -> int:
        return self.offset.size

    def take(self, rows: Integers | Mask | slice) -> Rows:
        inputs = {label: x[rows] for label, x in self.inputs.items()}
        return Rows(self.linear[rows], self.offset[rows], inputs)

    @staticmethod
    def stack(parts: Sequence[Rows]) -> Rows:
        return Rows(
            np.concatenate([part.linear for part in parts]),
            np.concatenate([part.offset for part in parts]),
            {key: np.concatenate([part.inputs[key] for part in parts]) for key in parts[0].inputs},
        )
