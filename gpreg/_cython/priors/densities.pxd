# The shapes that a log density can take. Several of SciPy's distributions share each one.
cdef enum Form:
    FLAT
    NORMAL
    STUDENT
    LAPLACE
    LOGISTIC
    GAMMA
    INVERSE_GAMMA
    LOG_NORMAL
    LOG_LOGISTIC
    RECIPROCAL
    BETA
    WEIBULL


# The density of x = loc + scale z, which is zero outside [lower, upper].
cdef struct Density:
    Form form
    double a, b  # shapes
    double loc, scale, lower, upper
    double constant  # what normalises the log density


# The compiled form of a `Distribution`. None is flat.
cdef Density compile_density(distribution) except *

# log p(x). `slope` receives its derivative.
cdef double log_density(const Density* density, double x, double* slope) noexcept nogil
