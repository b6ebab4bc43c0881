"""A fit in the layout that ArviZ reads."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpreg.results.criteria import frequencies
from gpreg.results.elpd import reduce_rows
from gpreg.results.estimates import require_draws
from gpreg.results.inclusion import leading

if TYPE_CHECKING:
    from gpreg.results.results import Results


def to_arviz(fit: Results) -> Any:
    """The installed ArviZ's own type: a `DataTree`, or before version 1 an `InferenceData`."""
    posterior = fit.posterior
    draws = require_draws(posterior, "to_arviz()")
    import arviz
    from xarray import Dataset, DataTree

    chains, length, _ = draws.shape
    response, size = posterior.design.response, posterior.components
    densities = reduce_rows(posterior, fit.training, np.transpose, size, size)
    counts, rows = frequencies(posterior, response), np.arange(fit.nobs)
    if np.any(counts % 1):
        densities *= counts[:, None]
    elif np.any(counts != 1):  # a column for each case, so that ArviZ leaves out one at a time
        rows = rows.repeat(counts.astype(int))
        densities = densities[rows]
    labels = posterior.design.index[rows]
    plain = labels.is_unique and labels.nlevels == 1
    cases = {"row": labels.to_numpy() if plain else np.arange(rows.size)}

    kept = size // chains  # with a structure, η is kept for fewer draws
    every = {"chain": np.arange(chains), "draw": np.arange(length)}
    some = every | {"draw": np.arange(kept) * -(-length // kept)}
    parameters = {
        _variable(each.name): (("chain", "draw"), draws[..., slot])
        for slot in posterior.reported
        if (each := posterior.parameters[slot]).fixed is None
    }
    if averaged := posterior.averaged:
        for j in leading(averaged)[0]:
            slopes = averaged.draws(np.array([j]))[..., 0]
            parameters[_variable(averaged.names[j])] = (("chain", "draw"), slopes)
    name, pointwise = (
        _variable(response.name),
        densities.T[: chains * kept].reshape(chains, kept, -1),
    )
    groups = {
        "posterior": Dataset(parameters, every),
        "log_likelihood": Dataset({name: (("chain", "draw", "row"), pointwise)}, some | cases),
        "observed_data": Dataset({name: ("row", response.values[rows])}, cases),
    }
    legacy = arviz.__version__.startswith("0.")  # the newest that Python 3.11 can install
    return arviz.InferenceData(**groups) if legacy else DataTree.from_dict(groups)


def _variable(name: str) -> str:
    """A tree reads / as a path, and a variable cannot share a dimension's name."""
    return f"{name}_" if name in ("chain", "draw", "row") else name.replace("/", "÷")
