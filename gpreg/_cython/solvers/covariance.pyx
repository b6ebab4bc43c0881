"""Conditional means and draws of the structured part, whatever its structure."""

from cpython.exc cimport PyErr_SetInterrupt
from libc.math cimport NAN, isfinite, sqrt
from libc.string cimport memcpy

import numpy as np

from gpreg._cython.math.linalg cimport axpy
from gpreg._cython.objects cimport not_implemented


cdef class Covariance:
    def __init__(self, int count, int prior_size):
        self.count, self.prior_size, self.noise_size = count, prior_size, prior_size + count
        self.noise_variance, self.work = np.empty((2, count))
        self.prior_work = np.empty(prior_size)

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        not_implemented(<void*> self, "factor")
        return False

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        not_implemented(<void*> self, "solve")

    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil:
        not_implemented(<void*> self, "add_gram")

    cdef void add_merged_gram(
        self, const int* columns, int count, double scale, double* work, double* out
    ) noexcept nogil:
        not_implemented(<void*> self, "add_merged_gram")

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        not_implemented(<void*> self, "colour")

    cdef void subtract_noise(self, double* x) noexcept nogil:
        """work = (K + D⁻¹)⁻¹ work, and then x −= D⁻¹ work."""
        cdef int j
        self.solve(&self.work[0], 1)
        for j in range(self.count):
            x[j] -= self.noise_variance[j] * self.work[j]

    cdef void smooth(self, double* x) noexcept nogil:
        memcpy(&self.work[0], x, self.count * sizeof(double))
        self.subtract_noise(x)

    cdef void draw(self, double* x, const double* noise) noexcept nogil:
        """Matheron's rule: f = f₀ + K (K + D⁻¹)⁻¹ (x − e − f₀), with f₀ and e from the prior."""
        cdef int j
        self.colour(b"N", noise, &self.work[0])
        for j in range(self.count):
            x[j] -= sqrt(self.noise_variance[j]) * noise[self.prior_size + j]
            self.work[j] = x[j] - self.work[j]
        self.subtract_noise(x)

    cdef void pull(self, double* x, double* noise) noexcept nogil:
        cdef int j
        for j in range(self.count):
            self.work[j] = self.noise_variance[j] * x[j]
        self.solve(&self.work[0], 1)
        axpy(self.count, -1, &self.work[0], x)
        if noise == NULL:
            return
        self.colour(b"T", &self.work[0], noise)
        for j in range(self.count):
            noise[self.prior_size + j] = -sqrt(self.noise_variance[j]) * x[j]

    cdef void to_prior(self, const double* noise, double* v) noexcept nogil:
        self.colour(b"T", &self.work[0], v)
        axpy(self.prior_size, 1, noise, v)

    cdef void from_prior(self, const double* v, double* noise) noexcept nogil:
        """Adding δ to f₀'s noise and −G δ to e adds exactly δ to v, at the least cost."""
        cdef int j
        cdef double* change = &self.prior_work[0]
        self.to_prior(noise, change)
        for j in range(self.prior_size):
            change[j] = v[j] - change[j]
            noise[j] += change[j]
        self.colour(b"N", change, &self.work[0])
        for j in range(self.count):
            noise[self.prior_size + j] -= self.work[j] / sqrt(self.noise_variance[j])

    def condition(self, const double[::1] values, const double[::1] precision):
        """Factor, and return log det (I + D K)."""
        cdef bint done = precision.shape[0] == self.count
        with nogil:
            done = done and self.factor(&values[0], &precision[0], False)
        if not done:
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        return self.log_determinant

    def solved(self, matrix):
        """P times a (sites, columns) matrix."""
        cdef double[::1, :] out = np.array(matrix, order="F")
        if out.shape[0] != self.count:
            raise ValueError("the matrix needs a row for each site")
        if out.shape[1]:
            with nogil:
                self.solve(&out[0, 0], out.shape[1])
        return np.asarray(out)

    def prior_draw(self, const double[::1] values, const double[::1] white):
        """G times white noise."""
        cdef double[::1] out = np.ones(self.count)
        if white.shape[0] != self.prior_size or not self.factor(&values[0], &out[0], True):
            raise np.linalg.LinAlgError("the prior covariance is not positive definite")
        self.colour(b"N", &white[0], &out[0])
        return np.asarray(out)

    def invert(self):
        """The diagonal of P."""
        raise NotImplementedError


cdef class NoSites(Covariance):
    """For a model whose terms all have bases: its vectors are empty."""

    def __init__(self):
        super().__init__(0, 0)

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        pass

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        pass


cdef class Delegated(Covariance):
    """For a structure whose work is a few large matrix products, which a Python object does.

    It serves a Gaussian response, which needs G but never G'. Matrices go to it transposed.
    """

    cdef readonly object delegate
    cdef object merged
    cdef int slots

    def __init__(self, delegate, int count, int prior_size, int slots):
        """The kernels read the first so many `slots` of the parameters."""
        super().__init__(count, prior_size)
        self.delegate, self.slots = delegate, slots

    def merge(self, merged):
        self.merged, self.is_merged = merged, True

    cdef ask(self, out, method, arguments):
        """No exception can pass through the solver. So Ctrl-C fails the step, and is sent again."""
        try:
            np.copyto(out, getattr(self.delegate, method)(*arguments))
        except KeyboardInterrupt:
            out.fill(NAN)
            PyErr_SetInterrupt()
        except BaseException:
            out.fill(NAN)
            raise

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef int j
        for j in range(self.count):
            self.noise_variance[j] = 1 / precision[j]
        with gil:
            arguments = view(values, 1, self.slots)[0], view(precision, 1, self.count)[0]
            self.ask(view(&self.log_determinant, 1, 1), "factor", arguments)
        return isfinite(self.log_determinant)

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        with gil:
            vectors = view(matrix, columns, self.count)
            self.ask(vectors, "solve", [vectors])

    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil:
        with gil:
            gram = view(out, columns, columns)
            self.ask(gram, "add_gram", [gram, scale, view(matrix, columns, self.count)])

    cdef void add_merged_gram(
        self, const int* columns, int count, double scale, double* work, double* out
    ) noexcept nogil:
        with gil:
            gram, chosen = view(out, count, count), np.asarray(<int[:count]> <int*> columns)
            self.ask(gram, "add_merged_gram", [gram, scale, self.merged, chosen])

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        if op != b"N":
            not_implemented(<void*> self, "colour")
        with gil:
            self.ask(view(out, 1, self.count), "colour", view(x, 1, self.prior_size))

    def invert(self):
        return self.delegate.invert()


cdef view(const double* data, Py_ssize_t rows, Py_ssize_t columns):
    return np.asarray(<double[:rows, :columns]> <double*> data)
