"""Rows of which a few have missing values, so that only those change in Φ or in weight.

The complete rows are summarised once. Within a site they act as one row, at their mean and with
their total weight. So a summary of all the rows takes a pass over just those means and the
incomplete rows, to which the stored cross-products are added.
"""

cimport cython

import numpy as np

from gpreg._cython.solvers.observations cimport Observations


@cython.final
cdef class IncompleteObservations(Observations):
    cdef Observations few  # the incomplete rows, and then the sites' means of the others
    cdef double[::1, :] few_columns
    cdef const Py_ssize_t[::1] incomplete, complete
    cdef const double[::1] complete_response  # for which the summary was made
    cdef const double[::1, :] complete_gram

    def __init__(self, basis, site, int sites, known):
        """`known` is a `CompleteRows`. The weights of those rows must stay as they were in it."""
        super().__init__(basis, site, sites)
        self.incomplete, self.complete = known.others, known.rows
        self.complete_response, self.complete_gram = known.response, known.summary.gram
        means, count = known.summary.means, len(known.others)
        columns = np.zeros((count + len(means), self.capacity), order="F")
        columns[count:] = means[:, :self.capacity]
        few_sites = site[np.append(known.others, known.representatives)] if sites else site
        self.few, self.few_columns = Observations(columns, few_sites, sites), columns
        self.few.observe(np.r_[np.ones(count), known.totals], np.pad(means[:, -1], (count, 0)))

    cdef void cross_products(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil:
        cdef Py_ssize_t i, j, ld = m + 1, count = self.incomplete.shape[0]
        cdef const Py_ssize_t* rows = &self.incomplete[0]
        cdef const double* column
        cdef double* copy
        for j in range(ld):
            column = self.column(columns[j])
            copy = &self.few_columns[0, columns[j]] if j < m else &self.few.response[0]
            for i in range(count):
                copy[i] = column[rows[i]]
        for i in range(count):
            self.few.weights[i] = self.weights[rows[i]]
        self.few.weigh()
        self.few.cross_products(columns, m, means, gram)
        for j in range(ld):
            column = &self.complete_gram[0, columns[j]]
            for i in range(j, ld):
                gram[i + j * ld] += column[columns[i]]
        if self.response_has_moved():
            self.response_products(columns, m, means, gram)

    cdef bint response_has_moved(self) noexcept nogil:
        """In the complete rows, as it does with an offset or a surrogate that follows θ."""
        cdef Py_ssize_t i
        for i in range(self.complete.shape[0]):
            if self.response[self.complete[i]] != self.complete_response[i]:
                return True
        return False
