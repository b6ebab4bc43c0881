"""Share work among cores, with one BLAS thread each, a progress bar and prompt interruption."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from gpreg._types import Seed

Task = TypeVar("Task")
Result = TypeVar("Result")

BAR_DELAY = 2.0  # seconds before a default progress bar shows


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def blas_threads(limit: int | None) -> Iterator[None]:
    with _controller().limit(limits=limit, user_api="blas"):
        yield


def streams(seed: Seed, count: int) -> list[np.random.Generator]:
    """Independent generators. `spawn` alone would ignore a generator's state, and leave it be."""
    rng = np.random.default_rng(seed)
    if isinstance(seed, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
        rng = np.random.default_rng(rng.integers(2**63, size=4))
    return rng.spawn(count)


class Monitor:
    """Shared by threads: counts their sweeps and tells them to stop. Elsewhere it does nothing."""

    def __init__(self, progress: bool | None = False) -> None:
        self.stopped = False
        self._bar: Any = None
        self._lock = Lock()
        if progress or (progress is None and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
            from tqdm import tqdm

            delay = 0 if progress else BAR_DELAY
            self._bar = tqdm(total=0, desc="Sampling", unit=" iterations", delay=delay, leave=False)

    def __reduce__(self) -> tuple[type[Monitor], tuple[()]]:
        return Monitor, ()

    def __enter__(self) -> Monitor:
        return self

    def __exit__(self, *error: object) -> None:
        self.stopped = True
        if self._bar is not None:
            self._bar.close()

    def expect(self, sweeps: int) -> None:
        if self._bar is not None:
            self._bar.total += sweeps

    def advance(self, sweeps: int) -> None:
        stop_if_abandoned()
        if self.stopped:
            raise KeyboardInterrupt
        if self._bar is not None:
            with self._lock:
                self._bar.update(sweeps)


# In a worker thread, the monitor of the call that waits for it.
_caller: ContextVar[Monitor | None] = ContextVar("caller", default=None)


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread, so long work in any other calls this now and then."""
    if (caller := _caller.get()) and caller.stopped:
        raise KeyboardInterrupt


def count_jobs(n_jobs: int | None) -> int | None:
    """As in joblib, −1 stands for all the cores, −2 for all but one, and so on."""
    if n_jobs is None:
        return None
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            "n_jobs must be a whole number of cores, or -1 for all, -2 for all but one and so on, "
            f"not {n_jobs!r}."
        )
    if n_jobs > 0:
        return int(n_jobs)
    from joblib import cpu_count

    return max(int(cpu_count() + 1 + n_jobs), 1)


def cores_allowed(n_jobs: int | None) -> int | None:
    """Without `n_jobs`, that of any `joblib.parallel_config` holds. None stands for every core."""
    if n_jobs is None and "joblib" in sys.modules:  # it is slow to import, and then has no context
        from joblib.parallel import get_active_backend

        n_jobs = get_active_backend()[1]
    return count_jobs(n_jobs)


def run_all(
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None
) -> list[Result]:
    """In threads, unless `joblib.parallel_config` names another backend.

    If a task fails or the caller is interrupted, the other tasks stop too.
    """
    if n_jobs == 1:
        return [function(task) for task in tasks]
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs=cores_allowed(n_jobs) or -1, prefer="threads")
    with Monitor() as caller:
        return list(parallel(delayed(_in_worker)(function, task, caller) for task in tasks))


def _in_worker(function: Callable[[Task], Result], task: Task, caller: Monitor) -> Result:
    token = _caller.set(caller)
    try:
        with blas_threads(1):  # the caller's limit does not reach another process
            return function(task)
    finally:
        _caller.reset(token)
