"""Find the posterior's modes in θ, and a plan that is accurate around them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Protocol

import numpy as np

from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.inference.ascent import Objective, Peak, curvature, invert_curvature
from gpreg.inference.kinks import across, ascend_side, away_from
from gpreg.inference.marginal import Marginal, marginal_for
from gpreg.inference.problem import Problem
from gpreg.inference.verifying import verified
from gpreg.solvers.blocks import Blocks
from gpreg.solvers.choice import Demand, Planner
from gpreg.solvers.nearest import Nearest
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import Process
from gpreg.solvers.structure import Structure

# Each start multiplies the typical length-scales and noise.
STARTS = ((1.0, 0.5), (0.25, 0.25), (3.0, 0.8))
SCREENING_ROWS = 250  # a large dense model tries its starts on this many rows
MANY_ROWS = 10_000  # above which any model with costly steps tries its starts on a sample
COSTLY = 2e7  # operations for one θ
WORTH_KEEPING = 8.0  # a mode this far below the best, in log density, is dropped
LARGE_DENSE, MANY_EVALUATIONS = 700, 500  # from which a checked approximation may pay
FAINT = 0.05  # of its typical sd, for a process that is left only the fine detail
TOLERANCE = 0.01
OFFSET_KINDS = ("coefficient", "nonlinear")


class Climbable(Objective, Protocol):
    marginal: Marginal


class LogPosterior:
    """The objective: a marginal likelihood, with the prior and its Jacobian as options."""

    def __init__(self, marginal: Marginal, prior: bool = True, jacobian: bool = True) -> None:
        self.marginal, self.prior, self.jacobian = marginal, prior, jacobian
        self.space = marginal.problem.space
        self.joint_prior = marginal.problem.joint_prior() if marginal.problem.reference else None

    def __call__(self, theta: Floats, shift: Floats | None = None) -> float:
        self.theta = theta
        value, self.prior_gradient = 0.0, np.zeros(theta.size)
        if self.prior:
            value, self.prior_gradient = self.space.log_prior(theta, self.jacobian)
            value += self._joint(theta)
        return value + self.marginal(theta, shift) if value > -np.inf else -np.inf

    def _joint(self, theta: Floats) -> float:
        return self.joint_prior(self.space.values(theta)) if self.joint_prior else 0.0

    def gradient(self) -> Floats:
        gradient, self.offset_gradient = self.marginal.gradient()
        if self.prior and self.joint_prior:
            for j, step in enumerate(1e-3 * np.eye(self.theta.size)):
                change = self._joint(self.theta + step) - self._joint(self.theta - step)
                gradient[j] += change / 2e-3 if np.isfinite(change) else 0
        return gradient + self.prior_gradient


class ModeSearch:
    """After construction, `peaks` holds the modes, best first, and `objective` is at the best."""

    def __init__(
        self,
        problem: Problem,
        planner: Planner,
        headroom: float,
        after_screening: Callable[[Plan], Climbable] | None = None,
    ) -> None:
        """The plan will serve length-scales `headroom` times shorter than the modes'.

        Where the starts come from a sample's modes, `after_screening` gives what to climb on all
        the rows in place of the posterior.
        """
        self.problem, self.planner, self.headroom = problem, planner, headroom
        self.kinds = problem.kinds[problem.space.free]
        self.peaks: list[Peak] = []
        self._signal_to_noise = 10.0 * problem.offset.size
        self.plan = planner.plan(first_demand(problem))
        starts = self._screened()
        self._objective_for = after_screening if starts else None
        if starts and (self.plan.bases or isinstance(self.plan.structure, Nearest)):
            values = problem.space.values(starts[0][0])
            self.plan = planner.plan(Demand(values, self._signal_to_noise, headroom))
        self._use(self.plan)
        rough = self._rough_covariance(problem.offset.size)
        starts = starts or [(theta, rough) for theta in self._starts()]
        for theta, covariance in starts:
            self._climb(theta, covariance)
        if not self.peaks:
            raise DataError(
                "The posterior is not finite at any starting point. Check that fixed values and "
                "priors are on the data's scale."
            )
        if kink := self.objective.marginal.kink:
            self._climb(across(kink, self.peaks[0].theta), self.peaks[0].covariance)
        self._settle_plan()
        self._try_finer_scales(rough)
        self.verified: Structure | None = None  # in place of an unchecked approximation
        if planner.solver in ("auto", "vecchia") and (nearest := self._approximation()):
            self._verify(nearest)
        self.objective(self.peaks[0].theta)

    def _approximation(self) -> Nearest | None:
        """The one in use, or one that might spare a sampler a large dense matrix."""
        structure, marginal = self.plan.structure, self.objective.marginal
        if isinstance(structure, Nearest):
            return structure
        if not (isinstance(structure, Blocks) and len(structure.processes) == 1):
            return None
        if self.planner.evaluations < MANY_EVALUATIONS or structure.count < LARGE_DENSE:
            return None
        self.objective(self.peaks[0].theta)
        return Nearest.holding(structure.processes[0], marginal.values, marginal.signal_to_noise())

    def _verify(self, nearest: Nearest) -> None:
        best = self.peaks[0]
        spread = partial(covariance_at, self.objective, best)
        plan = verified(self.problem, self.plan, nearest, best.theta, spread)
        if not (plan and plan.structure):
            return
        if self.planner.solver == "auto" or isinstance(plan.structure, Nearest):
            self.verified = plan.structure
            self.planner.settle(plan.structure)
            self._use(plan)
            self._climb_again()

    def _use(self, plan: Plan) -> None:
        self.plan = plan
        self.objective: Climbable = (
            self._objective_for(plan)
            if self._objective_for
            else LogPosterior(marginal_for(self.problem, plan, integrate=True))
        )

    def _starts(self) -> list[Floats]:
        scales, noise = self.kinds == "lengthscale", self.kinds == "sigma"
        start = self.problem.space.start
        return [
            start + scales * np.log(length) + noise * np.log(sigma)
            for length, sigma in (STARTS if scales.any() else STARTS[:1])
        ]

    def _rough_covariance(self, rows: int) -> Floats:
        """Every row informs the family's parameters and the coefficients, but not a kernel's."""
        shares = np.select(
            [self.kinds == "sigma", self.kinds == "cutpoint", np.isin(self.kinds, OFFSET_KINDS)],
            [2.0, 0.25, 4.0],
        )
        return np.diag(1 / (4 + rows * shares))

    def _screened(self) -> list[tuple[Floats, Floats]]:
        """A sample's modes, with their curvatures scaled up; none if all the rows are as quick."""
        n, structure = self.problem.offset.size, self.plan.structure
        slow = self.plan.operations() > COSTLY
        if many_sites := structure is not None and structure.count >= 2 * SCREENING_ROWS:
            assert structure
            rows, rate = structure.screening_rows(SCREENING_ROWS), structure.learning_rate
        elif n > MANY_ROWS and self.plan.bases and (slow or not self.problem.summarises(self.plan)):
            size = SCREENING_ROWS if slow else MANY_ROWS // 4
            rows, rate = np.random.default_rng(0).choice(n, size, replace=False), 0.5
        else:
            return []
        if 2 * rows.size > n:
            return []
        sample, rough = self.problem.sample_of(rows), self._rough_covariance(rows.size)
        plan = sample.adopt(self.plan)
        if isinstance(structure, Nearest) or (slow and not many_sites):
            solver = "auto" if many_sites else "dense"  # a costly basis is no cheaper on few rows
            plan = replace(sample.planner(plan.tolerance), solver=solver).plan(first_demand(sample))
        objective = LogPosterior(marginal_for(sample, plan, integrate=True))
        peaks: list[Peak] = []
        for theta in self._starts():
            peaks = _with_peak(peaks, objective, theta, rough)
        shares = self._rough_covariance(n).diagonal() / rough.diagonal()
        growth = np.sqrt(np.minimum(shares, (rows.size / n) ** rate))
        if peaks and np.isfinite(objective(peaks[0].theta)):
            self._signal_to_noise = objective.marginal.signal_to_noise() * n / rows.size
        return [(p.theta, covariance_at(objective, p) * np.outer(growth, growth)) for p in peaks]

    def _climb(self, theta: Floats, covariance: Floats) -> None:
        self.peaks = _with_peak(self.peaks, self.objective, theta, covariance)

    def _fit_plan_to(self, theta: Floats) -> bool:
        """Enlarge the plan if it is too small around θ."""
        marginal = self.objective.marginal
        if not np.isfinite(marginal(theta)):
            return False
        demand = Demand(marginal.values, marginal.signal_to_noise(), self.headroom)
        if self.planner.suffices(self.plan, demand) and not marginal.solver.too_small:
            return False
        self._use(self.planner.plan(demand, outgrown=self.plan))
        return True

    def _settle_plan(self) -> None:
        """Modes found at the edge of what a plan resolves are climbed again under a larger one."""
        while any(self._fit_plan_to(peak.theta) for peak in self.peaks):
            self._climb_again()

    def _climb_again(self) -> None:
        old, self.peaks = self.peaks, []
        for peak in old:
            self._climb(peak.theta, peak.covariance)
        self.peaks = self.peaks or old

    def _try_finer_scales(self, covariance: Floats) -> None:
        """Each term in turn, and then any of its levels' curves that are left behind."""
        processes = [each for each in self.problem.processes if not each.layout.grouped]
        terms = [list(same) for _, same in groupby(processes, lambda each: each.term)]
        levels = [[each] for same in terms if len(same) > 1 for each in same]
        for same in terms + levels:
            for theta in self._finer_starts(same, alone=len(self.problem.processes) == 1):
                self._fit_plan_to(theta)
                self._climb(theta, covariance)
                self._settle_plan()

    def _finer_starts(self, processes: list[Process], alone: bool) -> list[Floats]:
        """Starts at the scale on which neighbouring residuals still agree, if there is one.

        Beside other processes, these may keep the broad shape or leave it to those.
        """
        best, space = self.peaks[0].theta, self.problem.space
        own = np.isin(space.free, [slot for each in processes for slot in each.layout.slots])
        scales, sds = own * (self.kinds == "lengthscale"), own * (self.kinds == "sd")
        if not scales.any() or not np.isfinite(self.objective(best)):
            return []
        scores = self.objective.marginal.scores()
        for process in processes:
            x, residuals = process.x[:, : process.layout.dimension], scores
            if process.layout.by:
                rows = np.flatnonzero(process.x[:, -1])
                x, residuals = x[rows], scores[rows] * process.x[rows, -1]
            if (widths := _clustered_scale(x, residuals)) is not None:
                ratio = np.exp(np.log(widths / x.std(axis=0)).mean())
                theta = np.where(own, space.start, best) + scales * np.log(min(ratio, 0.5))
                return [theta] if alone else [theta, theta + sds * np.log(FAINT)]
        return []


