"""The map from unconstrained coordinates to parameters, with the prior and their derivatives."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, exp, fabs, isfinite, log, log1p

from gpreg._cython.priors.densities cimport compile_density, log_density

import numpy as np


# One parameter as a function of its coordinate θ and of the value in the slot before.
cdef struct Mapped:
    double value, by_theta, by_previous
    double log_jacobian, log_jacobian_by_theta, log_jacobian_by_previous


cdef inline double lower_bound(const Slot* slot, double previous) noexcept nogil:
    return previous if slot.ordered and previous >= slot.lower else slot.lower


cdef inline Mapped map_slot(const Slot* slot, const double* thetas, double previous) noexcept nogil:
    if slot.coordinate < 0:
        return Mapped(slot.start, 0, 0, 0, 0, 0)
    cdef double theta = thetas[slot.coordinate], lower = lower_bound(slot, previous)
    cdef double follows = slot.ordered and lower == previous  # ∂lower/∂previous
    cdef double e, width, near, p
    if lower == -INFINITY and slot.upper == INFINITY:
        return Mapped(slot.start + slot.scale * theta, slot.scale, 0, log(slot.scale), 0, 0)
    if slot.upper == INFINITY:
        e = exp(theta)
        return Mapped(lower + e, e, follows, theta, 1, 0)
    if lower == -INFINITY:
        e = exp(-theta)
        return Mapped(slot.upper - e, e, 0, -theta, -1, 0)
    # lower + width p for p = logistic(θ), measured from the nearer bound to keep its precision
    e, width = exp(-fabs(theta)), slot.upper - lower
    near = e / (1 + e)
    p = near if theta < 0 else 1 - near
    return Mapped(
        lower + width * near if theta < 0 else slot.upper - width * near,
        width * near * (1 - near),
        follows * (1 - p),
        log(width) - fabs(theta) - 2 * log1p(e),
        1 - 2 * p,
        -follows / width,
    )


cdef inline double unmap_slot(const Slot* slot, double value, double previous) noexcept nogil:
    cdef double lower = lower_bound(slot, previous)
    if lower == -INFINITY and slot.upper == INFINITY:
        return (value - slot.start) / slot.scale
    return (
        (log(value - lower) if lower > -INFINITY else 0)
        - (log(slot.upper - value) if slot.upper < INFINITY else 0)
    )


cdef check_length(Py_ssize_t found, Py_ssize_t expected):
    if found != expected:
        raise ValueError(f"Expected a vector of length {expected}, not {found}.")


cdef class ParameterMap:
    """`bounds` holds each parameter's (lower, upper), narrowed by those it is ordered with."""

    def __cinit__(self, parameters, bounds):
        self.size = len(parameters)
        self.slots = <Slot*> PyMem_Malloc(self.size * sizeof(Slot))
        if self.slots == NULL:
            raise MemoryError
        for i, (parameter, (lower, upper)) in enumerate(zip(parameters, bounds, strict=True)):
            is_free = parameter.fixed is None
            self.slots[i] = Slot(
                compile_density(parameter.prior),
                self.free if is_free else -1,
                parameter.ordered,
                parameter.start if is_free else parameter.fixed,
                parameter.scale,
                lower,
                upper,
            )
            self.free += is_free

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef double constrain(self, const double* theta, double* values) noexcept nogil:
        cdef double total = 0, previous = -INFINITY, slope
        cdef Mapped mapped
        cdef int i
        for i in range(self.size):
            mapped = map_slot(&self.slots[i], theta, previous)
            values[i] = previous = mapped.value
            if self.slots[i].coordinate >= 0:
                total += log_density(&self.slots[i].prior, previous, &slope) + mapped.log_jacobian
        # A value that overflows, or rounds onto a pole of its density, must never be accepted.
        return total if isfinite(total) else -INFINITY

    cdef void differentiate(
        self, const double* theta, const double* values, double* slopes, double* out
    ) noexcept nogil:
        add_densities(self, values, slopes)
        chain_rule(self, theta, values, slopes, True, out)

    def values(self, const double[:, ::1] theta):
        """The parameter vector for each row of θ."""
        check_length(theta.shape[1], self.free)
        cdef double[:, ::1] values = np.empty((theta.shape[0], self.size))
        cdef double previous
        cdef Py_ssize_t draw, i
        for draw in range(theta.shape[0]):
            previous = -INFINITY
            for i in range(self.size):
                previous = map_slot(&self.slots[i], &theta[draw, 0], previous).value
                values[draw, i] = previous
        return values.base

    def theta(self, const double[:, ::1] values):
        """θ for each row of values."""
        check_length(values.shape[1], self.size)
        cdef double[:, ::1] theta = np.empty((values.shape[0], self.free))
        cdef Py_ssize_t draw, i
        for draw in range(values.shape[0]):
            for i in range(self.size):
                if self.slots[i].coordinate >= 0:
                    theta[draw, self.slots[i].coordinate] = unmap_slot(
                        &self.slots[i], values[draw, i], values[draw, i - 1] if i else -INFINITY
                    )
        return theta.base

    def log_prior(self, const double[::1] theta, bint jacobian):
        """log prior(values), plus log |∂values/∂θ| if asked, and its gradient in θ."""
        check_length(theta.shape[0], self.free)
        cdef double[::1] values = np.empty(self.size), slopes = np.zeros(self.size)
        cdef double[::1] out = np.empty(self.free)
        cdef double total = self.constrain(&theta[0], &values[0])
        cdef double densities = add_densities(self, &values[0], &slopes[0])
        chain_rule(self, &theta[0], &values[0], &slopes[0], jacobian, &out[0])
        return total if jacobian else densities, out.base

    def pull(self, const double[::1] theta, const double[::1] gradient):
        """Turn a gradient in the values into one in θ."""
        check_length(theta.shape[0], self.free)
        check_length(gradient.shape[0], self.size)
        cdef double[::1] values = np.empty(self.size), out = np.empty(self.free)
        self.constrain(&theta[0], &values[0])
        chain_rule(self, &theta[0], &values[0], &gradient[0], False, &out[0])
        return out.base


cdef double add_densities(ParameterMap space, const double* values, double* slopes) noexcept nogil:
    """Return the log prior of the values, and add its derivatives to `slopes`."""
    cdef double slope, total = 0
    cdef int i
    for i in range(space.size):
        if space.slots[i].coordinate >= 0:
            slope = 0
            total += log_density(&space.slots[i].prior, values[i], &slope)
            slopes[i] += slope
    return total


cdef void chain_rule(
    ParameterMap space, const double* theta, const double* values, const double* gradient,
    bint jacobian, double* out,
) noexcept nogil:
    """The gradient in θ, taken backwards because an ordered value moves all that follow it."""
    cdef double carried = 0, total
    cdef Mapped mapped
    cdef int i
    for i in range(space.size - 1, -1, -1):
        if space.slots[i].coordinate < 0:
            carried = 0
            continue
        mapped = map_slot(&space.slots[i], theta, values[i - 1] if i else -INFINITY)
        total = gradient[i] + carried
        out[space.slots[i].coordinate] = (
            total * mapped.by_theta + jacobian * mapped.log_jacobian_by_theta
        )
        carried = 0
        if space.slots[i].ordered:
            carried = total * mapped.by_previous + jacobian * mapped.log_jacobian_by_previous
