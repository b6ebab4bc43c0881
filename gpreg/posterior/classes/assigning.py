"""Put a problem's subjects in classes, and read those back."""

from __future__ import annotations

import numpy as np

from gpreg._types import Integers
from gpreg.problem.problem import Problem
from gpreg.terms.classes import ClassCurves


def class_term(problem: Problem) -> ClassCurves:
    return next(term for term in problem.eta.terms if isinstance(term, ClassCurves))


def classified(problem: Problem, classes: Integers) -> Problem:
    """With each subject in the given class, or in none for −1."""
    own = class_term(problem).classes
    return problem.at(own.assign(problem.rows, classes[own.subjects(problem.rows)]))


def stated_classes(problem: Problem) -> Integers:
    """What `classified` was given; otherwise −1 for each subject."""
    own = class_term(problem).classes
    classes = np.full(own.subjects(problem.design.rows).max() + 1, -1)
    classes[own.subjects(problem.rows)] = own.stated(problem.rows)
    return classes
