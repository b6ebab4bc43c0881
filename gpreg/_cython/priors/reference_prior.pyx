"""The exact reference prior (Bishoyi 2017, section 2.3.1), for a Gaussian response with one GP.

With the linear columns projected out, the response has covariance sd² G, where G = H K H' + ηI
on r dimensions and ηI on the rest, and η = σ²/sd². If G = L L' and Wᵢ = L⁻¹ (∂ᵢ sd² G) L⁻ᵀ / sd²,
the Fisher information is Iᵢⱼ = ½ tr(Wᵢ Wⱼ). So √|I| is, up to a constant, the volume spanned by
the Wᵢ. They are nearly parallel on the ridge ℓ → ∞, η → 0, where orthogonalising them keeps twice
the digits that forming I would.
"""

from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memcpy, memset

from gpreg._cython.priors.joint_prior cimport JointPrior
from gpreg._cython.kernels.kernel cimport Kernel, Points
from gpreg._cython.math.linalg cimport axpy, cholesky, dot, gemm, mirror, syrk, trsm

import numpy as np


cdef struct Level:
    Points points
    const double* projection  # H, rank × points
    int rank
    double shortest_scale


cdef double log_volume(double* vectors, int count, int length) noexcept nogil:
    """Of the parallelepiped on `count` consecutive vectors, by modified Gram-Schmidt."""
    cdef double total = 0, square
    cdef double* vector
    cdef double* later
    cdef Py_ssize_t i, j
    for i in range(count):
        vector = vectors + i * length
        square = dot(length, vector, vector)
        if not square > 0:
            return -INFINITY
        total += 0.5 * log(square)
        for j in range(i + 1, count):
            later = vectors + j * length
            axpy(length, -dot(length, vector, later) / square, vector, later)
    return total


