"""Whether neighbouring rows have similar residuals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtr

from gpreg._types import Floats, Integers
from gpreg.formula.tokens import quote
from gpreg.parallel import streams
from gpreg.results.checks.finding import Finding, worst
from gpreg.results.checks.observations import covariates, normal_score
from gpreg.results.terms import grids
from gpreg.results.terms.subjects import SubjectIndex

if TYPE_CHECKING:
    from gpreg.design import Design
    from gpreg.results.fitted import FittedModel

LEAST_CORRELATION = 0.1  # that matters
FEWEST_PAIRS = 10
AS_GIVEN = "in the data's order"
SORTED_SHARE = 0.9  # of the response's changes go one way, if the rows were sorted by it


class Ordering(NamedTuple):
    name: str
    rows: Integers
    remedy: str
    subjects: Integers | None = None  # of those rows, where pairs stay within a subject

    def products(self, residuals: Floats, lag: int) -> Floats:
        """Of each pair of residuals that are `lag` steps apart."""
        ordered = residuals[self.rows]
        products = ordered[lag:] * ordered[:-lag]
        if self.subjects is None:
            return products
        return products[self.subjects[lag:] == self.subjects[:-lag]]


def standard_residuals(fit: FittedModel, smoothed: Floats | None = None) -> Floats:
    """With mean 0 and variance 1. A discrete response's is the mean normal score of its step."""
    posterior = fit.posterior
    eta = fit.training.eta if smoothed is None else smoothed
    at = eta[None], fit.estimates.values[None, posterior.family_slots]
    (below,), (through,) = posterior.family.cdf(posterior.design.response, *at)
    scores, wide = normal_score(through), through - below > 1e-6
    ends = np.array([normal_score(below[wide]), scores[wide]])
    heights = np.exp(-0.5 * ends**2) / np.sqrt(2 * np.pi)
    scores[wide] = (heights[0] - heights[1]) / (through - below)[wide]
    return (scores - scores.mean()) / (scores.std() or 1.0)


def orderings(design: Design) -> Iterator[Ordering]:
    """Along each numeric column, overall and within subjects, and then as the rows were given."""
    if np.any(design.response.frequencies != 1):
        return  # a table of frequencies has a row for each outcome, and no sequence
    # Shuffling breaks ties, which might otherwise be in the order of the response.
    shuffled = streams(0, 1)[0].permutation(len(design.rows))
    subjects = SubjectIndex.of(design, "") if any(gp.group for gp in design.gps) else None
    curved = {name for gp in design.gps if not gp.group for name in design.term_columns[gp.term]}
    for name in covariates(design):
        if grids.is_discrete(design, name):
            continue
        column, x = design.frame[name], quote(name)
        known = shuffled[column.notna().to_numpy()[shuffled]]
        rows = known[column.array[known].argsort()]
        term = f'gp({x}, kernel="matern12")' if name in curved else f"gp({x})"
        yield Ordering(f"along {name}", rows, f"Add {term}.")
        if subjects:
            codes = subjects.codes(design.rows)
            rows = rows[np.argsort(codes[rows], kind="stable")]
            if np.any(np.diff(column.array[rows].factorize()[0])[np.diff(codes[rows]) == 0]):
                group = ":".join(map(quote, subjects.columns))
                remedy = f'Add gp({x}, group={group}, kernel="matern12").'
                yield Ordering(f"along {name} within {subjects.name}", rows, remedy, codes[rows])
    changes = np.sign(np.diff(design.response.observed))
    if abs(changes.sum()) < (2 * SORTED_SHARE - 1) * np.count_nonzero(changes):
        remedy = (
            'If that is time, put it in a column t and add gp(t, kernel="matern12"). '
            "If the rows come in groups, add a random intercept for them."
        )
        yield Ordering(AS_GIVEN, np.arange(len(design.rows)), remedy)


def autocorrelation(fit: FittedModel, smoothed: Floats | None = None) -> Finding | None:
    """At lag 1. Fitting makes it negative if anything, so only a positive one is flagged."""
    residuals, findings = standard_residuals(fit, smoothed), []
    for ordering in orderings(fit.posterior.design):
        products = ordering.products(residuals, 1)
        if products.size >= FEWEST_PAIRS and products.any():
            r, z = float(products.mean()), products.sum() / np.linalg.norm(products)
            advice = f"Residuals have a correlation of {r:.2f} {ordering.name}. {ordering.remedy}"
            findings.append(Finding(r, ndtr(-z), r > LEAST_CORRELATION, ordering.name, advice))
    # Rows that are merely sorted by a column repeat its finding, and its advice is more exact.
    named = worst([each for each in findings if each.where != AS_GIVEN])
    return named if named and named.flagged else worst(findings)
