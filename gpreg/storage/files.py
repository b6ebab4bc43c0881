"""From a fit to a file, and back."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from gpreg.design import Design
from gpreg.errors import FormulaError, check_context, warn
from gpreg.parallel import blas_threads
from gpreg.posterior.posterior import Posterior
from gpreg.storage import archive
from gpreg.storage.archive import FAULTS, Record, StorageError
from gpreg.storage.consistency import check_fit
from gpreg.storage.fields import check_fields
from gpreg.storage.formula import context_of
from gpreg.storage.migrations import upgrade
from gpreg.storage.model import decode_model, encode_model
from gpreg.storage.posterior import decode_posterior, encode_posterior

Fit = tuple[Posterior, tuple[Design, ...]]  # with the design before each conditioning


class _Lacking(Exception):
    """The formula calls functions that the context does not have."""


def write_fit(posterior: Posterior, earlier: tuple[Design, ...], path: str | PathLike[str]) -> None:
    """Nothing is written unless the fit can be rebuilt from the file."""
    record = {"model": encode_model(posterior, earlier), "fit": encode_posterior(posterior)}
    context = context_of(posterior.design)
    try:
        archive.write(Path(path).expanduser(), record, lambda saved: _restore(saved, context))
    except FAULTS as error:
        raise StorageError(f"This fit was not saved, since it would not load: {error}") from error
    if needs := record["model"]["formula"]["needs"]:
        warn(f"A saved fit holds no code. Open this one with {_call(needs)}.")


def read_fit(path: str | PathLike[str], context: Mapping[str, Any] | None) -> Fit:
    check_context(context)
    record, context = archive.read(Path(path).expanduser()), context or {}
    try:
        upgrade(record)
        return _restore(record, context)
    except _Lacking:
        needs = record["model"]["formula"]["needs"]
    except FAULTS as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise StorageError(f"Cannot load {path}: {reason}") from error
    raise FormulaError(
        f"The formula in {path} uses your own {', '.join(map(repr, needs))}, and a saved fit "
        f"holds no code. Open it with {_call(needs)}."
    )


def _restore(record: Record, context: Mapping[str, Any]) -> Fit:
    check_fields(record)
    needs = record["model"]["formula"]["needs"]
    if not all(name in context for name in needs):
        raise _Lacking
    given = {name: context[name] for name in needs}
    # Any warning about the data was given when it was fitted.
    with blas_threads(1), warnings.catch_warnings(action="ignore"):
        problem, earlier = decode_model(record["model"], given, not record["fit"]["optimum"])
        posterior = decode_posterior(record["fit"], problem)
        check_fit(posterior, record["fit"])
    return posterior, earlier


def _call(needs: list[str]) -> str:
    return f"gpreg.load(path, context={{{', '.join(f'{name!r}: ...' for name in needs)}}})"
