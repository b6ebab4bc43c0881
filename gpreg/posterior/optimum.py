"""A point estimate, with its standard errors and intervals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats, Integers
from gpreg.marginal.ascent import Peak, curvature, invert_curvature
from gpreg.marginal.criterion import Criterion
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.one_sided import away_from
from gpreg.marginal.starts import MANY_ROWS
from gpreg.parallel import blas_threads
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

INERT = 1000  # times its typical value, a length-scale no longer matters
FLATTEST = 1e-2  # curvature in θ below this, as at a boundary, is reported as this


@dataclass(frozen=True, eq=False)
class Optimum:
    problem: Problem
    plan: Plan
    method: str
    peak: Peak
    values: Floats
    llf: float
    linear_root: Floats  # of the coefficients' covariance given the other parameters
    original: Optimum | None = None  # whose θ this keeps, having been conditioned on more rows

    @property
    def df(self) -> int:
        free = sum(each.fixed is None for each in self.problem.parameters)
        return free - self.problem.latent_slots.size

    @cached_property
    @blas_threads(1)
    def full_llf(self) -> float:
        """The log-likelihood at the estimates. REML's own also depends on the columns' units."""
        if self.method != "reml":
            return self.llf
        marginal = marginal_for(self.problem, replace(self.plan), integrate=False)
        return float(marginal(self.peak.theta))

    @cached_property
    @blas_threads(1)
    def _root(self) -> tuple[Floats, Floats]:
        """A root of the covariance of the parameters, and the covariance of θ."""
        problem, point = self.problem, self.peak.theta
        criterion = Criterion(problem, self.plan, self.method)
        # Sums over many rows carry more rounding, which longer steps keep out of the differences.
        share = 0.05 if len(problem.rows) > MANY_ROWS else 1e-3
        steps = np.clip(share * np.sqrt(self.peak.covariance.diagonal()), 1e-6, share)
        steps = away_from(criterion.marginal.break_point, point, steps)
        flat = np.isin(np.arange(point.size), _inert(problem, self.values))
        gammas: list[Floats] = []

        def observe(finite: bool) -> None:
            """A step can leave the possible values, as those of three correlations."""
            failed, split = gammas and not finite, self.plan.basis_columns
            gammas.append(gammas[0] if failed else criterion.coefficients()[split:])

        bend, size = curvature(criterion, point, steps * ~flat, observe), criterion.size
        if self.original:  # θ keeps its covariance, which is the inverse of a Schur complement
            through = bend[:size, size:] @ np.linalg.solve(bend[size:, size:], bend[size:, :size])
            bend[:size, :size] = np.linalg.inv(self.original._root[1]) + through
        covariance = invert_curvature(bend, FLATTEST)
        # A Gaussian response's coefficients are asymptotically independent of its variances.
        slopes = np.zeros((point.size, gammas[0].size))
        slopes[~flat] = np.reshape(gammas[1:], (len(gammas) - 1, gammas[0].size)) - gammas[0]
        slopes /= steps[:, None]
        if problem.family.conjugate:
            slopes[~np.isin(problem.space.free, problem.offset_slots)] = 0
        changes = np.zeros((point.size, self.values.size))
        changes[: criterion.size] = problem.space.jacobian(point[: criterion.size]).T
        root = np.linalg.cholesky(covariance).T @ problem.linear.report_change(changes, slopes)
        if not criterion.held:
            root = np.vstack([root, self.linear_root])
        return root, covariance[: criterion.size, : criterion.size]

    @property
    def root(self) -> Floats:
        return self._root[0]

    @property
    def errors(self) -> Floats:
        return np.linalg.norm(self.root, axis=0)

    def interval(self, alpha: float) -> Floats:
        """Wald intervals, taken on the unconstrained scale for a bounded parameter."""
        z = ndtri(1 - alpha / 2) * np.array([-1, 1])
        out = self.values[:, None] + self.errors[:, None] * z
        space = self.problem.space
        theta, errors = self.peak.theta[: space.free.size], np.sqrt(self._root[1].diagonal())
        ends = [space.values(theta + sign * errors) for sign in z]
        symmetric = self.problem.shifts_eta | (self.problem.kinds == "cutpoint")
        bounded = space.free[~symmetric[space.free]]
        out[bounded] = np.sort(np.transpose(ends)[bounded], axis=1)
        return out


def _inert(problem: Problem, values: Floats) -> Integers:
    """The coordinates of θ that are length-scales too long to have any curvature left."""
    starts = np.array([each.start for each in problem.parameters])
    inert = (problem.kinds == "lengthscale") & (values > INERT * starts)
    return np.flatnonzero(inert[problem.space.free])
