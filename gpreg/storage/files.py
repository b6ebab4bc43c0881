"""From results to a file, and back."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from gpreg.errors import FormulaError, warn
from gpreg.inference.parallel import blas_threads
from gpreg.results import Results
from gpreg.storage import archive
from gpreg.storage.archive import FAULTS, Record, StorageError
from gpreg.storage.formula import context_of
from gpreg.storage.model import decode_model, encode_model
from gpreg.storage.posterior import decode_posterior, encode_posterior


def save(fit: Results, path: str | PathLike[str]) -> None:
    """Nothing is written unless the fit can be rebuilt from it."""
    posterior = fit.posterior
    record = {"model": encode_model(posterior, fit.earlier), "fit": encode_posterior(posterior)}
    try:
        _restore(record, context_of(posterior.design))
    except FAULTS as error:
        raise StorageError(f"This fit was not saved, since it would not load: {error}") from error
    archive.write(Path(path).expanduser(), record)
    if needs := record["model"]["formula"]["needs"]:
        warn(f"A saved fit holds no code. Open this one with {_call(needs)}.")


def load(path: str | PathLike[str], context: Mapping[str, Any] | None = None) -> Results:
    """Open a fit that :meth:`Results.save` wrote. No code in the file is run, and nothing is refit.

    Parameters
    ----------
    path
        The file, from this release of gpreg or any earlier one.
    context
        Any functions of your own that the formula calls. Its constants are in the file.
    """
    if not isinstance(context, Mapping | None):
        raise FormulaError("context= must be a dict of functions and constants.")
    record, context = archive.read(Path(path).expanduser()), context or {}
    try:
        needs = record["model"]["formula"]["needs"]
        if all(name in context for name in needs):
            return _restore(record, context)
    except FAULTS as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise StorageError(f"Cannot load {path}: {reason}") from error
    raise FormulaError(
        f"The formula in {path} uses your own {', '.join(map(repr, needs))}, and a saved fit "
        f"holds no code. Open it with {_call(needs)}."
    )


def _restore(record: Record, context: Mapping[str, Any]) -> Results:
    given = {name: context[name] for name in record["model"]["formula"]["needs"]}
    # Any warning about the data was given when it was fitted.
    with blas_threads(1), warnings.catch_warnings(action="ignore"):
        problem, earlier = decode_model(record["model"], given, not record["fit"]["optimum"])
        return Results(decode_posterior(record["fit"], problem), earlier)


def _call(needs: list[str]) -> str:
    return f"gpreg.load(path, context={{{', '.join(f'{name!r}: ...' for name in needs)}}})"
