from cpython.ref cimport PyObject

from gpreg._cython.kernels.panels cimport Panel, Points


# A covariance function. It reads its parameters from their slots in `values`, the model's
# parameter vector. An instance owns workspace, so each thread has its own.
cdef class Kernel:
    cdef readonly int inputs

    # Make room for sets of up to `count` points.
    cdef int reserve(self, int count) except -1

    # The lower triangle of K(x, x), its diagonal multiplied by 1 + nugget.
    cdef void gram(
        self, const double* values, Points x, double nugget, double* out, Py_ssize_t ld
    ) noexcept nogil

    # K(a, b), with a row for each point of a.
    cdef void cross(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil

    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil

    # gradient[slot] += Σᵢⱼ Gᵢⱼ ∂gramᵢⱼ/∂value, for the symmetric G whose lower triangle is
    # `weight`. A length-scale's slot gets the derivative in w = 1/ℓ², which is finite at w = 0.
    cdef void adjoint(
        self, const double* values, Points x, double nugget, const double* weight, Py_ssize_t ld,
        double* gradient,
    ) noexcept nogil

    # The length-scale of a squared exponential that varies about as fast along this input.
    cdef double shortest_scale(self, const double* values, int input) noexcept nogil

    # The lower triangle of ∂K(x, x)/∂value, for a length-scale (again in w) or a shape.
    cdef void derivative(
        self, const double* values, Points x, int slot, double* out, Py_ssize_t ld
    ) noexcept nogil

    # Private from here on. Summand s multiplies factors starts[s] to starts[s + 1] - 1.
    cdef list owned
    cdef PyObject** factors
    cdef int[::1] starts, sd_slots
    cdef int summands, capacity, slots_read
    cdef bint blas
    cdef double[::1] weights, run

    cdef void prepare(self, const double* values, Points a, Points b) noexcept nogil
    cdef double amplitude(self, const double* values, int summand) noexcept nogil
    cdef void evaluate(self, int summand, Panel panel, bint slopes) noexcept nogil
    cdef void multiply(self, int summand, int omit, Py_ssize_t size, double* run) noexcept nogil
    cdef void fill(
        self, const double* values, Points a, Points b, bint lower, double* out, Py_ssize_t ld
    ) noexcept nogil
