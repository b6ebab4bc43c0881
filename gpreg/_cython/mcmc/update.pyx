"""What a chain asks of each step of its sweep."""


cdef class Update:
    def __init__(self, Target target, bint adapting, bint given_eta=False):
        self.target, self.rng = target, target.rng
        self.adapting, self.given_eta = adapting, given_eta
        target.rows_change |= given_eta

    cdef int step(self) except -1 nogil:
        raise NotImplementedError

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        raise NotImplementedError

    def begin(self, length, stride):
        """Start a record of so many draws. What is as large as η is kept at every `stride`th."""
        raise NotImplementedError

    def draws(self):
        """The record, by name. An array in it has a row for each draw that was kept."""
        raise NotImplementedError

    def state(self):
        """Plain data, from which another like it can go on in the next phase."""
        raise NotImplementedError

    def initialise(self):
        """Improve on the first state, now that a new chain has its θ. Say whether it changed."""
        return False
