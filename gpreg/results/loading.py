"""Results from a saved fit."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from gpreg.results.results import Results
from gpreg.storage import read_fit


def load(path: str | PathLike[str], context: Mapping[str, Any] | None = None) -> Results:
    """Open a fit that :meth:`Results.save` wrote. No code in the file is run, and nothing is refit.

    Parameters
    ----------
    path
        The file, from this release of gpreg or any earlier one.
    context
        Any functions of your own that the formula calls. Its constants are in the file.
    """
    return Results(*read_fit(path, context))
