"""How long to warm up, and what to do after a run. These are pure functions of a few figures."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from gpreg.posterior.convergence import LEAST_ESS, MOST_RHAT

SHORTEST_WINDOW = 5  # sweeps
EXTRA_WINDOWS, GOOD_ACCEPTANCE = 2, 0.5  # more warm-up while fewer proposals than this are accepted
# Small blocks get more candidates below this acceptance, or if the draws need so much thinning.
POOR_ACCEPTANCE, MUCH_THINNING = 0.3, 4
# Above so many operations, θ moves just enough for this effective size per draw, going by a trial.
SPARING_FROM, SPARING_ESS, SPARING_TRIAL = 1e7, 0.33, 60
NEARLY = 0.085  # the effective size per draw above which a run is extended, and not repeated
MOST_THINNING = 40
MOST_OPERATIONS = 1e13  # a few minutes' work: no run is repeated if it would take more


class Window(NamedTuple):
    """Sweeps of warm-up, to whose draws the proposal and the surrogate are then fitted."""

    length: int
    emulates: bool  # whether an emulator may be fitted too
    least_acceptance: float = 0  # below which small blocks get more candidates
    extra: bool = False  # skipped at GOOD_ACCEPTANCE


class Warmup(NamedTuple):
    length: int  # for each chain, without any extra windows
    windows: list[Window]
    settling: int  # the last sweeps, which are under the final transition


def warmup(given: int | None, dimension: int, chains: int, sparing: bool) -> Warmup:
    total = max(400, 90 * dimension) if sparing else max(600, 150 * dimension)
    length = max(100, ceil(total / chains)) if given is None else given
    first, settling = length // 4, length // 12
    # The modes' proposal can be well off centre, so the second window is judged more gently.
    windows = [Window(first, False), Window(length - first - settling, True, POOR_ACCEPTANCE / 2)]
    # A proposal fitted to draws that mixed poorly is rough too, so another window pays for itself.
    if given is None and dimension:
        windows += [Window(length, True, POOR_ACCEPTANCE, extra=True)] * EXTRA_WINDOWS
    return Warmup(length, [each for each in windows if each.length >= SHORTEST_WINDOW], settling)


def slice_share(acceptance: float) -> float:
    """Slice steps cost more evaluations, but move when independence proposals do not."""
    return float(np.clip(1.0 - 2.5 * acceptance, 0.04, 0.7))


def sparing_sweeps(acceptance: float) -> float:
    """The sweeps for each draw, at most one, that give SPARING_ESS."""
    efficiency = (acceptance + 1e-9) / (2 - acceptance)
    return min(SPARING_ESS / efficiency, 1)


@dataclass(frozen=True)
class Run:
    """What a run of the chains cost, and how well it mixed."""

    draws: int
    chains: int
    thin: float  # sweeps for each draw
    worst_rhat: float
    worst_ess: float  # infinite if nothing varies
    operations: float
    can_be_extended: bool
    can_have_candidates: bool  # whether small blocks could hold several, and do not yet


class Decision(NamedTuple):
    # To extend is to go on for as long again, and keep every other draw.
    action: Literal["stop", "extend", "repeat", "repeat with candidates"]
    thin: float  # of the next run


def decide(run: Run) -> Decision:
    wanted = thinning(run)
    if wanted == run.thin:
        return Decision("stop", run.thin)
    nearly = run.worst_ess > NEARLY * run.draws * run.chains
    if nearly and 2 * run.thin <= MOST_THINNING and run.can_be_extended:
        return Decision("extend", run.thin)
    if wanted >= MUCH_THINNING * run.thin and run.can_have_candidates:
        return Decision("repeat with candidates", run.thin)
    return Decision("repeat", wanted)


def thinning(run: Run) -> float:
    """The sweeps to make for each draw: the same if these draws will do, or nothing helps."""
    total = run.draws * run.chains
    short = run.worst_ess < min(LEAST_ESS, total / 10)
    # With few draws R-hat exceeds its limit by chance, however independent they are.
    unmixed = run.worst_rhat > MOST_RHAT and total >= 2000 and run.draws >= 400
    if not (short or unmixed):
        return run.thin
    wanted = run.thin * np.clip(total / (4 * run.worst_ess), 1.5, 5)
    affordable = run.thin * MOST_OPERATIONS / (run.operations + 1)
    return max(run.thin, min(ceil(wanted), affordable, MOST_THINNING) // 1)
