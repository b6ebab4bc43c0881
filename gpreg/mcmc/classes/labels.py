"""Give the classes the same labels in every draw, since the posterior cannot tell labels apart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.mcmc.chains import Trace, pooled
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

MOST_ROUNDS = 20
BLOCK_CELLS = 2_000_000


def relabelled(traces: list[Trace], problem: Problem, plan: Plan) -> list[Trace]:
    """Classes that the problem's rows state keep their labels. Otherwise the lowest curve comes
    first, and any class that is no subject's likeliest comes last."""
    assert problem.design.classes
    k, classes = problem.design.classes.count, pooled(traces, "classes")
    stated = problem.stated_classes
    if (stated >= 0).any():
        labels = matching(classes, np.equal.outer(stated, np.arange(k)).astype(float))
    else:
        labels, shares = _consensus(classes, k)
        curves = pooled(traces, "coefficients")[:, plan.class_columns].reshape(len(labels), k, -1)
        levels = np.bincount(labels.ravel(), (curves @ plan.class_basis().mean(axis=0)).ravel())
        empty = np.bincount(shares.argmax(axis=1), minlength=k) == 0
        labels = np.argsort(np.lexsort((levels, empty)))[labels]
    parts = np.split(labels, len(traces))
    return [_with_labels(*each, plan.class_columns) for each in zip(traces, parts, strict=True)]


def _consensus(classes: Integers, k: int) -> tuple[Integers, Floats]:
    """Labels under which the draws agree best with their own average, and that average.

    This is the alternation of Stephens (2000), with a squared loss.
    """
    shares, labels = np.eye(k)[classes[-1]], np.zeros(0, np.intp)
    for _ in range(MOST_ROUNDS):
        last, labels = labels, matching(classes, shares)
        named = np.take_along_axis(labels.astype(classes.dtype), classes, axis=1)
        shares = np.column_stack([(named == c).mean(axis=0) for c in range(k)])
        if np.array_equal(last, labels):
            break
    return labels, shares


def matching(classes: Integers, reference: Floats) -> Integers:
    """For each draw of (draws, subjects), the new label of each class, by which it agrees best
    with the reference's probabilities (subjects, classes)."""
    from scipy.optimize import linear_sum_assignment

    blocks = np.array_split(classes, classes.size // BLOCK_CELLS + 1)
    labels = range(reference.shape[1])
    overlaps = [np.stack([(each == c) @ reference for c in labels], axis=1) for each in blocks]
    return np.array([linear_sum_assignment(-each)[1] for each in np.concatenate(overlaps)])


def disagreement(one: Integers, other: Integers, k: int) -> float:
    """The share of the subjects that two partitions place differently, whatever their labels."""
    return float(np.mean(matching(one[None], np.eye(k)[other])[0, one] != other))


def _with_labels(trace: Trace, labels: Integers, columns: slice) -> Trace:
    own, old = trace.draws, np.argsort(labels, axis=1)
    coefficients, draw = own["coefficients"].copy(), np.arange(len(old))[:, None]
    curves = coefficients[:, columns].reshape(*old.shape, -1)
    coefficients[:, columns] = curves[draw, old].reshape(len(old), -1)
    changed = {
        "coefficients": coefficients,
        "classes": labels.astype(own["classes"].dtype)[draw, own["classes"]],
        "class_coefficients": own["class_coefficients"][draw, old],
        "class_probabilities": np.take_along_axis(own["class_probabilities"], old[:, None], axis=2),
    }
    return replace(trace, draws={**own, **changed})
