"""Products of a sparse matrix M, by rows, that are wanted only at a few places.

A symmetric matrix in panels keeps entry (i, j), for j ≤ i < ends[j], at bases[j] + i.
"""

from libc.math cimport NAN

import numpy as np

from gpreg._cython.math.linalg cimport dot


def subtract_gram(matrix, const Py_ssize_t[::1] bases, double[::1] panels):
    """panels −= M'M, which must lie within them. Each row's columns are in order."""
    cdef const int[::1] starts = matrix.indptr, columns = matrix.indices
    cdef const double[::1] entries = matrix.data
    cdef Py_ssize_t row, a, b, base
    cdef double entry
    with nogil:
        for row in range(starts.shape[0] - 1):
            for a in range(starts[row], starts[row + 1]):
                base, entry = bases[columns[a]], entries[a]
                for b in range(a, starts[row + 1]):
                    panels[base + columns[b]] -= entry * entries[b]


def times_panels(
    matrix, const Py_ssize_t[::1] bases, const Py_ssize_t[::1] ends, const double[::1] panels,
    const int[::1] rows, const int[::1] places,
):
    """(M × panels)[rows, places]; NaN where that needs an entry beyond the panels."""
    cdef const int[::1] starts = matrix.indptr, columns = matrix.indices
    cdef const double[::1] entries = matrix.data
    cdef double[::1] out = np.empty(rows.shape[0])
    cdef Py_ssize_t k, a
    cdef int i, j
    cdef double total
    with nogil:
        for k in range(rows.shape[0]):
            total = 0
            for a in range(starts[rows[k]], starts[rows[k] + 1]):
                i, j = max(columns[a], places[k]), min(columns[a], places[k])
                total += entries[a] * panels[bases[j] + i] if i < ends[j] else NAN
            out[k] = total
    return np.asarray(out)


def row_products(
    const double[:, ::1] left, const double[:, ::1] right, const int[::1] rows,
    const int[::1] places,
):
    """(left right')[rows, places]"""
    cdef double[::1] out = np.empty(rows.shape[0])
    cdef Py_ssize_t k
    with nogil:
        for k in range(rows.shape[0]):
            out[k] = dot(left.shape[1], &left[rows[k], 0], &right[places[k], 0])
    return np.asarray(out)
