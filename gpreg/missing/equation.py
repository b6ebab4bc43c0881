"""One regression's parameters and priors, and its standardised coordinates θ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from gpreg._cython.missing.regressions import Multinomial, Normal, Regression
from gpreg._types import Floats
from gpreg.errors import FormulaError
from gpreg.missing.basis import LINEAR, Basis
from gpreg.priors import Distribution, Parameter, ParameterSpace

LEVEL_SD = 3.0  # the default for the standardised linear predictor at the columns' means
LEAST_SD = 1e-6  # times the outcome's scale


@dataclass(frozen=True, eq=False)
class Equation:
    """A normal regression or, with no `bounds`, a multinomial logit.

    The parameters are each outcome's coefficients, the intercept first, and then a normal's sd.
    θ holds the coefficients for (outcome − centre)/scale on (columns − centres)/scales, and log sd.
    """

    parameters: tuple[Parameter, ...]
    means: Floats  # of the columns; 0 for the intercept's
    scales: Floats
    steady: int  # the number of leading columns that hold no imputed values
    centre: float = 0.0
    scale: float = 1.0
    bounds: tuple[float, float] | None = None  # of the standardised outcome
    chosen: frozenset[str] = frozenset()  # the parameters whose priors the user gave
    basis: Basis = LINEAR  # of its last columns
    named: bool = True  # whether a fit lists its parameters; if not, they are kept as θ
    rate: float = 1.0  # the share of sweeps that update it

    def __post_init__(self) -> None:
        for each in self.parameters[: self.count]:
            if each.fixed is None and each.prior is not None and each.prior.name != "norm":
                raise FormulaError(
                    f"{each.name} cannot have the prior {each.prior}. A coefficient of a covariate "
                    'model takes scipy.stats.norm, "flat" or a number.'
                )

    @property
    def outcomes(self) -> int:
        return (len(self.parameters) - (self.bounds is not None)) // len(self.means)

    @property
    def count(self) -> int:
        """The number of coefficients."""
        return self.outcomes * len(self.means)

    @property
    def least_sd(self) -> float:
        return min(LEAST_SD, self.parameters[-1].start / self.scale / 10)

    @cached_property
    def fixed(self) -> Floats:
        """The fixed parameters' values, and NaN for the free."""
        return np.array([np.nan if each.fixed is None else each.fixed for each in self.parameters])

    @cached_property
    def centres(self) -> Floats:
        """Centring would make a fixed intercept depend on the slopes."""
        return self.means * np.isnan(self.fixed[: self.count : len(self.means)]).all()

    @cached_property
    def start(self) -> Floats:
        """θ with the fixed parameters in place, the sd at its start and the rest zero."""
        values = [each.start if each.fixed is None else each.fixed for each in self.parameters]
        theta = self.theta(np.array(values))
        theta[: self.count][np.isnan(self.fixed[: self.count])] = 0
        return theta

    def _is_default_intercept(self, slot: int) -> bool:
        is_intercept = slot < self.count and slot % len(self.means) == 0
        return is_intercept and self.parameters[slot].name not in self.chosen

    @cached_property
    def _prior_rows(self) -> tuple[Floats, Floats]:
        """R and t, with Rθ ~ N(t, I) over the coefficients. A flat or fixed one's row is zero."""
        rows, targets = np.zeros((self.count, self.count)), np.zeros(self.count)
        width = len(self.means)
        for slot, each in enumerate(self.parameters[: self.count]):
            if self._is_default_intercept(slot):
                rows[slot, slot : slot + width] = (self.means - self.centres) / self.scales
                rows[slot, slot] = 1
                rows[slot] /= LEVEL_SD
            elif each.fixed is None and each.prior is not None:
                rows[slot, slot], targets[slot] = 1 / self.scales[slot % width], each.prior.loc
                if slot % width == 0:
                    rows[slot, slot : slot + width] -= self.centres / self.scales
                    targets[slot] -= self.centre
                rows[slot] *= self.scale / each.prior.scale
                targets[slot] /= each.prior.scale
        return rows, targets

    @cached_property
    def precision(self) -> Floats:
        return self._prior_rows[0].T @ self._prior_rows[0]

    @cached_property
    def pull(self) -> Floats:
        """The prior's precision times its mean."""
        return self._prior_rows[1] @ self._prior_rows[0]

    def design(self, columns: Sequence[Floats]) -> Floats:
        """The standardised design, from blocks of columns whose leading axes broadcast."""
        shape = np.broadcast_shapes(*(block.shape[:-1] for block in columns))
        blocks = [np.broadcast_to(b, (*shape, b.shape[-1])) for b in (np.ones(1), *columns)]
        return (np.concatenate(blocks, axis=-1) - self.centres) / self.scales

    def coefficients(self, theta: Floats) -> Floats:
        """θ's coefficients as (..., outcomes, columns)."""
        return theta[..., : self.count].reshape(*theta.shape[:-1], self.outcomes, len(self.means))

    def theta(self, values: Floats) -> Floats:
        """θ, from parameters in the data's units along the last axis."""
        beta = self.coefficients(values)
        gamma = beta * self.scales
        gamma[..., 0] += beta @ self.centres - self.centre
        gamma = gamma.reshape(*values.shape[:-1], self.count) / self.scale
        return np.concatenate([gamma, np.log(values[..., self.count :] / self.scale)], axis=-1)

    def prior_text(self) -> dict[str, str]:
        text = {}
        for slot, each in enumerate(self.parameters):
            if each.fixed is not None:
                text[each.name] = f"fixed at {each.fixed:g}"
            elif self._is_default_intercept(slot):
                prior = Distribution("norm", loc=self.centre, scale=LEVEL_SD * self.scale)
                text[each.name] = f"{prior}{' at the means' if len(self.means) > 1 else ''}"
            else:
                text[each.name] = str(each.prior or "flat")
        return text

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Draws from the prior, in the data's units; NaN where it is improper."""
        values = np.tile(self.fixed, (size, 1))
        width = len(self.means)
        for slot, each in reversed(list(enumerate(self.parameters))):
            if self._is_default_intercept(slot):
                level = rng.normal(self.centre, LEVEL_SD * self.scale, size)
                values[:, slot] = level - values[:, slot + 1 : slot + width] @ self.means[1:]
            elif each.fixed is None and each.prior is not None:
                values[:, slot] = ParameterSpace([each]).sample(rng, size)[:, 0]
        return values

    def compile(
        self,
        design: Floats,
        target: Floats,
        weights: Floats,
        theta: Floats,
        root: Floats | None = None,
        width: int = 1,
    ) -> Regression:
        """`root` preconditions the Hamiltonian updates, and `width` is the most candidates."""
        root = np.zeros((len(theta), 0)) if root is None else root
        kind = Multinomial if self.bounds is None else Normal
        return kind(self, design, target, weights, theta, root, width)

    @property
    def conjugate(self) -> bool:
        return self.bounds == (-inf, inf)
