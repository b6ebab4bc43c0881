"""The summary of a fit. Imported on first use, because it imports statsmodels."""

from __future__ import annotations

import textwrap
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from gpreg.posterior.convergence import diagnose
from gpreg.results.comparing import criteria
from gpreg.results.tables import WIDTH, Summary, text_table
from gpreg.results.terms import relevance
from gpreg.results.terms.subjects import group_counts

if TYPE_CHECKING:
    import pandas as pd
    from statsmodels.iolib.table import SimpleTable

    from gpreg.design import GPTerm
    from gpreg.posterior.components import Unknowns
    from gpreg.posterior.posterior import Posterior
    from gpreg.results.fitted import FittedModel
    from gpreg.terms.drawn import DrawnCoefficients

METHODS = {
    "mcmc": "MCMC",
    "map": "maximum a posteriori",
    "ml": "maximum likelihood",
    "reml": "restricted maximum likelihood",
    "gcv": "generalised cross-validation",
    "penalised": "penalised maximum likelihood",
}
GROUPS = {
    "coefficient": "Coefficients",
    "covariate": "Covariate models",
    "follow_up": "Curves over follow-up",
}
LABEL_WIDTH = 12


def summarise(
    fit: FittedModel, smooths: pd.DataFrame, checks: pd.DataFrame, alpha: float, full: bool
) -> Summary:
    posterior = fit.posterior
    tables = [_overview(fit, checks, full), *_parameter_tables(fit, alpha, full)]
    tables += [
        *_smooth_table(posterior, smooths),
        *_group_table(posterior),
        *(_unknowns_table(posterior, each) for each in posterior.unknowns),
    ]
    tables += [_drawn_table(posterior.drawn, alpha)] if posterior.drawn else []
    tables += _prior_table(posterior) if full else []
    tables += _labelled("Flagged checks", checks["advice"][checks["flagged"]].to_dict())
    return Summary(tables, _notes(fit, full))


def number(value: float, sd: float = np.nan) -> str:
    """Four significant digits, or more where it takes more to show two digits of `sd`."""
    if value == 0 or not np.isfinite(value):
        return f"{value:g}"
    magnitude = int(np.floor(np.log10(abs(value))))
    digits = 4
    if 0 < sd < np.inf:
        digits = int(np.clip(magnitude - np.floor(np.log10(sd)) + 2, 4, 15))
    if -4 <= magnitude < 7:
        return f"{value:.{max(digits - 1 - magnitude, 0)}f}"
    return f"{value:.{digits - 1}e}"


def _overview(fit: FittedModel, checks: pd.DataFrame, full: bool) -> SimpleTable:
    posterior = fit.posterior
    design = posterior.design
    dropped = [f"{count:,} dropped ({why})" for why, count in design.dropped.items() if count]
    if copies := len(design.rows) - fit.nobs:
        dropped.append(f"{copies:,} left out (exact copies)")
    facts = {
        "Formula:": design.spec.formula,
        "Response:": _response(posterior),
        "Rows:": ", ".join([f"{fit.nobs:,} used", *dropped]),
        "Groups:": group_counts(design),
        "Imputed:": _imputed(fit),
        **(posterior.drawn.overview() if posterior.drawn else {}),
        "Method:": _method(posterior),
        "Penalty:": relevance.penalty_text(posterior),
        "Inputs:": relevance.inputs_text(posterior),
        "Solver:": posterior.solver if full else "",
        "Fit:": _criteria(fit),
        "Checks:": f"{checks['flagged'].sum()} of {len(checks)} flagged" if len(checks) else "",
    }
    rows = [
        ["" if position else label, line]
        for label, text in facts.items()
        for position, line in enumerate(_wrap(text, WIDTH - LABEL_WIDTH))
    ]
    return text_table(rows, None, "ll", title="Gaussian process regression")


def _imputed(fit: FittedModel) -> str:
    """Empty, which leaves the line out, if nothing was imputed."""
    columns, rows = fit.imputed_columns, len(fit.posterior.design.rows)
    counts = [
        f"{column.rows.size:,} of {column.gap.name} ({column.rows.size / rows:.1%})"
        for column in columns
    ]
    if len(columns) > 1:
        counts.append(f"in {np.unique(np.concatenate([c.rows for c in columns])).size:,} rows")
    return ", ".join(counts)


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 40), break_long_words=False, break_on_hyphens=False)


