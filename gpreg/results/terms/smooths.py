"""How wiggly each curve is, and the evidence that it is not flat and not a line."""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from gpreg._types import Floats
from gpreg.design.arrays import GPTerm
from gpreg.parallel import blas_threads, streams
from gpreg.results.levels import representatives
from gpreg.results.terms import relevance, roles
from gpreg.results.terms.subjects import at_inputs

if TYPE_CHECKING:
    from gpreg.posterior.posterior import Posterior
    from gpreg.solvers.process import Process

POINTS = 120
DRAWS = 64, 1000  # fewer where each takes a pass over many sites
DRAWS_PER_DIRECTION = 8
MOST_DIRECTIONS = 60


def smooth_processes(posterior: Posterior) -> list[Process]:
    """The curves and surfaces, but not random effects, or curves that only some subjects have."""
    processes = posterior.problem.processes
    return [each for each in processes if each.group is None and not each.multiplier_moves]


@blas_threads(1)
def smooth_table(posterior: Posterior) -> pd.DataFrame:
    gps, edf = {gp.label: gp for gp in posterior.design.gps}, posterior.edf()
    rows = {}
    for process in smooth_processes(posterior):
        gp, freedom = gps[process.label], edf[process.label]
        # Inputs may have been chosen for their evidence, which no test here allows for.
        chosen = relevance.is_sparse(posterior) or process.layout.reads_list
        testable = np.isfinite(freedom) and not chosen
        p_values = _evidence(posterior, gp, process, freedom) if testable else (np.nan, np.nan)
        rows[gp.label] = freedom, *p_values
    index = pd.Index(list(rows), name="term")
    return pd.DataFrame(list(rows.values()), index, ["edf", "p_flat", "p_line"], dtype=float)


def _evidence(
    posterior: Posterior, gp: GPTerm, process: Process, edf: float
) -> tuple[float, float]:
    """Wald tests of the term at some training rows, less its level and then less its line."""
    problem, width = posterior.problem, len(gp.inputs)
    inputs = problem.rows.inputs[gp.label]
    rows = np.flatnonzero(inputs[:, width]) if gp.by else np.arange(len(inputs))
    inputs = inputs[representatives(rows, inputs, problem.response.frequencies, POINTS)]
    inputs[:, width:] = 1
    structure = posterior.fit.plan.structure
    held = structure and any(each.label == gp.label for each in structure.processes)
    sites = posterior.fit.plan.site_count if held else 0
    count = int(np.clip(100_000 // (100 + sites), *DRAWS))
    term = at_inputs(posterior, gp, inputs)
    draws = term.draw(streams(0, 1)[0], count, lambda eta, _: eta)
    curves = np.vstack([term.linear, draws - draws.mean(axis=0)])

    x = inputs[:, :width] - inputs[:, :width].mean(axis=0)
    line = np.column_stack([np.ones(len(x)), x / np.maximum(np.abs(x).max(axis=0), 1e-300)])
    # The level of a varying coefficient, or of ∫ β(s) x(s) ds, is part of its effect.
    level = 0 if roles.of_term(posterior.design, gp.term).coefficient else 1
    p_flat = _wald(curves, line[:, :level], ceil(edf))
    if gp.has_own_axis or 2 * width > len(x):
        return p_flat, np.nan
    return p_flat, _wald(curves, line, ceil(edf) - width + level)


def _wald(curves: Floats, allowed: Floats, rank: int) -> float:
    """P(a mean this far from the span of `allowed`), in the `rank` most uncertain directions.

    `curves` holds the posterior mean, and then draws of its error. The other directions are those
    that the prior has shrunk to nothing, and would only dilute the test (Wood 2013).
    """
    total = np.square(curves[1:]).sum()
    curves = curves - (allowed @ np.linalg.lstsq(allowed, curves.T)[0]).T
    mean, errors = curves[0], curves[1:]
    squares, directions = np.linalg.eigh(errors.T @ errors)
    most = min(MOST_DIRECTIONS, len(errors) // DRAWS_PER_DIRECTION)
    rank = min(max(rank, 1), most, int(np.sum(squares > 1e-12 * total)))
    if not rank:
        return 1.0
    # Hotelling's T², since the covariance comes from draws
    distance = np.sum((mean @ directions[:, -rank:]) ** 2 / squares[-rank:])
    spare = len(errors) - rank
    return float(fdtrc(rank, spare, distance * spare / rank))
