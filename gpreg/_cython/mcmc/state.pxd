from gpreg._cython.solvers.dense cimport Dense
from gpreg._cython.solvers.solver cimport Solver


# All that depends on one θ. The solver observes its `response`, which leaves out `offset`.
cdef class State:
    cdef Solver solver
    cdef Dense dense  # the solver's covariance, once `require_dense` has checked it
    cdef double[::1] theta, values, offset, eta
    cdef double prior, likelihood  # log densities of θ, and of a latent chain's rows
    cdef double marginal  # the log density of θ under Gaussian observations
    cdef double excess  # what the true likelihood adds to that
