"""Amounts that are zero or positive, such as claims, catches and rainfall."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy.special import gammainc, gammaln

from gpreg._cython.likelihoods import zeros
from gpreg._types import Floats
from gpreg.errors import DataError, warn
from gpreg.families.base import Response, Scale
from gpreg.families.log_linear import HUGE, LogLinear, poisson_draws
from gpreg.families.measurements import noise_knee
from gpreg.priors import Distribution, Parameter

# As in mgcv. Towards 1 the density becomes a row of spikes, on which rounded values would land.
LEAST_POWER, MOST_POWER = 1.01, 1.99
NEGLIGIBLE = 1e-10  # a term of the distribution function


class Tweedie(LogLinear):
    """The sum of a Poisson number of gamma values, with variance dispersion · μ^power."""

    name, parameter_names, mass_at_zero = "tweedie", ("dispersion", "power"), True
    _likelihood, _dispersed_likelihood = zeros.Tweedie, zeros.DispersedTweedie
    rows_at_once = 400  # they share the series

    @classmethod
    def checked(cls, response: Response) -> Response:
        if (bad := response.values[response.values < 0]).size:
            raise DataError(
                f"tweedie() needs values of at least 0, but {response.name!r} holds {bad[0]:.15g}. "
                f"Correct the {bad.size} such row(s), or choose another response."
            )
        return response

    @classmethod
    def check_training(cls, response: Response, text: str) -> None:
        y = response.values[response.values > 0]
        if np.all(y == y.round()) and np.mean(y == 1) > 0.1:
            warn(
                f"The response {response.name!r} holds small counts, but tweedie() takes all but "
                f"its zeros to be continuous. Write negbin({text}) or poisson({text})."
            )

    def __init__(self, response: Response, offset: Floats) -> None:
        super().__init__(response, offset)
        y, weights = response.values, response.weights
        self._typical = float(np.average(y, weights=weights))
        self._squared_cv = float(np.average((y / self._typical - 1) ** 2, weights=weights))
        # With a mean count λ, P(0) = exp(−λ) and the squared cv is 1/λ(2 − power).
        count = -np.log(max(np.average(y == 0, weights=weights), 0.5 / y.size))
        self._power = float(np.clip(2 - 1 / (count * self._squared_cv), 1.2, 1.8))

    def _log_least_spread(self, response: Response) -> float:
        y = response.values[response.values > 0]
        knee, log_most = noise_knee(y, np.ones(1), y.min()), np.log(y.max())
        return float(2 * knee - max(log_most, 2 * log_most))

    def _constants(self) -> list[Parameter]:
        # The dispersion is in units of y^(2 − power), so its prior must span every power's.
        start = self._squared_cv * self._typical ** (2 - self._power)
        width = 2.5 + abs(float(np.log(self._typical))) / 2
        prior = Distribution("lognorm", (width,), scale=self._typical**0.5)
        between = Distribution("beta", (2.0, 2.0), LEAST_POWER, MOST_POWER - LEAST_POWER)
        return [
            Parameter("dispersion", "family", "", start, prior, lower=0.0, mode_of_log=True),
            Parameter(
                "power", "family", "", self._power, between, lower=LEAST_POWER, upper=MOST_POWER
            ),
        ]

    def scale_of(self, predictor: str) -> Scale:
        # The share of zeros ties down the tail, which real amounts then tend to exceed.
        return super().scale_of(predictor)._replace(gradual=True)

    def remark(self, response: Response) -> str:
        return "variance = dispersion * mean^power"

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        hurdle = f"Write gamma({text}, zeros='hurdle'), and give the zeros a formula: ; zero ~ ..."
        return super().remedies(response, text) | {"zeros": hurdle, "few zeros": hurdle}

    def _start(self, y: Floats, offset: Floats) -> Floats:
        return np.log(y + self._typical / 4)

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return self._split(eta, values)[1] * self.mean(eta, values) ** values[:, -1:]

    def _compound(self, eta: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean number of gamma values, and the shape and scale of each."""
        dispersion, power = self._split(eta, values)[1], values[:, -1:]
        mean = np.clip(self.mean(eta, values), 1 / HUGE, HUGE)
        count, shape = mean ** (2 - power) / (dispersion * (2 - power)), (2 - power) / (power - 1)
        return count, shape + 0 * count, mean / (count * shape)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        count, shape, scale = self._compound(eta, values)
        y, through = response.values, np.exp(-count) + 0 * response.values
        cells = (y > 0) & np.isfinite(count)
        through[cells] += _positive_part((y / scale)[cells], count[cells], shape[cells])
        through = np.minimum(through, 1)
        return through * (y != 0), through

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        count, shape, scale = self._compound(eta, values)
        terms = poisson_draws(count, rng)
        draws = scale * rng.standard_gamma(np.nan_to_num(terms * shape))
        return np.where(terms > 0, np.maximum(draws, np.finfo(float).tiny), draws)


def _positive_part(x: Floats, count: Floats, shape: Floats) -> Floats:
    """Σⱼ Poisson(j; count) P(j · shape, x) over j ≥ 1, outwards from the likeliest j.

    Where the terms change slowly with j, every few of them stand for them all.
    """
    sd = np.sqrt(count / (1 + shape))
    stride, total = np.where(sd > 6, np.floor(0.8 * sd), 1), np.zeros(x.size)
    huge = count > 1e9  # where the gamma with the same variance is as good
    total[huge] = gammainc((sd**2 * shape)[huge], (x / (1 + shape))[huge])
    for step, first in ((stride, np.floor(count) + 1), (-stride, np.floor(count) + 1 - stride)):
        on = np.flatnonzero(~huge & (first >= 1))
        j = first[on]
        while on.size:
            weight = stride[on] * np.exp(j * np.log(count[on]) - count[on] - gammaln(j + 1))
            term = weight * gammainc(j * shape[on], x[on])
            total[on] += term
            j = j + step[on]
            going = (j >= 1) & (np.where(step[on] > 0, term, weight) > NEGLIGIBLE)
            on, j = on[going], j[going]
    return total
