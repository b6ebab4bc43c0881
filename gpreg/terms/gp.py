"""`gp()` and `flinear()`: a Gaussian process, or one for each level of a factor `by`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpreg.design import GPTerm
from gpreg.kernels import KernelLayout, kernel_layout
from gpreg.missing.incomplete import imputed_inputs, input_extent
from gpreg.priors import Parameter
from gpreg.solvers.process import Process
from gpreg.terms.base import Term, Training


@dataclass(frozen=True, eq=False)
class GP(Term):
    layouts: tuple[KernelLayout, ...]  # for each of its processes

    @classmethod
    def of(cls, spec: Any, training: Training, first: int) -> Self:
        moving = imputed_inputs(training.design, training.used, training.missing, spec.label)[0]
        layouts: list[KernelLayout] = []
        parameters: list[Parameter] = []
        for gp in _parts(spec.label, training):
            x = training.rows.inputs[gp.label]
            # Starting values are less spread out than observed ones, so priors leave them out.
            seen = x[~moving] if moving.any() else x
            x = seen if len(seen) > 2 and np.ptp(seen[:, : len(gp.inputs)], axis=0).all() else x
            slot = first + len(parameters)
            layout, own = kernel_layout(gp, x, slot, training.amplitude, training.given)
            layouts.append(layout)
            parameters += own
        return cls(spec.label, first, tuple(parameters), tuple(layouts))

    def processes(self, training: Training) -> Iterator[Process]:
        design, rows, missing = training.design, training.rows, training.missing
        moving, units = imputed_inputs(design, training.used, missing, self.label)
        for gp, layout in zip(_parts(self.label, training), self.layouts, strict=True):
            extent = input_extent(design, training.covariates, rows, missing, gp.label, moving)
            x = np.asfortranarray(rows.inputs[gp.label] - layout.centre)
            group = gp.group.name if gp.group else None
            yield Process(
                gp.label, gp.term, layout, x, moving, extent - layout.centre, units, group
            )


def _parts(label: str, training: Training) -> list[GPTerm]:
    return [gp for gp in training.design.gps if gp.term == label]
