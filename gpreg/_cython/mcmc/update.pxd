from numpy.random cimport bitgen_t

from gpreg._cython.mcmc.target cimport Target


# One step of a sweep, which leaves the target's posterior invariant.
cdef class Update:
    cdef Target target
    cdef bitgen_t* rng
    cdef bint adapting  # whether it may tune itself, as it may during warm-up
    cdef bint given_eta  # whether it runs between the target's `hold_eta` and `release_eta`

    cdef int step(self) except -1 nogil

    # Keep the present draw, as this row of what `begin` made room for.
    cdef int record(self, Py_ssize_t row) except -1 nogil
