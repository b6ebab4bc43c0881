"""Advance one chain by one leg of its run."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from gpreg._cython.chain import Chain
from gpreg._cython.latent import LatentTarget
from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.inference.guide import Guide
from gpreg.inference.parallel import Monitor, blas_threads
from gpreg.inference.surrogate import TargetRecipe

PAUSE = 0.1  # seconds between returns to Python, for the progress bar and Ctrl-C


@dataclass(frozen=True)
class Position:
    """Where a chain stands between legs."""

    rng: np.random.Generator
    theta: Floats | None = None
    noise: Floats | None = None  # of a latent chain
    step_size: float = np.pi / 2


@dataclass(frozen=True)
class Trace:
    end: Position
    thetas: Floats
    coefficients: Floats | None
    fields: Floats | None  # the dense terms' sum at the sites, in every `field_stride`-th draw
    averages: Floats | None  # of η and the likelihood's derivatives
    acceptance: float
    too_small: int  # draws for which a basis lacked columns
    evaluations: int
    failures: int


@dataclass(frozen=True)
class Leg:
    """A stretch of sweeps under one fixed transition, apart from step sizes while `adapting`."""

    recipe: TargetRecipe
    guide: Guide
    slice_share: float
    length: int
    monitor: Monitor
    adapting: bool
    settling: int = 0  # sweeps to discard first
    thin: int = 1
    field_stride: int = 1

    def __call__(self, position: Position) -> Trace:
        with blas_threads(1):
            return self._run(position)

    def _run(self, position: Position) -> Trace:
        rng = deepcopy(position.rng)
        target, plan = self.recipe.compile(), self.recipe.plan
        latent = target if isinstance(target, LatentTarget) else None
        if latent:
            latent.step_size = position.step_size
            if position.noise is not None and position.noise.shape == latent.white_noise.shape:
                latent.white_noise[:] = position.noise
        guide, scaling = self.guide.compile(), self.recipe.scaling()
        chain = Chain(target, guide, rng.bit_generator, self.slice_share, self.adapting, scaling)
        self._start(chain, position.theta, rng)
        self._fill(chain, 1, np.empty((self.settling, self.guide.centres.shape[1])))

        thetas = np.empty((self.length, self.guide.centres.shape[1]))
        coefficients = fields = None
        if not self.adapting:
            coefficients = np.zeros((self.length, plan.matrix.shape[1]))
            if latent and plan.dense:
                fields = np.empty((-(-self.length // self.field_stride), plan.site_count))
        self._fill(chain, self.thin, thetas, coefficients, fields)

        end = Position(rng, thetas[-1])
        if latent:
            end = Position(rng, thetas[-1], latent.white_noise, latent.step_size)
        return Trace(
            end,
            thetas,
            coefficients,
            fields,
            latent.averages if latent and self.adapting else None,
            chain.accepted / max(chain.proposed, 1),
            chain.too_small,
            target.evaluations,
            target.failures,
        )

    def _start(self, chain: Chain, theta: Floats | None, rng: np.random.Generator) -> None:
        if theta is not None and chain.start(theta):
            return
        if any(chain.start(self.guide.scatter(rng)) for _ in range(20)):
            return
        if not any(chain.start(centre) for centre in self.guide.centres):
            raise DataError("No chain could start: the posterior is not finite near its mode.")

    def _fill(
        self,
        chain: Chain,
        thin: int,
        thetas: Floats,
        coefficients: Floats | None = None,
        fields: Floats | None = None,
    ) -> None:
        """The pauses depend on the clock, but the draws do not depend on the pauses."""
        done, batch = 0, 1
        while done < len(thetas):
            start, end = perf_counter(), min(done + batch, len(thetas))
            chain.run(thin, done, end, thetas, coefficients, fields, self.field_stride)
            self.monitor.advance(thin * (end - done))
            done = end
            batch = int(min(20 * batch, 1 + batch * PAUSE / (perf_counter() - start + 1e-9)))