def _response(posterior: Posterior) -> str:
    response = posterior.design.response
    text = f"{response.name}: {response.family.name}, {response.link} link"
    text += "".join(f", {response.family.link_of(name)} for {name}" for name in response.modelled)
    return "; ".join(filter(None, [text, posterior.family.remark(response)]))


def _method(posterior: Posterior) -> str:
    name = METHODS[posterior.method]
    if posterior.draws is None or posterior.convergence is None:
        return name if posterior.family.conjugate else f"{name} (Laplace approximation)"
    chains, draws, _ = posterior.draws.shape
    warmup, thin = posterior.convergence.warmup, posterior.convergence.thin
    text = f"{name}, {chains} chain{'s' * (chains > 1)} of {draws:,} draws after {warmup:,} warm-up"
    return f"{text}, thinned by {thin}" if thin > 1 else text


def _criteria(fit: FittedModel) -> str:
    posterior = fit.posterior
    share = criteria.explained(posterior, fit.training, fit.estimates.values)
    text = posterior.family.explained_format.format(share)
    if posterior.optimum is not None:
        name = "restricted " * (posterior.method == "reml") + "log-likelihood"
        return f"{text}, {name} {fit.llf:.2f}, AIC {fit.aic:.1f}, BIC {fit.bic:.1f}"
    return f"{text}, DIC {fit.deviance.dic:.1f} (pD {fit.deviance.effective_parameters:.1f})"


def _parameter_tables(fit: FittedModel, alpha: float, full: bool) -> list[SimpleTable]:
    """A table for each kind of parameter, in columns that line up."""
    posterior, estimates = fit.posterior, fit.estimates
    convergence = posterior.convergence
    limits = estimates.interval(alpha)
    headers = ["estimate", "std err"] if convergence is None else ["median", "sd"]
    headers += _limit_headers(alpha)
    headers += [] if convergence is None else ["R-hat", "ESS"]
    headers = ["estimate", ""] if posterior.withholds_intervals else headers
    groups: dict[str, list[list[str]]] = {}
    owners = {term.label: term.heading for term in posterior.problem.eta.terms}
    for slot in np.setdiff1d(posterior.reported, relevance.unlisted(posterior)):
        parameter, sd = posterior.parameters[slot], estimates.sd[slot]
        if parameter.kind == "covariate" and not full:
            continue
        cells = [number(estimates.values[slot], sd)]
        if parameter.fixed is not None:
            cells += ["fixed"] + [""] * (len(headers) - 2)
        elif posterior.withholds_intervals:
            cells += [""]
        else:
            cells += [number(sd), *(number(limit, sd) for limit in limits[slot])]
            if convergence is not None:
                rhat, ess = estimates.diagnostics[:, slot]
                cells += [f"{rhat:.3f}", f"{ess:.0f}"]
        group = GROUPS.get(parameter.kind, owners.get(parameter.term, "Response"))
        groups.setdefault(group, [[group, *headers]]).append([parameter.name, *cells])

    if (last := GROUPS["covariate"]) in groups:
        groups[last] = groups.pop(last)  # after all of the response's model

    everything = [row for rows in groups.values() for row in rows]
    widths = [max(map(len, column)) for column in zip(*everything, strict=True)]
    return [
        text_table(rows[1:], rows[0], "l" + "r" * len(headers), widths=widths)
        for rows in groups.values()
    ]


def _drawn_table(drawn: DrawnCoefficients, alpha: float) -> SimpleTable:
    heading, columns, shares = drawn.listing()
    draws = drawn.draws(columns)
    rhat, ess = diagnose(draws, np.ptp(draws, axis=(0, 1)) > 0)
    sds, limits = draws.std(axis=(0, 1)), np.quantile(draws, [alpha / 2, 1 - alpha / 2], (0, 1)).T
    rows = [
        [
            drawn.names[column],
            *(f"{each[j]:.3f}" for each in shares.values()),
            *(number(value, sds[j]) for value in (drawn.mean[column], sds[j], *limits[j])),
            f"{rhat[j]:.3f}",
            f"{ess[j]:.0f}",
        ]
        for j, column in enumerate(columns)
    ]
    headers = [*shares, "mean", "sd", *_limit_headers(alpha), "R-hat", "ESS"]
    return text_table(rows, [heading, *headers], "l" + "r" * len(headers))


