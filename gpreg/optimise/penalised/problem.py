"""A problem in which one term's inputs can be switched off."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import starmap

import numpy as np
from numpy.typing import ArrayLike

from gpreg._types import Floats, Integers
from gpreg.errors import FormulaError
from gpreg.optimise.penalised.penalties import Penalty
from gpreg.priors import Distribution, Parameter, ParameterSpace
from gpreg.problem.problem import Problem
from gpreg.solvers.planner import Planner
from gpreg.solvers.process import Process

MOST_ERRORS = 200  # length-scales, beyond which their curvature is too costly to take
MANY_ROWS, ROWS_PER_INPUT = 300, 10


@dataclass(frozen=True, eq=False)
class Selection:
    """A path, and the point on it that was chosen."""

    penalty: Penalty  # at the chosen λ
    lams: Floats
    relevances: Floats  # (λ, inputs)
    tune: str
    scores: Floats
    errors: Floats  # of the scores' differences from the best; zero but for cross-validation
    chosen: int
    widening: float | None  # of the variances, if they were matched to the held-out errors


@dataclass(frozen=True, eq=False)
class SparseProblem(Problem):
    """Input q has the relevance w = (spreads[q] / ℓ)², with ℓ in slots[q]. θ leaves those out.

    If `penalised`, the only default priors are the coefficients', and gammas on the term's sd and
    on σ. The tail stops the sd from growing to pay for shrinking relevances, and the zero at the
    origin lets σ recover from a fit that interpolates.
    """

    term: str
    slots: Integers
    spreads: Floats
    directions: Floats  # each input's first column, of unit length: products are correlations
    selection: Selection | None = None

    @staticmethod
    def selecting(problem: Problem, term: str, penalised: bool) -> SparseProblem:
        own = [each for each in problem.processes if each.term == term]
        x = np.hstack([each.x[:, : each.layout.dimension] for each in own])
        read = np.concatenate([each.layout.factors[0].slots for each in own])
        slots, firsts, owners = np.unique(read, return_index=True, return_inverse=True)
        if any(problem.parameters[slot].name in problem.chosen for slot in slots):
            raise FormulaError(
                f"The length-scales of {term} are being selected, so they take no prior or fixed "
                "value. Move such an input to a term of its own."
            )

        def changed(each: Parameter) -> Parameter:
            shrunk = penalised and each.kind in ("sd", "sigma", "lengthscale")
            if each.name in problem.chosen or not shrunk:
                return each
            kept = (each.kind == "sigma" or (each.term, each.kind) == (term, "sd")) and each.prior
            return replace(each, prior=_sd_prior(kept.scale) if kept else None)

        searched = list(map(changed, problem.space.parameters))
        for slot in slots:
            searched[slot] = replace(searched[slot], fixed=np.inf)
        first, shared = x[:, firsts], {f.name: getattr(problem, f.name) for f in fields(Problem)}
        shared["parameters"] = tuple(map(changed, problem.parameters))
        shared["space"] = ParameterSpace(searched)
        return SparseProblem(
            **shared,
            term=term,
            slots=slots,
            spreads=np.sqrt(np.bincount(owners, x.var(axis=0))),
            directions=first / np.linalg.norm(first, axis=0).clip(1e-300),
        )

    @cached_property
    def names(self) -> list[str]:
        own = (gp for gp in self.design.gps if gp.term == self.term)
        return [name for gp in own for name in dict.fromkeys(gp.scales)]

    def widened(self, values: Floats | None) -> SparseProblem:
        """With the scale of the default prior on the term's sd raised to its entry in `values`.

        Without values it has no prior. On a link's scale the default is right, and stays.
        """

        def changed(slot: int, each: Parameter) -> Parameter:
            own = each.term == self.term and each.kind == "sd" and each.name not in self.chosen
            if not (own and each.prior and self.family.vague_priors):
                return each
            if values is None:
                return replace(each, prior=None)
            return replace(each, prior=_sd_prior(max(each.prior.scale, float(values[slot]))))

        space = ParameterSpace(list(starmap(changed, enumerate(self.space.parameters))))
        parameters = tuple(starmap(changed, enumerate(self.parameters)))
        return replace(self, parameters=parameters, space=space)

    @property
    def count(self) -> float:
        """The n that divides the log likelihood: rows, or their total frequency."""
        return float(self.response.frequencies.sum())

    @property
    def price(self) -> float:
        """Of an input in BIC. The best of Q idle ones gains 2 log Q in a Gaussian's deviance."""
        chance = 2 * np.log(self.slots.size) * self.family.conjugate
        return float(max(np.log(self.count), chance))

    @property
    def has_many_rows(self) -> bool:
        """Whether refits are costly, and large-sample theory can stand in for them."""
        return len(self.rows) > max(MANY_ROWS, ROWS_PER_INPUT * self.slots.size)

    @property
    def covers_new_rows(self) -> bool:
        """Whether a new row's interval allows for the selection, or hardly depends on it."""
        return self.has_many_rows or bool(self.selection and self.selection.widening)

    def planner(self, tolerance: float, evaluations: int = 1, draws: bool = True) -> Planner:
        options = self.fixed_prior, self.solver, tolerance, 0, False
        return Planner(self.processes, self.columns, *options, switchable=self.term)

    def on_inputs(self, inputs: Integers) -> list[Process]:
        """The processes, without the columns of the term's other inputs."""
        wanted = np.zeros(len(self.parameters), bool)
        wanted[self.slots[inputs]] = True
        return [_narrowed(p, wanted) if p.term == self.term else p for p in self.processes]

    def on_support(self, w: Floats, penalty: Penalty) -> SparseProblem:
        """With the length-scales of the inputs in use back in θ, under their penalty."""
        inputs = np.flatnonzero(w)
        reported, searched = list(self.parameters), list(self.space.parameters)
        for q, slot in enumerate(self.slots):
            if not w[q]:
                reported[slot] = searched[slot]
            else:
                held = self.spreads[q] / np.sqrt(w[q]) if inputs.size > MOST_ERRORS else None
                searched[slot] = replace(searched[slot], fixed=held)
        inputs = inputs[: 0 if inputs.size > MOST_ERRORS else None]
        space = _PenalisedSpace(
            searched, penalty, inputs, self.slots[inputs], self.spreads[inputs], self.count
        )
        return replace(self, parameters=tuple(reported), space=space)

    def prior_text(self) -> dict[str, str]:
        hidden = {self.parameters[slot].name for slot in self.slots}
        return {name: text for name, text in super().prior_text().items() if name not in hidden}


