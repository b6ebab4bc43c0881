"""Advance one chain by one phase of its run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np

from gpreg._cython.mcmc.chain import Chain
from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.target import TargetSpec
from gpreg.parallel import Monitor, blas_threads

PAUSE = 0.1  # seconds between returns to Python, for the progress bar and Ctrl-C


@dataclass(frozen=True)
class Position:
    """Where a chain stands between phases."""

    rng: np.random.Generator
    theta: Floats
    states: Mapping[str, Any] = field(default_factory=dict)  # of its updates; none at the start
    number: int = 0  # among the chains


@dataclass(frozen=True)
class Trace:
    end: Position
    draws: Mapping[str, Any]  # what the chain and its updates recorded
    stride: int  # between the draws whose field or η is kept
    large: frozenset[str]  # the records that are kept only at those
    evaluations: int
    failures: int

    @property
    def can_be_joined(self) -> bool:
        """A record in several parts cannot be thinned."""
        return not any(isinstance(each, tuple) for each in self.draws.values())


def thinned(trace: Trace, spacing: float) -> Trace:
    """Draws about so far apart, in whole strides that each start at one whose field was kept."""
    length = len(trace.draws["thetas"])
    stride = trace.stride if trace.large & set(trace.draws) else 1
    kept = (np.arange(int(length / spacing) // stride) * spacing).astype(int)
    rows = (stride * kept[:, None] + (np.arange(stride) * spacing).astype(int)).ravel()
    draws = {
        name: own[kept if name in trace.large else rows] if np.ndim(own) else own
        for name, own in trace.draws.items()
    }
    return replace(trace, draws=draws)


def joined(first: Trace, second: Trace) -> Trace:
    """Two phases that are alike, of which the second follows the first."""
    draws = {
        name: pooled([first, second], name) if np.ndim(own) else own
        for name, own in second.draws.items()
    }
    return replace(second, draws=draws, evaluations=first.evaluations + second.evaluations)


def pooled(traces: list[Trace], name: str) -> Floats:
    """One of the recorded arrays, chain after chain."""
    return np.concatenate([trace.draws[name] for trace in traces])


def strided(traces: list[Trace]) -> Integers:
    """Among the pooled draws, those whose field or η is kept."""
    kept = np.arange(len(traces[0].draws["thetas"])) % traces[0].stride == 0
    return np.flatnonzero(np.tile(kept, len(traces)))


@dataclass(frozen=True)
class Phase:
    """A stretch of sweeps under one fixed transition, apart from step sizes while `adapting`."""

    spec: TargetSpec
    theta_update: Callable[[Target], Update]
    restarts: Proposal  # where else to start, if a chain's own θ has no density
    monitor: Monitor
    adapting: bool
    settling: int  # sweeps to discard first
    length: int
    thin: float
    stride: int

    def __call__(self, position: Position) -> Trace:
        with blas_threads(1):
            return self._run(position)

    def _run(self, position: Position) -> Trace:
        rng = deepcopy(position.rng)
        target, others = self.spec.compile(rng, position.states, self.adapting, position.number)
        updates = {"theta": self.theta_update(target), **others}
        self._start(target, position.theta, rng)
        if not position.states and sum(each.initialise() for each in others.values()):
            Chain(target, others.values()).sweep()
        chain = Chain(target, updates.values())
        self._fill(chain, self.settling, 1, with_curves=False)
        self._fill(chain, self.length, self.thin, with_curves=not self.adapting)
        draws, states = chain.draws(), {name: each.state() for name, each in updates.items()}
        end = Position(rng, draws["thetas"][-1], states, position.number)
        large = frozenset({"fields"}).union(*(each.large_records for each in self.spec.updates))
        return Trace(end, draws, self.stride, large, target.evaluations, target.failures)

    def _start(self, target: Target, theta: Floats, rng: np.random.Generator) -> None:
        if target.start(theta) or any(target.start(self.restarts.scatter(rng)) for _ in range(20)):
            return
        if not any(target.start(centre) for centre in self.restarts.centres):
            raise DataError("No chain could start: the posterior is not finite near its mode.")

    def _fill(self, chain: Chain, length: int, thin: float, with_curves: bool) -> None:
        """The pauses depend on the clock, but the draws do not depend on the pauses."""
        chain.begin(length, self.stride, with_curves)
        done, batch = 0, 1
        while done < length:
            start, end = perf_counter(), min(done + batch, length)
            chain.run(thin, done, end)
            self.monitor.advance(end - done)
            done = end
            batch = int(min(20 * batch, 1 + batch * PAUSE / (perf_counter() - start + 1e-9)))
