"""Laplace's method over η and the curves of a baseline hazard together.

The curves' levels are c = L a, for white noise a. Given c the rows are independent, so the solver
takes η, with covariance C. The log likelihood's curvatures are A in c and B across η and c, so a
has the precision S = I + L'(A − B'CB)L. A product with B is one pass over the rows, and B'CB has
only a few eigenvalues that matter, so conjugate gradients solve with S in a few steps.

The determinant takes A from the events in each cell, to which the expected numbers are close. It
leaves out B'CB, which hardly changes with θ.
"""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.families import Curves
from gpreg.marginal.laplace import STEP, LaplaceMarginal
from gpreg.parallel import stop_if_abandoned
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.plan import Plan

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


class HazardMarginal(LaplaceMarginal):
    """With a baseline's curves integrated out too, as in hazard.py. `values` has their mode."""

    def __init__(self, problem: Problem, plan: Plan, integrate: bool) -> None:
        super().__init__(problem, plan, integrate)
        self.curves = CurveExpansion(problem)
        self.levels = problem.space.values(problem.space.start)[problem.latent_slots]

    def _fit(self) -> float:
        """Newton's method on ψ = log p(y | offset + f, L a) − ½ α'f − ½ a'a."""
        curves, problem, self.values = self.curves, self.problem, self.values.copy()
        own = self.values[problem.family_slots]
        if (white := curves.start(own, self.levels)) is None:
            return -np.inf

        def log_posterior(f: Floats, alpha: Floats, white: Floats) -> float:
            self.values[problem.latent_slots] = curves.root @ white
            return (
                self.likelihood.total(own, self.offset + f) - float(alpha @ f + white @ white) / 2
            )

        start = self.offset if self.eta is None else self.eta
        point, last = [*np.zeros((2, start.size)), white], False
        psi, slack = log_posterior(*point), 10 * self.plan.tolerance + sqrt(self.plan.tolerance)
        for _ in range(200):
            stop_if_abandoned()
            if not self._expand_at(start):
                return -np.inf
            goal, gain = self._newton(start, point[2])
            for length in 0.5 ** np.arange(40):
                trial = [old + length * (new - old) for old, new in zip(point, goal, strict=True)]
                if (value := log_posterior(*trial)) >= psi - slack:
                    break
            else:
                return -np.inf
            point, psi, start = trial, value, self.offset + trial[0]
            if last:
                self.eta, self.white, self.levels = (
                    start,
                    point[2],
                    self.values[problem.latent_slots],
                )
                return psi - curves.log_determinant(curves.root) / 2
            last = gain < 1e-3 * self.plan.tolerance
        return -np.inf

    def _newton(self, eta: Floats, white: Floats) -> tuple[list[Floats], float]:
        """The f, α and a at the top of the expansion about η and a, and twice the gain there."""
        curves, f = self.curves, self.solver.mean()[0]
        curves.expand(eta, white)
        slope = curves.slope - curves.to_levels(self.offset + f - eta)
        step, moved = curves.solve(slope @ curves.root - white, self.solver)
        f -= moved
        alpha = self.weights * (self.response - self.offset - f) - curves.to_rows(step)
        gain = self.weights @ (self.offset + f - eta) ** 2 + step @ curves.given_eta @ step
        return [f, alpha, white + step], float(gain)

    def _through_true_curvature(self, tilt: Floats) -> Floats:
        """The curves' mode moves with η's, and the rows' weights depend on both."""
        curves = self.curves
        in_levels = curves.to_levels(tilt / self.weights - self.solver.covariance_times(tilt)[0])
        self.white_tilt, moved = curves.solve(in_levels @ curves.root, self.solver)
        self.level_tilt = in_levels + curves.to_levels(moved)
        self.level_tilt -= curves.bend @ (curves.root @ self.white_tilt)
        return tilt - curves.to_rows(self.white_tilt)

    def _derivatives(self, conditional: Conditional) -> tuple[Floats, Floats, Floats]:
        in_values, in_theta, in_offset = super()._derivatives(conditional)
        curves, problem = self.curves, self.problem

        def through_root(theta: Floats) -> float:
            """The log marginal, to first order in L."""
            root = curves.baseline.root(problem.space.values(theta)[problem.family_slots])
            moved = (curves.slope + self.level_tilt) @ root @ self.white
            moved += curves.slope @ root @ self.white_tilt
            return float(moved) - curves.log_determinant(root) / 2

        for j in np.flatnonzero(problem.kinds[problem.space.free] == "follow_up"):
            step = STEP * (np.arange(self.theta.size) == j)
            above, below = through_root(self.theta + step), through_root(self.theta - step)
            in_theta[j] = (above - below) / (2 * STEP)
        return in_values, in_theta, in_offset

    def latent_root(self, solver: Solver) -> Floats:
        root = np.zeros((self.white.size, self.values.size))
        root[:, self.problem.latent_slots] = self.curves.spread(solver)
        return root
