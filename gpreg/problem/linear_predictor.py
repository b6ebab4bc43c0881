"""The one place where η is put together from its terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpreg._cython.mcmc.offset import Offset
from gpreg._types import Floats, Integers, Matrix
from gpreg.design import Rows
from gpreg.design.expressions.programs import computed_program
from gpreg.solvers.process import Process
from gpreg.terms.base import Term, Training, Value
from gpreg.terms.linear import Linear

Wanted = Callable[[str], bool]  # chooses terms by their labels


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """η = offset + linear terms + other terms, with what solvers need of it at `rows`.

    Solvers hold the processes and the `columns` whose coefficients they integrate. To them, all
    the rest is an offset. Several linear predictors make one η, stacked as in solvers/stacking.py.
    """

    linear: Linear
    terms: tuple[Term, ...]
    rows: Rows
    processes: tuple[Process, ...]
    fixed_prior: Floats  # of the columns' coefficients, as in `Linear.prior`
    shift: Floats | None = None  # of the predictors after the first, as `rows.offset` is of that

    @classmethod
    def of(cls, linear: Linear, terms: tuple[Term, ...], training: Training) -> LinearPredictor:
        processes = tuple(
            replace(each, predictor=training.design.submodel_of(term.label))
            for term in terms
            for each in term.processes(training)
        )
        terms = tuple(term.on(training) for term in terms)
        return cls(linear, terms, training.rows, processes, linear.prior)

    def at(self, rows: Rows) -> LinearPredictor:
        """With other values in the same rows."""
        processes = tuple(replace(each, x=each.inputs(rows)) for each in self.processes)
        return replace(self, rows=rows, processes=processes)

    def take(self, rows: Integers) -> LinearPredictor:
        processes = tuple(each.take(rows) for each in self.processes)
        shift = None if self.shift is None else self.shift[:, rows]
        return replace(self, processes=processes, shift=shift).at(self.rows.take(rows))

    def shifted(self, effect: Floats) -> LinearPredictor:
        """With this added to the offset."""
        first, others = np.split(effect.reshape(-1, len(self.rows)), [1])
        moved = self.at(replace(self.rows, offset=self.rows.offset + first[0]))
        return replace(moved, shift=others if self.shift is None else self.shift + others)

    # At the training rows, for solvers and samplers

    @cached_property
    def split(self) -> tuple[Floats, Floats, Floats]:
        """The known offset, the columns that solvers integrate, and the sampled columns."""
        offset, columns, sampled = self.linear.split(self.rows)
        if self.shift is not None:
            offset[len(self.rows) :] += self.shift.ravel()
        return offset, columns, sampled

    @property
    def offset_terms(self) -> list[Term]:
        return [term for term in self.terms if term.in_offset]

    @property
    def updated_terms(self) -> list[Term]:
        return [term for term in self.terms if term.has_update]

    @property
    def moving_processes(self) -> list[Process]:
        """Those whose multipliers an update rewrites."""
        return [each for each in self.processes if each.multiplier_moves]

    def compile_offset(self, training: Training, gaps: Floats) -> Offset:
        (known, _, columns), sampled, terms = self.split, self.linear.sampled, self.offset_terms
        if not terms:
            return Offset(known, columns, sampled)
        program = computed_program(training.design, self.rows, training.ranges)
        return Offset(known, columns, sampled, program.compile(), terms[0].first, gaps)

    def offset_slopes(self, at: Floats, slots: Integers) -> Floats:
        """The offset's derivatives in the sampled coefficients and then in its terms' `slots`."""
        slopes = [self.split[2].T]
        for term in self.offset_terms:
            if (own := np.intersect1d(slots, np.r_[term.slots])).size:
                others = self.split[0].size - len(self.rows)
                slopes.append(np.pad(term.derivatives(at, own, self.rows), ((0, 0), (0, others))))
        return np.vstack(slopes)

    def updated_part(self, values: Floats, slopes: Matrix) -> Floats:
        """What terms with an update of their own added to the offset in these draws."""
        total = np.zeros((len(values), len(self.rows)))
        for term in self.updated_terms:
            if value := term.value(values, self.rows, slopes):
                total += value.at(slice(None)) - term.centring(slopes)[:, None]
        return total

    # At any rows, in the data's units and without the processes

    def linear_parts(
        self, values: Floats, moves: Floats, rows: Rows, wanted: Wanted
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Columns, their coefficients in each draw, and what each of `moves` adds to those.

        `moves` are changes to an optimum's parameters, in which the other terms are linearised.
        """
        linear, count = self.linear, len(values)
        slots = [j for j, each in enumerate(linear.parameters) if wanted(each.term)]
        yield rows.linear[:, slots], values[:, slots], moves[:, slots]
        if wanted("offset"):
            yield rows.offset[:, None], np.ones((count, 1)), np.zeros((len(moves), 1))
        for term in self.offset_terms if len(moves) else ():
            if wanted(term.label):
                own = np.r_[term.slots]
                slopes = term.derivatives(values[0], own, rows)
                yield slopes.T, np.zeros((count, own.size)), moves[:, own]
        if len(moves) and linear.moved_cutpoints:
            # The cutpoints vary with the linear terms' level, so that part of the spread cancels.
            slots = [j for j in slots if linear.owners[j] == 0]
            level = moves[:, slots] @ linear.centres[slots, None]
            yield np.ones((len(rows), 1)), np.zeros((count, 1)), -level

    def other_parts(
        self, values: Floats, slopes: Matrix | None, rows: Rows, wanted: Wanted
    ) -> list[Value]:
        parts = (term.value(values, rows, slopes) for term in self.terms if wanted(term.label))
        return [part for part in parts if part]

    def total(self, values: Floats, rows: Rows, rng: np.random.Generator | None = None) -> Floats:
        """(draws, η). With `rng`, what the parameters leave open is drawn from its prior."""
        eta = np.hstack([values[:, span] @ rows.linear[:, span].T for span in self.linear.spans])
        first = eta[:, : len(rows)]  # only it has terms that are not processes
        first += rows.offset
        for term in self.terms:
            if rng and term.updates_offset:
                first += term.draw(values, rows, rng)
            elif value := term.value(values, rows):
                first += value.at(slice(None))
        return eta
