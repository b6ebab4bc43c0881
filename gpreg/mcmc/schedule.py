"""How long to warm up, and what to do after a run. These are pure functions of a few figures."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from gpreg.posterior.convergence import LEAST_ESS, MOST_RHAT

SHORTEST_WINDOW = 5  # sweeps
EXTRA_WINDOWS, GOOD_ACCEPTANCE = 2, 0.5  # more warm-up while fewer proposals than this are accepted
# Small blocks get more candidates below this acceptance, or this effective size per draw.
POOR_ACCEPTANCE, FAR_SHORT = 0.3, 0.06
# Above so many operations for one θ, a run starts with so few moves of a block for each draw.
SPARING_FROM, SPARING_EFFORT = 1e7, 0.3
WANTED_ESS = 0.21  # per draw, at which an extension aims: with less, some R-hat fails by chance
LEAST_GROWTH, MOST_GROWTH = 1.4, 2.2  # of the effort, from one run to the next
MOST_THINNING = 40  # rounds of the blocks for each draw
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


def first_effort(refreshed: float, sparing: bool) -> float:
    """The moves of θ for each draw, if a move redraws about this share of its blocks."""
    return max(SPARING_EFFORT / refreshed, 0.0 if sparing else 1.0)


def slice_share(acceptance: float, effort: float) -> float:
    """Slice steps cost more evaluations, but move when independence proposals do not.

    A run that needs much effort though its proposals are accepted is stuck now and then.
    """
    return float(np.clip(1.0 - 2.5 * acceptance, 0.04 * np.clip(effort, 1, 3), 0.7))


@dataclass(frozen=True)
class Run:
    """What a run of the chains cost, and how well it mixed."""

    draws: int
    chains: int
    blocks: int  # of θ
    effort: float  # moves of θ for each draw
    worst_rhat: float
    worst_ess: float  # infinite if nothing varies
    operations: float
    can_be_extended: bool
    can_have_candidates: bool  # whether small blocks could hold several, and do not yet


class Decision(NamedTuple):
    # To extend is to thin the draws so far to the new effort, and go on until there are enough.
    action: Literal["stop", "extend", "repeat", "repeat with candidates"]
    effort: float  # of the next run


def decide(run: Run) -> Decision:
    wanted = effort(run)
    if wanted == run.effort:
        return Decision("stop", run.effort)
    # A sweep that mixes so badly is worth tuning again before more is spent on it.
    stuck = run.worst_ess * run.blocks < FAR_SHORT * run.draws * run.chains * min(run.effort, 1)
    if stuck and run.can_have_candidates:
        return Decision("repeat with candidates", run.effort)
    # However well the new draws mix, the old ones bound the effective size of the whole.
    held_back = MOST_GROWTH**2 * run.worst_ess < 0.7 * WANTED_ESS * run.draws * run.chains
    return Decision(
        "extend" if run.can_be_extended and not (stuck or held_back) else "repeat", wanted
    )


def effort(run: Run) -> float:
    """The moves to make for each draw: the same if these draws will do, or nothing helps."""
    total = run.draws * run.chains
    short = run.worst_ess < min(LEAST_ESS, total / 10)
    # With few draws R-hat exceeds its limit by chance, however independent they are.
    unmixed = run.worst_rhat > MOST_RHAT and total >= 2000 and run.draws >= 400
    if not (short or unmixed):
        return run.effort
    wanted = np.clip(WANTED_ESS * total / run.worst_ess, LEAST_GROWTH, MOST_GROWTH)
    allowed = min(MOST_OPERATIONS / (run.operations + 1), MOST_THINNING * run.blocks / run.effort)
    return run.effort * (float(min(wanted, allowed)) if allowed >= LEAST_GROWTH else 1)
