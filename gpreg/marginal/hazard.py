"""Laplace's method over η and the curves of a baseline hazard together.

The curves' levels are c = L a, for white noise a. Given c the rows are independent, so the solver
takes η, with covariance C. The log likelihood's curvatures are A in c and B across η and c, so a
has the precision S = I + L'(A − B'CB)L. A product with B is one pass over the rows, and B'CB has
only a few eigenvalues that matter, so conjugate gradients solve with S in a few steps.

The determinant takes A from the events in each cell, to which the expected numbers are close. It
leaves out B'CB, which hardly changes with θ.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.families import Curves
from gpreg.problem.problem import Problem

RESIDUAL_SHARE = 1e-8  # of its first squared length, at which conjugate gradients stop
# η can imitate a change in the curves that has this share of its precision given η.
IMITATED, MOST_IMITATIONS = 0.7, 3


class Imitations(NamedTuple):
    """B ≈ rows' levels, in the few directions where that matters. So B'CB ≈ levels' levels."""

    levels: Floats  # (directions, all the levels)
    rows: Floats  # (directions, n)
    shares: Floats  # of each one's precision
    bends: Floats  # the diagonal of A


class CurveExpansion:
    """The log posterior to second order in the curves. `values` are the family's parameters."""

    root: Floats  # L

    def __init__(self, problem: Problem) -> None:
        curves = problem.family.baseline
        assert isinstance(curves, Curves)
        self.baseline, self.weights = curves, problem.response.weights
        self.cells = curves.compile(problem.response)
        self.multipliers, self.deaths = np.asarray(self.cells.multipliers), self.cells.deaths()
        self.from_deaths = self._information(self.deaths)

    def _information(self, table: Floats) -> Floats:
        """About the levels, in a table of the events for each pattern and cell."""
        z, cells = self.multipliers, np.arange(table.shape[1])
        out = np.zeros((z.shape[1], cells.size) * 2)
        out[:, cells, :, cells] = np.einsum("pj,pk,pl->jkl", table, z, z)
        return out.reshape(z.shape[1] * cells.size, -1)

    def log_determinant(self, root: Floats) -> float:
        return float(np.linalg.slogdet(_precision(root, self.from_deaths))[1])

    def start(self, values: Floats, levels: Floats) -> Floats | None:
        """Take L from these scales, and give an a that comes near the levels. None on failure."""
        self.root = self.baseline.root(values)
        precision = _precision(self.root, self.from_deaths)
        if not precision.max() < 1 / np.finfo(float).eps:
            return None
        return np.asarray(np.linalg.solve(precision, levels @ self.from_deaths @ self.root))

    def expand(self, eta: Floats, white: Floats) -> None:
        self.rates = np.exp(self._table(self.root @ white))
        self.risks = self.weights * np.exp(eta)
        expected = self.cells.exposures(self.risks) * self.rates
        self.slope = (self.multipliers.T @ (self.deaths - expected)).ravel()
        self.bend = self._information(expected)
        self.given_eta = _precision(self.root, self.bend)

    def _table(self, levels: Floats) -> Floats:
        return self.multipliers @ levels.reshape(self.multipliers.shape[1], -1)

    def to_rows(self, white: Floats) -> Floats:
        """BL times a change in a."""
        return self.risks * self.cells.integrals(self.rates * self._table(self.root @ white))

    def to_levels(self, change: Floats) -> Floats:
        """B' times a change in η."""
        table = self.rates * self.cells.exposures(self.risks * change)
        return (self.multipliers.T @ table).ravel()

    def _times(self, white: Floats, solver: Solver) -> tuple[Floats, Floats]:
        """S and CBL times a vector."""
        moved = solver.covariance_times(self.to_rows(white))[0]
        return self.given_eta @ white - self.to_levels(moved) @ self.root, moved

    def solve(self, residual: Floats, solver: Solver) -> tuple[Floats, Floats]:
        """S⁻¹ times a vector, and CBL times that."""
        inverse = np.linalg.inv(self.given_eta)
        solution, moved = np.zeros(residual.size), np.zeros(self.risks.size)
        direction = inverse @ residual
        first = square = residual @ direction
        for _ in range(residual.size):
            if not square > RESIDUAL_SHARE * first:
                break
            product, own = self._times(direction, solver)
            length = square / (direction @ product)
            solution, moved = solution + length * direction, moved + length * own
            residual = residual - length * product
            last, square = square, residual @ inverse @ residual
            direction = inverse @ residual + square / last * direction
        return solution, moved

    def _integrated(self, solver: Solver) -> Floats:
        """S"""
        return np.array([self._times(each, solver)[0] for each in np.eye(self.root.shape[1])])

    def spread(self, solver: Solver) -> Floats:
        """The levels have the covariance spread' spread, with η integrated out."""
        factor = np.linalg.cholesky(self._integrated(solver))
        return np.asarray(np.linalg.solve(factor, self.root.T))

    def imitations(self, solver: Solver) -> Imitations:
        left, whites = eigh(self._integrated(solver), self.given_eta)
        shares = (1 - left)[1 - left > IMITATED][:MOST_IMITATIONS]
        rows = np.empty((shares.size, self.risks.size))
        levels = np.empty((shares.size, len(self.root)))
        for k, share in enumerate(shares):
            rows[k] = self.to_rows(whites[:, k]) / np.sqrt(share)
            levels[k] = self.to_levels(solver.covariance_times(rows[k])[0])
        return Imitations(levels, rows, shares, self.bend.diagonal().clip(0))


def _precision(root: Floats, information: Floats) -> Floats:
    return np.asarray(np.eye(root.shape[1]) + root.T @ information @ root)