def _sd_prior(mode: float) -> Distribution:
    return Distribution("gamma", (2.0,), scale=mode)


def _narrowed(process: Process, wanted: np.ndarray) -> Process:
    layout = process.layout
    ((summand,), (factor,)) = layout.summands, layout.factors
    slots = np.array(factor.slots)
    kept = np.flatnonzero(wanted[slots])
    kept = kept if kept.size else np.zeros(1, np.intp)  # a kernel needs an input, if an idle one
    columns = np.append(kept, np.arange(layout.dimension, layout.centre.size))
    summand = replace(summand, factors=(replace(factor, slots=tuple(slots[kept].tolist())),))
    layout = replace(layout, summands=(summand,), centre=layout.centre[columns])
    x, extent = process.x[:, columns], process.extent[:, columns]
    return replace(process, layout=layout, x=x, extent=extent)


class _PenalisedSpace(ParameterSpace):
    """Its log prior includes −n Σ P(w)."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        penalty: Penalty,
        inputs: Integers,
        slots: Integers,
        spreads: Floats,
        count: float,
    ) -> None:
        super().__init__(parameters)
        self._charges = penalty, inputs, slots, spreads, count

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.parameters, *self._charges)

    def log_prior(self, theta: ArrayLike, jacobian: bool) -> tuple[float, Floats]:
        penalty, inputs, slots, spreads, count = self._charges
        value, gradient = super().log_prior(theta, jacobian)
        w = np.square(spreads / self.values(theta)[slots])
        charges, slopes = penalty(w, inputs)
        gradient[np.searchsorted(self.free, slots)] += 2 * count * slopes * w  # θ = log ℓ
        return value - count * charges.sum(), gradient
