"""Random intercepts as lme4 reports them: where the columns of the slopes are zero.

A model holds them at those columns' means, so that neither its priors nor its arithmetic depend on
where zero is. If b is the effects there and c the means, the intercept at zero is b₀ − c'b.
"""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats
from gpreg.problem.problem import Problem

STEP = 1e-6  # of a central difference along a row of a root


class Origins:
    """The slots that change: the intercepts' `sds`, and their `correlations` with the slopes."""

    def __init__(self, problem: Problem) -> None:
        layouts = (process.layout for process in problem.processes)
        self._terms = [
            (each.effects, each.centre[: each.dimension])
            for each in layouts
            if each.effects is not None and each.centre.any()
        ]
        self.sds = np.array([first for first, _ in self._terms], np.intp)
        own = [_with_intercept(first, means.size) for first, means in self._terms]
        self.correlations = np.concatenate([self.sds[:0], *own])
        self.slots = np.append(self.sds, self.correlations)

    def at_zero(self, values: Floats) -> Floats:
        """For parameter vectors along the last axis."""
        out = np.array(values) if self._terms else values
        for first, means in self._terms:
            d = means.size
            sds, (rows, columns) = values[..., first : first + d], np.tril_indices(d, -1)
            matrix = np.zeros((*sds.shape, d)) + np.eye(d)
            own = values[..., first + d : first + d + rows.size]
            matrix[..., rows, columns] = matrix[..., columns, rows] = own
            loadings = np.append(1, -means[1:]) * sds
            shared = np.einsum("...ij,...j->...i", matrix, loadings)
            out[..., first] = sd = np.sqrt(np.abs((shared * loadings).sum(axis=-1)))
            out[..., _with_intercept(first, d)] = (shared[..., 1:] / sd[..., None]).clip(-1, 1)
        return out

    def in_root(self, values: Floats, root: Floats) -> Floats:
        """A root of the covariance at zero, by the delta method."""
        if not self._terms:
            return root
        out = root.copy()
        change = self.at_zero(values + STEP * root) - self.at_zero(values - STEP * root)
        out[:, self.slots] = change[:, self.slots] / (2 * STEP)
        return out

    def limits(self, values: Floats, reach: Floats) -> Floats:
        """Wald intervals at `slots` on the log and Fisher's scales, from the plain ones' reach."""
        sds, rs = values[self.sds, None], (1 - 1e-15) * values[self.correlations, None]
        with np.errstate(over="ignore"):
            of_sds = sds * np.exp(reach[self.sds] / sds)
        return np.vstack([of_sds, np.tanh(np.arctanh(rs) + reach[self.correlations] / (1 - rs**2))])


def _with_intercept(first: int, d: int) -> np.ndarray:
    """The slots of the first column of a correlation matrix that is stored row by row."""
    row = np.arange(1, d)
    return first + d + row * (row - 1) // 2
