"""Given the curves, each unit's missing value is a choice among candidates.

The covariate models propose candidates that reach every mode, a program gives the terms' inputs
at each, and the likelihood of the unit's rows weighs them.
"""

cimport cython
from libc.math cimport INFINITY, isfinite
from numpy.random.c_distributions cimport random_standard_uniform

import numpy as np

from gpreg._cython.missing.absorber cimport Absorber
from gpreg._cython.missing.slope_moves cimport SlopeMoves
from gpreg._cython.objects cimport borrowed
from gpreg._cython.solvers.expansion cimport Expansion
from gpreg._cython.kernels.kernel cimport Points
from gpreg._cython.likelihoods.likelihood cimport Likelihood
from gpreg._cython.math.linalg cimport axpy
from gpreg._cython.math.program cimport Cases, Program
from gpreg._cython.solvers.solver cimport Solver
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.math.vector cimport vexp

cdef double IGNORED = 1e-6  # scales the weights of rows that are to tell next to nothing
cdef double SLOPE_SHARE = 0.5  # of sweeps in which a free slope moves with the missing values


@cython.final
cdef class Wiring:
    """Where the outputs of one gap's program go. Each output is first less its `centres`."""

    cdef Program program
    cdef int gap, width, linear
    cdef const double[::1] centres
    # For each linear column: its scale, the part of its coefficient that the known offset holds,
    # and its place among the fixed effects and among the sampled coefficients, or −1.
    cdef const double[::1] scales, known
    cdef const int[::1] fixed, sampled
    cdef const int[::1] expansions  # the output at which each expansion's inputs start, or −1
    cdef const int[::1] dense  # the output for each column of the sites' inputs, or −1
    cdef const int[::1] linear_owners, expansion_owners  # the predictor of each
    cdef bint moves_sites
    cdef Absorber absorber  # None unless some subject's rows all share one missing value

    def __init__(
        self, Program program, int gap, int width, centres, scales, known, fixed, sampled,
        expansions, dense, linear_owners, expansion_owners, Absorber absorber,
    ):
        self.program, self.gap, self.width, self.linear = program, gap, width, len(scales)
        self.centres, self.scales, self.known = centres, scales, known
        self.fixed, self.sampled, self.expansions, self.dense = [
            np.array(each, np.intc) for each in (fixed, sampled, expansions, dense)
        ]
        self.linear_owners = np.array(linear_owners, np.intc)
        self.expansion_owners = np.array(expansion_owners, np.intc)
        self.moves_sites = any([output >= 0 for output in dense])
        self.absorber = absorber


