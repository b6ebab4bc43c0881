"""The posterior of the linear predictor at any rows, as a mixture of Gaussians.

A component fixes the parameters. In an MCMC fit it also fixes the coefficients, and what is left
to vary is the dense terms, and the expanded ones outside their boxes. An optimised fit has one
component, in which the coefficients vary too.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg.lapack import dpstrf

from gpreg._cython.kernels import Kernel
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.inference.problem import Problem
from gpreg.solvers.plan import Plan

EXACT = 1e300  # the precision of a site whose value is known


@dataclass(frozen=True)
class Mixture:
    mean: Floats  # (components, rows)
    variance: Floats | None
    values: Floats  # the family's parameters in each component


@dataclass(frozen=True)
class SiteData:
    """What each component observes of the dense terms' sum."""

    values: Floats  # (components, sites)
    weights: Floats | None  # None if exactly
    root: Floats | None = None  # how the values vary with the coefficients: (r, sites)
    inputs: Floats | None = None  # of the sites that move: (components, sites, inputs)

    @classmethod
    def observed(
        cls,
        plan: Plan,
        weights: Floats,
        responses: Floats,
        coefficients: Floats,
        root: Floats | None = None,
    ) -> SiteData:
        """The sites' means of response − Φ × coefficients, for each row of those two."""
        totals = np.asarray(np.bincount(plan.site, weights), float)

        def means(vectors: Floats) -> Floats:
            sums = [np.bincount(plan.site, weights * vector) for vector in vectors]
            return np.reshape(sums, (-1, totals.size)) / totals

        basis = means(plan.matrix.T)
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


@dataclass
class _Gaussian:
    """mean + loadings' u + g, for white u and a process g with covariance K − explained' explained.

    `kernels` lists the parts of K with their inputs. The rows after the first `size` are the
    baseline, which `contrast` turns into a shift of the others.
    """

    mean: Floats
    loadings: Floats
    explained: list[Floats] = field(default_factory=list)
    kernels: list[tuple[Kernel, Floats, np.ndarray]] = field(default_factory=list)

    def variance(self, values: Floats, size: int) -> Floats:
        total = np.square(_contrast(self.loadings, size)).sum(axis=0)
        for explained in self.explained:
            shifted = _contrast(explained, size)
            total -= np.einsum("ij,ij->j", shifted, shifted)
        for kernel, x, present in self.kernels:
            total += (kernel.variance(values, x) * present)[:size]
            if present[size:].any():
                shared = kernel.matrix(values, x, x[size:]).mean(axis=1)
                total += shared[size:].mean() - 2 * shared[:size]
        return np.maximum(total, 0)

    def draws(self, values: Floats, size: int, count: int, rng: np.random.Generator) -> Floats:
        out = self.mean + rng.standard_normal((count, len(self.loadings))) @ self.loadings
        if self.kernels:
            covariance = sum(
                kernel.matrix(values, x) * np.outer(present, present)
                for kernel, x, present in self.kernels
            ) - sum(explained.T @ explained for explained in self.explained)
            out += gaussian_draws(np.asarray(covariance), count, rng)
        return _contrast(out, size)


