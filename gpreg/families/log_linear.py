"""Counts and positive measurements, whose mean is μ = exp(η)."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import betainc, gammainc, gammaincc, logsumexp

from gpreg._cython.likelihoods import numeric
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.families.base import Family, Response, contiguous, whole_numbers
from gpreg.priors import Distribution, Parameter

LARGEST_RATE = 1e18  # that NumPy draws from; beyond it Poisson noise is below 1e-9 of the mean
LEAST_ETA = -700.0  # stands for log 0
HUGE = 1e150  # stands for a mean that has overflowed
SUMMED_UP_TO = 40  # a count, up to which adding probabilities is quicker than a special function


class _LogLinear(Family):
    links = ("log",)
    _likelihood: type[numeric.Numeric]

    def __init__(self, response: Response, offset: Floats) -> None:
        # The overall rate for each unit of exp(offset), at the average offset
        weights = response.weights
        total = weights @ response.values + 0.5 * self.discrete
        rate = np.log(total) - logsumexp(offset, b=weights)
        self.level = float(rate + np.average(offset, weights=weights))

    def compile(self, response: Response) -> Likelihood:
        return self._likelihood(contiguous(response.values), contiguous(response.weights))

    def starting_eta(self, response: Response, offset: Floats) -> Floats:
        return np.log(response.values + 0.5 * self.discrete)

    def mean(self, eta: Floats, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def eta_at(self, mean: Floats) -> Floats:
        return np.log(np.maximum(mean, np.exp(LEAST_ETA)))


class _Counts(_LogLinear):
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
            "zeros": f"Fit binary({text} > 0), and the counts above zero apart.",
            "few zeros": f"If zero cannot occur, use {text} - 1 as the count.",
        }

    @abstractmethod
    def _below(self, count: Floats, mean: Floats, values: Floats) -> Floats:
        """P(Y < count), for a count of at least 1."""

    @abstractmethod
    def _recursion(self, mean: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """P(Y = 0), and the a and b for which P(Y = k) = (a + b/k) P(Y = k − 1) (Panjer 1981)."""

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        y = response.values
        below = self.up_to(replace(response, values=np.maximum(y - 1, 0)), eta, values) * (y > 0)
        return below, self.up_to(response, eta, values)

    def up_to(self, response: Response, eta: Floats, values: Floats) -> Floats:
        y, mean = response.values, self.mean(eta, values)
        out, small = np.empty(mean.shape), y <= SUMMED_UP_TO
        out[:, ~small] = self._below(y[~small] + 1, mean[:, ~small], values)
        rows = np.flatnonzero(small)[np.argsort(y[small])]
        rates = np.minimum(mean.T[rows], HUGE)  # with a row's draws side by side
        total, a, b = self._recursion(rates, values.T)
        term = total.copy()
        for k in range(1, int(y[rows].max(initial=0)) + 1):
            on = slice(np.searchsorted(y[rows], k), None)
            term[on] *= a[on] + b[on] / k
            total[on] += term[on]
        out[:, rows] = np.minimum(total, 1).T
        return out


def _poisson_draws(rate: Floats, rng: Generator) -> Floats:
    usual = rate < LARGEST_RATE
    return np.where(usual, rng.poisson(np.where(usual, rate, 0)), rate)


class Poisson(_Counts):
    name, _likelihood = "poisson", numeric.Poisson

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        return super().remedies(response, text) | {
            "dispersion": f"Write negbin({text}).",
            "zeros": f"Write negbin({text}), or fit binary({text} > 0) and the other counts apart.",
        }

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return self.mean(eta, values)

    def _below(self, count: Floats, mean: Floats, values: Floats) -> Floats:
        return gammaincc(count, mean)

    def _recursion(self, mean: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        return np.exp(-mean), np.zeros((len(mean), 1)), mean

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        return _poisson_draws(self.mean(eta, values), rng)


class NegativeBinomial(_Counts):
    """The variance is μ + dispersion · μ²: statsmodels' alpha, and 1/theta in R."""

    name, parameter_names, _likelihood = "negbin", ("dispersion",), numeric.NegativeBinomial

    def parameters(self, intercept: bool) -> list[Parameter]:
        return [Parameter("dispersion", "family", "", 0.3, Distribution("halfcauchy"), lower=0.0)]

    def remark(self, response: Response) -> str:
        return "variance = mean + dispersion * mean^2"

    def variance(self, eta: Floats, values: Floats) -> Floats:
        mean = self.mean(eta, values)
        return mean * (1 + values * mean)

    def _below(self, count: Floats, mean: Floats, values: Floats) -> Floats:
        return betainc(1 / values, count, 1 / (1 + values * mean))

    def _recursion(self, mean: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        odds = values * mean
        a = odds / (1 + odds)
        return np.exp(-np.log1p(odds) / values), a, a * (1 / values - 1)

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        rates = self.mean(eta, values) * rng.gamma(1 / values, values, eta.shape)
        return _poisson_draws(rates, rng)


class Gamma(_LogLinear):
    """The variance is μ²/shape."""

    name, parameter_names, _likelihood = "gamma", ("shape",), numeric.Gamma

    @classmethod
    def checked(cls, response: Response) -> Response:
        if (bad := response.values[response.values <= 0]).size:
            raise DataError(
                f"gamma() needs positive values, but {response.name!r} holds {bad[0]:.15g}. "
                f"Correct the {bad.size} such row(s), or choose another response."
            )
        return response

    def parameters(self, intercept: bool) -> list[Parameter]:
        # Centred on a coefficient of variation of ½, with heavy tails on both sides
        prior = Distribution("fisk", (1.0,), scale=4.0)
        return [Parameter("shape", "family", "", 4.0, prior, lower=0.0)]

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return self.mean(eta, values) ** 2 / values

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        below = gammainc(values, values * response.values * self.mean(-eta, values))
        return below, below

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        draws = self.mean(eta, values) * rng.gamma(values, 1 / values, eta.shape)
        return np.maximum(draws, np.finfo(float).tiny)  # a small shape's draws can underflow
