"""What every runner measures with.

A runner is a function of (workload, data, seeds) that yields one `Run` for each seed.
"""

import resource
import sys
from collections.abc import Callable
from time import process_time
from typing import Any, TypeVar

# "seconds" is the CPU time of the fit. A sampler adds "ess"; the rest says how good the answer is.
Run = dict[str, float]
T = TypeVar("T")

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "NPROC": "1",  # the size of JAX's thread pool
}


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    """The result of a call, and the CPU seconds it took on all threads."""
    start = process_time()
    result = function(*args, **kwargs)
    return result, process_time() - start


def peak_megabytes() -> float:
    """The peak resident memory of this process or of its largest child."""
    who = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    unit = 1 if sys.platform == "darwin" else 1024
    return max(resource.getrusage(one).ru_maxrss for one in who) * unit / 1e6


def prediction_errors(test: Any, mean: Any) -> Run:
    """Root mean squared errors against the test rows' responses and their noise-free values."""
    return {
        "rmse": ((test["y"] - mean) ** 2).mean(skipna=False) ** 0.5,
        "rmse_f": ((test["f"] - mean) ** 2).mean(skipna=False) ** 0.5,
    }