def gaussian_draws(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
    """By a pivoted Cholesky factor, so the covariance may be singular."""
    root, order, rank, _ = dpstrf(covariance, lower=1)
    out = np.empty((count, len(covariance)))
    out[:, order - 1] = rng.standard_normal((count, rank)) @ np.tril(root[:, :rank]).T
    return out


def _contrast(matrix: Floats, size: int) -> Floats:
    """The first `size` columns, less the mean of any others."""
    if matrix.shape[-1] == size:
        return matrix
    return matrix[..., :size] - matrix[..., size:].mean(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Predictor:
    problem: Problem
    plan: Plan
    values: Floats  # (components, parameters), in the data's units
    basis: Floats  # (components, basis columns)
    weights: Floats  # of the rows, as the solver saw them
    scales: Floats  # each component's factor on the weights
    sites: SiteData | None
    spread: Spread | None = None

    def mixture(
        self, rows: Rows, terms: Collection[str] | None, baseline: Rows | None, variance: bool
    ) -> Mixture:
        query = _Query(self, rows, terms, baseline)
        own = self.values[:, self.problem.family_slots]
        if query.dense or self.spread:
            means, variances = np.zeros((2, len(self.values), len(rows)))
            for k, gaussian in query.gaussians(np.arange(len(self.values)), variance):
                means[k] = _contrast(gaussian.mean, len(rows))
                if variance:
                    variances[k] = gaussian.variance(self.values[k], len(rows))
            return Mixture(means, variances if variance else None, own)
        means = query.means(slice(None))
        extra = query.extrapolate(means)
        return Mixture(means, extra if variance else None, own)

    def mean(self, rows: Rows, terms: Collection[str] | None) -> Floats:
        query = _Query(self, rows, terms, None)
        if query.dense or self.spread:
            return self.mixture(rows, terms, None, variance=False).mean.mean(axis=0)
        mean = query.matrix @ query.coefficients.mean(axis=0)
        if query.nonlinear is not None:
            mean += query.nonlinear.mean(axis=0)
        for outside, added, _ in query.extrapolations():
            mean[outside] += added.mean(axis=0)
        return mean

    def draws(
        self,
        rows: Rows,
        rng: np.random.Generator,
        size: int,
        terms: Collection[str] | None,
        baseline: Rows | None,
    ) -> tuple[Floats, Floats]:
        query = _Query(self, rows, terms, baseline)
        chosen = self.evenly(size)
        own = self.values[chosen, self.problem.family_slots]
        if not (query.dense or self.spread or query.outside):
            return query.means(chosen), own
        out = np.empty((size, len(rows)))
        components, starts, counts = np.unique(chosen, return_index=True, return_counts=True)
        for (k, gaussian), start, count in zip(
            query.gaussians(components, True), starts, counts, strict=True
        ):
            out[start : start + count] = gaussian.draws(self.values[k], len(rows), count, rng)
        return out, own

    def evenly(self, size: int) -> Integers:
        """So many components, evenly spaced."""
        return np.arange(size) * len(self.values) // size

    def take(self, components: Integers | slice) -> Predictor:
        sites = self.sites.take(components) if self.sites else None
        return replace(
            self,
            values=self.values[components],
            basis=self.basis[components],
            scales=self.scales[components],
            sites=sites,
        )

    def precisions(self) -> Floats:
        """The total over the rows, which decided each component's basis."""
        return self.scales * self.weights.sum()


class _Query:
    """The chosen terms at the rows, followed by those of the baseline."""

    def __init__(
        self, fit: Predictor, rows: Rows, terms: Collection[str] | None, baseline: Rows | None
    ) -> None:
        self.fit, self.size = fit, len(rows)
        if baseline is not None:
            rows = Rows.stack([rows, baseline])
        plan, linear = fit.plan, rows.linear.shape[1]

        def wanted(label: str) -> bool:
            return terms is None or label in terms

        slots = [j for j in range(linear) if wanted(fit.problem.parameters[j].term)]
        columns = [rows.linear[:, slots], rows.offset[:, None] * wanted("offset")]
        coefficients = [fit.values[:, slots], np.ones((len(fit.values), 1))]
        roots = []
        if fit.spread:
            roots = [fit.spread.parameters[:, slots], np.zeros((len(fit.spread.parameters), 1))]
        self.nonlinear = None
        if labels := [term.label for term in fit.problem.design.nonlinear if wanted(term.label)]:
            self.nonlinear = fit.problem.nonlinear_values(fit.values, rows, labels)
        if labels and fit.spread:
            own = np.r_[fit.problem.nonlinear_slots]
            columns.append(fit.problem.nonlinear_slopes(fit.values[0], own, rows, labels).T)
            coefficients.append(np.zeros((1, own.size)))
            roots.append(fit.spread.parameters[:, own])
        if fit.spread and fit.problem.linear.moved_cutpoints:
            # The cutpoints vary with the linear terms' level, so that part of the spread cancels.
            columns.append(np.ones((len(rows), 1)))
            coefficients.append(np.zeros((len(fit.values), 1)))
            roots.append(-roots[0] @ fit.problem.linear.centres[slots, None])
        self.outside = []
        for basis, span in zip(plan.bases, plan.spans, strict=True):
            if not wanted(basis.process.label):
                continue
            x = basis.process.inputs(rows)
            columns.append(basis.columns(x))
            coefficients.append(fit.basis[:, span])
            if fit.spread:
                roots.append(fit.spread.basis[:, span])
            if (beyond := ~basis.contains(x)).any():
                self.outside.append((basis, span, x, beyond))
        self.matrix, self.coefficients = np.hstack(columns), np.hstack(coefficients)
        self.root = np.hstack(roots) if roots else np.zeros((0, self.matrix.shape[1]))
        if fit.sites and fit.sites.inputs is not None:
            plan = plan.with_own_sites()  # since each component moves some
        self.plan = plan
        self.dense = [
            (process.layout.compile(), sites, process.inputs(rows))
            for process, sites in zip(plan.dense, plan.site_inputs, strict=True)
            if wanted(process.label)
        ]

    def means(self, components: Integers | slice) -> Floats:
        """Of all but the dense terms and the extrapolations."""
        means = self.coefficients[components] @ _contrast(self.matrix.T, self.size)
        if self.nonlinear is not None:
            means += _contrast(self.nonlinear[components], self.size)
        return means

    def extrapolations(self) -> Iterator[tuple[Integers, Floats, Floats]]:
        """For each basis, the rows beyond its box and every component's mean and variance there."""
        fit = self.fit
        for basis, span, x, beyond in self.outside:
            mean, variance = basis.compile(fit.plan.tolerance).extrapolate(
                fit.values, fit.precisions(), fit.basis[:, span], np.asfortranarray(x[beyond])
            )
            yield np.flatnonzero(beyond), mean, variance

    def extrapolate(self, means: Floats) -> Floats | None:
        """Add the extrapolations to the means, and return their variances."""
        variances = np.zeros_like(means) if self.outside else None
        for outside, mean, variance in self.extrapolations():
            assert variances is not None
            means[:, outside] += mean
            variances[:, outside] += variance
        return variances

    def gaussians(self, components: Integers, spread: bool) -> Iterator[tuple[int, _Gaussian]]:
        """Without `spread`, only their means are right."""
        fit = self.fit
        factor = self.plan.compile_sites() if self.dense else None
        outside = [
            (basis.compile(fit.plan.tolerance), basis.process.layout.compile(), span, x, beyond)
            for basis, span, x, beyond in self.outside
        ]
        precisions, scales = fit.precisions(), fit.scales
        loadings = self.root @ self.matrix.T
        everywhere = np.ones(len(self.matrix), bool)
        for k in components:
            values = fit.values[k]
            gaussian = _Gaussian(self.matrix @ self.coefficients[k], loadings.copy())
            if self.nonlinear is not None:
                gaussian.mean += self.nonlinear[k]
            for expansion, kernel, span, x, beyond in outside:
                used = span.start + expansion.prepare(values, precisions[k])
                explained = expansion.white_covariance(values, x).T * beyond
                gaussian.mean += expansion.whiten(fit.basis[k, used][None])[0] @ explained
                if fit.spread:
                    gaussian.loadings += expansion.whiten(fit.spread.basis[:, used]) @ explained
                gaussian.explained.append(explained)
                gaussian.kernels.append((kernel, x, beyond))
            if factor and fit.sites:
                data = fit.sites
                if data.inputs is not None:
                    self.plan.site_matrix[-data.inputs.shape[1] :] = data.inputs[k]
                exact = np.full(factor.count, EXACT)
                factor.condition(
                    values, exact if data.weights is None else scales[k] * data.weights
                )
                cross = sum(kernel.matrix(values, x, sites).T for kernel, sites, x in self.dense)
                gaussian.mean += factor.solved(data.values[k, :, None])[:, 0] @ cross
                if spread:
                    if data.root is not None:
                        gaussian.loadings += factor.solved(data.root.T).T @ cross
                    gaussian.explained.append(factor.whitened(np.asarray(cross)))
                    gaussian.kernels += [(kernel, x, everywhere) for kernel, _, x in self.dense]
            yield k, gaussian
