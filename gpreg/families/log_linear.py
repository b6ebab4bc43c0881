"""Counts and positive measurements, whose mean is μ = exp(η)."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import betainc, gammainc, gammaincc, logsumexp

from gpreg._cython.likelihoods import dispersed, numeric
from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.families.base import Response
from gpreg.families.dispersed import Dispersed
from gpreg.families.measurements import noise_knee
from gpreg.families.shared import whole_numbers
from gpreg.priors import Distribution, Parameter

LARGEST_RATE = 1e18  # that NumPy draws from; beyond it Poisson noise is below 1e-9 of the mean
LEAST_ETA = -700.0  # stands for log 0
LEAST_DISPERSION = 1e-10  # of counts, which are then Poisson
HUGE = 1e150  # stands for a mean that has overflowed
SUMMED_UP_TO = 40  # a count, up to which adding probabilities is quicker than a special function


class LogLinear(Dispersed):
    links = ("log",)

    def __init__(self, response: Response, offset: Floats) -> None:
        super().__init__(response, offset)
        # The overall rate for each unit of exp(offset), at the average offset
        weights = response.weights
        total = weights @ response.values + 0.5 * self.discrete
        rate = np.log(total) - logsumexp(offset, b=weights)
        self.level = float(rate + np.average(offset, weights=weights))

    def _start(self, y: Floats, offset: Floats) -> Floats:
        return np.log(y + 0.5 * self.discrete)

    def mean_at(self, eta: Floats, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def eta_at(self, mean: Floats) -> Floats:
        return np.log(np.maximum(mean, np.exp(LEAST_ETA)))


class Counts(LogLinear):
    discrete = True

    @classmethod
    def checked(cls, response: Response) -> Response:
        subject = f"{cls.name}() needs counts, but {response.name!r}"
        advice = "For a rate, give the count and add offset(log(exposure)) to the right side."
        return replace(response, values=whole_numbers(response.values, subject, advice))

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        return {
            "dispersion": "Add (1 | row), where the column row numbers the rows.",
            "underdispersion": f"If the counts have a limit n, write binomial({text}, n). "
            f"If they take few values, write ordinal({text}).",
            "zeros": f"Write {self.name}({text}, zeros='inflated'), or zeros='hurdle'.",
            "few zeros": f"Write {self.name}({text}, zeros='hurdle'), or if zero cannot occur, "
            f"use {text} - 1 as the count.",
        }

    @abstractmethod
    def log_zero(self, eta: Floats, values: Floats) -> Floats:
        """log P(Y = 0)"""

    @abstractmethod
    def _jump_and_rest(self, eta: Floats, values: Floats, left: Floats, rng: Generator) -> Floats:
        """A count is the sum of a Poisson process's jumps over a unit of time. This draws one jump,
        plus all those in the time that is `left`."""

    def sample_above_zero(self, eta: Floats, values: Floats, rng: Generator) -> Floats:
        """Draws given that they are not 0, which is to say that the first jump comes in time."""
        log_zero = self.log_zero(eta, values)
        first = np.log1p(rng.random(log_zero.shape) * np.expm1(log_zero)) / log_zero
        return self._jump_and_rest(eta, values, np.maximum(1 - first, 0), rng)

    @abstractmethod
    def _below(self, count: Floats, mean: Floats, dispersion: Floats) -> Floats:
        """P(Y < count), for a count of at least 1."""

    @abstractmethod
    def _recursion(self, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats, Floats]:
        """P(Y = 0), and the a and b for which P(Y = k) = (a + b/k) P(Y = k − 1) (Panjer 1981)."""

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        y = response.values
        below = self.up_to(replace(response, values=np.maximum(y - 1, 0)), eta, values) * (y > 0)
        return below, self.up_to(response, eta, values)

    def up_to(self, response: Response, eta: Floats, values: Floats) -> Floats:
        y, mean = response.values, self.mean(eta, values)
        out, small = np.empty(mean.shape), y <= SUMMED_UP_TO
        own = self._split(eta, values)[1]
        at = (lambda rows: own[:, rows]) if self._modelled else (lambda rows: own)
        out[:, ~small] = self._below(y[~small] + 1, mean[:, ~small], at(~small))
        rows = np.flatnonzero(small)[np.argsort(y[small])]
        rates = np.minimum(mean.T[rows], HUGE)  # with a row's draws side by side
        total, a, b = self._recursion(rates, at(rows).T)
        term = total.copy()
        for k in range(1, int(y[rows].max(initial=0)) + 1):
            on = slice(np.searchsorted(y[rows], k), None)
            term[on] *= a[on] + b[on] / k
            total[on] += term[on]
        out[:, rows] = np.minimum(total, 1).T
        return out


def poisson_draws(rate: Floats, rng: Generator) -> Floats:
    usual = rate < LARGEST_RATE
    return np.where(usual, rng.poisson(np.where(usual, rate, 0)), rate)


class Poisson(Counts):
    name, _likelihood = "poisson", numeric.Poisson

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        return super().remedies(response, text) | {
            "dispersion": f"Write negbin({text}).",
            "zeros": f"Write negbin({text}), or poisson({text}, zeros='inflated').",
        }

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return self.mean(eta, values)

    def log_zero(self, eta: Floats, values: Floats) -> Floats:
        return -self.mean(eta, values)

    def _jump_and_rest(self, eta: Floats, values: Floats, left: Floats, rng: Generator) -> Floats:
        return 1 + poisson_draws(left * self.mean(eta, values), rng)

    def _below(self, count: Floats, mean: Floats, dispersion: Floats) -> Floats:
        return gammaincc(count, mean)

    def _recursion(self, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats, Floats]:
        return np.exp(-mean), np.zeros((len(mean), 1)), mean

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        return poisson_draws(self.mean(eta, values), rng)


class NegativeBinomial(Counts):
    """The variance is μ + dispersion · μ²: statsmodels' alpha, and 1/theta in R."""

    name, parameter_names, _likelihood = "negbin", ("dispersion",), numeric.NegativeBinomial
    _dispersed_likelihood = dispersed.NegativeBinomial

    def _log_least_spread(self, response: Response) -> float:
        return float(np.log(LEAST_DISPERSION))

    def _constants(self) -> list[Parameter]:
        return [Parameter("dispersion", "family", "", 0.3, Distribution("halfcauchy"), lower=0.0)]

    def remark(self, response: Response) -> str:
        return "variance = mean + dispersion * mean^2"

    def variance(self, eta: Floats, values: Floats) -> Floats:
        mean = self.mean(eta, values)
        return mean * (1 + self._split(eta, values)[1] * mean)

    def log_zero(self, eta: Floats, values: Floats) -> Floats:
        dispersion = self._split(eta, values)[1]
        return -np.log1p(dispersion * self.mean(eta, values)) / dispersion

    def _jump_and_rest(self, eta: Floats, values: Floats, left: Floats, rng: Generator) -> Floats:
        dispersion = self._split(eta, values)[1]
        odds = dispersion * np.minimum(self.mean(eta, values), HUGE)
        jumps = rng.logseries(np.minimum(np.nan_to_num(odds / (1 + odds)), np.nextafter(1, 0)))
        return jumps + poisson_draws(odds * rng.standard_gamma(left / dispersion), rng)

    def _below(self, count: Floats, mean: Floats, dispersion: Floats) -> Floats:
        return betainc(1 / dispersion, count, 1 / (1 + dispersion * mean))

    def _recursion(self, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats, Floats]:
        odds = dispersion * mean
        a = odds / (1 + odds)
        return np.exp(-np.log1p(odds) / dispersion), a, a * (1 / dispersion - 1)

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        mean, dispersion = self.mean(eta, values), self._split(eta, values)[1]
        return poisson_draws(mean * rng.gamma(1 / dispersion, dispersion, mean.shape), rng)


