# The shrinking bracket of a slice step (Neal 2003). The current point is at 0.

from libc.math cimport M_PI
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_uniform

cdef enum:
    MOST_SHRINKS = 100  # after which the step stays where it is

cdef struct Bracket:
    double lower
    double upper


cdef inline Bracket around(double width, bitgen_t* rng) noexcept nogil:
    cdef double upper = width * random_standard_uniform(rng)
    return Bracket(upper - width, upper)


cdef inline Bracket around_circle(bitgen_t* rng) noexcept nogil:
    return around(2 * M_PI, rng)


cdef inline double next_point(Bracket bracket, bitgen_t* rng) noexcept nogil:
    return bracket.lower + (bracket.upper - bracket.lower) * random_standard_uniform(rng)


cdef inline void shrink(Bracket* bracket, double rejected) noexcept nogil:
    if rejected < 0:
        bracket.lower = rejected
    else:
        bracket.upper = rejected
