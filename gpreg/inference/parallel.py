"""Share work among cores, with one BLAS thread each, a progress bar and prompt interruption."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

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


class Monitor:
    """Shared by threads: counts their sweeps and tells them to stop. Elsewhere it does nothing."""

    def __init__(self, progress: bool | None = False) -> None:
        self.stopped = False
        self._bar: Any = None
        self._lock = Lock()
        if progress or (progress is None and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
            from tqdm import tqdm

            delay = 0 if progress else BAR_DELAY
            self._bar = tqdm(total=0, desc="Sampling", unit=" sweeps", delay=delay, leave=False)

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
        if self.stopped:
            raise KeyboardInterrupt
        if self._bar is not None:
            with self._lock:
                self._bar.update(sweeps)


def cores_allowed(n_jobs: int | None) -> int | None:
    """Without `n_jobs`, that of any `joblib.parallel_config` holds. None stands for every core."""
    if n_jobs or "joblib" not in sys.modules:  # which is slow to import, and then has no context
        return n_jobs
    from joblib.parallel import get_active_backend

    configured = get_active_backend()[1]
    return configured if configured and configured > 0 else None


def run_all(
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None
) -> list[Result]:
    """In threads, unless `joblib.parallel_config` names another backend."""
    if n_jobs == 1:
        return [function(task) for task in tasks]
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs=cores_allowed(n_jobs) or -1, prefer="threads")
    return list(parallel(delayed(_on_one_core)(function, task) for task in tasks))


def _on_one_core(function: Callable[[Task], Result], task: Task) -> Result:
    """The caller's limit on BLAS does not reach a worker in another process."""
    with blas_threads(1):
        return function(task)
