"""What inference and results ask of every response family."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from gpreg._cython.likelihoods import Likelihood
from gpreg._types import Floats
from gpreg.design.arrays import Response
from gpreg.priors.parameter import Parameter


class Family(ABC):
    """The distribution of a response given its linear predictor η.

    For S draws and n rows, `eta` is (S, n), `values` is (S, k) and holds the family's own
    parameters, and results are (S, n). A NaN in η or in the response gives NaN.
    """

    gaussian = False
    categorical = False
    level: float  # a typical η: the centre of the prior on the centred intercept
    amplitude: float  # a large change in η: the scale of the priors on the terms

    @abstractmethod
    def parameters(self, intercept: bool) -> list[Parameter]:
        """The family's own parameters, with their default priors."""

    @abstractmethod
    def log_density(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """log p(y | η), weights included."""

    @abstractmethod
    def mean(self, eta: Floats, values: Floats) -> Floats:
        """E(y | η), with categories counted by their codes."""

    @abstractmethod
    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y ≤ y)."""

    @abstractmethod
    def sample(
        self, eta: Floats, values: Floats, weights: Floats, rng: np.random.Generator
    ) -> Floats:
        """One new response for each η."""

    def compile(self, response: Response) -> Likelihood:
        """The compiled likelihood of a non-Gaussian response, for one thread."""
        raise TypeError(f"A {type(self).__name__} response needs no compiled likelihood.")

    def probabilities(self, eta: Floats, values: Floats) -> Floats:
        """The probability of each level of a categorical response, (S, n, levels)."""
        raise TypeError(f"A {type(self).__name__} response has no levels.")
