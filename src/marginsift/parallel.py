"""Threads and progress.

Compiled kernels are serial and release the GIL; this module spreads them over threads. Work is
always cut into the same pieces, whatever the number of threads, so results do not depend on it.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

from marginsift.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Progress(NamedTuple):
    """What a progress callback receives: the stage's name and the share of it that is done."""

    stage: str
    fraction: float


ProgressCallback = Callable[[Progress], None]


def staged(progress: ProgressCallback | None, stage: str) -> ProgressCallback | None:
    """The callback that reports to `progress` under the name `stage`."""
    return (lambda step: progress(Progress(stage, step.fraction))) if progress else None


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None and -1 mean all cores, -2 all but one."""
    if n_jobs == 0:
        raise InputError("The number of threads cannot be 0. Give a positive number, or -1 for all cores.")
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    # joblib and Dask set this in their workers, so that nested libraries share the machine.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(share), _cores())) if share.isdigit() else _cores()


def map_threads(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`[function(item) for item in items]` on up to `threads` threads, the caller's among them.

    After a failure or Ctrl-C no further item is started. The caller never waits for a thread that
    has not begun, so calls may be nested or concurrent without deadlock.
    """
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))
    lock = threading.Lock()
    failed = False

    def drain() -> None:
        nonlocal failed
        try:
            while not failed:
                with lock:
                    position = next(waiting, None)
                if position is None:
                    return
                results[position] = function(items[position])
        except BaseException:
            failed = True
            raise

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(threads, len(items)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[position] for position in range(len(items))]


def map_ahead(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    stopped: threading.Event | None = None,
) -> Generator[Result, None, None]:
    """Yield `function(item)` in order, while `workers` other threads compute a few results ahead.

    With no workers the caller computes them. Close the generator to end early: that sets `stopped`, and
    waits for the items that have begun. A long function should watch it, or call `stop_if_cancelled`.
    """
    if not workers:
        yield from map(function, items)
        return
    stopped = stopped or threading.Event()
    pool = ThreadPoolExecutor(workers, "marginsift-ahead", setattr, (_ahead, "stopped", stopped))
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def stop_if_cancelled() -> None:
    """End work that `map_ahead` no longer wants. Ctrl-C itself reaches only the main thread."""
    if hasattr(_ahead, "stopped") and _ahead.stopped.is_set():
        raise CancelledError


_ahead = threading.local()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep matrix products on one thread each, since they round differently on several.

    The limit holds for the whole process, so it is lifted only when the last user leaves.
    """
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            if first := _blas_limits.pop():
                first.restore_original_limits()


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (it loads a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _cores() -> int:
    from joblib import cpu_count  # knows of affinity masks and container quotas

    return cpu_count()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process id: a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="marginsift")
