"""The default model of a numeric column: lumps, and a mixture of normals about one curve.

A multinomial logit, the gate, gives each unit's chance of each component and lump. As the chances
change with the predictors, so do the skew and the weight of each mode.

In the fit any unit may be a stray, with a much wider sd, so that the response can draw a missing
value far beyond those seen. New rows are taken to be no strays: their tail is a safeguard and no
estimate, and under a log link it would rule the predicted mean.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from gpreg._cython.missing.covariates import Column, Link
from gpreg._cython.missing.experts import Experts
from gpreg._cython.missing.mixture_column import MixtureColumn
from gpreg._cython.missing.regressions import Multinomial, Regression
from gpreg._types import Floats
from gpreg.missing.equation import Equation
from gpreg.missing.gap_model import GapModel
from gpreg.missing.pilot import TAIL, choose, linear_predictors, log_probabilities
from gpreg.missing.spread import Spread
from gpreg.missing.support import Support

BISECTIONS = 7


class Prior(NamedTuple):
    """On the standardised latent scale."""

    bend_scale: float  # each group of bends is multivariate Cauchy
    offset_sd: float
    noise_shape: float  # each component's variance is inverse gamma
    noise_scales: Floats
    stray_chance: float
    stray_width: float  # a stray's sd, over that of its component


@dataclass(frozen=True, eq=False)
class Mixture:
    """Has the methods of a `Pilot`. Its θ is the curve's, as `Experts` has it, then the gate's."""

    model: GapModel
    support: Support
    curve: Equation
    spread: Spread
    gate: Equation | None
    components: int
    prior: Prior
    theta: Floats  # the curve's start
    sd: float  # of a single normal about the curve
    gate_mode: tuple[Floats, Floats] | None
    latent_limits: tuple[float, float]

    @property
    def size(self) -> int:
        return len(self.theta) + (self.gate.count if self.gate else 0)

    @property
    def limits(self) -> tuple[float, float]:
        ends = [*self.support.restore(self.latent_limits), *self.support.lumps]
        return float(min(ends)), float(max(ends))

    @property
    def kind(self) -> str:
        support, traits = self.support, []
        step = support.grid.step
        low, high = support.inner if step else (support.lower, support.upper)
        low, high = min(low, *support.lumps, np.inf), max(high, *support.lumps, -np.inf)
        if step:
            traits.append(str(support.grid))
        traits += [f"at least {low + 0:g}"] * bool(low > -np.inf)
        traits += [f"at most {high + 0:g}"] * bool(high < np.inf)
        if len(support.lumps):
            traits.append("heaped at " + " and ".join(f"{each:g}" for each in support.lumps))
        name = "a curved mixture model" if self.components > 1 else "a curved normal model"
        return f"{name} ({', '.join(traits)})" if traits else name

    def _latent_interval(self, bounds: Floats) -> Floats:
        return np.clip(self.support.interval(*bounds), *self.latent_limits)

    def fill(self, completed: Floats, rng: np.random.Generator | None) -> Floats:
        model = self.model
        design = model.unit_design(completed)[None, model.missing, None]
        theta = np.append(self.theta, self.gate_mode[0] if self.gate_mode else [])
        levels = rng.random(design.shape[:-1]) if rng else np.full(design.shape[:-1], 0.5)
        # A chain starts among the values seen, since the curve may be wild where there are none.
        bounds = self.support.grid.within(*model.bounds)
        seen = np.clip(bounds, np.nanmin(model.values), np.nanmax(model.values))
        bounds = np.where(seen[0] < seen[1], seen, bounds)[..., None]
        return model.filled(self.quantile(design, theta[None], levels, bounds, True).ravel())

    def prepared(self, completed: Floats, slot: int) -> Mixture:
        return self

    def compile(self, completed: Floats, slot: int, width: int) -> list[Regression]:
        model, support = self.model, self.support
        design, values = model.unit_design(completed), model.unit_values(completed[:, slot])
        curved = self.curve.basis.expand(design)
        lump = support.lump_of(values)
        z = np.where(lump < 0, support.latent(support.inside(values)), 0)
        z[model.missing] = np.clip(z[model.missing], *self._latent_interval(model.bounds))
        units, weights = model.cases
        design, curved, lump, z = design[units], curved[units], lump[units], z[units]
        seen = model.values[units] if support.grid.step else np.empty(0)
        cells = support.interval(seen, seen).T
        gate = None
        if self.gate and self.gate_mode:
            classes = np.where(lump < 0, 0, self.components + lump)  # the first update draws them
            data = gate_design(self.gate, design), classes, weights
            gate = Multinomial(self.gate, *data, *self.gate_mode, width)
        spreads, cells = self.spread.design(design), np.ascontiguousarray(cells)
        own = Experts(self, gate, curved, spreads, z, weights, cells, width)
        return [own, gate] if gate else [own]

    def column(self, own: Regression, links: Sequence[Link]) -> Column:
        assert isinstance(own, Experts)
        bounds = self.support.grid.within(*self.model.bounds)
        limits = np.clip(bounds, *self.limits)
        latent = self._latent_interval(bounds)
        return MixtureColumn(self.model, own, links, limits, latent, self.support)

    def _parts(self, design: Floats, theta: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The components' chances, means and sds, and the lumps' chances, along the last axis."""
        count = self.components
        sizes = [self.curve.count, count, count, len(self.spread.centres)]
        beta, offsets, log_sds, gamma, gate = np.split(theta, np.cumsum(sizes), axis=-1)
        log_sds = log_sds[:, None, None] + linear_predictors(
            self.spread.design(design), gamma[:, None]
        )
        means = linear_predictors(self.curve.basis.expand(design), beta[:, None])
        means = means + offsets[:, None, None]
        chances = np.ones_like(means)
        if self.gate:
            eta = linear_predictors(gate_design(self.gate, design), self.gate.coefficients(gate))
            chances = np.exp(log_probabilities(eta))
        return chances[..., :count], means, np.exp(log_sds), chances[..., count:]

    def quantile(
        self, design: Floats, theta: Floats, levels: Floats, bounds: Floats, confined: bool
    ) -> Floats:
        """Lumps count as lying below the other values or above them, whichever is nearer."""
        support = self.support
        chances, means, sds, lumps = self._parts(design, theta)

        def cdf(z: Floats) -> Floats:
            return np.sum(chances * ndtr((z[..., None] - means) / sds), axis=-1)

        centre, (least, most) = (
            np.average(means, -1, chances + 1e-300),
            np.array(self.latent_limits),
        )
        if not confined:
            least = np.minimum(least, centre - TAIL * self.sd)
            most = np.maximum(most, centre + TAIL * self.sd)
        low, high = np.clip(support.interval(*bounds)[:, None], least, most)
        at_low, at_high = cdf(low), cdf(high)
        lumps = lumps * (
            (bounds[0, ..., None] <= support.lumps) & (support.lumps <= bounds[1, ..., None])
        )
        place = int(np.sum(support.lumps <= support.restore(0)))
        mass = np.maximum(at_high - at_low, 1e-300)
        masses = np.concatenate([lumps[..., :place], mass[..., None], lumps[..., place:]], axis=-1)
        levels = levels * masses.sum(axis=-1)
        source = choose(masses, levels)
        target = at_low + np.clip(levels - lumps[..., :place].sum(axis=-1), 0, mass)

        # The mixture's quantile lies among its components'.
        share = np.clip(target / np.maximum(chances.sum(axis=-1), 1e-300), 1e-15, 1 - 1e-15)
        each = means + sds * ndtri(share)[..., None]
        low, high = np.clip(each.min(axis=-1), low, high), np.clip(each.max(axis=-1), low, high)
        z = low
        if self.components > 1:
            at_low, at_high = cdf(low), cdf(high)
            for _ in range(BISECTIONS):
                middle = (low + high) / 2
                short = (at_middle := cdf(middle)) < target
                low, at_low = np.where(short, middle, low), np.where(short, at_middle, at_low)
                high, at_high = np.where(short, high, middle), np.where(short, at_high, at_middle)
            z = low + (high - low) * np.clip((target - at_low) / (at_high - at_low + 1e-300), 0, 1)
        values = np.insert(support.lumps, place, 0)[source.astype(int)]
        values = np.clip(np.where(source == place, support.restore(z), values), *bounds)
        return np.where(np.isnan(means[..., 0]), np.nan, values)

    def log_density(self, design: Floats, theta: Floats, values: Floats) -> Floats:
        support = self.support
        chances, means, sds, lumps = self._parts(design, theta)
        inside = np.clip(values, *support.inner)
        low, high = ((end[..., None] - means) / sds for end in support.interval(inside, inside))
        if support.grid.step:
            densities = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
        else:
            densities = np.exp(-0.5 * np.square(low)) / sds
        in_lump = values[..., None] == support.lumps
        density = np.where(
            in_lump.any(axis=-1), (lumps * in_lump).sum(axis=-1), (chances * densities).sum(axis=-1)
        )
        return np.log(density + 1e-300)


def gate_design(gate: Equation, design: Floats) -> Floats:
    """A gate whose chances are the same for every unit has the intercept alone."""
    return gate.basis.expand(design)[..., : len(gate.means)]
