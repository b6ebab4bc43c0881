"""Which inputs of a penalised or very wide gp() term are in use, and how that is reported."""

from __future__ import annotations

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.errors import NotAvailableError
from gpreg.optimise.penalised.problem import Selection, SparseProblem
from gpreg.posterior.posterior import Posterior

MOST_LISTED = 30
CRITERIA = {"aic": "AIC", "bic": "BIC", "gcv": "GCV", "cv": "cross-validation"}


def is_sparse(posterior: Posterior) -> bool:
    return isinstance(posterior.problem, SparseProblem)


def _relevances(posterior: Posterior) -> tuple[SparseProblem, Floats]:
    problem = posterior.problem
    assert isinstance(problem, SparseProblem) and posterior.optimum
    return problem, np.square(problem.spreads / posterior.optimum.values[problem.slots])


def selected(posterior: Posterior) -> list[str]:
    """In the formula's order."""
    problem, w = _relevances(posterior)
    return list(dict.fromkeys(problem.names[q] for q in np.flatnonzero(w)))


def require_path(posterior: Posterior, what: str) -> tuple[SparseProblem, Selection]:
    problem = posterior.problem
    if not isinstance(problem, SparseProblem) or problem.selection is None:
        raise NotAvailableError(f"{what} needs a penalty, as in gp(x1, x2, penalty='lasso').")
    return problem, problem.selection


def path_table(posterior: Posterior) -> pd.DataFrame:
    _, path = require_path(posterior, "path")
    columns = {
        "inputs": np.count_nonzero(path.relevances, axis=1),
        path.tune: path.scores,
        "chosen": np.arange(path.lams.size) == path.chosen,
    }
    return pd.DataFrame(columns, pd.Index(path.lams, name="lam"))


def columns_in_use(posterior: Posterior, label: str, columns: list[str]) -> list[str]:
    """A term's data columns without those dropped, most relevant first. One always stays."""
    if not is_sparse(posterior):
        return columns
    problem, w = _relevances(posterior)
    if problem.term != label:
        return columns
    totals = pd.Series(w).groupby(np.array(problem.names)).sum()
    if not totals.index.isin(columns).all():  # a computed input may read any of the columns
        return columns
    return list(totals[totals > 0].sort_values(ascending=False).index) or columns[:1]


def unlisted(posterior: Posterior) -> Integers:
    """The slots of the length-scales that a summary leaves out."""
    if not is_sparse(posterior):
        return np.zeros(0, np.intp)
    problem, w = _relevances(posterior)
    return problem.slots[np.argsort(-w)[min(np.count_nonzero(w), MOST_LISTED) :]]


def inputs_text(posterior: Posterior) -> str:
    if not is_sparse(posterior):
        return ""
    _, w = _relevances(posterior)
    count = np.count_nonzero(w)
    text = f"{count:,} of {w.size:,} selected"
    text += f", the {MOST_LISTED} most relevant listed" if count > MOST_LISTED else ""
    return text + ("; the others' length-scales are infinite" if count < w.size else "")


def penalty_text(posterior: Posterior) -> str:
    problem = posterior.problem
    if not isinstance(problem, SparseProblem) or problem.selection is None:
        return ""
    path, penalty = problem.selection, problem.selection.penalty
    spec = penalty.spec
    text = f"{spec.name}, lam = {penalty.lam:.4g}"
    if len(spec.lams) != 1:
        text += f" (of {path.lams.size} values, by {CRITERIA[path.tune]})"
    if penalty.lam2:
        text += f", {'ridge on shares' if penalty.on_shares else 'lam2'} = {penalty.lam2:.4g}"
    text += f", power = {spec.power:g}" if spec.name.startswith(("bridge", "adaptive")) else ""
    return text + (f", a = {spec.a:g}" if spec.name.startswith("scad") else "")