def _limit_headers(alpha: float) -> list[str]:
    return [f"{50 * alpha:.4g}%", f"{100 - 50 * alpha:.6g}%"]


def _smooth_table(posterior: Posterior, smooths: pd.DataFrame) -> list[SimpleTable]:
    gps = {gp.label: gp for gp in posterior.design.gps}
    rows = [
        [label, _kernel(gps[label]), f"{edf:.2f}", *map(_p_value, p_values)]
        for label, edf, *p_values in smooths.itertuples()
    ]
    headers = ["Smooth terms", "kernel", "edf", "p(flat)", "p(line)"]
    return [text_table(rows, headers, "llrrr")] if rows else []


def _p_value(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _group_table(posterior: Posterior) -> list[SimpleTable]:
    rows = [
        [gp.label, _kernel(gp), f"{len(gp.group.levels):,}", f"{posterior.edf()[gp.label]:.2f}"]
        for gp in posterior.design.gps
        if gp.group
    ]
    headers = ["Grouped terms", "kernel", "levels", "total edf"]
    return [text_table(rows, headers, "llrr")] if rows else []


def _unknowns_table(posterior: Posterior, unknowns: Unknowns) -> SimpleTable:
    headers, *rows = unknowns.table(posterior.design, posterior.edf())
    return text_table(rows, headers, "l".ljust(len(headers), "r"))


def _kernel(gp: GPTerm) -> str:
    return " + ".join(
        " * ".join(f.name if f.shape is None else f"{f.name}({f.shape:g})" for f in factors)
        for factors in gp.kernel
    )


def _prior_table(posterior: Posterior) -> list[SimpleTable]:
    if not (posterior.uses_priors and posterior.prior_text):
        return []
    priors: dict[str, str] = {}
    for text, run in groupby(posterior.prior_text, posterior.prior_text.__getitem__):
        names = list(run)
        priors |= dict.fromkeys([f"{names[0]} ... {names[-1]}"] if len(names) > 3 else names, text)
    return _labelled("Priors", priors)


def _labelled(title: str, texts: dict[str, str]) -> list[SimpleTable]:
    """A table of names, each beside its wrapped text."""
    width = WIDTH - 2 - max(map(len, [title, *texts]))
    rows = [
        ["" if position else name, line]
        for name, text in texts.items()
        for position, line in enumerate(_wrap(text, width))
    ]
    return [text_table(rows, [title, ""], "ll")] if rows else []


def _notes(fit: FittedModel, full: bool) -> list[str]:
    posterior = fit.posterior
    design, covariates = posterior.design, posterior.problem.covariates
    details = covariates.notes() if covariates and not full else []
    notes = [note for note in posterior.notes if note not in details]
    if (levels := fit.estimates.levels).slots.size:
        terms = dict.fromkeys(gp.term for gp in levels.gps)
        notes.append(
            f"The coefficients include the curves of {' and '.join(terms)}, each averaged over "
            "all the rows."
        )
    if design.aliased:
        notes.append(f"Left out, as collinear with other columns: {', '.join(design.aliased)}.")
    for gp in design.gps:
        for name, unit in zip(gp.inputs, gp.units, strict=True):
            if unit:
                notes.append(f"In {gp.label}, {name} and its length-scale are measured in {unit}.")
    if any(not gp.group for gp in design.gps):
        notes.append(
            "edf: effective degrees of freedom. A straight line has 1; more is wigglier. "
            "p(flat) tests against no effect, and p(line) against a straight line."
        )
    notes += [note for term in posterior.problem.eta.terms for note in term.footnotes()]
    if details:
        notes.append("summary(full=True) describes the models for the imputed covariates.")
    if posterior.convergence is not None:
        if failures := posterior.convergence.failures:
            notes.append(f"{failures:,} proposals could not be evaluated, and were rejected.")
        if fit.deviance.effective_parameters < 0:
            notes.append("The effective number of parameters pD is negative: do not rely on DIC.")
    return list(dict.fromkeys(notes))
