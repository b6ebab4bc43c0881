"""Give the classes the same labels in every draw, since the posterior cannot tell labels apart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.mcmc.classes.allocating import class_basis, class_columns
from gpreg.mcmc.updates.base import Records
from gpreg.posterior.classes.assigning import stated_classes
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

MOST_ROUNDS = 20


def relabelled(records: Records, problem: Problem, plan: Plan) -> Records:
    """Classes that the problem's rows state keep their labels. Otherwise the lowest curve comes
    first, and any class that is no subject's likeliest comes last."""
    probabilities = np.concatenate([each["class_probabilities"] for each in records])
    k, stated, columns = probabilities.shape[2], stated_classes(problem), class_columns(plan)
    if (stated >= 0).any():
        labels = matching(probabilities, np.equal.outer(stated, np.arange(k)).astype(float))
    else:
        labels, total = _consensus(probabilities)
        curves = np.concatenate([each["coefficients"][:, columns] for each in records])
        curves = curves.reshape(len(labels), k, -1)
        levels = np.bincount(labels.ravel(), (curves @ class_basis(plan).mean(axis=0)).ravel())
        empty = np.bincount(total.argmax(axis=1), minlength=k) == 0
        labels = np.argsort(np.lexsort((levels, empty)))[labels]
    parts = np.split(labels, len(records))
    return [_with_labels(*each, columns) for each in zip(records, parts, strict=True)]


def _consensus(probabilities: Floats) -> tuple[Integers, Floats]:
    """Labels under which the draws agree best with their own total, and that total.

    This is the alternation of Stephens (2000), with a squared loss.
    """
    total = probabilities[-1].astype(float)
    labels: Integers = np.zeros(0, np.intp)
    for _ in range(MOST_ROUNDS):
        last, labels = labels, matching(probabilities, total)
        if np.array_equal(last, labels):
            break
        total = _moved(probabilities, labels).sum(axis=0, dtype=float)
    return labels, total


def matching(probabilities: Floats, reference: Floats) -> Integers:
    """For each draw of (draws, subjects, classes), the new label of each class, by which it agrees
    best with the reference (subjects, classes)."""
    from scipy.optimize import linear_sum_assignment

    return np.array([linear_sum_assignment(-(each.T @ reference))[1] for each in probabilities])


def _moved(probabilities: Floats, labels: Integers) -> Floats:
    return np.take_along_axis(probabilities, np.argsort(labels, axis=1)[:, None], axis=2)


def _with_labels(own: Mapping[str, Any], labels: Integers, columns: slice) -> dict[str, Any]:
    old = np.argsort(labels, axis=1)
    coefficients, draw = own["coefficients"].copy(), np.arange(len(old))[:, None]
    curves = coefficients[:, columns].reshape(*old.shape, -1)
    coefficients[:, columns] = curves[draw, old].reshape(len(old), -1)
    return {
        **own,
        "coefficients": coefficients,
        "classes": labels.astype(own["classes"].dtype)[draw, own["classes"]],
        "class_coefficients": own["class_coefficients"][draw, old],
        "class_probabilities": _moved(own["class_probabilities"], labels),
    }
