from numpy.random cimport bitgen_t

from gpreg._cython.solvers.solver cimport Solver


# Each subject's prior probabilities of the classes: a softmax of its covariates' coefficients.
cdef class Shares:
    cdef const double[:, ::1] covariates  # (subjects, columns); the first column is 1
    cdef readonly double[:, ::1] coefficients  # (classes, columns)
    cdef double[:, ::1] logs  # of the probabilities: (subjects, classes)
    cdef double slope_sd
    cdef double[::1] odds

    # Update the coefficients, given the classes. A subject of class −1 has none yet.
    cdef void draw(self, const int* classes, bitgen_t* rng) noexcept nogil

    # Of the coefficients and these classes together.
    cdef double log_density(self, const int* classes) noexcept nogil

    # Add end − start to the coefficients.
    cdef void shift(self, const double* start, const double* end) noexcept nogil

    cdef double log_prior(self, int j, double x) noexcept nogil
    cdef void move(self, int c, int j, const int* classes, bitgen_t* rng) noexcept nogil
    cdef double height(self, int c, int j, double step, const int* classes) noexcept nogil
    cdef void find_logs(self) noexcept nogil


# The subjects' classes. Their curves are consecutive expansions of a solver, all alike.
cdef class Allocation:
    cdef int subjects, count, first  # `first` is the expansion of class 0
    cdef readonly int[::1] classes  # −1 for a subject that has none yet
    cdef readonly Shares shares
    cdef readonly double[:, ::1] probabilities  # with which each subject's class was last drawn
    cdef readonly double[::1] densities  # the log of what those were divided by
    cdef const double[::1, :] basis  # a class's columns of Φ, if every row were in that class
    cdef const int[::1] subject, site_subject  # of each row, and of each site
    cdef bint own_sites  # whether the structure is the subjects' own effects, to integrate out
    cdef object generator
    cdef bitgen_t* rng

    cdef double[:, ::1] curves  # (classes + 1, rows), of which the first, for class −1, is zero
    cdef double[::1] rest  # the response, less all of η but the class curves and own effects
    cdef double[::1] constants  # the part of each subject's log density that no class changes

    # Set `curves`, `rest` and `constants`, from the solver's draw or mean, which gave `fitted`.
    cdef void split(self, Solver solver, const double* fitted) noexcept nogil

    # Draw a subject's class from log likelihoods, which stand in its row of `probabilities`.
    cdef int choose(self, int s) noexcept nogil

    # For Gaussian observations, after `split`. Then the next two steps can follow in any order.
    cdef void whiten(self, Solver solver) noexcept nogil

    # Draw the shares, the curves, and then all the classes. That is cheap, but a class with few
    # members seldom gains or loses one this way.
    cdef void draw_given_curves(self) noexcept nogil

    # Draw each class given the other subjects', with the curves integrated out too, or else take
    # it from an `outcome`. This returns the log chance of all those draws.
    cdef double draw_in_turn(self, const int* outcome) noexcept nogil

    cdef int width  # a curve's white coefficients in use, and one more for the response
    cdef const int[::1] starts, row_places, site_places  # among the whitened observations
    cdef double[::1] whitened, work, scratch, means, residuals, drawn, own, root, scores, gains
    cdef double[:, ::1] grams

    cdef void gather(self) noexcept nogil
    cdef void add(self, int s, double sign, double* gram) noexcept nogil
    cdef void transfer(self, int s, int c) noexcept nogil
    cdef double score(self, int c, double sign) noexcept nogil
