"""Every check that applies to a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from gpreg.formula.tokens import quote
from gpreg.parallel import blas_threads
from gpreg.problem.problem import needing_one_predictor
from gpreg.results.checks import curves, distribution, hazards
from gpreg.results.checks.autocorrelation import autocorrelation
from gpreg.results.checks.finding import Finding, worst
from gpreg.results.checks.observations import Observations

if TYPE_CHECKING:
    from gpreg.results.fitted import FittedModel

# Each applies to the families that have a remedy under its name.
OF_THE_FAMILY = (
    distribution.dispersion,
    distribution.zeros,
    distribution.spread,
    distribution.proportional_odds,
    hazards.proportional_hazards,
)
OF_THE_CURVES = (curves.concurvity, curves.resolution, curves.trend)
COLUMNS = {"statistic": float, "p_value": float, "flagged": bool, "where": str, "advice": str}


@blas_threads(1)
def check_table(fit: FittedModel) -> pd.DataFrame:
    posterior, design = fit.posterior, fit.posterior.design
    name = design.response.name
    text = quote(name) if name in design.columns else name
    remedies = posterior.family.remedies(design.response, text)
    if needing_one_predictor(posterior.problem.eta, design):
        simpler = posterior.family.simpler_remedies(design.response, text)
        remedies = {check: simpler.get(check, remedy) for check, remedy in remedies.items()}
    of_curves = {check.__name__: check(fit) for check in OF_THE_CURVES}
    noisy = {each.where for each in of_curves["resolution"] + of_curves["trend"] if each.flagged}
    smoothed = curves.without_wiggles(fit, noisy) if noisy else None
    findings: dict[str, Finding | None] = {}
    if checks := [check for check in OF_THE_FAMILY if check.__name__ in remedies]:
        data = Observations(posterior, smoothed)
        findings |= {check.__name__: check(data, remedies) for check in checks}
    findings["autocorrelation"] = autocorrelation(fit, smoothed)
    findings |= {check: _worst_term(each) for check, each in of_curves.items()}
    rows = {
        check: (each.statistic, each.p_value, each.flagged, each.where, each.advice * each.flagged)
        for check, each in findings.items()
        if each
    }
    index = pd.Index(list(rows), name="check")
    table = pd.DataFrame(list(rows.values()), index, list(COLUMNS))
    return table if rows else table.astype(COLUMNS)


def _worst_term(findings: list[Finding]) -> Finding | None:
    """Its advice names any other terms that are flagged."""
    found = worst(findings)
    if found and (others := [f.where for f in findings if f.flagged and f.where != found.where]):
        return found._replace(advice=f"{found.advice} Likewise for {', '.join(others)}.")
    return found
