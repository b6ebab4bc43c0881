"""Share work among cores, with one BLAS thread each, a progress bar and prompt interruption."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from threading import Lock
from time import perf_counter
from typing import Any, Protocol, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from gpreg._types import Seed
from gpreg.errors import warn

Task = TypeVar("Task")
Result = TypeVar("Result")

BAR_DELAY = 1.0  # seconds before a default progress bar shows
SEARCH_FORMAT = "{desc}: {n} evaluations [{elapsed}{postfix}]"
LONG_WAIT = 600  # seconds, of which a fit warns
TIMED_FOR, NOTICEABLE = 3.0, 0.005  # seconds: of sweeps before their rate is trusted; for one θ
SEARCH_EVALUATIONS = 200  # what a search costs, its gradients included
SLOWEST_RATE = 5e9  # operations a second


class _Plan(Protocol):
    def operations(self) -> float: ...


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
    """Shows a fit's progress, first in the search for the mode and then in any sweeps, and warns
    of a long wait. Threads share it, and it tells them to stop. In another process it does nothing.
    """

    def __init__(self, progress: bool | None = False, evaluations: float = 0) -> None:
        """After the search, each core will evaluate about so many θ, if they are costly."""
        self.stopped, self._evaluations, self._may_warn = False, evaluations, progress is not False
        self._shown = progress or (
            progress is None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        )
        self._delay = 0 if progress else BAR_DELAY
        self._began = self._since = perf_counter()
        self._plan: _Plan | None = None
        self._done = self._left = 0  # sweeps since the last were expected, and still to come
        self._lock, self._sampling = Lock(), False
        self._bar = self._new_bar(desc="Finding the mode", bar_format=SEARCH_FORMAT)

    def __reduce__(self) -> tuple[type[Monitor], tuple[()]]:
        return Monitor, ()

    def __enter__(self) -> Monitor:
        self._token = _watching.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _watching.reset(self._token)
        self.stopped = True
        if self._bar is not None:
            self._bar.close()

    def _new_bar(self, **style: Any) -> Any:
        if not self._shown:
            return None
        from tqdm import tqdm

        delay = max(self._delay - (perf_counter() - self._began), 0)
        return tqdm(total=0, delay=delay, leave=False, **style)

    def evaluated(self, plan: _Plan, seconds: float, tentative: bool) -> None:
        """The search has taken so long over one θ. The time is no guide to what is to come if it
        is far more than the arithmetic needs, as when Newton's method starts from afar."""
        self._plan = plan
        if self._sampling:
            return
        if seconds > NOTICEABLE:
            seconds = min(seconds, plan.operations() / SLOWEST_RATE)
        total = seconds * (SEARCH_EVALUATIONS + self._evaluations)
        left = total - (perf_counter() - self._began)
        if self._bar is not None:
            self._bar.set_postfix_str(f"roughly {_duration(left)} left" * (left > 0), False)
            self._bar.update()
        self._forecast(total * (not tentative))

    def expect(self, sweeps: int) -> None:
        self._left, self._done, self._since = self._left + sweeps, 0, perf_counter()
        if self._bar is not None and not self._sampling:
            self._bar.close()
            self._bar = self._new_bar(desc="Sampling", unit=" iterations")
        self._sampling = True
        if self._bar is not None:
            self._bar.total += sweeps

    def advance(self, sweeps: int) -> None:
        stop_if_abandoned()
        if self.stopped:
            raise KeyboardInterrupt
        with self._lock:
            if self._bar is not None:
                self._bar.update(sweeps)
            self._done, self._left, now = self._done + sweeps, self._left - sweeps, perf_counter()
            if now - self._since > TIMED_FOR:
                self._forecast(now - self._began + (now - self._since) * self._left / self._done)

    def _forecast(self, seconds: float) -> None:
        if not (self._may_warn and seconds > LONG_WAIT):
            return
        self._may_warn = False
        sampling = "ask for fewer draws, or for a point estimate with method='map'; or "
        warn(
            f"This fit will take roughly {_duration(seconds)}"
            + (f", with the solver {self._plan}" if self._plan else "")
            + f". To shorten it, {sampling * bool(self._evaluations or self._sampling)}"
            "use fewer rows, fewer inputs in each gp() or the default kernel and solver. "
            "Ctrl-C stops it."
        )


def _duration(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


_watching: ContextVar[Monitor | None] = ContextVar("watching", default=None)
_tentative = ContextVar("tentative", default=False)


@contextmanager
def on_trial() -> Iterator[None]:
    """Within this, a costly plan may never be used, and so is no reason to warn of a long wait."""
    token = _tentative.set(True)
    try:
        yield
    finally:
        _tentative.reset(token)


def report_evaluation(plan: _Plan, seconds: float) -> None:
    """To the monitor of the fit that this thread is making, if there is one."""
    if monitor := _watching.get():
        monitor.evaluated(plan, seconds, _tentative.get())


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
