"""NumPy's own inner loops, which pick the widest vector instructions of the CPU at run time."""

cimport numpy as cnp

import numpy as np

cnp.import_array()
cnp.import_ufunc()

ctypedef void (*Function)(char**, cnp.npy_intp*, cnp.npy_intp*, void*) noexcept nogil

cdef struct Loop:
    Function function
    void* data


cdef Loop double_loop(cnp.ufunc ufunc) except *:
    cdef Py_ssize_t index = (<object> ufunc).types.index("d->d")
    return Loop(<Function> <void*> ufunc.functions[index], ufunc.data[index])


cdef Loop EXP = double_loop(np.exp)
cdef Loop EXPM1 = double_loop(np.expm1)
cdef Loop LOG = double_loop(np.log)
cdef Loop LOG1P = double_loop(np.log1p)
cdef Loop SQRT = double_loop(np.sqrt)


cdef inline void run(Loop loop, const double* x, double* out, cnp.npy_intp n) noexcept nogil:
    cdef char* arguments[2]
    cdef cnp.npy_intp steps[2]
    arguments[0], arguments[1] = <char*> x, <char*> out
    steps[0] = steps[1] = sizeof(double)
    loop.function(arguments, &n, steps, loop.data)


cdef void vexp(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    run(EXP, x, out, n)


cdef void vexpm1(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    run(EXPM1, x, out, n)


cdef void vlog(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    run(LOG, x, out, n)


cdef void vlog1p(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    run(LOG1P, x, out, n)


cdef void vsqrt(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    run(SQRT, x, out, n)


cdef double log_product(double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, start = 0
    cdef double total = 0, part
    vlog(x, x, n)
    while start < n:  # in parts, to keep the rounding of a long sum small
        part = 0
        for i in range(start, min(start + 256, n)):
            part += x[i]
        total += part
        start += 256
    return total
