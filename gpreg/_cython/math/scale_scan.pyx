"""How strongly residuals are correlated at each of many length-scales, in linear time.

At length-scale ℓ the rows are pooled into cells narrower than ℓ/2, and runs of neighbouring cells
form independent blocks. The evidence is the likelihood ratio of a squared exponential plus white
noise against white noise alone.
"""

from libc.math cimport INFINITY, exp, fmax, fmin, log, sqrt

import numpy as np

from gpreg._cython.math.linalg cimport cholesky, dot, trsv

cdef enum:
    BLOCK = 12  # cells

cdef int MOST_CELLS = 2000  # at one scale; of any more, evenly spaced blocks are used
# Of the signal's variance to the noise's in an average cell.
RATIOS = np.array([0.1, 0.7, 5.0, 50.0, 2000.0])


def sort_by_nearness(double[:, ::1] table):
    """Order the rows by halving boxes across their widest side. The last column is no input.

    Returns, for each row, the width of the box that was halved between it and the row before.
    """
    cdef double[::1] widths = np.zeros(table.shape[0])
    widths[0] = INFINITY
    with nogil:
        halve(table, table.shape[1] - 1, 0, table.shape[0], &widths[0])
    return np.asarray(widths)


cdef void halve(
    double[:, ::1] table, int inputs, Py_ssize_t start, Py_ssize_t end, double* widths
) noexcept nogil:
    cdef Py_ssize_t i, q, split, axis = 0
    cdef double low, high, width, middle = 0
    while end - start > 1:
        width = 0
        for q in range(inputs):
            low = high = table[start, q]
            for i in range(start + 1, end):
                low, high = min(low, table[i, q]), max(high, table[i, q])
            if high - low > width:
                axis, width, middle = q, high - low, low + (high - low) / 2
        split = start
        for i in range(start, end if width else start):
            if table[i, axis] < middle:
                for q in range(table.shape[1] if i > split else 0):
                    table[i, q], table[split, q] = table[split, q], table[i, q]
                split += 1
        if split == start:  # ties
            return
        widths[split] = width
        if split - start < end - split:  # recursing on the smaller half bounds the depth
            halve(table, inputs, start, split, widths)
            start = split
        else:
            halve(table, inputs, split, end, widths)
            end = split


def scale_evidence(const double[:, ::1] table, const double[::1] widths, const double[::1] scales):
    """For each scale: the log likelihood ratio, the signal's sd and the noise's.

    The sorted table's columns are the inputs and then the residuals.
    """
    cdef Py_ssize_t n = table.shape[0], d = table.shape[1] - 1, level, i, k, cells, stride, size
    cdef const double[::1] ratios = RATIOS
    cdef double[:, ::1] out = np.zeros((scales.shape[0], 3))
    cdef double[:, ::1] block = np.empty((BLOCK, d + 2)), sums = np.empty((2, ratios.shape[0]))
    cdef Py_ssize_t[::1] starts = np.empty(n + 1, np.intp)
    cdef Py_ssize_t first, cell
    cdef double scale, typical, squares, rows, left, gain
    with nogil:
        for level in range(scales.shape[0]):
            scale, cells = scales[level], 0
            for i in range(n):
                starts[cells] = i
                cells += widths[i] > scale / 2
            starts[cells], typical = n, <double> n / cells
            stride = BLOCK * (cells // MOST_CELLS + 1)
            sums[:, :] = 0
            squares = rows = first = 0
            while first < cells:
                size = min(BLOCK, cells - first)
                block[:, :] = 0
                for cell in range(size):
                    for i in range(starts[first + cell], starts[first + cell + 1]):
                        for k in range(d + 1):
                            block[cell, k] += table[i, k]
                        squares += table[i, d] * table[i, d]
                    block[cell, d + 1] = starts[first + cell + 1] - starts[first + cell]
                    rows += block[cell, d + 1]
                add_block(block, size, scale, typical, ratios, sums)
                first += stride
            for k in range(ratios.shape[0] if squares > 0 else 0):
                left = fmax(1 - sums[0, k] / squares, 1e-12)
                gain = -(rows * log(left) + sums[1, k]) / 2
                if gain > out[level, 0]:
                    out[level, 0], out[level, 2] = gain, sqrt(left * squares / rows)
                    out[level, 1] = out[level, 2] * sqrt(ratios[k] / typical)
    return np.asarray(out)


cdef void add_block(
    double[:, ::1] block, int size, double scale, double typical, const double[::1] ratios,
    double[:, ::1] sums,
) noexcept nogil:
    """The block holds each cell's sums and then its count w. With B = I + ρ √w K √w and z = √w ×
    the mean residuals, add z'z − z'B⁻¹z and log det B for each ratio ρ.
    """
    cdef double kernel[BLOCK * BLOCK]
    cdef double root[BLOCK * BLOCK]
    cdef double z[BLOCK]
    cdef double white[BLOCK]
    cdef Py_ssize_t i, j, k, d = block.shape[1] - 2
    cdef double distance, determinant
    for j in range(size):
        for k in range(d):
            block[j, k] /= block[j, d + 1] * scale
        block[j, d + 1] = sqrt(block[j, d + 1])
        z[j] = block[j, d] / block[j, d + 1]
        for i in range(j + 1):
            distance = 0
            for k in range(d):
                distance += (block[i, k] - block[j, k]) ** 2
            kernel[j + i * size] = (
                exp(-fmin(distance, 100) / 2) * block[i, d + 1] * block[j, d + 1] / typical
            )
    for k in range(ratios.shape[0]):
        for j in range(size):
            white[j] = z[j]
            for i in range(j, size):
                root[i + j * size] = ratios[k] * kernel[i + j * size] + (i == j)
        cholesky(size, root, size)
        trsv(b"N", size, root, size, white)
        determinant = 1
        for j in range(size):
            determinant *= root[j * (size + 1)]
        sums[0, k] += dot(size, z, z) - dot(size, white, white)
        sums[1, k] += 2 * log(determinant)
