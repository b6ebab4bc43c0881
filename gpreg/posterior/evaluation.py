"""The chosen terms at some rows, under each component of a fit."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.expansion import Expansion
from gpreg._types import Floats, Integers, Mask, Matrix
from gpreg.design.arrays import Rows
from gpreg.posterior.components import Components
from gpreg.posterior.extrapolation import Piece, independent_pieces, residual_root
from gpreg.solvers.bases.base import Basis
from gpreg.solvers.process import distinct_rows
from gpreg.solvers.statistics import sparse_hstack
from gpreg.terms.base import Value

WORTH_ALL_SITES = 400  # rows
POINTS_AT_ONCE = 20_000  # whose covariances with a baseline are held
RARE, FEWEST_RARE = 0.03, 30  # the share of components that use a column, and such columns
CHUNK_ENTRIES = 2_000_000  # of the columns, written at once for joint draws


class _Outside(NamedTuple):
    """The rows beyond a basis, at which some share of its process is extrapolated."""

    basis: Basis
    span: slice
    rows: Integers
    x: Floats
    share: Floats

    def prior(self, values: Floats, among: Mask) -> Floats:
        """The covariance of those shares with some of them."""
        whole = self.basis.process.layout.compile().matrix(values, self.x, self.x[among])
        return whole * np.outer(self.share, self.share[among])


class _Columns(NamedTuple):
    matrix: Matrix
    coefficients: Floats  # in each component
    root: Floats  # how they vary within one


def _sums(matrix: Matrix, coefficients: Floats) -> Floats:
    """(components, rows), with each row's components together, as blocks of rows are read next.

    Most of a basis is there for a few rough components, so the others are spared its columns.
    """
    used = coefficients != 0
    rare = used.mean(axis=0) < RARE
    if not isinstance(matrix, np.ndarray) or rare.sum() < FEWEST_RARE:
        return np.asarray(matrix @ coefficients.T).T
    sums, rough = matrix[:, ~rare] @ coefficients[:, ~rare].T, used[:, rare].any(axis=1)
    sums[:, rough] += matrix[:, rare] @ coefficients[np.ix_(rough, rare)].T
    return sums.T


class Evaluation:
    """The rows are followed by those of the baseline, whose mean is subtracted from the others.

    The terms are those of one linear predictor: by default, all of the first.
    """

    def __init__(
        self, fit: Components, rows: Rows, terms: Collection[str] | None, baseline: Rows | None
    ) -> None:
        if terms is None and fit.problem.predictors > 1:
            terms = fit.problem.design.submodels[0].terms
        self.fit, self.size, self.terms = fit, len(rows), terms
        self.rows = rows if baseline is None else Rows.stack([rows, baseline])
        self._bases = list(self._wanted_bases())
        self.outside = [
            _Outside(basis, span, beyond, x[beyond], share[beyond])
            for basis, span, x, share in self._bases
            if (beyond := np.flatnonzero(share)).size
        ]
        self.others = fit.problem.eta.other_parts(fit.values, fit.slopes, self.rows, self._wanted)

        structure, self.site, self.query = fit.plan.structure, None, None
        self.held = (
            [each for each in structure.processes if self._wanted(each.term)] if structure else []
        )
        if structure and fit.sites and self.held:
            asked, drawn = self.rows, fit.sites.weights is None
            if self._at_sites(self.rows):
                self.site = structure.site[self.rows.source]
            if self.site is not None and drawn:
                self.others.append(Value(fit.sites.values[:, self.site]))
                return
            if drawn and baseline is not None and self._at_sites(baseline):
                asked, known = rows, fit.sites.values[:, structure.site[baseline.source]]
                self.others.append(Value(np.pad(known, ((0, 0), (self.size, 0)))))
            labels = [process.label for process in self.held]
            self.tie, first = distinct_rows(*(each.inputs(asked) for each in self.held))
            self.query = structure.query(asked.take(first), labels, fit.plan.nugget)

    def _wanted(self, label: str) -> bool:
        return self.terms is None or label in self.terms

    def _at_sites(self, rows: Rows) -> bool:
        """Whether the whole structure is wanted at training rows, with the inputs that they had."""
        problem, source, structure = self.fit.problem, rows.source, self.fit.plan.structure
        if not structure or len(self.held) < len(structure.processes):
            return False
        if source is None or not isinstance(problem.used, slice) or problem.missing[source].any():
            return False
        return all(np.array_equal(each.x[source], each.inputs(rows)) for each in self.held)

    def _at_rows(self, distinct: Floats) -> Floats:
        """From the query's distinct inputs. It has nothing to add to a baseline that was drawn."""
        out = np.zeros((*distinct.shape[:-1], len(self.rows)))
        out[..., : self.tie.size] = distinct.take(self.tie, axis=-1)
        return out

    @cached_property
    def _chunks(self) -> list[slice]:
        plan = self.fit.plan
        step = CHUNK_ENTRIES // ((plan.row_entries if plan.is_sparse else plan.width) + 1) + 1
        return [slice(start, start + step) for start in range(0, max(len(self.rows), 1), step)]

    def _wanted_bases(self) -> Iterator[tuple[Basis, slice, Floats, Floats]]:
        """With their inputs, and the share of the process that is extrapolated at each."""
        fit = self.fit
        for basis, span in zip(fit.plan.bases, fit.plan.spans, strict=True):
            if self._wanted(basis.process.term):
                x = basis.process.inputs(self.rows)
                shares = [fit.beyond(basis, x[chunk]) for chunk in self._chunks]
                yield basis, span, x, np.concatenate(shares)

    def _parts(self, chunk: slice) -> Iterator[tuple[Matrix, Floats, Floats]]:
        fit, spread = self.fit, self.fit.spread
        moves = spread.parameters if spread else fit.values[:0]
        rows = self.rows.take(chunk)
        yield from fit.problem.eta.linear_parts(fit.values, moves, rows, self._wanted)
        for basis, span, inputs, share in self._bases:
            x = np.asfortranarray(inputs[chunk])
            moves_basis = (spread.basis if spread else fit.basis[:0])[:, span]
            if fit.plan.is_sparse:
                columns = basis.sparse_columns(x)
                used = np.unique(columns.nonzero()[1])
            else:
                columns = basis.columns(x)
                used = np.flatnonzero(fit.basis[:, span].any(axis=0) | moves_basis.any(axis=0))
            columns = columns[:, used]
            if share[chunk].any():
                columns = columns * (1 - share[chunk, None])
            yield columns, fit.basis[:, span][:, used], moves_basis[:, used]

    def _columns_at(self, chunk: slice) -> _Columns:
        columns, coefficients, roots = zip(*self._parts(chunk), strict=True)
        matrix = (sparse_hstack if self.fit.plan.is_sparse else np.hstack)(columns)
        return _Columns(matrix, np.hstack(coefficients), np.hstack(roots))

    @cached_property
    def _columns(self) -> _Columns:
        return self._columns_at(slice(None))

    @property
    def linear_in_coefficients(self) -> bool:
        """Whether a component's coefficients settle η, apart from extrapolation."""
        return not (self.query or self.fit.spread)

    def contrast(self, matrix: Floats) -> Floats:
        """The rows' columns, less the mean of the baseline's."""
        if matrix.shape[-1] == self.size:
            return matrix
        return matrix[..., : self.size] - matrix[..., self.size :].mean(axis=-1, keepdims=True)

    def known(self) -> Floats:
        """All but the extrapolations and what the structure has to condition on."""
        means = self.contrast(_sums(self._columns.matrix, self._columns.coefficients))
        for part in self.others:
            means += self.contrast(part.at(slice(None)))
        return means

    def mean_known(self) -> Floats:
        parts = (part.mean() for part in self.others)
        matrix, coefficients, _ = self._columns
        return self.contrast(sum(parts, matrix @ coefficients.mean(axis=0)))

    def mean_structure(self) -> Floats:
        """What `mean_known` leaves out of the structure."""
        fit = self.fit
        assert fit.sites
        if self.site is not None and self._worth_all_sites:
            return fit.site_mean[self.site]
        total = sum(
            self._ask(run.start, fit.sites.values[run].sum(axis=0, keepdims=True), False)[0]
            for run in fit.runs
        )
        return self.contrast(self._at_rows(np.ravel(total)) / len(fit.values))

    def _ask(self, k: int, observed: Floats, variance: bool) -> tuple[Floats, Floats | None]:
        """The structure's conditional means and variance at the rows' distinct inputs."""
        fit = self.fit
        assert self.query and fit.sites
        if fit.sites.inputs is not None:
            self.query.move_sites(fit.sites.inputs[k])
        return self.query.condition(fit.values[k], fit.site_noise(k), observed, variance)

    def extrapolations(self) -> Iterator[tuple[Integers, Floats, Floats]]:
        """For each basis, the rows beyond it and every component's mean and variance there."""
        fit = self.fit
        for basis, span, rows, x, share in self.outside:
            precisions = fit.precisions(basis.process.predictor)
            mean, variance = basis.extrapolate(
                fit.plan.tolerance, fit.values, precisions, fit.basis[:, span], x
            )
            yield rows, mean * share, variance * share**2

    def moments(self, variance: bool) -> tuple[Floats, Floats | None]:
        """(components, rows) each. The variances are None if zero or not wanted."""
        fit, means = self.fit, self.known()
        if self.linear_in_coefficients and not self.outside:
            return means, None
        if self.site is not None and self._worth_all_sites:
            at_sites, left = fit.site_moments
            means += at_sites.take(self.site, axis=1)
            return means, left.take(self.site, axis=1) if variance else None
        variances = np.zeros_like(means)
        for rows, mean, spread in self.extrapolations():
            cut = np.searchsorted(rows, self.size)  # the rest are the baseline's
            means[:, rows[:cut]] += mean[:, :cut]
            variances[:, rows[:cut]] += spread[:, :cut]
            if cut < rows.size:
                means -= mean[:, cut:].sum(axis=1, keepdims=True) / (len(self.rows) - self.size)
        if any(each.rows[-1] >= self.size for each in self.outside):
            variances += [self._baseline_beyond(k) for k in range(len(means))]
        for run in () if self.linear_in_coefficients else fit.runs:
            mean, loadings, own = self._conditional(np.r_[run], variance)
            means[run] += self.contrast(mean)
            if variance:
                variances[run] += own + np.square(self.contrast(loadings)).sum(axis=0)
        return means, np.maximum(variances, 0) if variance else None

    def _baseline_beyond(self, k: int) -> Floats:
        """What extrapolating the baseline's mean b adds to var(f − b): var b − 2 cov(f, b)."""
        with_mean = np.zeros(len(self.rows))
        for (_, _, explained, rows), outside in zip(self._beyond(k), self.outside, strict=True):
            base = rows >= self.size
            prior = outside.prior(self.fit.values[k], base)
            with_mean[rows] += (prior - explained @ explained[base].T).sum(axis=1)
        with_mean /= len(self.rows) - self.size
        return with_mean[self.size :].mean() - 2 * with_mean[: self.size]

    @property
    def _worth_all_sites(self) -> bool:
        """For training rows: whether to condition at every site, once for all chunks and calls."""
        fit = self.fit
        plain = not (fit.spread or self.outside or len(self.rows) > self.size)
        fixed = fit.sites is not None and fit.sites.inputs is None
        return plain and fixed and fit.plan.has_exact_structure and self.size >= WORTH_ALL_SITES

    def loadings(self) -> Floats:
        """For an optimised fit: how η varies with each row of the coefficients' root."""
        return self.contrast(self._conditional(np.zeros(1, np.intp), variance=True)[1])

    def _conditional(self, run: Integers, variance: bool) -> tuple[Floats, Floats, Floats | float]:
        """For components of one run: the structure's mean in each, how η varies with the
        coefficients, and the variance left."""
        fit, count, k = self.fit, len(self.rows), run[0]
        loadings = self._columns.root @ self._columns.matrix.T if variance else np.zeros((0, count))
        if fit.spread and variance:
            for expansion, used, explained, rows in self._beyond(k):
                loadings[:, rows] += expansion.whiten(fit.spread.basis[:, used]) @ explained.T
        if not (self.query and fit.sites):
            return np.zeros((run.size, count)), loadings, 0.0
        observed = [fit.sites.values[run]]
        if variance and fit.sites.root is not None:
            observed.append(fit.sites.root)
        if centred := variance and self.tie.size > self.size:
            # cov(f(x), the baseline's mean) is the prior's, less what the sites explain of it.
            at_sites, at_rows = self._covariance_with_baseline(k)
            observed.append(at_sites[None])
        means, own = self._ask(k, np.vstack(observed), variance)
        means, own = self._at_rows(means), None if own is None else own[self.tie]
        loadings += means[run.size : run.size + len(loadings)]
        if own is not None and centred:
            shared = at_rows - means[-1]
            own = (own + shared[self.size :].mean() - 2 * shared)[: self.size]
        return means[: run.size], loadings, 0.0 if own is None else own

    def _covariance_with_baseline(self, k: int) -> tuple[Floats, Floats]:
        """The prior covariance of the baseline's mean with the sites, and with the rows."""
        fit, structure = self.fit, self.fit.plan.structure
        assert structure and fit.sites
        sites = structure.inputs
        if fit.sites.inputs is not None:
            sites = sites.copy()
            sites[structure.site[structure.moving]] = fit.sites.inputs[k]
        at_sites, at_rows = np.zeros(len(sites)), np.zeros(len(self.rows))
        for kernel, span, x, baseline in self._held_kernels:
            for points, total in ((sites[:, span], at_sites), (x, at_rows)):
                for start in range(0, len(points), POINTS_AT_ONCE):
                    part = slice(start, start + POINTS_AT_ONCE)
                    total[part] += kernel.matrix(fit.values[k], points[part], baseline).mean(axis=1)
        return at_sites, at_rows

    @cached_property
    def _held_kernels(self) -> list[tuple[Kernel, slice, Floats, Floats]]:
        """Each with its columns of the sites' inputs, and the rows' and the baseline's inputs."""
        structure = self.fit.plan.structure
        assert structure
        spans = dict(zip(structure.processes, structure.spans, strict=True))
        inputs = [(each, each.inputs(self.rows)) for each in self.held]
        return [
            (each.layout.compile(), spans[each], x, np.asfortranarray(x[self.size :]))
            for each, x in inputs
        ]

    def _beyond(self, k: int) -> Iterator[tuple[Expansion, Integers, Floats, Integers]]:
        """For each basis that rows lie beyond: its columns in use, and cov(f there, u)."""
        fit = self.fit
        for own, expansion in zip(self.outside, self._expansions, strict=True):
            precision = fit.precisions(own.basis.process.predictor)[k]
            used = own.span.start + expansion.prepare(fit.values[k], precision)
            explained = own.basis.white_covariance(expansion, fit.values[k], own.x)
            yield expansion, used, explained * own.share[:, None], own.rows

    @cached_property
    def _expansions(self) -> list[Expansion]:
        return [each.basis.compile(self.fit.plan.tolerance) for each in self.outside]

    @property
    def is_settled(self) -> bool:
        """Whether a draw of the coefficients leaves nothing more to draw."""
        return not (self.query or self.outside)

    def draws(self, components: Integers, noise: Floats, rng: np.random.Generator) -> Floats:
        """A joint draw under each of these components, which are in order. Each has a row of
        `noise` for the coefficients' spread."""
        fit, out = self.fit, np.empty((components.size, len(self.rows)))
        for chunk in self._chunks:
            matrix, coefficients, root = self._columns_at(chunk)
            out[:, chunk] = (coefficients[components] + noise @ root) @ matrix.T
        for part in self.others:
            out += part.at(components)
        for run in () if self.is_settled else fit.runs:
            own = slice(*np.searchsorted(components, [run.start, run.stop]))
            if own.start < own.stop:
                self._add_extrapolations(out[own], components[own], noise[own], rng)
                if self.query:
                    drawn = self._structure_draws(components[own], noise[own], rng)
                    out[own] += self._at_rows(drawn)
        return self.contrast(out)

    def _structure_draws(self, run: Integers, noise: Floats, rng: np.random.Generator) -> Floats:
        """At the rows' distinct inputs. `noise` is what moved the coefficients in each draw."""
        fit, k, (distinct, place) = self.fit, run[0], np.unique(run, return_inverse=True)
        assert self.query and fit.sites
        root = [] if fit.sites.root is None else [fit.sites.root]
        means = self._ask(k, np.vstack([fit.sites.values[distinct], *root]), False)[0]
        draws = self.query.deviations(fit.values[k], fit.site_noise(k), run.size, rng)
        draws += means[place]
        if root:
            draws += noise @ means[distinct.size :]
        return draws

    def _add_extrapolations(
        self, out: Floats, run: Integers, noise: Floats, rng: np.random.Generator
    ) -> None:
        fit, values = self.fit, self.fit.values[run[0]]
        for (basis, span, rows, _, share), expansion, (pieces, kernel) in zip(
            self.outside, self._expansions, self._independent, strict=True
        ):
            precision = fit.precisions(basis.process.predictor)[run[0]]
            used = span.start + expansion.prepare(values, precision)
            coefficients = fit.basis[np.ix_(run, used)]
            if fit.spread:
                coefficients += noise @ fit.spread.basis[:, used]
            white = expansion.whiten(coefficients)
            for piece in pieces:
                explained = basis.white_covariance(expansion, values, piece.x)
                root = residual_root(kernel, values, piece.x, explained)
                draws = white @ explained.T + rng.standard_normal((run.size, len(root))) @ root
                out[:, rows[piece.rows]] += draws[:, piece.tie] * share[piece.rows]

    @cached_property
    def _independent(self) -> list[tuple[list[Piece], Kernel]]:
        layouts = [(each.basis.process.layout, each.x) for each in self.outside]
        return [(independent_pieces(x, own.grouped), own.compile()) for own, x in layouts]
