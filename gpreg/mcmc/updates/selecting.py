"""Start and compile the spike and slab's sampler."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np

from gpreg._cython.mcmc.target import Target
from gpreg._cython.selection.active import ActiveSet
from gpreg._cython.selection.augmentation import Augmentation
from gpreg._cython.selection.selector import Selector
from gpreg._types import Floats, Integers
from gpreg.mcmc.updates.base import ChainModel, UpdateSpec
from gpreg.priors import ParameterSpace
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan
from gpreg.terms.spike_slab.term import MOST_ACTIVE, SpikeSlab

MOST_PILOT = 100  # columns
GRAM_UP_TO = 4000  # columns, for X'WX to be computed whole
# θ makes so many moves in a sweep if it is cheap, with a solver of few columns.
CHEAP_MOVES, FEW_COLUMNS = 3, 30


class Selecting(UpdateSpec):
    name = "selection"

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        terms = (term for term in problem.eta.terms if isinstance(term, SpikeSlab))
        return next((cls(problem, term) for term in terms), None)

    def __init__(self, problem: Problem, term: SpikeSlab) -> None:
        self.problem, self.prior = problem, term
        self.fixed = problem.columns.shape[1]
        self.x = np.empty((len(problem.rows), self.fixed + self.prior.scales.size), order="F")
        self.x[:, : self.fixed] = problem.columns
        self.x[:, self.fixed :] = self.prior.standardise(problem.rows)
        self.columns_change = bool(problem.covariates)  # then each chain has its own copy of x
        self.factors, self.gram = self.prior.factors, None
        constant = not (self.columns_change or problem.response.link == "logit")  # X'WX, that is
        if constant and self.x.shape[1] <= GRAM_UP_TO:
            weighted = self.x * np.sqrt(problem.response.weights)[:, None]
            self.gram = np.ascontiguousarray(weighted.T @ weighted)
        self.slab = ParameterSpace([self.prior.parameters[1]])

    @cached_property
    def pilot(self) -> tuple[Integers, Floats]:
        """Columns and coefficients from forward selection, for a Gaussian response.

        Without them the search for θ's mode would take all of their effect for noise.
        """
        problem, p = self.problem, self.fixed
        if not problem.family.conjugate:
            return np.zeros(0, np.intp), np.zeros(0)
        roots, starts = np.sqrt(problem.response.weights), self.prior.candidates.starts
        x, y = self.x * roots[:, None], (problem.response.values - problem.offset) * roots
        basis, n = np.linalg.qr(x[:, :p])[0], y.size
        left, norms = y - basis @ (basis.T @ y), np.einsum("ij,ij->j", x, x)
        spare, path = norms - np.square(basis.T @ x).sum(axis=0), []
        single = np.zeros(norms.size, bool)
        single[p + starts[:-1][np.diff(starts) == 1]] = True
        scores = [n * np.log(left @ left + 1e-300)]
        for size in range(1, min((n - p) // 4, MOST_PILOT) + 1):
            if not (usable := np.flatnonzero(single & (spare > 1e-6 * norms))).size:
                break
            path.append(usable[np.argmax((left @ x)[usable] ** 2 / spare[usable])])
            new = x[:, path[-1]] - basis @ (basis.T @ x[:, path[-1]])
            new /= np.linalg.norm(new)
            basis, left = np.column_stack([basis, new]), left - new * (new @ left)
            spare -= np.square(new @ x)
            penalty = size * (np.log(n) + 2 * np.log(len(self.prior.units)))  # extended BIC
            scores.append(n * np.log(left @ left + 1e-300) + penalty)
        chosen = np.array(path[: np.argmin(scores)], np.intp)
        return chosen - p, np.linalg.lstsq(x[:, np.r_[:p, chosen]], y)[0][p:]

    def piloted(self, problem: Problem) -> Problem:
        columns, coefficients = self.pilot
        return problem.shifted(self.x[:, self.fixed + columns] @ coefficients)

    def operations(self) -> float:
        """Roughly the work of one sweep."""
        rows, width = self.x.shape
        passes = 30 if self.problem.response.link == "logit" else 5
        wandering = 0 if self.problem.family.conjugate else 3e6
        return width * (passes * rows + (12_000 if self.factors else 2000)) + 5e4 + wandering

    def theta_moves(self, plan: Plan) -> int:
        return CHEAP_MOVES if not plan.structure and plan.width <= FEW_COLUMNS else 1

    def compile(self, chain: ChainModel, target: Target, adapting: bool, state: Any) -> Selector:
        problem, response = self.problem, self.problem.response
        theta, columns, coefficients, field = state or (self.slab.start.sum(), *self.pilot, None)
        logit, augmentation = response.link == "logit", None
        if not problem.family.conjugate:
            augmentation = Augmentation(
                problem.family.compile(response),
                response.values.astype(np.intc),
                response.weights.astype(np.intc),
                len(response.levels),
                logit,
                response.family.has_cutpoints,
            )
        starts = (self.fixed + self.prior.candidates.starts).astype(np.intc)
        steady = not (augmentation or problem.processes or problem.drawn or problem.offset_varies)
        x = self.x.copy(order="F") if self.columns_change else self.x
        return Selector(
            target,
            ActiveSet(
                x, self.gram, starts, problem.fixed_prior, response.weights, logit,
                MOST_ACTIVE, columns,
            ),
            self.prior.compile_field(field, chain.rng),
            augmentation,
            self.slab.compile(),
            np.ascontiguousarray(response.values),
            steady and not self.columns_change,
            self.columns_change,
            theta,
            coefficients,
        )  # fmt: skip