cdef class ReferencePrior(JointPrior):
    """Made by `Reference.compile`. It owns workspace, so each thread has its own."""

    cdef Kernel kernel
    cdef object reference  # owns the arrays that the levels point to
    cdef unsigned char[::1] level_memory
    cdef Level* levels
    cdef int level_count, contrasts, sd_slot, sigma_slot
    cdef bint sd_free, sigma_free
    cdef double least_eta, most_eta
    cdef int[::1] slots, is_lengthscale
    cdef double[::1] lower, upper, unit_values, matrix, half, factor, whitener, directions

    def __init__(self, reference):
        cdef const double[::1, :] points, projection
        self.reference = reference
        self.kernel = reference.layout.compile()
        self.contrasts = reference.contrasts
        self.sd_slot, self.sigma_slot = reference.sd_slot, reference.sigma_slot
        self.sd_free, self.sigma_free = reference.sd_free, reference.sigma_free
        self.least_eta, self.most_eta = reference.eta_range
        free = reference.coordinates
        self.slots = np.array([each.slot for each in free], dtype=np.intc)
        self.is_lengthscale = np.array([each.is_lengthscale for each in free], dtype=np.intc)
        self.lower = np.array([each.lower for each in free], dtype=float)
        self.upper = np.array([each.upper for each in free], dtype=float)

        self.level_count = len(reference.levels)
        self.level_memory = np.empty(self.level_count * sizeof(Level), dtype=np.uint8)
        self.levels = <Level*> &self.level_memory[0]
        for index, level in enumerate(reference.levels):
            points, projection = level.points, level.projection
            self.levels[<int> index] = Level(
                Points(&points[0, 0], points.shape[0], points.shape[0]), &projection[0, 0],
                projection.shape[0], level.shortest_scale,
            )
        size = len(reference.levels[self.level_count - 1].points)
        self.kernel.reserve(size)
        self.unit_values = np.empty(max(reference.layout.slots) + 1)
        self.matrix, self.half, self.factor, self.whitener = np.empty((4, size * size))
        self.directions = np.empty((len(free) + 2) * (size * size + 1))

    cdef Level coarsest_level(self, const double* values) noexcept nogil:
        cdef double scale = self.kernel.shortest_scale(values, 0)
        cdef int index = 0
        while index < self.level_count - 1 and scale < self.levels[index].shortest_scale:
            index += 1
        return self.levels[index]

    cdef void sandwich(
        self, Level level, double scale, const double* b, double* out
    ) noexcept nogil:
        """out = scale B M B', for the symmetric M whose lower triangle is in `matrix`."""
        cdef int r = level.rank, m = level.points.count
        mirror(m, &self.matrix[0], m)
        gemm(b"N", b"N", r, m, m, scale, b, r, &self.matrix[0], m, 0, &self.half[0], r)
        gemm(b"N", b"T", r, r, m, 1, &self.half[0], r, b, r, 0, out, r)

    cdef double log_root_information(self, const double* values, double eta) noexcept nogil:
        """½ log |I| in the logs of the free parameters, at values whose sd is 1."""
        cdef Level level = self.coarsest_level(values)
        cdef int r = level.rank, m = level.points.count
        cdef double* factor = &self.factor[0]
        cdef double* whitener = &self.whitener[0]
        cdef double value
        cdef Py_ssize_t i

        self.kernel.gram(values, level.points, 0, &self.matrix[0], m)
        self.sandwich(level, 1, level.projection, factor)
        for i in range(r):
            factor[i + i * r] += eta
        if not cholesky(r, factor, r):
            return -INFINITY

        # Each W is r × r numbers, then one more that stands for the other dimensions.
        # For σ, W ∝ η L⁻¹ L⁻ᵀ there and I on the rest. For sd, W ∝ I minus that.
        cdef int length = r * r + 1
        cdef double* noise = &self.directions[0]
        cdef double* signal = noise + length
        cdef double* direction = signal + length
        memset(whitener, 0, r * r * sizeof(double))
        for i in range(r):
            whitener[i + i * r] = 1
        trsm(b"L", b"N", r, r, factor, r, whitener, r)
        syrk(b"N", r, r, eta, whitener, r, 0, noise, r)
        mirror(r, noise, r)
        for i in range(r * r):
            signal[i] = -noise[i]
        for i in range(r):
            signal[i + i * r] += 1
        noise[r * r], signal[r * r] = sqrt(self.contrasts - r), 0
        if not self.sd_free:
            memcpy(signal, noise, length * sizeof(double))

        # For the kernel's parameters, W = L⁻¹H ∂K H'L⁻ᵀ. ∂w/∂log ℓ = −2w.
        memcpy(whitener, level.projection, r * m * sizeof(double))
        trsm(b"L", b"N", r, m, factor, r, whitener, r)
        for i in range(self.slots.shape[0]):
            value = values[self.slots[i]]
            self.kernel.derivative(values, level.points, self.slots[i], &self.matrix[0], m)
            self.sandwich(
                level, -2 / (value * value) if self.is_lengthscale[i] else value, whitener,
                direction,
            )
            direction[r * r] = 0
            direction += length
        cdef int scales = self.sd_free + self.sigma_free
        return log_volume(noise + (2 - scales) * length, scales + self.slots.shape[0], length)

    cdef double log_density(self, const double* values) noexcept nogil:
        cdef double sd = values[self.sd_slot], sigma = values[self.sigma_slot]
        cdef double eta = (sigma / sd) * (sigma / sd)
        cdef double log_jacobian = self.sd_free * log(sd) + self.sigma_free * log(sigma)
        cdef int i
        if not self.least_eta <= eta <= self.most_eta:
            return -INFINITY
        for i in range(self.slots.shape[0]):
            if not self.lower[i] < values[self.slots[i]] < self.upper[i]:
                return -INFINITY
            log_jacobian += log(values[self.slots[i]])
        memcpy(&self.unit_values[0], values, self.unit_values.shape[0] * sizeof(double))
        self.unit_values[self.sd_slot] = 1
        return self.log_root_information(&self.unit_values[0], eta) - log_jacobian
