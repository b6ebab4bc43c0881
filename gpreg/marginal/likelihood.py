"""Which likelihood of θ, with η integrated out, serves a problem."""

from __future__ import annotations

from gpreg.marginal.base import Marginal
from gpreg.marginal.gaussian import GaussianMarginal, SummarisedMarginal
from gpreg.marginal.hazard import HazardMarginal
from gpreg.marginal.laplace import LaplaceMarginal
from gpreg.marginal.scoring import ScoredMarginal
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan


def marginal_for(problem: Problem, plan: Plan, integrate: bool) -> Marginal:
    if problem.summarises(plan):
        return SummarisedMarginal(problem, plan, integrate)
    if problem.predictors > 1 and not problem.family.log_concave:
        return ScoredMarginal(problem, plan, integrate)
    if problem.latent_slots.size:
        return HazardMarginal(problem, plan, integrate)
    kind = GaussianMarginal if problem.family.conjugate else LaplaceMarginal
    return kind(problem, plan, integrate)
