from numpy.random cimport bitgen_t

from gpreg._cython.likelihoods.likelihood cimport Likelihood


# A standard normal draw within (a, b).
cdef double truncated_normal(bitgen_t* rng, double a, double b) noexcept nogil


# Latent data, given which a binary or ordinal response is a Gaussian observation of η.
cdef class Augmentation:
    cdef Likelihood likelihood
    cdef const int[::1] codes, frequencies
    cdef int levels
    cdef bint logit, ordinal

    # `values` points at the family's parameters. The precisions are written only for the logit;
    # for the probit they are the frequencies.
    cdef void draw(
        self, bitgen_t* rng, const double* values, const double* eta, double* response,
        double* precisions,
    ) noexcept nogil
