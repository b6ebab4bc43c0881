"""What every runner measures with.

A runner is a function of (workload, data, seeds) that yields one `Run` for each seed.
"""

from collections.abc import Callable
from time import process_time
from typing import Any, TypeVar

# "seconds" is the CPU time of the fit. A sampler adds "ess"; the rest says how good the answer is.
Run = dict[str, float]
T = TypeVar("T")


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    """The result of a call, and the CPU seconds it took on all threads."""
    start = process_time()
    result = function(*args, **kwargs)
    return result, process_time() - start


def prediction_errors(test: Any, mean: Any) -> Run:
    """Root mean squared errors against the test rows' responses and their noise-free values."""
    return {
        "rmse": ((test["y"] - mean) ** 2).mean(skipna=False) ** 0.5,
        "rmse_f": ((test["f"] - mean) ** 2).mean(skipna=False) ** 0.5,
    }