class Gamma(LogLinear):
    """The variance is μ²/shape."""

    name, parameter_names, _likelihood = "gamma", ("shape",), numeric.Gamma
    restricted = True
    _dispersed_likelihood, _is_precision = dispersed.Gamma, True

    @classmethod
    def checked(cls, response: Response) -> Response:
        if (bad := response.values[response.values <= 0]).size:
            raise DataError(
                f"gamma() needs positive values, but {response.name!r} holds {bad[0]:.15g}. "
                f"Correct the {bad.size} such row(s), or choose another response."
                + " For true zeros, add zeros='hurdle', or write tweedie()."
                * (not bad.any())
            )
        return response

    def _log_least_spread(self, response: Response) -> float:
        y = response.values
        return 2 * (noise_knee(y, np.ones(1), y.max()) - float(np.log(y.max())))

    def _constants(self) -> list[Parameter]:
        # Centred on a coefficient of variation of ½, with heavy tails on both sides
        prior = Distribution("fisk", (1.0,), scale=4.0)
        return [Parameter("shape", "family", "", 4.0, prior, lower=0.0)]

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return self.mean(eta, values) ** 2 / self._split(eta, values)[1]

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        eta, shape = self._split(eta, values)
        below = gammainc(shape, shape * response.values * self.mean_at(-eta, values))
        return below, below

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        mean, shape = self.mean(eta, values), self._split(eta, values)[1]
        draws = mean * rng.gamma(shape, 1 / shape, mean.shape)
        return np.maximum(draws, np.finfo(float).tiny)  # a small shape's draws can underflow
