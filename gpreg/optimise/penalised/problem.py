"""A problem in which one term's inputs can be switched off."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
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


class SparseProblem(Problem):
    """Input q has the relevance w = (spreads[q] / ℓ)², with ℓ in slots[q]. θ leaves those out.

    If `penalised`, the only default priors are the coefficients' and one on the term's sd, whose
    exponential tail stops the sd from growing to pay for shrinking relevances.
    """

    selection: Selection | None = None

    def __init__(self, problem: Problem, term: str, penalised: bool) -> None:
        vars(self).update(vars(problem))
        self.term = term
        own = [each for each in self.processes if each.term == term]
        slots = np.concatenate([each.layout.factors[0].slots for each in own])
        x = np.hstack([each.x[:, : each.layout.dimension] for each in own])
        self.slots, owners = np.unique(slots, return_inverse=True)
        self.spreads = np.sqrt(np.bincount(owners, x.var(axis=0)))
        self.names = [
            name for gp in self.design.gps if gp.term == term for name in dict.fromkeys(gp.scales)
        ]
        # The first column of each input, of unit length, so that products are correlations.
        first = x[:, np.unique(owners, return_index=True)[1]]
        self.directions = first / np.linalg.norm(first, axis=0).clip(1e-300)
        if any(self.parameters[slot].name in self.chosen for slot in self.slots):
            raise FormulaError(
                f"The length-scales of {term} are being selected, so they take no prior or fixed "
                "value. Move such an input to a term of its own."
            )
        parameters = list(self.space.parameters)
        if penalised:
            self.parameters = tuple(map(self._with_prior, self.parameters))
            parameters = list(map(self._with_prior, parameters))
        for slot in self.slots:
            parameters[slot] = replace(parameters[slot], fixed=np.inf)
        self.space = ParameterSpace(parameters)

    def _with_prior(self, each: Parameter) -> Parameter:
        if each.name in self.chosen or each.kind not in ("sd", "sigma", "lengthscale"):
            return each
        if each.term != self.term:
            return replace(each, prior=None)
        if each.kind == "sd" and each.prior:
            return replace(each, prior=_sd_prior(each.prior.scale))
        return replace(each, prior=None)

    def widened(self, values: Floats | None) -> SparseProblem:
        """With the scale of the default prior on the term's sd raised to its entry in `values`.

        Without values it has no prior. On a link's scale the default is right, and stays.
        """

        def changed(slot: int, each: Parameter) -> Parameter:
            own = each.term == self.term and each.kind == "sd" and each.name not in self.chosen
            if not (own and each.prior and self.family.gaussian):
                return each
            if values is None:
                return replace(each, prior=None)
            return replace(each, prior=_sd_prior(max(each.prior.scale, float(values[slot]))))

        other = copy(self)
        other.parameters = tuple(starmap(changed, enumerate(self.parameters)))
        other.space = ParameterSpace(list(starmap(changed, enumerate(self.space.parameters))))
        return other

    @property
    def count(self) -> float:
        """The n that divides the log likelihood: rows, or their total frequency."""
        weights = self.response.weights
        return float(weights.size if self.family.gaussian else weights.sum())

    def planner(self, tolerance: float, evaluations: int = 1) -> Planner:
        options = self.fixed_prior, self.solver, tolerance, 0, False
        return Planner(self.processes, self.columns, *options, switchable=self.term)

    def on_inputs(self, inputs: Integers) -> list[Process]:
        """The processes, without the columns of the term's other inputs."""
        wanted = np.zeros(len(self.parameters), bool)
        wanted[self.slots[inputs]] = True
        return [_narrowed(p, wanted) if p.term == self.term else p for p in self.processes]

    def on_support(self, w: Floats, penalty: Penalty) -> SparseProblem:
        """With the length-scales of the inputs in use back in θ, under their penalty."""
        other, inputs = copy(self), np.flatnonzero(w)
        reported, searched = list(self.parameters), list(self.space.parameters)
        for q, slot in enumerate(self.slots):
            if not w[q]:
                reported[slot] = searched[slot]
            else:
                held = self.spreads[q] / np.sqrt(w[q]) if inputs.size > MOST_ERRORS else None
                searched[slot] = replace(searched[slot], fixed=held)
        inputs = inputs[: 0 if inputs.size > MOST_ERRORS else None]
        other.parameters = tuple(reported)
        other.space = _PenalisedSpace(
            searched, penalty, inputs, self.slots[inputs], self.spreads[inputs], self.count
        )
        return other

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
