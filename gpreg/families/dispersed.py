"""Numbers whose spread about their mean is set by one parameter, which may have a formula."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from gpreg._cython.likelihoods import dispersed, location_scale, numeric
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats
from gpreg.families.base import Family, Response, Scale
from gpreg.families.shared import contiguous
from gpreg.priors import Parameter

LOG_SPREAD_AMPLITUDE = 1.0  # a large change in the log of the parameter


class Dispersed(Family):
    """The spread is the first of the `parameter_names`, if there are any, and has a log link."""

    _likelihood: ClassVar[type[numeric.Numeric]]
    _dispersed_likelihood: ClassVar[type[dispersed.Dispersed]]
    _is_precision = False  # so that the spread falls as the parameter grows

    @classmethod
    def formula_parameters(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return cls.parameter_names[:1]

    def __init__(self, response: Response, offset: Floats) -> None:
        self._modelled = bool(response.modelled)
        if self._modelled:
            self.log_concave, self.parameter_names = False, self.parameter_names[1:]
            self._knee = self._log_least_spread(response)

    def _log_least_spread(self, response: Response) -> float:
        """Of a dispersion, or of 1/precision. Below this, it levels off instead of reaching 0."""
        raise TypeError(f"A {self.name} response has no parameter for its spread.")

    def _constants(self) -> list[Parameter]:
        """The parameters when none has a formula."""
        return []

    def parameters(self, intercept: bool) -> list[Parameter]:
        return self._constants()[self._modelled :]

    def scale_of(self, predictor: str) -> Scale:
        if not predictor:
            return super().scale_of(predictor)
        return log_spread_scale(self._constants()[0].start)

    def parameter_at(self, name: str, eta: Floats) -> Floats:
        if self._is_precision:
            return 1 / location_scale.noise(-eta, self._knee)
        return location_scale.noise(eta, self._knee)

    def _split(self, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        """The mean's own η (S, n), and the parameter, which is (S, 1) unless it has a formula."""
        if self._modelled:
            return eta[..., 0], self.parameter_at("", eta[..., 1])
        return eta, values[:, :1]

    def mean(self, eta: Floats, values: Floats) -> Floats:
        return self.mean_at(eta[..., 0] if self._modelled else eta, values)

    def mean_at(self, eta: Floats, values: Floats) -> Floats:
        return eta

    def compile(self, response: Response) -> Likelihood:
        y, weights = contiguous(response.values), contiguous(response.weights)
        if self._modelled:
            return self._dispersed_likelihood(y, weights, self._knee)
        return self._likelihood(y, weights)

    @abstractmethod
    def _start(self, y: Floats, offset: Floats) -> Floats:
        """`starting_eta` for the mean."""

    def starting_eta(self, response: Response, offset: Floats) -> Floats:
        n = response.values.size
        return np.append(self._start(response.values, offset[:n]), offset[n:])


def log_spread_scale(typical: float) -> Scale:
    return Scale(float(np.log(typical)), LOG_SPREAD_AMPLITUDE, gradual=True)
