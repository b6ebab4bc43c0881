"""All that a solver needs of the rows, gathered a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpreg._cython.solvers.observations import Observations
from gpreg._types import Floats, Integers, Mask, Matrix


class Statistics(NamedTuple):
    """Of the columns [Φ, response]. Without sites, nothing is taken off before the products."""

    means: Floats  # weighted, within each site
    gram: Floats  # the weighted cross-products of what is left; the lower triangle counts


class CompleteRows(NamedTuple):
    """The summary of the rows that have no missing values, whose part of Φ never changes."""

    rows: Integers
    others: Integers
    response: Floats
    summary: Statistics  # over the sites that these rows are at
    representatives: Integers  # a row at each of those sites
    totals: Floats  # of the weights there

    @classmethod
    def of(
        cls, complete: Mask, columns: Floats, site: Integers, weights: Floats, response: Floats
    ) -> CompleteRows:
        """Every argument covers all the rows, but `site` is empty if there are no sites."""
        rows = np.flatnonzero(complete)
        site, weights, response = site[rows] if site.size else site, weights[rows], response[rows]
        _, first, local = np.unique(site, return_index=True, return_inverse=True)
        columns = np.take(columns.T, rows, axis=1).T
        summary = _of_dense(columns, local.astype(np.intc), first.size, weights, response)
        totals = np.asarray(np.bincount(local, weights[: local.size]), float)
        return cls(rows, np.flatnonzero(~complete), response, summary, rows[first], totals)


def sparse_hstack(parts: Sequence[Matrix]) -> Matrix:
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")


def sparse_rows(matrix: Floats) -> Matrix:
    """Of a column-major matrix, which SciPy would read far more slowly."""
    from scipy import sparse

    entries = matrix.ravel(order="F")
    places = np.flatnonzero(entries != 0)
    columns, rows = np.divmod(places, len(matrix))
    return sparse.csr_array((entries[places], (rows, columns)), matrix.shape)


def summarise(
    chunks: Iterable[tuple[slice, Matrix]],
    site: Integers,
    shape: tuple[int, int],
    weights: Floats,
    response: Floats,
) -> Statistics:
    """`shape` is that of the means. Chunks are joined as in Chan, Golub and LeVeque (1983)."""
    means, gram = np.zeros(shape, order="F"), np.zeros((shape[1], shape[1]), order="F")
    totals = np.zeros(shape[0])
    for rows, columns in chunks:
        present, local = np.unique(site[rows], return_inverse=True)
        of_chunk = _of_dense if isinstance(columns, np.ndarray) else _of_sparse
        part = of_chunk(columns, local.astype(np.intc), present.size, weights[rows], response[rows])
        if len(weights[rows]) == len(weights):  # the only chunk
            return Statistics(*map(np.asfortranarray, part))
        gram += part.gram
        if present.size:
            added, before = np.bincount(local, weights[rows]), totals[present]
            totals[present] += added
            gaps, shares = part.means - means[present], added / totals[present]
            means[present] += shares[:, None] * gaps
            gaps = gaps[before > 0] * np.sqrt(before * shares)[before > 0, None]
            gram += gaps.T @ gaps
    return Statistics(means, gram)


def _of_dense(
    columns: Matrix, site: Integers, sites: int, weights: Floats, response: Floats
) -> Statistics:
    rows = Observations(columns, site, sites)
    rows.observe(weights, response)
    return Statistics(*rows.summary())


def _of_sparse(
    columns: Matrix, site: Integers, sites: int, weights: Floats, response: Floats
) -> Statistics:
    from scipy import sparse

    whole = sparse_hstack([columns, response[:, None]])
    weighted = sparse.diags_array(weights) @ whole
    gram = (whole.T @ weighted).toarray()
    if not sites:
        return Statistics(np.zeros((0, len(gram))), gram)
    sums = sparse.csr_array((np.ones(site.size), (site, np.arange(site.size)))) @ weighted
    means = sparse.diags_array(1 / np.bincount(site, weights)) @ sums
    return Statistics(means.toarray(order="F"), gram - (sums.T @ means).toarray())
