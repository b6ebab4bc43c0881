"""A Gaussian process at the training rows, and the ties among its inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers, Mask
from gpreg.design.arrays import Rows
from gpreg.kernels import KernelLayout


@dataclass(frozen=True, eq=False)
class Process:
    label: str
    term: str  # the label of its term in the formula, which has one for each level of a `by`
    layout: KernelLayout
    x: Floats  # (n, d), centred
    moving: Mask  # the rows whose inputs are imputed
    extent: Floats  # (2, d): the least and greatest values that its inputs can take
    units: tuple[Integers, ...] = ()  # for each gap that it reads: rows that share a value
    group: str | None = None
    predictor: int = 0  # the linear predictor that it is part of
    # If an update rewrites its multiplier: the sets of rows for which it does so together.
    multiplier_units: Integers | None = None

    @property
    def multiplier_moves(self) -> bool:
        """Then its columns differ between draws, and it may come to act at any row."""
        return self.multiplier_units is not None

    def inputs(self, rows: Rows) -> Floats:
        """Its centred inputs at other rows."""
        return np.asfortranarray(rows.inputs[self.label] - self.layout.centre)

    def take(self, rows: Integers | slice) -> Process:
        units = tuple(unit[rows] for unit in self.units)
        own = None if self.multiplier_units is None else self.multiplier_units[rows]
        x, moving = self.x[rows], self.moving[rows]
        return replace(self, x=x, moving=moving, units=units, multiplier_units=own)

    @cached_property
    def support(self) -> tuple[Floats, Floats]:
        """The distinct inputs at which it acts, and the share of those rows at each."""
        d = self.layout.dimension
        masked = self.layout.by and not self.multiplier_moves
        x = self.x[self.x[:, d] != 0, :d] if masked else self.x[:, :d]
        number, first = distinct_rows(x)
        return np.asfortranarray(x[first]), np.bincount(number) / len(x)

    def largest_variance(self, values: Floats) -> float:
        """Roughly, over the rows. Any multiplier is at its largest, which a few rows may lack."""
        if self.layout.reads_rows:
            x, d = self.x[:: len(self.x) // 64 + 1].copy(), self.layout.dimension
            if self.layout.by:
                x[:, d] = np.abs(self.extent[:, d]).max()
            return float(self.layout.compile().variance(values, x).max())
        return float(self.layout.covariance(values, self.x[:64], self.x[:64]).diagonal().max())


def total_variance(processes: Iterable[Process], values: Floats) -> float:
    """Roughly the largest prior variance of their sum."""
    return sum(process.largest_variance(values) for process in processes)


def signal_to_noise(
    processes: Collection[Process], values: Floats, scale: float, totals: Iterable[float]
) -> float:
    """The processes' variance times the rows' total precision, scale × `totals`, for the linear
    predictor in which that is largest."""
    return max(
        total_variance((each for each in processes if each.predictor == k), values) * scale * total
        for k, total in enumerate(totals)
    )


def nests(process: Process, key: Process) -> bool:
    """Whether each of its groups, and each unit of its imputed inputs, lies in one of the key's."""
    if not process.layout.grouped or process.predictor != key.predictor:
        return False
    blocks = key.x[:, -1:]
    parts = [process.x[:, -1:], *(unit[:, None].astype(float) for unit in process.units)]
    return all(distinct_rows(part)[1].size == distinct_rows(part, blocks)[1].size for part in parts)


def distinct_rows(*matrices: Floats | Integers) -> tuple[Integers, Integers]:
    """Number the distinct rows in order of appearance: each row's number, and each one's first."""
    n = len(matrices[0])
    codes, count = np.zeros(n, np.intp), min(n, 1)
    for column in (column for matrix in matrices for column in matrix.T):
        if count == n:
            break
        levels, uniques = pd.factorize(column)
        if count > 1:
            levels, uniques = pd.factorize(codes * len(uniques) + levels)
        codes, count = levels, len(uniques)
    first = np.empty(count, np.intp)
    first[codes[::-1]] = np.arange(n)[::-1]
    return codes, first
