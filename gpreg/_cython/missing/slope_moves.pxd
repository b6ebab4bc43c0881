from numpy.random cimport bitgen_t

from gpreg._cython.missing.covariates cimport Column, Link
from gpreg._cython.missing.regressions cimport Regression


# Moves a column's own regression and its selection model, with the missing values summed out.
cdef class SlopeMoves:
    cdef Column column
    cdef Link link  # into the selection model
    cdef Regression own, selection
    cdef int units, width
    cdef const double[::1, :] root
    cdef double[::1] theta, gradient, momentum  # the own regression's entries come first
    cdef double[::1] means, sharpness  # for each unit, at the start of a move
    # For each candidate: its standardised error then, and what it adds to the selection design.
    cdef double[:, ::1] origins, changes
    cdef double[:, ::1] rest, terms, errors, chances
    cdef long proposed, accepted

    # Given all the units' candidates and their log weights, the response's part included, move
    # the parameters and bring the weights up to date.
    cdef void move(self, bitgen_t* rng, const double* values, double* weights) noexcept nogil

    cdef void weigh(self) noexcept nogil
    cdef double evaluate(self) noexcept nogil