def first_demand(problem: Problem) -> Demand:
    """Enough for the starts, and for most data."""
    most_inputs = max((process.layout.dimension for process in problem.processes), default=1)
    headroom = {1: 8.0, 2: 4.0}.get(most_inputs, 2.0)
    values = problem.space.values(problem.space.start)
    return Demand(values, 10.0 * problem.offset.size, headroom)


def covariance_at(objective: Climbable, peak: Peak) -> Floats:
    steps = np.clip(np.sqrt(peak.covariance.diagonal()) / 4, 1e-4, 0.1)
    steps = away_from(objective.marginal.kink, peak.theta, steps)
    return invert_curvature(curvature(objective, peak.theta, steps), least=0.25)


def _with_peak(
    peaks: list[Peak], objective: Climbable, theta: Floats, covariance: Floats
) -> list[Peak]:
    """Climb from θ and merge the result with the known peaks."""
    kink, tolerance = objective.marginal.kink, max(TOLERANCE, objective.marginal.plan.tolerance)

    def known(at: Floats, value: float) -> bool:
        return any(
            value < peak.value + 0.5
            and (kink is None or kink.side(at) == kink.side(peak.theta))
            and (at - peak.theta) @ np.linalg.solve(peak.covariance, at - peak.theta) < 4
            for peak in peaks
        )

    new = ascend_side(objective, kink, theta, covariance, tolerance, known)
    if not np.isfinite(new.value) or known(new.theta, new.value):
        return peaks
    merged = sorted([*peaks, new], key=lambda peak: -peak.value)
    return [peak for peak in merged if peak.value > merged[0].value - WORTH_KEEPING]


def _clustered_scale(x: Floats, residuals: Floats) -> Floats | None:
    """The widths of the grid cells in which residuals agree most, if that is beyond chance."""
    n, d = x.shape
    if d > 3:
        return None
    spans = np.ptp(x, axis=0)
    if not spans.all():
        return None
    unit = (x - x.min(axis=0)) / spans
    squares = residuals**2
    strongest, widths = 3.5, None
    for per_cell in 3 * 4 ** np.arange(4):
        cells = int((n / per_cell) ** (1 / d))
        if cells < 4:
            break
        index = np.minimum(unit * cells, cells - 1).astype(np.intp) @ cells ** np.arange(d)
        # Σ rᵢrⱼ over the pairs that share a cell, and its variance if signs were random.
        pairs = np.square(np.bincount(index, residuals)).sum() - squares.sum()
        variance = 2 * (np.square(np.bincount(index, squares)).sum() - squares @ squares)
        if variance > 0 and pairs > strongest * np.sqrt(variance):
            strongest, widths = pairs / np.sqrt(variance), spans / cells
    return widths
