"""What a fit keeps of the linear predictor's posterior: the components of a mixture of Gaussians.

A component fixes the parameters. In an MCMC fit it also fixes the coefficients, and what is left
to vary is the structure, and the bases at rows that they do not contain. An optimised fit has one
component, in which the coefficients vary too.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from gpreg._cython.solvers.covariance import Covariance
from gpreg._types import Floats, Integers
from gpreg.design import Design
from gpreg.problem.problem import Problem
from gpreg.solvers.bases.base import Basis
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import stacked_columns, weighted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

GOLDEN = (5**0.5 - 1) / 2  # steps of this, modulo 1, spread components evenly over (0, 1)


@dataclass(frozen=True)
class SiteData:
    """What each component observes of the structure."""

    values: Floats  # (components, sites)
    weights: Floats | None  # None if exactly
    root: Floats | None = None  # how the values vary with the coefficients: (r, sites)
    inputs: Floats | None = None  # of the sites that move: (components, sites, inputs)

    @classmethod
    def observed(
        cls,
        problem: Problem,
        plan: Plan,
        weights: Floats,
        responses: Floats,
        coefficients: Floats,
        root: Floats | None = None,
    ) -> SiteData:
        """The sites' means of response − Φ × coefficients, for each row of those two."""
        totals = plan.site_sums(weights)

        def means(vectors: Floats) -> Floats:
            sums = [plan.site_sums(weighted(weights, vector)) for vector in vectors]
            return np.reshape(sums, (-1, totals.size)) / totals

        if problem.summarises(plan):
            basis = plan.stream(weights, problem.centred).means[:, :-1].T
        else:
            basis = means(stacked_columns(plan.matrix, plan.owners, plan.predictors).T)
        values = means(responses) - coefficients @ basis
        return cls(values, totals, None if root is None else -root @ basis)

    def take(self, components: Integers | slice) -> SiteData:
        inputs = None if self.inputs is None else self.inputs[components]
        return replace(self, values=self.values[components], inputs=inputs)


@dataclass(frozen=True)
class Spread:
    """The coefficients of an optimised fit vary as white noise times these roots."""

    parameters: Floats  # (r, parameters)
    basis: Floats  # (r, basis columns)


@dataclass(frozen=True, eq=False)
class Unknowns(ABC):
    """The posterior of things that an update draws for the rows, and that are not parameters."""

    rhat: float  # for the worst of them

    @abstractmethod
    def problems(self) -> list[str]:
        """How the chains disagree about them, if they do."""

    @abstractmethod
    def typical(self, problem: Problem) -> Problem:
        """With their likeliest values in the problem's rows, of which the fit's come first."""

    @abstractmethod
    def table(self, design: Design, edf: Mapping[str, float]) -> list[list[str]]:
        """For a summary: the headers, and then the rows."""


@dataclass(frozen=True, eq=False)
class Components:
    problem: Problem
    plan: Plan
    values: Floats  # (components, parameters), in the data's units
    basis: Floats  # (components, basis columns)
    weights: Floats  # of the rows, as the solver saw them
    scales: Floats  # each component's factor on the weights
    sites: SiteData | None
    spread: Spread | None = None
    slopes: csr_array | None = None  # that a term's own update drew: (components, columns)

    @cached_property
    def runs(self) -> list[slice]:
        """Neighbouring components that differ only in coefficients and in the sites' values."""
        kinds = self.problem.kinds
        table = np.column_stack([self.values[:, kinds != "coefficient"], self.scales])
        moved = self.sites is not None and self.sites.inputs is not None
        starts = np.flatnonzero((table[1:] != table[:-1]).any(axis=1) | moved) + 1
        return [slice(*ends) for ends in pairwise([0, *starts.tolist(), len(table)])]

    @cached_property
    def site_moments(self) -> tuple[Floats, Floats]:
        """The structure's mean and variance at its own sites: (components, sites) each."""
        assert self.sites
        means, variances = np.empty((2, *self.sites.values.shape))
        for run, noise, covariance in self._conditioned_sites():
            observed = self.sites.values[run]
            means[run] = observed - noise * covariance.solved(observed.T).T
            variances[run] = noise - noise**2 * covariance.invert()
        return means, np.maximum(variances, 0, out=variances)

    @cached_property
    def site_mean(self) -> Floats:
        """Those means, averaged over the components."""
        assert self.sites
        total = self.sites.values.sum(axis=0)
        for run, noise, covariance in self._conditioned_sites():
            total -= noise * covariance.solved(self.sites.values[run].sum(axis=0)[:, None])[:, 0]
        return total / len(self.values)

    def _conditioned_sites(self) -> Iterator[tuple[slice, Floats, Covariance]]:
        """For each run, the sites' noise variances N, and a factor of K + N."""
        assert self.plan.structure
        covariance = self.plan.structure.compile(self.plan.nugget)
        for run in self.runs:
            noise = self.site_noise(run.start)
            covariance.condition(self.values[run.start], 1 / noise)
            yield run, noise, covariance

    def evenly(self, size: int) -> Integers:
        """So many components, evenly spaced."""
        return np.arange(size) * len(self.values) // size

    def take(self, components: Integers | slice) -> Self:
        sites = self.sites.take(components) if self.sites else None
        return replace(
            self,
            values=self.values[components],
            basis=self.basis[components],
            scales=self.scales[components],
            sites=sites,
            slopes=None if self.slopes is None else self.slopes[components],
        )

    def precisions(self, predictor: int = 0) -> Floats:
        """The total over the rows, which decided each component's bases for a linear predictor."""
        return self.scales * self._total_weights[predictor]

    @cached_property
    def _total_weights(self) -> Floats:
        return self.weights.reshape(-1, len(self.problem.rows)).sum(axis=1)

    def beyond(self, basis: Basis, x: Floats) -> Floats:
        """The share of its process that must be extrapolated at each point."""
        precisions = self.precisions(basis.process.predictor)
        return basis.beyond(x, self.plan.tolerance, self.values, precisions)

    def site_noise(self, component: int) -> Floats:
        assert self.sites
        if self.sites.weights is None:
            return np.zeros(self.plan.site_count)
        return 1 / (self.scales[component] * self.sites.weights)
