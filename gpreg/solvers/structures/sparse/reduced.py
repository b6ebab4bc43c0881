"""The interface of the system that is left once the first term is eliminated."""

from __future__ import annotations

from abc import ABC, abstractmethod

from gpreg._types import Floats, Integers, Matrix


class Reduced(ABC):
    """S = I + C − F'F, for the `couplings` C within the rest and their `links` F to the first."""

    log_determinant: float  # as much of it as is known exactly; NaN if S could not be factorised

    def estimated_log_determinant(self) -> tuple[float, float]:
        """The remainder, and its standard error."""
        return 0.0, 0.0

    def batches_wanted(self) -> int:
        """Of probes, for any estimates to be good enough to report."""
        return 1

    @abstractmethod
    def solve(self, vectors: Floats) -> Floats:
        """S⁻¹ times each column."""

    @abstractmethod
    def times_inverse(self, matrix: Matrix, rows: Integers, places: Integers) -> Floats:
        """(matrix S⁻¹)[rows, places], for indices that are C ints."""
