"""Scaling all the variances of a Gaussian model by one factor, which changes no predicted mean."""

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.problem.problem import Problem


def _amplitudes(problem: Problem) -> tuple[Integers, Integers]:
    """Their slots, and the powers of them that are variances."""
    pairs = [pair for process in problem.processes for pair in process.layout.amplitudes]
    slots, powers = np.transpose([*pairs, (problem.family_slot("sigma"), 2)])
    return slots, powers


def is_scalable(problem: Problem) -> bool:
    """Whether none of them is fixed."""
    return bool(np.isin(_amplitudes(problem)[0], problem.space.free).all())


def with_variances_times(problem: Problem, values: Floats, factor: float) -> Floats:
    slots, powers = _amplitudes(problem)
    scaled = values.copy()
    scaled[slots] *= factor ** (1 / powers)
    return scaled
