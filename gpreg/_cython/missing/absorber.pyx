"""Move a subject's own effects along with its missing value.

The data fix little but the sum of a subject's effects Zb and the terms t(x) of its covariate, so
given b a missing x can hardly move. Instead x is drawn given b + A t(x), where

    A = (Q + Z'WZ)⁻¹ Z'W,

with Q the prior precision of b given all other effects, and W that of the solver's observations.
A depends on neither x nor b, so the shear has no Jacobian and the draw is exact for any response.
For a Gaussian one it is the same as integrating b out.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

import numpy as np

from gpreg._cython.objects cimport borrowed, length
from gpreg._cython.solvers.dense cimport Dense
from gpreg._cython.solvers.expansion cimport Expansion
from gpreg._cython.math.linalg cimport axpy, cholesky, dot, gemm, syrk, trmm, trsm, trsv
from gpreg._cython.solvers.solver cimport Solver
from gpreg._cython.bases.tabulated cimport Tabulated


cdef inline int at_new_site(Holding own, const int* site, int i) noexcept nogil:
    return i > 0 and site[own.rows[i]] != site[own.rows[i - 1]]


cdef inline double precision(void* solver, int row) noexcept nogil:
    return (<Solver> solver).scale * (<Solver> solver).rows.weights[row]


cdef void whiten_columns(void* solver, Holding own, double* z) noexcept nogil:
    """Z = Z L, where the members are whole copies of tables."""
    cdef int t, size, j = 0, end = 0
    cdef void* table
    for t in range(length(<void*> (<Solver> solver).expansions)):
        table = borrowed(<void*> (<Solver> solver).expansions, t)
        end += (<Expansion> table).capacity
        while j < own.size and own.members[j] < end:
            size = (<Tabulated> table).size
            trmm(
                b"R", b"N", own.count, size, &(<Tabulated> table).root[0, 0], size,
                z + j * own.count, own.count,
            )
            j += size


@cython.final
cdef class Absorber:
    def __init__(
        self, int width, int longest, starts, blocks, member_starts, members, row_starts, rows,
        positions,
    ):
        """Unit u has the holdings starts[u]:starts[u + 1], which absorb in turn.

        No holding has more rows, and no block of one more sites, than `longest`.
        """
        self.width = width
        self.starts, self.blocks, self.member_starts, self.members = [
            np.array(each, np.intc) for each in (starts, blocks, member_starts, members)
        ]
        self.row_starts, self.rows, self.positions = [
            np.array(each, np.intc) for each in (row_starts, rows, positions)
        ]
        largest = int(np.diff(member_starts).max())
        self.moves, self.steps = np.empty(len(members) * width), np.empty(longest * width)
        self.design, self.normal = np.empty(longest * largest), np.empty(largest * largest)

    def check(self, Solver solver):
        """The steps below take blocks for a Dense's, and other members for a table's columns."""
        blocks = np.repeat(self.blocks, np.diff(self.member_starts))
        ends = np.cumsum([(<Expansion?> each).capacity for each in solver.expansions])
        tables = np.unique(np.searchsorted(ends, np.asarray(self.members)[blocks < 0], "right"))
        if (blocks >= 0).any() and not isinstance(solver.sites, Dense):
            raise TypeError("Only dense blocks can follow a missing value.")
        if not all([isinstance(solver.expansions[t], Tabulated) for t in tables]):
            raise TypeError("Only tables of columns can follow a missing value.")

    cdef Holding holding(self, int index) noexcept nogil:
        cdef Py_ssize_t member = self.member_starts[index], row = self.row_starts[index]
        return Holding(
            self.blocks[index], self.member_starts[index + 1] - member, &self.members[member],
            self.row_starts[index + 1] - row, &self.rows[row], &self.positions[row],
            &self.moves[member * self.width],
        )

    cdef void absorb(
        self, void* solver, const double* white, int unit, int rows, double* eta,
        double* log_weights,
    ) noexcept nogil:
        cdef void* dense = <void*> (<Solver> solver).sites
        cdef int index, j, k, n
        cdef Holding own
        cdef const double* present
        cdef const double* step
        for index in range(self.starts[unit], self.starts[unit + 1]):
            own = self.holding(index)
            if own.block < 0:
                self.move_tables(solver, own, rows, eta)
                for j in range(own.size):
                    self.normal[j] = white[own.members[j]]
                n, present, step = own.size, &self.normal[0], own.moves
            else:
                self.move_sites(solver, own, rows, eta)
                present = white + (<Solver> solver).rows.capacity
                present += (<Dense> dense).starts[own.block]
                n, step = (<Dense> dense).size(own.block), &self.steps[0]
            for k in range(self.width):
                log_weights[k] -= dot(n, step, present) + 0.5 * dot(n, step, step)
                step += n

    cdef void commit(self, void* solver, double* white, int unit, int choice) noexcept nogil:
        cdef void* dense = <void*> (<Solver> solver).sites
        cdef double* step = &self.steps[0]
        cdef const double* move
        cdef int index, j, n, start
        cdef Holding own
        for index in range(self.starts[unit], self.starts[unit + 1]):
            own = self.holding(index)
            move = own.moves + choice * own.size
            if own.block < 0:
                for j in range(own.size):
                    white[own.members[j]] += move[j]
                continue
            start, n = (<Dense> dense).starts[own.block], (<Dense> dense).size(own.block)
            memset(step, 0, n * sizeof(double))
            for j in range(own.size):
                step[own.members[j] - start] = move[j]
            axpy(n, 1, step, &(<Solver> solver).field[start])
            trsv(b"N", n, (<Dense> dense).prior_root(own.block), n, step)
            axpy(n, 1, step, white + (<Solver> solver).rows.capacity + start)

    cdef void move_tables(self, void* solver, Holding own, int rows, double* eta) noexcept nogil:
        """In white coefficients Q = I and Z = ΦL. The rows are scaled by √W throughout."""
        cdef double* z = &self.design[0]
        cdef double* change = &self.steps[0]
        cdef int i, j, k, n = own.count, q = own.size
        cdef double root
        for i in range(n):
            root = sqrt(precision(solver, own.rows[i]))
            for j in range(q):
                z[i + j * n] = root * (<Solver> solver).rows.basis[own.rows[i], own.members[j]]
            j = own.positions[i]
            for k in range(self.width):
                change[i + k * n] = root * (eta[j] - eta[j + k * rows])
        whiten_columns(solver, own, z)
        syrk(b"T", q, n, 1, z, n, 0, &self.normal[0], q)
        for j in range(q):
            self.normal[j * (q + 1)] += 1
        gemm(b"T", b"N", q, self.width, n, 1, z, n, change, n, 0, own.moves, q)
        self.solve(own)
        gemm(b"N", b"N", n, self.width, q, 1, z, n, own.moves, q, 0, change, n)
        for i in range(n):
            root = sqrt(precision(solver, own.rows[i]))
            for k in range(1, self.width):
                eta[own.positions[i] + k * rows] += change[i + k * n] / root

    cdef void move_sites(self, void* solver, Holding own, int rows, double* eta) noexcept nogil:
        """Z picks out each row's site. The block's white steps are left in `steps`."""
        cdef const int* site = &(<Solver> solver).rows.site[0]
        cdef double* move = own.moves
        cdef int i, k, q = own.size
        cdef double weight
        memset(move, 0, q * self.width * sizeof(double))
        for i in range(own.count):
            move += at_new_site(own, site, i)
            weight = precision(solver, own.rows[i])
            for k in range(1, self.width):
                move[k * q] += weight * (eta[own.positions[i]] - eta[own.positions[i] + k * rows])
        if q == (<Dense> (<Solver> solver).sites).size(own.block):
            self.smooth_block(solver, own)
        else:
            self.smooth_given_others(solver, own)
        move = own.moves
        for i in range(own.count):
            move += at_new_site(own, site, i)
            for k in range(1, self.width):
                eta[own.positions[i] + k * rows] += move[k * q]

    cdef void smooth_block(self, void* solver, Holding own) noexcept nogil:
        """For a whole block, (K⁻¹ + D)⁻¹ = G G' (K + D⁻¹)⁻¹ D⁻¹, which the solver has factored."""
        cdef void* dense = <void*> (<Solver> solver).sites
        cdef int start = (<Dense> dense).starts[own.block]
        cdef const double* root = (<Dense> dense).prior_root(own.block)
        cdef int i, n = own.size
        for i in range(n * self.width):
            own.moves[i] *= (<Dense> dense).noise_variance[start + i % n]
        (<Dense> dense).whiten_block(b"N", own.block, own.moves, self.width, n)
        (<Dense> dense).whiten_block(b"T", own.block, own.moves, self.width, n)
        trmm(b"L", b"T", n, self.width, root, n, own.moves, n)
        memcpy(&self.steps[0], own.moves, n * self.width * sizeof(double))
        trmm(b"L", b"N", n, self.width, root, n, own.moves, n)

    cdef void smooth_given_others(self, void* solver, Holding own) noexcept nogil:
        """Q = M'M, where M holds the columns of G⁻¹ for the subject's sites."""
        cdef void* dense = <void*> (<Solver> solver).sites
        cdef double* m = &self.design[0]
        cdef int j, q = own.size
        cdef int start = (<Dense> dense).starts[own.block], n = (<Dense> dense).size(own.block)
        memset(m, 0, <size_t> n * q * sizeof(double))
        memset(&self.normal[0], 0, <size_t> q * q * sizeof(double))
        for j in range(q):
            m[own.members[j] - start + j * n] = 1
            self.normal[j * (q + 1)] = (<Solver> solver).precision[own.members[j]]
        trsm(b"L", b"N", n, q, (<Dense> dense).prior_root(own.block), n, m, n)
        syrk(b"T", q, n, 1, m, n, 1, &self.normal[0], q)
        self.solve(own)
        gemm(b"N", b"N", n, self.width, q, 1, m, n, own.moves, q, 0, &self.steps[0], n)

    cdef void solve(self, Holding own) noexcept nogil:
        """moves = normal⁻¹ moves. Where rounding defeats that, A = 0 is as valid."""
        cdef int q = own.size
        if cholesky(q, &self.normal[0], q):
            trsm(b"L", b"N", q, self.width, &self.normal[0], q, own.moves, q)
            trsm(b"L", b"T", q, self.width, &self.normal[0], q, own.moves, q)
        else:
            memset(own.moves, 0, q * self.width * sizeof(double))
