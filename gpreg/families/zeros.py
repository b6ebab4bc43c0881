"""Zero-inflated and hurdle responses: another family, and a probability `zero` of a zero."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from gpreg._cython.likelihoods import zeros
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats, Mask
from gpreg.errors import DataError
from gpreg.families.base import Family, Response, Scale
from gpreg.families.dispersed import Dispersed
from gpreg.families.log_linear import Counts, Gamma, NegativeBinomial, Poisson
from gpreg.families.proportions import Beta
from gpreg.families.shared import contiguous, first_predictor, place_of_event, with_first_predictor
from gpreg.priors import Distribution, Parameter

LOWEST_ETA = -25.0  # stands for a rate of 0, at which a count above zero is surely 1


class WithZeros(Family):
    """η belongs to the `base`, and `zero` is the last parameter or the last linear predictor."""

    base: ClassVar[type[Dispersed]]
    inflated = False  # the base gives zeros too; otherwise `zero` is the probability of any
    mass_at_zero = True
    mean_follows_link = False

    def __init_subclass__(cls) -> None:
        """Take the name and the traits that follow from the base."""
        if base := vars(cls).get("base"):
            cls.name = f"{'zero-inflated' if cls.inflated else 'hurdle'} {base.name}"
            cls.links, cls.discrete = base.links, base.discrete
            cls.parameter_names = (*base.parameter_names, "zero")

    @classmethod
    def formula_parameters(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return (*cls.base.formula_parameters(options), "zero")

    @classmethod
    def link_of(cls, name: str) -> str:
        return "logit" if name == "zero" else cls.base.link_of(name)

    @classmethod
    def checked(cls, response: Response) -> Response:
        zero = response.values == 0
        rest = cls.base.checked(replace(response, values=np.where(zero, np.nan, response.values)))
        return replace(rest, values=np.where(zero, 0, rest.values))

    @classmethod
    def check_training(cls, response: Response, text: str) -> None:
        if response.values.all():
            raise DataError(
                f"A {cls.name} response needs some zeros, but {response.name!r} has none. Leave "
                f"out zeros=, as in {cls.base.name}({text})."
            )

    def __init__(self, response: Response, offset: Floats) -> None:
        positive, self._modelled = response.values > 0, "zero" in response.modelled
        others = tuple(name for name in response.modelled if name != "zero")
        rows = np.flatnonzero(positive)
        self._base = self.base(replace(response.take(rows), modelled=others), offset[rows])
        self._width, self.level = 1 + len(others), self._base.level  # the base's predictors
        self._typical = float(np.median(response.values[rows]))
        self.parameter_names = self._base.parameter_names + ("zero",) * (not self._modelled)
        concave = self._base.log_concave and not (self.discrete and self._base.parameter_names)
        self.log_concave = concave and not self.inflated and not self._modelled
        self.restricted = self._base.restricted and bool(others)
        share = (response.weights @ ~positive + 0.5) / (response.weights.sum() + 1)
        self._zero = float(share / 2 if self.inflated else share)

    def parameters(self, intercept: bool) -> list[Parameter]:
        zero = Parameter(
            "zero", "family", "", self._zero, Distribution("uniform"), lower=0.0, upper=1.0
        )
        return self._base.parameters(intercept) + [zero] * (not self._modelled)

    def scale_of(self, predictor: str) -> Scale:
        if predictor != "zero":
            return self._base.scale_of(predictor)
        # No zero is known to be an extra one, so the data cannot rule out very low odds of those.
        unit = 0.5 if self.inflated else 1.0
        return Scale(float(logit(self._zero)), self.amplitude * unit, unit)

    def parameter_at(self, name: str, eta: Floats) -> Floats:
        return expit(eta) if name == "zero" else self._base.parameter_at(name, eta)

    def remark(self, response: Response) -> str:
        share = np.average(response.values == 0, weights=response.weights)
        kind = "an extra zero" if self.inflated else "a zero"
        return f"{share:.1%} are 0; zero is the probability of {kind}"

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        kind = "inflated" if self.inflated else "hurdle"
        remedies = self._base.remedies(response, text)
        if self.discrete:
            remedies["zeros"] = remedies["few zeros"] = (
                f"Write {self.base.name}({text}, zeros='hurdle'), which fits any number of zeros."
            )
        if self.discrete and not self.base.parameter_names:
            remedies["dispersion"] = f"Write negbin({text}, zeros={kind!r})."
        return {
            check: each for check, each in remedies.items() if self.inflated or check != "zeros"
        }

    def events(self, response: Response) -> list[tuple[int, Mask, str]]:
        return [(self._width, response.values == 0, "the zeros")] * self._modelled

    def limit(self) -> int:
        """Past a hurdle, a count is at least 1."""
        return int(self.discrete and not self.inflated)

    def _of_base(self, response: Response) -> Response:
        """With weights of 1, and a stand-in for each zero that the base cannot give."""
        y = response.values
        y = y if self.discrete else np.where(y == 0, self._typical, y)
        return replace(response, values=y, weights=np.ones(y.size))

    def _split(self, eta: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The base's η and values, and `zero`, which is (S, 1) unless it has a formula."""
        if not self._modelled:
            return eta, values[:, :-1], values[:, -1:]
        return eta[..., :-1] if self._width > 1 else eta[..., 0], values, expit(eta[..., -1])

    def _share(self, eta: Floats, values: Floats, zero: Floats) -> Floats:
        """The ratio of this density to the base's, above zero. It takes what `_split` gives."""
        return 1 - zero

    def compile(self, response: Response) -> Likelihood:
        y, of_base, at_zero = contiguous(response.values), self._of_base(response), None
        if self.discrete:
            at_zero = self._base.compile(replace(of_base, values=np.zeros(y.size)))
        base, weights = self._base.compile(of_base), contiguous(response.weights)
        return zeros.WithZeros(y, weights, base, at_zero, self.inflated, self._modelled)

    def starting_eta(self, response: Response, offset: Floats) -> Floats:
        y, width = response.values, self._width * response.values.size
        filled = replace(response, values=np.where(y == 0, self._typical, y))
        return np.append(self._base.starting_eta(filled, offset[:width]), offset[width:])

    def _likeliest(self, response: Response, eta: Floats, values: Floats) -> Floats:
        return self._base.likeliest(response, eta, values)

    def saturated(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """A zero is then certain, and in the other rows it is impossible."""
        (eta, values, _), of_base = self._split(eta, values), self._of_base(response)
        best = self._likeliest(of_base, eta, values)
        density = self._base.log_density(of_base, best, values)
        density += np.log(self._share(best, values, np.zeros(1)))
        return np.where(response.values == 0, 0, response.weights * density)

    def explained(self, response: Response, offset: Floats, eta: Floats, values: Floats) -> float:
        """Against the best constants for both the base and `zero`."""
        from scipy.optimize import minimize

        best = self.saturated(response, eta[None], values[None]).sum()

        def deviance(at: Floats, own: Floats) -> float:
            return min(2 * (best - self.log_density(response, at[None], own[None]).sum()), 1e100)

        def constant(point: Floats) -> float:
            at = with_first_predictor(eta[None], point[0] + offset[None] - offset.mean())[0]
            if not self._modelled:
                return deviance(at, np.append(values[:-1], expit(point[1])))
            at[:, -1] = point[1]
            return deviance(at, values)

        null = minimize(constant, [self.level, logit(self._zero)], method="L-BFGS-B").fun
        return float(1 - deviance(eta, values) / null) if null > 1e-9 else np.nan

    def mean(self, eta: Floats, values: Floats) -> Floats:
        at = self._split(eta, values)
        return self._share(*at) * self._base.mean(*at[:2])

    def mean_at(self, eta: Floats, values: Floats) -> Floats:
        return self._base.mean_at(eta, values)

    def eta_at(self, mean: Floats) -> Floats:
        return self._base.eta_at(mean)

    def variance(self, eta: Floats, values: Floats) -> Floats:
        at = self._split(eta, values)
        share, mean = self._share(*at), self._base.mean(*at[:2])
        return np.maximum(share * (self._base.variance(*at[:2]) + (1 - share) * mean**2), 0)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        y, through = response.values, self.up_to(response, eta, values)
        if not self.discrete:
            return through * (y != 0), through
        below = self.up_to(replace(response, values=np.maximum(y - 1, 0)), eta, values)
        return below * (y != 0), through

    def up_to(self, response: Response, eta: Floats, values: Floats) -> Floats:
        eta, values, zero = self._split(eta, values)
        above = 1 - self._base.up_to(response, eta, values)
        through = np.clip(1 - self._share(eta, values, zero) * above, zero, 1)
        return (
            through if self.inflated else np.where(response.values == 0, zero + 0 * above, through)
        )

    def places(
        self, response: Response, eta: Floats, values: Floats, rng: Generator
    ) -> list[Floats]:
        places = super().places(response, eta, values, rng)
        if self._modelled:
            (chance,) = self.up_to(replace(response, values=0 * response.values), eta, values)
            places[-1] = place_of_event(response.values == 0, chance, rng)
        return places

    def _sample_base(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        return self._base.sample(rows, eta, values, rng)

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        eta, values, zero = self._split(eta, values)
        draws = self._sample_base(rows, eta, values, rng)
        draws[(rng.random(draws.shape) < zero) & ~np.isnan(draws)] = 0
        return draws + 0 * zero


class _CountHurdle(WithZeros):
    """The base is truncated at zero."""

    _base: Counts

    def _split(self, eta: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        eta, values, zero = super()._split(eta, values)
        return with_first_predictor(eta, np.maximum(first_predictor(eta), LOWEST_ETA)), values, zero

    def _share(self, eta: Floats, values: Floats, zero: Floats) -> Floats:
        return (zero - 1) / np.expm1(self._base.log_zero(eta, values))

    def _likeliest(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """The truncated mean is then the count, which bisection finds below the count's log."""
        y = np.maximum(response.values, 1)
        high = np.tile(np.log(y), (len(eta), 1))
        step = high - LOWEST_ETA
        for _ in range(24):
            step /= 2
            at = with_first_predictor(eta, high - step)
            high -= step * (self._share(at, values, np.zeros(1)) * np.exp(high - step) >= y)
        return with_first_predictor(eta, high)

    def _sample_base(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        return self._base.sample_above_zero(eta, values, rng)


class InflatedPoisson(WithZeros):
    base, inflated = Poisson, True


class InflatedNegativeBinomial(WithZeros):
    base, inflated = NegativeBinomial, True


class HurdlePoisson(_CountHurdle):
    base = Poisson


class HurdleNegativeBinomial(_CountHurdle):
    base = NegativeBinomial


class HurdleGamma(WithZeros):
    base = Gamma


class HurdleBeta(WithZeros):
    base = Beta


WITH_ZEROS: tuple[type[WithZeros], ...] = (
    InflatedPoisson,
    InflatedNegativeBinomial,
    HurdlePoisson,
    HurdleNegativeBinomial,
    HurdleGamma,
    HurdleBeta,
)


def with_zeros(family: type[Family]) -> dict[str, type[Family]]:
    """What the family becomes with each value of `zeros=` that it takes."""
    own = (each for each in WITH_ZEROS if each.base is family)
    return {"inflated" if each.inflated else "hurdle": each for each in own}
