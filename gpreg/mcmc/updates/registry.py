"""Every update that a model may need besides those of θ and η. Nothing else lists them."""

from __future__ import annotations

from gpreg.errors import FormulaError
from gpreg.mcmc.classes.update import Classifying
from gpreg.mcmc.crossed.update import CrossedUpdate
from gpreg.mcmc.updates.base import UpdateSpec
from gpreg.mcmc.updates.cutpoints import CutpointUpdate
from gpreg.mcmc.updates.hazard import HazardUpdate
from gpreg.mcmc.updates.imputing import Imputing
from gpreg.mcmc.updates.input_moves import InputUpdate
from gpreg.mcmc.updates.linear_gap import LinearGap
from gpreg.mcmc.updates.selecting import Selecting
from gpreg.mcmc.updates.shapes import ShapeUpdate
from gpreg.problem.problem import Problem

# In the order of a sweep. The hazard reads the η that the noise has just left, and crossed effects
# must be last, since their shifts may move θ.
UPDATES: tuple[type[UpdateSpec], ...] = (
    CutpointUpdate,
    HazardUpdate,
    ShapeUpdate,
    InputUpdate,
    LinearGap,
    Imputing,
    Classifying,
    Selecting,
    CrossedUpdate,
)


def sampled_form(problem: Problem, tolerance: float) -> Problem:
    """With the processes that updates will draw taken from the solver."""
    for kind in UPDATES:
        problem = kind.reform(problem, tolerance)
    return problem


def updates_for(problem: Problem, tolerance: float) -> tuple[list[UpdateSpec], Problem]:
    """Those that the problem needs, and the problem on which to seek the modes."""
    updates: list[UpdateSpec] = []
    for kind in reversed(UPDATES):
        if update := kind.of(problem, tolerance):
            if problem.predictors > 1 and not kind.takes_stacked_eta:
                raise FormulaError(
                    f"This model needs the sampler's {kind.name} step, which cannot serve several "
                    "linear predictors. Leave out that term, or the further formulas."
                )
            updates.insert(0, update)
            problem = update.piloted(problem)
    return updates, problem
