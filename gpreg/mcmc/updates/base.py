"""What the sampler asks of an update. The defaults suit one that has no part in that question."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._cython.missing.covariates import Covariates
from gpreg._types import Floats, Integers
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.surrogate import Surrogate
from gpreg.posterior.components import Unknowns
from gpreg.posterior.predictor import Predictor
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

Records = Sequence[Mapping[str, Any]]  # for each chain, what it and its updates recorded


class ChainModel(NamedTuple):
    """The model as one chain holds it."""

    problem: Problem
    plan: Plan
    rng: np.random.Generator
    number: int  # among the chains
    covariates: Covariates | None = None  # with the present values of any gaps


class UpdateSpec(ABC):
    """Plain data that all the chains share, and from which each compiles its own `Update`.

    The methods are in the order in which a fit calls them.
    """

    name: ClassVar[str]  # under which a chain keeps its state between phases
    takes_stacked_eta: ClassVar[bool] = False  # whether it serves several linear predictors
    large_records: ClassVar[tuple[str, ...]] = ()  # those that it keeps only at every `stride`th
    # If each of its moves conditions the solver: to how many coordinates of θ they amount.
    dimension: ClassVar[int] = 0
    needs_wide_surrogate: ClassVar[bool] = False  # since its moves change η's posterior a lot

    @classmethod
    def reform(cls, problem: Problem, tolerance: float) -> Problem:
        """With any processes that it will draw taken from the solver, by `Problem.drawing`."""
        return problem

    @classmethod
    @abstractmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        """None if the problem does not need it. Updates later in a sweep have `piloted` it."""

    def piloted(self, problem: Problem) -> Problem:
        """For the search for modes, which takes a rough guess at what it draws as known."""
        return problem

    def at_modes(self, modes: Proposal) -> Self:
        return self

    @property
    def coordinates(self) -> Integers:
        """Those of θ that it moves, and that θ's own update therefore leaves alone."""
        return np.zeros(0, np.intp)

    def holding_theta(self) -> Self | None:
        """What is left of it in a chain that is led along given values of θ."""
        return None if self.coordinates.size else self

    def under(self, problem: Problem, plan: Plan, surrogate: Surrogate) -> Self:
        """For chains with this plan and surrogate, both of which warm-up may change."""
        return self

    def operations(self) -> float:
        """Roughly its work in one sweep, beyond conditioning the solver."""
        return 0

    def theta_moves(self, plan: Plan) -> int:
        """How many moves θ should make for each of its own steps."""
        return 1

    def prepare(self, chain: ChainModel, state: Any) -> tuple[ChainModel, Any]:
        """Before the target is compiled, give the chain its own copy of any rows that it will
        write to. `state` is None in a new chain, and `compile` gets the one returned."""
        return chain, state

    @abstractmethod
    def compile(self, chain: ChainModel, target: Target, adapting: bool, state: Any) -> Update: ...

    def refitted(self, records: Records) -> Self:
        """With any proposals fitted to what all the chains have drawn, as θ's are."""
        return self

    def aligned(self, records: Records, problem: Problem, plan: Plan) -> Records:
        """With any labels that the posterior cannot tell apart made to agree between the draws."""
        return records

    def unknowns(self, records: Records) -> list[Unknowns]:
        """What it drew besides parameters and coefficients. Their R-hat can extend the run."""
        return []

    def report(self, records: Records, values: Floats) -> Floats:
        """The pooled draws of all parameters, with those that it drew filled in."""
        return values

    def coefficients(self, records: Records) -> list[Floats]:
        """Of the problem's `drawn` bases that are its own, at every `stride`th pooled draw."""
        return []

    def predictor(self, plain: Predictor, records: Records, kept: Integers) -> Predictor:
        """With whatever else η depends on in the `kept` draws, which are the components."""
        return plain
