"""Advance one chain by one leg of its run."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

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
    covariates: Any = None  # the state of the covariate models


@dataclass(frozen=True)
class Trace:
    end: Position
    thetas: Floats
    coefficients: Floats | None
    fields: Floats | None  # the dense terms' sum at the sites, in every `field_stride`-th draw
    imputations: Floats | None  # as the imputer records them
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
        models, plan = self.recipe.problem.covariates, self.recipe.plan
        covariates = models.compile(position.covariates, rng) if models else None
        target, imputer = self.recipe.compile(covariates)
        latent = target if isinstance(target, LatentTarget) else None
        if latent:
            latent.step_size = position.step_size
            if position.noise is not None and position.noise.shape == latent.white_noise.shape:
                latent.white_noise[:] = position.noise
        guide, scaling = self.guide.compile(), self.recipe.scaling()
        chain = Chain(target, guide, rng.bit_generator, self.slice_share, self.adapting, scaling)
        self._start(chain, position.theta, rng)
        if imputer and position.covariates is None:
            chain.seed_gaps()
        self._fill(chain, 1, np.empty((self.settling, self.guide.centres.shape[1])))

        thetas = np.empty((self.length, self.guide.centres.shape[1]))
        coefficients = fields = imputations = None
        if not self.adapting:
            coefficients = np.zeros((self.length, plan.basis_columns + plan.fixed.shape[1]))
            if imputer:
                imputations = np.empty((self.length, imputer.record_size))
            if (latent or imputer) and plan.dense:
                fields = np.empty((-(-self.length // self.field_stride), plan.site_count))
        self._fill(chain, self.thin, thetas, coefficients, fields, imputations)

        end = Position(rng, thetas[-1], covariates=covariates.state() if covariates else None)
        if latent:
            end = replace(end, noise=latent.white_noise, step_size=latent.step_size)
        return Trace(
            end,
            thetas,
            coefficients,
            fields,
            imputations,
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
        imputations: Floats | None = None,
    ) -> None:
        """The pauses depend on the clock, but the draws do not depend on the pauses."""
        done, batch = 0, 1
        while done < len(thetas):
            start, end = perf_counter(), min(done + batch, len(thetas))
            chain.run(thin, done, end, thetas, coefficients, fields, self.field_stride, imputations)
            self.monitor.advance(thin * (end - done))
            done = end
            batch = int(min(20 * batch, 1 + batch * PAUSE / (perf_counter() - start + 1e-9)))
