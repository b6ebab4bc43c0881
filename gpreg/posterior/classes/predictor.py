"""η where each subject takes the curve of a class that differs from one component to the next."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.design.arrays import Classes, Rows
from gpreg.posterior.classes.assigning import class_term
from gpreg.posterior.classes.left_out import InEachClass
from gpreg.posterior.components import GOLDEN
from gpreg.posterior.predictor import Densities, Jointly, Mixture, Predictor, Terms
from gpreg.problem.problem import Problem

BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPredictor(Predictor):
    """Given a component, the classes' curves are independent of one another and of the rest."""

    classes: Integers  # (components, subjects)
    uniforms: Floats  # by which each component picks a class for unseen subjects

    @classmethod
    def of(cls, plain: Predictor, classes: np.ndarray) -> ClassPredictor:
        """The uniforms are spread evenly among components that have similar shares."""
        first = plain.values[:, np.argmax(plain.problem.kinds == "share")]
        uniforms = (0.5 + GOLDEN * np.argsort(np.argsort(first, kind="stable"))) % 1
        parts = {each.name: getattr(plain, each.name) for each in fields(plain)}
        return cls(**parts, classes=classes, uniforms=uniforms)

    def take(self, components: Integers | slice) -> Self:
        taken = super().take(components)
        return replace(taken, classes=self.classes[components], uniforms=self.uniforms[components])

    def mixture(self, rows: Rows, terms: Terms, baseline: Rows | None, variance: bool) -> Mixture:
        """The baseline lies within the data, where a component leaves the curves no variance."""
        rest = super().mixture(self._rest(rows), terms, baseline and self._rest(baseline), variance)
        means, variances = rest.mean, rest.variance
        for unknown, part in self._moments(rows, terms, variance):
            means[:, unknown] += part.mean
            if part.variance is not None:
                variances = np.zeros_like(means) if variances is None else variances
                variances[:, unknown] += part.variance
        if baseline:
            means -= self._level(baseline, terms)[:, None]
        return replace(rest, mean=means, variance=variances)

    def mean(self, rows: Rows, terms: Collection[str] | None) -> Floats:
        mean = super().mean(self._rest(rows), terms)
        for unknown, part in self._moments(rows, terms, variance=False):
            mean[unknown] += part.mean.mean(axis=0)
        return mean

    def draws(
        self, rows: Rows, rng: np.random.Generator, size: int, terms: Terms, baseline: Rows | None
    ) -> tuple[Floats, Floats]:
        eta, values = super().draws(
            self._rest(rows), rng, size, terms, baseline and self._rest(baseline)
        )
        chosen = self.evenly(size)
        if (unknown := np.flatnonzero(self._unknown(rows, terms))).size:
            rows, design = rows.take(unknown), self._design
            subject = np.unique(design.subjects(rows), return_inverse=True)[1]
            uniforms = rng.random((size, subject.max() + 1))[:, subject]
            classes = self._classes_at(rows, chosen, uniforms)
            for c in range(design.count):
                curve = super().draws(design.assign(rows, c), rng, size, [design.term], None)[0]
                eta[:, unknown] += np.where(classes == c, curve, 0)
        if baseline:
            eta -= self._level(baseline, terms)[chosen, None]
        return eta, values

    def own_densities(self, chosen: Integers, problems: Iterable[Problem]) -> Iterator[Densities]:
        rows = InEachClass(self, self.problem)
        for draw, (k, problem) in enumerate(zip(chosen, problems, strict=True)):
            if problem is not self.problem:
                rows = InEachClass(self, problem)
            yield draw, *rows.densities(k)

    def settles(self, rows: Rows, terms: Terms) -> bool:
        unseen = self._design.subjects(rows) >= self.classes.shape[1]
        return not (unseen & self._unknown(rows, terms)).any() and super().settles(rows, terms)

    @property
    def _design(self) -> Classes:
        assert self.problem.design.classes
        return self.problem.design.classes

    def _unknown(self, rows: Rows, terms: Terms) -> Mask:
        """The rows that need a class, and state none."""
        assert not isinstance(terms, Jointly)  # the sampler refuses several linear predictors
        return self._design.is_open(rows) & (terms is None or self._design.term in terms)

    def _rest(self, rows: Rows) -> Rows:
        """With no curve in the rows that state no class."""
        return self._design.assign(rows, self._design.stated(rows))

    def _moments(
        self, rows: Rows, terms: Terms, variance: bool
    ) -> Iterator[tuple[Integers, Mixture]]:
        """Parts that add up to the curves of the rows that state no class."""
        unknown, design = np.flatnonzero(self._unknown(rows, terms)), self._design
        step = BLOCK_CELLS // len(self.values) + 1
        for block in (unknown[start : start + step] for start in range(0, unknown.size, step)):
            own = rows.take(block)
            classes = self._classes_at(own, slice(None), self.uniforms[:, None])
            for c in range(design.count):
                part = super().mixture(design.assign(own, c), [design.term], None, variance)
                spread = None if part.variance is None else part.variance * (classes == c)
                yield block, replace(part, mean=part.mean * (classes == c), variance=spread)

    def _level(self, baseline: Rows, terms: Terms) -> Floats:
        """What those curves add to the baseline's mean, in each component."""
        sums = (part.mean.sum(axis=1) for _, part in self._moments(baseline, terms, False))
        return sum(sums, np.zeros(len(self.values))) / len(baseline)

    def _classes_at(self, rows: Rows, components: Integers | slice, uniforms: Floats) -> Integers:
        """(components, rows). `uniforms` decide for the unseen subjects."""
        subjects, known = self._design.subjects(rows), self.classes.shape[1]
        classes = self.classes[components][:, np.minimum(subjects, known - 1)]
        if (subjects < known).all():
            return classes
        picked = class_term(self.problem).pick(self.values[components], rows, uniforms)
        return np.where(subjects < known, classes, picked)
