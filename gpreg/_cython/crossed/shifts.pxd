from gpreg._cython.crossed.levels cimport Levels, WorkingData
from gpreg._cython.mcmc.target cimport Target


# A move of some other part of η, which one term's effects make up for.
cdef class Shift:
    cdef Levels levels

    cdef void step(self, Target target, WorkingData data) noexcept nogil
