"""The posterior of σ in a linear model, from a system that has been made diagonal once."""

cimport cython
from libc.math cimport isfinite, log

from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target


@cython.final
cdef class RegressionTarget(Target):
    """Its solvers have no columns, and only carry the scale. `Regression` defines the rest."""

    cdef const double[::1] of_data, of_prior, from_data, from_prior
    cdef double squares

    def __init__(self, regression, *arguments):
        super().__init__(*arguments)
        self.of_data, self.of_prior = regression.precisions
        self.from_data, self.from_prior = regression.pulls
        self.squares = regression.squares

    cdef bint condition(self, void* state) noexcept nogil:
        cdef int j
        cdef double sigma = (<State> state).values[self.family_slot]
        cdef double precision, pull, scale = 1 / (sigma * sigma), deviance = scale * self.squares
        for j in range(self.of_data.shape[0]):
            precision = scale * self.of_data[j] + self.of_prior[j]
            pull = scale * self.from_data[j] + self.from_prior[j]
            deviance += log(precision) - pull * pull / precision
        (<State> state).solver.scale = scale
        (<State> state).marginal = (
            (<State> state).prior - deviance / 2 - self.observed.shape[0] * log(sigma)
        )
        return isfinite(deviance)
