"""Checks of the response's distribution about the fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import chdtr, chdtrc

from gpreg._types import Floats
from gpreg.parallel import streams
from gpreg.results.checks.finding import Finding, worst
from gpreg.results.checks.observations import Observations, normal_score

# The least ratios that matter
VARIANCE_RATIO = 1.15
ZEROS_RATIO = 1.05
SPREAD_RATIO = 1.3


def dispersion(data: Observations, remedies: Mapping[str, str]) -> Finding:
    """Squared errors over their expectation: Pearson's statistic, with small counts damped."""
    data = data.about_smooth_curves()
    sizes, at = data.response.sizes, (data.eta, data.values)
    variance = sizes * data.family.variance(*at)
    squares = (data.outcomes - sizes * data.family.mean(*at)) ** 2 / (1 + variance)
    expected = variance / (1 + variance)
    ratio = float(squares[0].sum() / expected.sum())
    # Satterthwaite's χ², with the variance of the simulated responses' statistic
    freedom = 2 * expected.sum() ** 2 / np.square(squares[1] - expected).sum() / len(expected)
    tail = min(chdtr(freedom, freedom * ratio), chdtrc(freedom, freedom * ratio))
    remedy = remedies["dispersion" if ratio > 1 else "underdispersion"]
    advice = f"The variance is {ratio:.2f} times what the model allows. {remedy}"
    return Finding(ratio, 2 * tail, _beyond(ratio, VARIANCE_RATIO), "", advice)


def zeros(data: Observations, remedies: Mapping[str, str]) -> Finding:
    """The number of zeros over its expectation."""
    none = replace(data.response, values=np.zeros(data.rows.size))
    chance = np.exp(data.family.log_density(none, data.eta, data.values))
    seen, expected = np.mean(data.response.values == 0), chance.mean()
    # Half a zero on each side keeps the ratio near 1 where none is expected and none is seen.
    ratio = float((seen + 0.5 / data.rows.size) / (expected + 0.5 / data.rows.size))
    excess = ((data.outcomes == 0) - chance)[..., None]
    # The χ² tail is too light for rare events, so allow for a variance of one more zero.
    _, p_value = _score_test(data, excess, data.fitted[:, None], floor=1.0)
    advice = (
        f"{seen:.1%} of the responses are zero, where the model expects {expected:.1%}. "
        + remedies["zeros" if ratio > 1 else "few zeros"]
    )
    return Finding(ratio, p_value, _beyond(ratio, ZEROS_RATIO), "", advice)


def spread(data: Observations, remedies: Mapping[str, str]) -> Finding | None:
    """Glejser's regression of the residuals' sizes, and the ratio of its fit's two extremes."""
    below, through = data.family.cdf(data.response, data.eta, data.values)
    places = below + (through - below) * streams(0, 1)[0].random(below.shape)  # within any step
    sizes = np.abs(normal_score(places))
    # One draw's residuals are independent, unlike their means, so its variance is the safe one.
    typical, variance = sizes.mean(), max(sizes.var(), 1e-12)
    sizes, findings = sizes.mean(axis=0) - typical, []
    for name, features in data.trends(degree=2):
        slopes, _, rank, _ = np.linalg.lstsq(features, sizes)
        fitted = features @ slopes
        low, high = typical + np.quantile(fitted, [0.05, 0.95])
        ratio = float(high / max(low, 0.05 * high))
        p_value = chdtrc(rank, fitted @ fitted / variance)
        advice = f"The residuals' spread changes {ratio:.1f}-fold with {name}. {remedies['spread']}"
        findings.append(Finding(ratio, p_value, ratio > SPREAD_RATIO, name, advice))
    return worst(findings)


def proportional_odds(data: Observations, remedies: Mapping[str, str]) -> Finding | None:
    """χ² per degree of freedom, for an effect that grows or bends from cutpoint to cutpoint."""
    up_to = data.family.probabilities(data.eta, data.values).cumsum(axis=2)[..., :-1]
    cuts = np.arange(up_to.shape[2])
    patterns = np.linalg.qr(np.vander(cuts, min(cuts.size, 3), increasing=True))[0][:, 1:]
    errors = ((data.outcomes[..., None] <= cuts) - up_to) @ patterns
    findings = []
    for name, features in data.coefficients():
        products = (errors[..., None] * features[:, None]).reshape(*errors.shape[:3], -1)
        statistic, p_value = _score_test(data, products, features)
        advice = f"The effect of {name} differs between cutpoints. {remedies['proportional_odds']}"
        findings.append(Finding(statistic, p_value, True, name, advice))
    return worst(findings)


def _score_test(
    data: Observations, errors: Floats, features: Floats, floor: float = 0.0
) -> tuple[float, float]:
    """Neyman's C(α) test that `errors` (2, draws, n, q) average zero: χ²/df, and its p-value.

    It sets aside what the family's parameters, and an intercept and `features` in η, could mend.
    The simulated responses give the covariance, to whose diagonal `floor` is added.
    """
    tested, scores = errors.shape[3], data.scores
    parts = np.concatenate([errors, scores, scores[..., :1] * (features - features.mean(0))], 3)
    observed, simulated = parts.reshape(2, -1, parts.shape[3])
    total, covariance = (
        observed.sum(axis=0) / len(data.eta),
        simulated.T @ simulated / len(data.eta),
    )
    own, rest = slice(tested), slice(tested, None)
    mended = np.linalg.lstsq(covariance[rest, rest], covariance[rest, own], rcond=1e-9)[0].T
    total = total[own] - mended @ total[rest]
    left = covariance[own, own] - mended @ covariance[rest, own] + floor * np.eye(tested)
    solved, _, rank, _ = np.linalg.lstsq(left, total, rcond=1e-6)
    square, freedom = max(float(total @ solved), 0.0), max(int(rank), 1)
    return square / freedom, float(chdtrc(freedom, square))


def _beyond(ratio: float, limit: float) -> bool:
    return ratio > limit or ratio < 1 / limit