@cython.final
cdef class Batch:
    """Units that are weighed together. A unit's points are its rows, once for each candidate."""

    cdef Wiring wiring
    cdef int first, units, size
    cdef const int[::1] starts, rows, point_rows, point_candidates
    cdef Likelihood likelihood  # of the points; None for a Gaussian response
    cdef SlopeMoves slope_moves  # None unless it holds all the units of a gap with a free slope

    def __init__(
        self, Wiring wiring, int first, starts, rows, likelihood_of, SlopeMoves slope_moves
    ):
        """Unit `first + u` has rows[starts[u]:starts[u + 1]]."""
        self.wiring, self.first, self.starts, self.rows = wiring, first, starts, rows
        self.units, self.size = len(starts) - 1, wiring.width * len(rows)
        lengths = np.repeat(np.diff(starts), wiring.width)
        candidates = np.repeat(np.arange(lengths.size, dtype=np.intc), lengths)
        within = np.arange(self.size) - (np.cumsum(lengths) - lengths)[candidates]
        self.point_candidates = candidates
        self.point_rows = point_rows = rows[starts[candidates // wiring.width] + within]
        self.likelihood, self.slope_moves = likelihood_of(point_rows), slope_moves


@cython.final
cdef class Imputer(Update):
    def __init__(
        self, Target target, bint adapting, Covariates covariates, batches, basis, site_inputs,
        missing,
    ):
        """`basis` and `site_inputs` are the arrays that the target's solvers read.

        The batches that move sites come last, since the others rely on the solver's factors.
        """
        cdef Batch batch
        cdef State state
        super().__init__(target, adapting, given_eta=True)
        self.covariates, self.batches, self.batch_count = covariates, tuple(batches), len(batches)
        self.basis, self.site_inputs = basis, site_inputs
        self.rows, self.predictors = len(basis), target.observed.shape[0] // len(basis)
        self.incomplete = np.flatnonzero(missing.any(axis=1)).astype(np.intc)
        self.cells = np.flatnonzero(missing.T)
        size = outputs = width = rows = 0
        for absorber in {(<Batch?> each).wiring.absorber for each in batches} - {None}:
            absorber.check((<State> target.current).solver)
            target.white = np.empty(target.noise.shape[0])
        for batch in self.batches:
            size = max(size, batch.size)
            outputs = max(outputs, batch.wiring.program.outputs)
            if batch.wiring.moves_sites:
                width, rows = max(width, batch.wiring.width), max(rows, len(batch.rows))
        if rows:
            target.sites_move = True
            for state in target.states:
                state.require_dense()
            self.moving = MovingInputs([state.dense for state in target.states], width, rows)
        self.candidates, self.log_weights, self.points = np.empty((3, size))
        self.eta, self.terms = np.empty((2, size * self.predictors))
        self.present, self.precisions = np.empty((2, size))
        self.outputs, self.inputs = np.empty((2, size * outputs))
        self.chosen, self.sites = np.empty((2, size), np.intc)

    def begin(self, length, stride):
        size = self.covariates.parameter_count + len(self.cells)
        size += self.predictors * len(self.incomplete)
        self.imputations = np.empty((0 if self.adapting else length, size))

    def draws(self):
        cdef Batch batch
        draws = {} if self.adapting else {"imputations": np.asarray(self.imputations)}
        for batch in self.batches:
            if batch.slope_moves is not None:
                accepted, proposed = batch.slope_moves.accepted, batch.slope_moves.proposed
                draws["slope_acceptance"] = accepted / <double> max(proposed, 1)
        return draws

    def state(self):
        return self.covariates.state()

    def initialise(self):
        """Start the missing values from a curve that only the complete rows inform."""
        self.scale_weights(IGNORED)
        cdef bint drawn = self.target.recondition()
        if drawn:
            self.target.draw_eta()
        self.scale_weights(1 / IGNORED)
        if drawn:
            self.sweep(True)
        self.target.noise[:] = 0
        if self.target.recondition():
            self.target.weigh(self.target.current)
        return True

    cdef int step(self) except -1 nogil:
        self.sweep(self.adapting)
        return 0

    cdef void sweep(self, bint adapting) noexcept nogil:
        cdef int b
        cdef void* batch
        cdef void* state = self.target.current
        cdef bitgen_t* rng = self.rng
        cdef bint begun = False
        for b in range(self.batch_count):
            batch = borrowed(<void*> self.batches, b)
            if (<Batch> batch).slope_moves is not None:
                (<Batch> batch).slope_moves.column.anchored = (
                    random_standard_uniform(rng) < SLOPE_SHARE
                )
            self.covariates.propose(
                rng, (<Batch> batch).wiring.gap, (<Batch> batch).first, (<Batch> batch).units,
                &self.candidates[0], &self.log_weights[0],
            )
            self.predict(batch, state, self.target.offset)
            if (<Batch> batch).wiring.moves_sites:
                if not begun:
                    self.moving.begin(
                        <void*> (<State> state).dense, &(<State> state).values[0],
                        &(<State> state).solver.field[0],
                    )
                    begun = True
                self.move_field(batch, state, rng)
            if (<Batch> batch).wiring.absorber is not None:
                self.absorb(batch, state)
            self.choose(batch, state, rng)
            self.rewrite(batch, state, self.target.offset)
        self.covariates.update(rng, adapting)

    cdef void predict(self, void* batch, void* state, Offset offset) noexcept nogil:
        """η at each point, with the field as it is. It is not finite where a term is undefined."""
        cdef void* wiring = <void*> (<Batch> batch).wiring
        cdef void* term
        cdef int i, j, k, t, u, rows, first, n = (<Batch> batch).size
        cdef int width = (<Wiring> wiring).width, outputs = (<Wiring> wiring).program.outputs
        cdef const double* values = &(<State> state).values[0]
        cdef const double* coefficients = &(<State> state).solver.coefficients[0]
        cdef double* out = &self.outputs[0]
        cdef double* terms = &self.terms[0]
        cdef double slope, centre
        for i in range(n):
            self.points[i] = self.candidates[(<Batch> batch).point_candidates[i]]
        (<Wiring> wiring).program.run(
            values + offset.nonlinear_slot,
            Cases(
                &(<Batch> batch).point_rows[0], n, &self.covariates.completed[0, 0],
                self.covariates.completed.shape[0], (<Wiring> wiring).gap, &self.points[0],
            ),
            out, n,
        )
        for j in range(outputs - 2):
            centre = (<Wiring> wiring).centres[j]
            for i in range(n):
                out[i + j * n] -= centre
        for i in range(n):  # the offsets and the nl() terms
            terms[i] = out[i + (outputs - 2) * n] + out[i + (outputs - 1) * n]
        for i in range(n, self.predictors * n):
            terms[i] = 0
        for t in range((<Wiring> wiring).expansions.shape[0]):
            term = borrowed(<void*> (<State> state).solver.expansions, t)
            j, k = (<Wiring> wiring).expansions[t], (<Wiring> wiring).expansion_owners[t]
            if j >= 0:
                (<Expansion> term).evaluate(coefficients, Points(out + j * n, n, n), terms + k * n)
            coefficients += (<Expansion> term).count
        for j in range((<Wiring> wiring).linear):
            slope = (<Wiring> wiring).known[j]
            if (<Wiring> wiring).fixed[j] >= 0:
                slope += coefficients[(<Wiring> wiring).fixed[j]] / (<Wiring> wiring).scales[j]
            if (<Wiring> wiring).sampled[j] >= 0:
                slope += values[offset.slots[(<Wiring> wiring).sampled[j]]]
            axpy(n, slope, out + j * n, terms + (<Wiring> wiring).linear_owners[j] * n)
        for u in range((<Batch> batch).units):
            first = width * (<Batch> batch).starts[u]
            rows = (<Batch> batch).starts[u + 1] - (<Batch> batch).starts[u]
            for k in range(self.predictors):
                for j in range(first, first + rows):
                    centre = (<State> state).eta[(<Batch> batch).point_rows[j] + k * self.rows]
                    centre -= terms[j + k * n]
                    for i in range(width):
                        self.eta[j + i * rows + k * n] = centre + terms[j + i * rows + k * n]

    cdef void move_field(self, void* batch, void* state, bitgen_t* rng) noexcept nogil:
        """For a batch of one unit: draw the field at each candidate, and add that to η."""
        cdef void* wiring = <void*> (<Batch> batch).wiring
        cdef void* solver = <void*> (<State> state).solver
        cdef int i, j, q, row, output, n = (<Batch> batch).size
        cdef int rows = (<Batch> batch).rows.shape[0]
        cdef int start = (<Solver> solver).rows.site_start
        cdef double* eta = &self.eta[start // self.rows * n]
        cdef double value
        for j in range(rows):
            row = (<Batch> batch).rows[j]
            self.sites[j] = (<Solver> solver).rows.site[row]
            self.present[j] = (<Solver> solver).field[self.sites[j]]
            self.precisions[j] = (
                (<Solver> solver).scale * (<Solver> solver).rows.weights[start + row]
            )
            if (<Wiring> wiring).absorber is not None:  # no proposal may depend on the effects
                self.precisions[j] = 0
            self.moving.remove(self.sites[j])
        for i in range(n):
            j, row = i % rows, start + (<Batch> batch).point_rows[i]
            eta[i] -= self.present[j]
            self.terms[i] = (
                (<Solver> solver).rows.response[row] + (<State> state).offset[row] - eta[i]
            )
            for q in range(self.site_inputs.shape[1]):
                output, value = (<Wiring> wiring).dense[q], self.site_inputs[self.sites[j], q]
                if output >= 0 and i >= rows:
                    if isfinite(self.outputs[i + output * n]):
                        value = self.outputs[i + output * n]
                    else:
                        self.log_weights[i // rows] = -INFINITY
                self.moving.candidates[i, q] = value
        self.moving.weigh(
            rng, (<Wiring> wiring).width, rows, &self.present[0], &self.terms[0],
            &self.precisions[0], &self.log_weights[0],
        )
        axpy(n, 1, &self.moving.fields[0], eta)

    cdef void absorb(self, void* batch, void* state) noexcept nogil:
        cdef int u, width = (<Batch> batch).wiring.width
        cdef const int* starts = &(<Batch> batch).starts[0]
        for u in range((<Batch> batch).units):
            (<Batch> batch).wiring.absorber.absorb(
                <void*> (<State> state).solver, &self.target.white[0], (<Batch> batch).first + u,
                starts[u + 1] - starts[u], &self.eta[width * starts[u]],
                &self.log_weights[width * u],
            )

    cdef void choose(self, void* batch, void* state, bitgen_t* rng) noexcept nogil:
        """Pick each unit's candidate, and note the chosen point of each of its rows."""
        cdef void* solver = <void*> (<State> state).solver
        cdef int i, k = 0, u, row, rows, start, n = (<Batch> batch).size
        cdef int width = (<Batch> batch).wiring.width
        cdef double miss, top, left
        cdef double* weights = &self.log_weights[0]
        for i in range(self.predictors * n):
            if not isfinite(self.eta[i]):
                weights[(<Batch> batch).point_candidates[i % n]] = -INFINITY
                row = (<Batch> batch).point_rows[i % n] + i // n * self.rows
                self.eta[i] = (<State> state).eta[row]
        if (<Batch> batch).likelihood is None:
            for i in range(n):
                row = (<Batch> batch).point_rows[i]
                miss = (<Solver> solver).rows.response[row] + (<State> state).offset[row]
                miss -= self.eta[i]
                self.terms[i] = (
                    -0.5 * (<Solver> solver).scale * (<Solver> solver).rows.weights[row] * miss**2
                )
        else:
            (<Batch> batch).likelihood.evaluate(
                &(<State> state).values[self.target.family_slot], &self.eta[0], &self.terms[0],
                NULL, NULL,
            )
        for i in range(n):
            weights[(<Batch> batch).point_candidates[i]] += self.terms[i]
        if (<Batch> batch).slope_moves is not None and (<Batch> batch).slope_moves.column.anchored:
            (<Batch> batch).slope_moves.move(rng, &self.candidates[0], weights)
        for u in range((<Batch> batch).units):
            top = -INFINITY
            for k in range(u * width, (u + 1) * width):
                top = weights[k] if weights[k] > top else top
            for k in range(u * width, (u + 1) * width):  # NaN fails the comparison, too
                weights[k] = weights[k] - top if weights[k] - top > -100 else -100
            if not isfinite(top):
                weights[u * width] = 0
        vexp(weights, weights, (<Batch> batch).units * width)
        for u in range((<Batch> batch).units):
            left = 0
            for k in range(width):
                left += weights[u * width + k]
            left *= random_standard_uniform(rng)
            for k in range(width - 1, -1, -1):
                left -= weights[u * width + k]
                if left < 0:
                    break
            self.covariates.assign(
                (<Batch> batch).wiring.gap, (<Batch> batch).first + u,
                self.candidates[u * width + k],
            )
            start = (<Batch> batch).starts[u]
            rows = (<Batch> batch).starts[u + 1] - start
            for i in range(rows):
                self.chosen[start + i] = width * start + k * rows + i
            if (<Batch> batch).wiring.moves_sites:
                self.moving.insert(k, rows, &self.sites[0])
            if k and (<Batch> batch).wiring.absorber is not None:
                (<Batch> batch).wiring.absorber.commit(
                    solver, &self.target.white[0], (<Batch> batch).first + u, k
                )

    cdef void rewrite(self, void* batch, void* state, Offset offset) noexcept nogil:
        """Copy the chosen points into η, the offset, Φ and the sites."""
        cdef void* wiring = <void*> (<Batch> batch).wiring
        cdef void* term
        cdef int i, j, t, u, row, old, new, entry, first = 0, n = (<Batch> batch).size
        cdef int rows = (<Batch> batch).rows.shape[0], outputs = (<Wiring> wiring).program.outputs
        cdef const double* out = &self.outputs[0]
        for j in range(outputs - 2):
            for i in range(rows):
                self.inputs[i + j * rows] = out[self.chosen[i] + j * n]
        for t in range((<Wiring> wiring).expansions.shape[0]):
            term = borrowed(<void*> (<State> state).solver.expansions, t)
            j = (<Wiring> wiring).expansions[t]
            if j >= 0:
                (<Expansion> term).fill(
                    Points(&self.inputs[j * rows], rows, rows), &(<Batch> batch).rows[0],
                    &self.basis[0, first], self.basis.shape[0],
                )
            first += (<Expansion> term).capacity
        for u in range((<Batch> batch).units):
            for i in range((<Batch> batch).starts[u], (<Batch> batch).starts[u + 1]):
                row, new = (<Batch> batch).rows[i], self.chosen[i]
                old = i + ((<Wiring> wiring).width - 1) * (<Batch> batch).starts[u]
                for j in range(self.predictors):
                    (<State> state).eta[row + j * self.rows] = self.eta[new + j * n]
                offset.known[row] += out[new + (outputs - 2) * n] - out[old + (outputs - 2) * n]
                for j in range((<Wiring> wiring).linear):
                    entry = row + (<Wiring> wiring).linear_owners[j] * self.rows
                    offset.known[entry] += (
                        (<Wiring> wiring).known[j] * (out[new + j * n] - out[old + j * n])
                    )
                    if (<Wiring> wiring).fixed[j] >= 0:
                        self.basis[row, first + (<Wiring> wiring).fixed[j]] = (
                            out[new + j * n] / (<Wiring> wiring).scales[j]
                        )
                    if (<Wiring> wiring).sampled[j] >= 0:
                        offset.columns[entry, (<Wiring> wiring).sampled[j]] = out[new + j * n]
                if (<Wiring> wiring).moves_sites:
                    (<State> state).solver.field[self.sites[i]] = self.moving.fields[new]
                    for j in range(self.site_inputs.shape[1]):
                        self.site_inputs[self.sites[i], j] = self.moving.candidates[new, j]

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        if self.adapting:
            return 0
        cdef Py_ssize_t i, k
        cdef double* out = &self.imputations[row, 0]
        cdef const double* completed = &self.covariates.completed[0, 0]
        self.covariates.report(out)
        out += self.covariates.parameter_count
        for i in range(self.cells.shape[0]):
            out[i] = completed[self.cells[i]]
        out += self.cells.shape[0]
        for k in range(self.predictors):
            for i in range(self.incomplete.shape[0]):
                out[i] = (<State> self.target.current).eta[self.incomplete[i] + k * self.rows]
            out += self.incomplete.shape[0]
        return 0

    cdef void scale_weights(self, double factor) noexcept nogil:
        cdef void* state = self.target.current
        cdef int i, k
        cdef double* weights = &(<State> state).solver.rows.weights[0]
        for k in range((<State> state).solver.rows.weights.shape[0] // self.rows):
            for i in range(self.incomplete.shape[0]):
                weights[self.incomplete[i] + k * self.rows] *= factor
        (<State> state).solver.rows.weigh()
