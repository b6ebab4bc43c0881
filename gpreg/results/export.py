"""A fit in the layout that ArviZ reads."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpreg._memory import require_room_for_draws
from gpreg._types import Floats, Integers
from gpreg.posterior.posterior import Posterior
from gpreg.results.comparing.elpd import reduce_rows
from gpreg.results.estimates import require_draws
from gpreg.results.fitted import FittedModel

# The rows × draws of a group, and the operations for all the draws, above which they are thinned.
MOST_CELLS, MOST_OPERATIONS = 5e7, 5e11
FEWEST_DRAWS = 400


def to_arviz(fit: FittedModel) -> Any:
    """The installed ArviZ's own type: a `DataTree`, or before version 1 an `InferenceData`."""
    posterior = fit.posterior
    chains, length, _ = require_draws(posterior, "to_arviz()").shape
    import arviz
    from xarray import Dataset, DataTree

    response = posterior.design.response
    counts, rows = response.frequencies, np.arange(response.values.size)
    whole = not np.any(counts % 1)
    available = np.arange(0, length, posterior.pointwise_stride)
    kept = min(available.size, -(-_affordable(posterior) // chains))
    require_room_for_draws(chains * kept, int(counts.sum()) if whole else rows.size)
    chosen = available[np.arange(kept) * available.size // kept]
    densities = _log_likelihood(fit, chains * kept)
    if whole:  # a column for each case, so that ArviZ leaves out one at a time
        rows = rows.repeat(counts.astype(int))
    else:
        densities *= counts
    labels = posterior.design.index[rows]
    plain = labels.is_unique and labels.nlevels == 1
    cases = {"row": labels.to_numpy() if plain else np.arange(rows.size)}

    draws = fit.estimates.draws[:, chosen]
    parameters = {
        _variable(each.name): (("chain", "draw"), draws[..., slot])
        for slot in posterior.reported
        if (each := posterior.parameters[slot]).fixed is None
    }
    if drawn := posterior.drawn:
        for j in drawn.listing().columns:
            slopes = drawn.draws(np.array([j]))[:, chosen, 0]
            parameters[_variable(drawn.names[j])] = (("chain", "draw"), slopes)
    name, steps = _variable(response.name), {"chain": np.arange(chains), "draw": chosen}

    def by_case(table: Floats) -> Dataset:
        values = table.reshape(chains, kept, -1)
        return Dataset({name: (("chain", "draw", "row"), values)}, steps | cases)

    groups = {
        "posterior": Dataset(parameters, steps),
        "log_likelihood": by_case(densities[:, rows]),
        "posterior_predictive": by_case(_replicates(posterior, chains * kept, rows)),
        "observed_data": Dataset({name: ("row", response.values[rows])}, cases),
    }
    legacy = arviz.__version__.startswith("0.")  # the newest that Python 3.11 can install
    return arviz.InferenceData(**groups) if legacy else DataTree.from_dict(groups)


def _affordable(posterior: Posterior) -> int:
    """The number of draws. For a Gaussian response each costs a factorisation."""
    count = MOST_CELLS / len(posterior.design.rows)
    if posterior.family.conjugate:
        count = min(count, MOST_OPERATIONS / (posterior.fit.plan.solved.operations() + 1))
    return max(int(count), FEWEST_DRAWS)


def _log_likelihood(fit: FittedModel, count: int) -> Floats:
    """What `loo` reweights, at so many evenly spaced draws: (draws, rows)."""
    posterior = fit.posterior

    def thinned(densities: Floats) -> Floats:
        return densities[np.arange(count) * len(densities) // count].T

    if not posterior.family.conjugate:
        return reduce_rows(posterior, fit.training, thinned, count, count).T
    densities = posterior.given_others(count).densities
    for rows, part in posterior.over_gaps(np.transpose, count):
        densities[:, rows] = part.T
    return densities


def _replicates(posterior: Posterior, count: int, rows: Integers) -> Floats:
    """New responses at these training rows, coded as the observed ones are."""
    rng, cases = np.random.default_rng(0), posterior.design.response.take(rows)
    eta, values = posterior.joint_draws(posterior.design.rows, rng, count)
    return posterior.family.sample(cases, eta[:, rows], values, rng)


def _variable(name: str) -> str:
    """A tree reads / as a path, and a variable cannot share a dimension's name."""
    return f"{name}_" if name in ("chain", "draw", "row") else name.replace("/", "÷")
