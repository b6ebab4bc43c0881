"""The check that hazards are proportional."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtrc

from gpreg.formula.tokens import quote
from gpreg.results.checks.finding import Finding, worst
from gpreg.results.checks.observations import FITTED, Observations

PERIODS = 10  # with about equally many events
LEAST_CHANGE = np.log(1.2)  # over follow-up, in the log hazard ratio for one sd of a column


def proportional_hazards(data: Observations, remedies: Mapping[str, str]) -> Finding | None:
    """χ² per degree of freedom, for an effect that drifts with the rank of the time.

    It is the score test of Grambsch and Therneau (1994). Columns are centred within each period's
    risk set, so that an error in the baseline does not count.
    """
    response, baseline, design = data.response, data.family.baseline, data.design
    times, events = response.values, response.extras["event"] == 1
    if baseline is None or not events.any():
        return None
    shares = np.arange(1, PERIODS + 1) / PERIODS
    edges = np.unique(np.quantile(times[events], shares, method="inverted_cdf"))
    ends = np.clip(np.append(0, edges), baseline.entries(response)[:, None], times[:, None])
    exposures = np.diff(baseline.cumulative(response, ends, data.values))
    expected = (np.exp(data.eta)[..., None] * exposures).mean(axis=0)
    died = events[:, None] & (np.searchsorted(edges, times)[:, None] == np.arange(edges.size))
    used = expected.sum(axis=0) > 0
    at_risk, died = expected[:, used] / expected[:, used].sum(axis=0), died[:, used]
    deaths = died.sum(axis=0)
    if deaths.size < 2:
        return None
    clock, findings = (deaths.cumsum() - deaths / 2) / deaths.sum(), []
    varying = {by.label for _, by in design.spec.response.varying}
    for name, features in data.coefficients():
        if name == FITTED or name in varying:
            continue
        z = features / features.std(axis=0)
        means = at_risk.T @ z
        scores = died.T @ z - deaths[:, None] * means
        spreads = (
            np.array([(z.T * each) @ z for each in at_risk.T]) - means[..., None] * means[:, None]
        )
        level, cross, drift = (np.tensordot(deaths * clock**k, spreads, 1) for k in range(3))
        mended = np.linalg.lstsq(level, cross, rcond=1e-9)[0].T
        score = clock @ scores - mended @ scores.sum(axis=0)
        slopes, _, rank, _ = np.linalg.lstsq(drift - mended @ cross, score, rcond=1e-9)
        if rank:
            square, reads = float(score @ slopes), design.term_columns.get(name, (name,))
            remedy = remedies["proportional_hazards"].replace("{}", quote(reads[0]))
            advice = f"The effect of {name} changes over follow-up. {remedy}"
            material = bool((z @ slopes).std() > LEAST_CHANGE)
            findings.append(Finding(square / rank, chdtrc(rank, square), material, name, advice))
    return worst(findings)
