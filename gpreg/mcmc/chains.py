"""Advance one chain by one leg of its run."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from math import ceil
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from gpreg._cython.mcmc.chain import Chain, Record
from gpreg._cython.mcmc.latent import LatentTarget
from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.mcmc.emulation import Emulation
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.target import TargetSpec
from gpreg.parallel import Monitor, blas_threads
from gpreg.selection import Visited

PAUSE = 0.1  # seconds between returns to Python, for the progress bar and Ctrl-C


@dataclass(frozen=True)
class Position:
    """Where a chain stands between legs."""

    rng: np.random.Generator
    theta: Floats | None = None
    noise: Floats | None = None  # of a latent chain
    step_size: float = np.pi / 2
    covariates: Any = None  # the state of the covariate models
    selection: Any = None  # the state of the spike and slab


class Draws(NamedTuple):
    """The arrays of a `Record`."""

    thetas: Floats
    proposals: Floats  # θ and its log density, which is −∞ where none was proposed
    scales: Floats
    coefficients: Floats | None = None
    imputations: Floats | None = None  # as the imputer records them
    fields: Floats | None = None  # the structure's sum at the sites
    etas: Floats | None = None

    @classmethod
    def of_theta(cls, length: int, dimension: int) -> Draws:
        return cls(
            np.empty((length, dimension)), np.empty((length, dimension + 1)), np.empty(length)
        )


@dataclass(frozen=True)
class Trace:
    end: Position
    draws: Draws
    stride: int  # between the draws whose field or η is kept
    acceptance: float
    too_small: int  # draws for which a basis lacked columns
    evaluations: int
    failures: int
    visited: Visited | None = None

    @property
    def can_be_joined(self) -> bool:
        """A selection's averages are over one leg, and kept fields must stay evenly spaced."""
        even = self.draws.fields is None or len(self.draws.thetas) % self.stride == 0
        return even and self.visited is None


def joined(first: Trace, second: Trace) -> Trace:
    """Every other draw of two legs that are alike, of which the second follows the first."""
    names = [name for name, array in first.draws._asdict().items() if array is not None]
    draws = first.draws._replace(**{name: pooled([first, second], name)[::2] for name in names})
    too_small = (first.too_small + second.too_small) // 2
    evaluations = first.evaluations + second.evaluations
    return replace(second, draws=draws, too_small=too_small, evaluations=evaluations)


def pooled(traces: list[Trace], name: str) -> Floats:
    """One of the `Draws`, chain after chain."""
    return np.concatenate([getattr(trace.draws, name) for trace in traces])


def strided(traces: list[Trace]) -> Integers:
    """Among the pooled draws, those whose field or η is kept."""
    kept = np.arange(len(traces[0].draws.thetas)) % traces[0].stride == 0
    return np.flatnonzero(np.tile(kept, len(traces)))


@dataclass(frozen=True)
class Phase:
    """A stretch of sweeps under one fixed transition, apart from step sizes while `adapting`."""

    recipe: TargetSpec
    guide: Proposal
    emulation: Emulation | None
    slice_share: float
    monitor: Monitor
    adapting: bool
    settling: int  # sweeps to discard first
    length: int
    thin: float
    stride: int
    path: Floats | None = None  # values for θ to take in turn, instead of being sampled

    def __call__(self, position: Position) -> Trace:
        with blas_threads(1):
            return self._run(position)

    def _run(self, position: Position) -> Trace:
        rng = deepcopy(position.rng)
        models, plan = self.recipe.problem.covariates, self.recipe.plan
        covariates = models.compile(position.covariates, rng) if models else None
        target, imputer = self.recipe.compile(covariates, position.selection)
        selector = target.selector
        latent = target if isinstance(target, LatentTarget) else None
        if latent:
            latent.step_size = position.step_size
            if position.noise is not None and position.noise.shape == latent.white_noise.shape:
                latent.white_noise[:] = position.noise
        chain = Chain(
            target,
            self.guide.compile(),
            self.emulation.compile() if self.emulation else None,
            rng.bit_generator,
            self.slice_share,
            self.adapting,
            self.recipe.scaling(),
        )
        self._start(chain, position.theta, rng)
        if imputer and position.covariates is None:
            chain.seed_gaps()
        dimension = self.guide.centres.shape[1]
        self._fill(chain, 1, Draws.of_theta(self.settling, dimension))
        if selector:
            selector.forget()

        draws, few = Draws.of_theta(self.length, dimension), -(-self.length // self.stride)
        if not self.adapting:
            draws = draws._replace(coefficients=np.zeros((self.length, plan.width)))
            if imputer:
                draws = draws._replace(imputations=np.empty((self.length, imputer.record_size)))
            if (latent or imputer or selector) and plan.structure:
                draws = draws._replace(fields=np.empty((few, plan.site_count)))
        elif latent:
            draws = draws._replace(etas=np.empty((few, len(plan.fixed))))
        self._fill(chain, self.thin, draws)

        end = Position(rng, draws.thetas[-1], covariates=covariates.state() if covariates else None)
        if latent:
            end = replace(end, noise=latent.white_noise, step_size=latent.step_size)
        acceptance = chain.accepted / max(chain.proposed, 1)
        counts = chain.too_small, target.evaluations, target.failures
        end = replace(end, selection=selector.state() if selector else None)
        visited = Visited(*selector.draws()) if selector else None
        return Trace(end, draws, self.stride, acceptance, *counts, visited)

    def _start(self, chain: Chain, theta: Floats | None, rng: np.random.Generator) -> None:
        if theta is not None and chain.start(theta):
            return
        if any(chain.start(self.guide.scatter(rng)) for _ in range(20)):
            return
        if not any(chain.start(centre) for centre in self.guide.centres):
            raise DataError("No chain could start: the posterior is not finite near its mode.")

    def _fill(self, chain: Chain, thin: float, draws: Draws) -> None:
        """The pauses depend on the clock, but the draws do not depend on the pauses."""
        record, length, done, batch = Record(self.stride, *draws), len(draws.thetas), 0, 1
        while done < length:
            start, end = perf_counter(), min(done + batch, length)
            chain.run(record, thin, done, end, self.path)
            self.monitor.advance(ceil(thin) * (end - done))
            done = end
            batch = int(min(20 * batch, 1 + batch * PAUSE / (perf_counter() - start + 1e-9)))
