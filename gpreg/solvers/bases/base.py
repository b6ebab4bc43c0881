"""The interface of the processes that are expanded in fixed columns of Φ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gpreg._cython.solvers.expansion import Expansion
from gpreg._types import Floats, Integers, Matrix
from gpreg.solvers.demand import Demand
from gpreg.solvers.process import Process


class Candidate(NamedTuple):
    basis: Basis
    columns: float  # in use at typical parameters
    setup: float = 0  # the operations to build it


@dataclass(frozen=True, eq=False)
class Basis(ABC):
    """At and near the data, the process is its columns times their coefficients."""

    kind: ClassVar[str]  # its name in a saved file
    exact: ClassVar[bool]
    process: Process

    @classmethod
    @abstractmethod
    def covering(cls, process: Process) -> Self | None:
        """None if it cannot hold this process. The result has yet to be sized by `candidate`."""

    @property
    def fixed_slots(self) -> set[int]:
        """The parameters that must not vary, if it is to hold its process."""
        return set()

    @abstractmethod
    def candidate(
        self, demand: Demand, tolerance: float, outgrown: Self | None
    ) -> Candidate | None:
        """Sized for the demand if it can be, and larger than one that has proved too small."""

    @property
    def building(self) -> float:
        """The operations that `built` has yet to take."""
        return 0.0

    def built(self) -> Self:
        """The candidate, with any work done that was not worth doing until it was chosen."""
        return self

    def typical_columns(self, demand: Demand, tolerance: float) -> float:
        return self.capacity

    def resolves(self, demand: Demand, tolerance: float) -> bool:
        """With all of the demand's headroom."""
        return self.exact

    def is_worth_keeping(self, demand: Demand, tolerance: float) -> bool:
        """Whether, now that it is built, one made for the demand would be little better."""
        return self.resolves(demand, tolerance)

    def record(self) -> dict[str, Any]:
        """What a saved file needs besides its kind and its process."""
        return {}

    @classmethod
    def restore(cls, record: dict[str, Any], process: Process) -> Self | None:
        """None if the record does not suit the process."""
        return cls.covering(process)

    @property
    @abstractmethod
    def capacity(self) -> int: ...

    @property
    def expected_columns(self) -> float:
        """In use, at the parameters that it was sized for."""
        return self.capacity

    @abstractmethod
    def operations(self, share: float) -> float:
        """To find its L, when this share of it is in use."""

    @abstractmethod
    def compile(self, tolerance: float) -> Expansion: ...

    @abstractmethod
    def beyond(self, x: Floats, tolerance: float, values: Floats, precisions: Floats) -> Floats:
        """For these draws, the share of the process at each point that is extrapolated, from 0 to
        1. The rest is its columns times their coefficients."""

    @abstractmethod
    def write_columns(self, x: Floats, out: Floats) -> None:
        """Finite, even at points that are beyond it."""

    @property
    def row_entries(self) -> int:
        """How many of its columns are not zero in any one row."""
        return self.capacity

    def sparse_columns(self, x: Floats) -> Matrix:
        from scipy.sparse import csr_array

        return csr_array(self.columns(x))

    def columns(self, x: Floats) -> Floats:
        out = np.empty((len(x), self.capacity), order="F")
        self.write_columns(x, out)
        return out

    def prior_draw(self, tolerance: float, values: Floats, rng: np.random.Generator) -> Floats:
        """Of its coefficients."""
        expansion, out = self.compile(tolerance), np.zeros(self.capacity)
        used = expansion.prepare(values, 0.0)
        out[used] = expansion.colour(rng.standard_normal(used.size))
        return out

    def multiplier(self, x: Floats) -> Floats:
        return x[:, self.process.layout.dimension] if self.process.layout.by else np.ones(len(x))

    def white_covariance(self, expansion: Expansion, values: Floats, x: Floats) -> Floats:
        """cov(f(x), u) at points beyond it, after `expansion.prepare`."""
        plain = expansion.white_covariance(values, np.asfortranarray(x))
        return plain * self.multiplier(x)[:, None]

    def extrapolate(
        self, tolerance: float, values: Floats, precisions: Floats, coefficients: Floats, x: Floats
    ) -> tuple[Floats, Floats]:
        """The mean and variance at such points given each draw: (draws, points) each."""
        kernel, multiplier = self.process.layout.plain.compile(), self.multiplier(x)
        own = np.column_stack([values[:, sorted(self.process.layout.slots)], precisions])
        starts = np.r_[0, 1 + np.flatnonzero(np.diff(own, axis=0).any(axis=1)), len(own)]
        values, precisions = np.ascontiguousarray(values), np.ascontiguousarray(precisions)
        mean, variance = self.compile(tolerance).extrapolate(
            kernel, values, precisions, coefficients, np.asfortranarray(x), starts
        )
        return mean * multiplier, variance * multiplier**2

    def times(self, coefficients: Floats) -> Floats | None:
        """Its columns times these, if that is quicker than writing the columns."""
        return None

    def gram(self, weights: Floats, others: Floats) -> tuple[Floats, Floats] | None:
        """Its columns' weighted cross-products, and those with other columns, on the same terms."""
        return None

    def group_columns(self, rows: Integers) -> Integers | None:
        """For each of these rows, the columns that belong to its group alone, if there are any."""
        return None


class DrawnBasis(Basis):
    """No solver holds it, because an update draws its coefficients and adds it to the offset.

    A finished fit predicts from it as from any basis. It comes after a plan's other bases.
    """

    @classmethod
    def covering(cls, process: Process) -> None:
        """The planner never chooses it."""

    @classmethod
    @abstractmethod
    def describe(cls, bases: Sequence[Self]) -> str:
        """All of its kind in a plan, for a summary."""

    @property
    def slots(self) -> list[int]:
        """Of the parameters that its update draws too, and that θ therefore leaves out."""
        return sorted(self.process.layout.slots)

    @abstractmethod
    def times(self, coefficients: Floats) -> Floats: ...

    @abstractmethod
    def moments(
        self, values: Floats, precisions: Floats, response: Floats
    ) -> tuple[Floats, Floats]:
        """Its mean and variance at each row, given Gaussian observations of it alone."""
