"""Find the best partitions of the subjects, from which the chains start.

Under the θ that suits a poor partition, the subjects' own effects are large enough to explain the
differences between classes, and no better partition stands out. So each trial first shrinks those
effects. It then alternates between reshuffling the classes and climbing in θ.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.marginal.ascent import ascend
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.objective import LogPosterior, rough_covariance
from gpreg.marginal.starts import first_demand
from gpreg.mcmc.classes.allocating import class_bases, compile_allocation
from gpreg.mcmc.classes.labels import matching
from gpreg.posterior.classes.assigning import classified
from gpreg.problem.problem import Problem
from gpreg.solvers.eligible import own_effects

PATIENCE, MOST_TRIALS = 8, 30  # the search ends after so many trials in a row find nothing better
CLIMBS = 2  # in each trial
RESHUFFLES = 4  # for each class, before a climb
STEPS = 12  # of the cheap kind, after a reshuffle
AVERAGED = 6  # draws that describe a mode
SHRINKAGE = 3.0  # the most by which a trial lowers the log of an sd
# In log mass. A gain below the first is chance, and a partition so far below the best is dropped.
NOISE, WORTH_KEEPING = 2.0, 6.0
UNLIKELY = 0.005  # partitions are apart if each has two subjects in classes that the other makes so


class Partition(NamedTuple):
    """A typical state from one mode of the posterior."""

    classes: Integers
    theta: Floats
    coefficients: Floats  # of the shares
    probabilities: Floats  # (subjects, classes)
    mass: float  # roughly the log posterior of the whole mode

    def is_apart_from(self, other: Partition) -> bool:
        classes = matching(self.probabilities[None], other.probabilities)[0, self.classes]
        return bool(np.sum(other.probabilities[np.arange(classes.size), classes] < UNLIKELY) > 1)


def best_partitions(problem: Problem, tolerance: float) -> list[Partition]:
    """The best, and then any others that are nearly as good."""
    search = _Search(problem, tolerance)
    found, waited = [search.first()], 0
    while waited < PATIENCE and len(found) <= MOST_TRIALS:
        trial = search.trial(found[0])
        waited = 0 if trial.mass > found[0].mass + NOISE else waited + 1
        found = sorted([*found, trial], key=lambda each: -each.mass)
    kept: list[Partition] = []
    for each in (each for each in found if each.mass > found[0].mass - WORTH_KEEPING):
        if all(each.is_apart_from(other) and other.is_apart_from(each) for other in kept):
            kept.append(each)
    return kept


class _Search:
    def __init__(self, problem: Problem, tolerance: float) -> None:
        classes, free = problem.design.classes, problem.space.free
        assert classes
        self.problem, self.count = problem, classes.count
        self.subjects = len(classes.of_subjects(problem.design.rows))
        self.plan = problem.planner(tolerance).plan(first_demand(problem))
        self.rng = np.random.default_rng(0)
        own = [
            slot for each in own_effects(problem.processes) for slot, _ in each.layout.amplitudes
        ]
        self.shrunk = np.isin(free, own) if own else problem.kinds[free] == "sigma"
        curve = self.plan.bases[class_bases(self.plan)[0]].process
        self.of_curves = np.isin(free, list(curve.layout.slots))

    def first(self) -> Partition:
        """At random, so that θ is that of a model without classes."""
        classes = self.rng.permutation(self.subjects) % self.count
        partition = self._climb(classes, self.problem.space.start)
        if not partition:
            raise DataError(
                "The posterior is not finite where the search for the classes starts. Check that "
                "fixed values and priors are on the data's scale."
            )
        return partition

    def trial(self, best: Partition) -> Partition:
        """Half of the trials forget the curves' kernel, which flat curves leave with no sd."""
        theta = best.theta - self.shrunk * self.rng.uniform(0, SHRINKAGE, best.theta.size)
        if self.rng.random() < 0.5:
            theta = np.where(self.of_curves, self.problem.space.start, theta)
        partition = best._replace(theta=theta)
        for _ in range(CLIMBS):
            partition = self._climb(self._reshuffle(partition), partition.theta) or best
        return partition

    def _objective(self, classes: Integers) -> LogPosterior:
        problem = classified(self.problem, classes)
        return LogPosterior(marginal_for(problem, problem.adopt(self.plan), integrate=True))

    def _climb(self, classes: Integers, theta: Floats) -> Partition | None:
        """To the best θ for these classes, and then to a typical partition near them."""
        objective = self._objective(classes)
        theta = ascend(objective, theta, rough_covariance(self.problem), 0.2).theta
        if (height := objective(theta)) == -np.inf:
            return None
        allocation = compile_allocation(self.problem, self.plan, classes, None, self.rng)
        allocation.observe(objective.marginal.solver)
        level = height - allocation.likelihood()
        allocation.wander(classes, STEPS)
        draws = []
        for _ in range(AVERAGED):
            mass = level + allocation.wander(allocation.classes, 2)
            own = np.asarray(allocation.shares.coefficients)
            draws.append((own - own.mean(axis=0), np.array(allocation.probabilities), mass))
        coefficients, probabilities, mass = (np.mean(x, axis=0) for x in zip(*draws, strict=True))
        return Partition(np.array(allocation.classes), theta, coefficients, probabilities, mass)

    def _reshuffle(self, partition: Partition) -> Integers:
        """At one θ: dissolve a class and found it anew, again and again, keeping what gains."""
        objective, best, rng = self._objective(partition.classes), partition.classes, self.rng
        if objective(partition.theta) == -np.inf:
            return best
        allocation = compile_allocation(self.problem, self.plan, best, None, rng)
        allocation.observe(objective.marginal.solver)
        mass, best = allocation.wander(best, STEPS), np.array(allocation.classes)
        for _ in range(RESHUFFLES * self.count):
            # A founder is likelier to be a subject that its own class fits badly.
            misfits = -np.asarray(allocation.densities)
            founder = rng.choice(np.argsort(misfits)[rng.integers(self.subjects) :])
            dissolved = rng.integers(self.count)
            classes = np.where(best == dissolved, -1, best)
            if rng.random() < 0.5:  # with half of its class
                classes[(best == best[founder]) & (rng.random(self.subjects) < 0.5)] = dissolved
            classes[founder] = dissolved
            if (new := allocation.wander(classes, STEPS)) > mass:
                mass, best = new, np.array(allocation.classes)
        return best
