"""What inference and results ask of every response family."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from gpreg._cython.likelihoods.categorical import Likelihood
from gpreg._types import Floats
from gpreg.design.arrays import Response
from gpreg.priors import Distribution, Parameter

MOST_DEGREES = 1e4  # of freedom, where a t has long been normal


class Family(ABC):
    """The distribution of a response given its linear predictor η.

    For S draws and n rows, `eta` is (S, n), `values` is (S, k) and holds the family's own
    parameters, and results are (S, n). A NaN in η or in the response gives NaN.
    """

    gaussian = False
    categorical = False  # the response has levels: binary and ordinal
    thresholded = False  # it cuts η plus a link's noise: those two and binomial
    discrete = False  # it takes whole numbers: those three and the counts
    log_concave = True  # the likelihood is, in η
    level: float  # a typical η: the centre of the prior on the centred intercept
    amplitude = 2.5  # a large change in η: the scale of the priors on the terms
    unit = 1.0  # of η, in which the default priors on the coefficients are stated

    @abstractmethod
    def parameters(self, intercept: bool) -> list[Parameter]:
        """The family's own parameters, with their default priors."""

    def log_density(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """log p(y | η), normalised, weights included."""
        missing = np.isnan(response.values)
        likelihood = self.compile(replace(response, values=np.where(missing, 1, response.values)))
        out = likelihood.pointwise(contiguous(values), contiguous(eta))
        out[:, missing] = np.nan
        return out

    def saturated(self, response: Response, values: Floats) -> Floats:
        """`log_density` where each row's mean is its response. The deviance is twice the gap.

        This default is for an identity link.
        """
        return self.log_density(response, np.tile(response.values, (len(values), 1)), values)

    @abstractmethod
    def mean(self, eta: Floats, values: Floats) -> Floats:
        """E(y | η), with categories counted by their codes. For a binomial it is the proportion."""

    @abstractmethod
    def variance(self, eta: Floats, values: Floats) -> Floats:
        """Var(y | η) for one trial of weight 1. Student's is infinite for ν ≤ 2.

        Divide by a Gaussian row's weight, or by the trials of a binomial proportion.
        """

    def observed(self, response: Response) -> Floats:
        """The response on the scale of `mean`: (n,)."""
        return response.values

    @abstractmethod
    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y ≤ y)."""

    @abstractmethod
    def sample(
        self,
        eta: Floats,
        values: Floats,
        weights: Floats,
        rng: np.random.Generator,
        trials: Floats | None = None,
    ) -> Floats:
        """One new response for each η. A binomial's counts the successes in `trials` (n,), or 1."""

    def compile(self, response: Response) -> Likelihood:
        """The compiled likelihood of a non-Gaussian response, for one thread."""
        raise TypeError(f"A {type(self).__name__} response needs no compiled likelihood.")

    def starting_eta(self, response: Response, offset: Floats) -> Floats:
        """Where Newton's method first expands the likelihood: (n,)."""
        return offset

    def probabilities(self, eta: Floats, values: Floats) -> Floats:
        """The probability of each level of a categorical response, (S, n, levels)."""
        raise TypeError(f"A {type(self).__name__} response has no levels.")

    def link_curve(self, eta: Floats, values: Floats) -> Floats:
        """1 − F(−η), if `thresholded`: P(event), or that of exceeding a cutpoint at 0."""
        raise TypeError(f"A {type(self).__name__} response has no link curve.")


def noise_scale(typical: float, prior_scale: float) -> Parameter:
    """σ, for noise of at most about the `typical` size."""
    prior = Distribution("halft", (3.0,), scale=prior_scale)
    return Parameter("sigma", "sigma", "", typical / 2, prior, lower=1e-6 * typical)


def degrees_of_freedom(name: str) -> Parameter:
    """Of a t distribution, with a prior that reaches from Cauchy to nearly normal."""
    prior = Distribution("gamma", (2.0,), scale=10.0)
    return Parameter(name, "family", "", 8.0, prior, lower=0.0, upper=MOST_DEGREES)


def contiguous(array: Floats) -> Floats:
    return np.ascontiguousarray(array, dtype=float)
