"""One pool of threads for all CPU work. Kernels release the GIL, so the threads run at once."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
import numpy.typing as npt
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

GRACE = 0.5  # seconds that interrupted work gets, before it is left to end by itself

_local = threading.local()
_abandoned: list[threading.Thread] = []
_NEVER = np.zeros(1, np.bool_)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """The threads that the caller may use: every core, unless limited here or by OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return getattr(_local, "limit", None) or (asked.isdigit() and int(asked)) or core_count()


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    previous = getattr(_local, "limit", None)
    _local.limit = max(1, count)
    try:
        yield
    finally:
        _local.limit = previous


@contextmanager
def each_thread_starting(prepare: Callable[[], None]) -> Iterator[None]:
    """Have each thread of a `run_each` inside call `prepare` first, for thread-local settings."""
    previous, _local.prepare = getattr(_local, "prepare", None), prepare
    try:
        yield
    finally:
        _local.prepare = previous


class _OneBlasThread:
    """Inside it NumPy's matrix products use one thread: on small matrices more only spin.

    The limit holds for the whole process, so the last thread to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.close()


one_blas_thread, _libraries = _OneBlasThread(), cache(ThreadpoolController)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads)


def run_each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on every item, with the results in order. Work nested inside it stays on its thread."""
    pending, threads = deque(enumerate(items)), thread_count()
    results: dict[int, Result] = {}
    if threads == 1 or len(pending) <= 1:
        for place, item in pending:
            stop_if_interrupted()
            results[place] = work(item)
        return list(results.values())
    failed, prepare = threading.Event(), getattr(_local, "prepare", None)
    stop = stop_flag()

    def drain() -> None:
        _local.failed, _local.stop = failed, stop
        try:
            if prepare:
                prepare()
            with limit_threads(1):
                while not failed.is_set():
                    stop_if_interrupted()
                    try:
                        place, item = pending.popleft()
                    except IndexError:
                        return
                    results[place] = work(item)
        except BaseException as error:
            if not (isinstance(error, CancelledError) and failed.is_set()):
                failed.set()
                raise
        finally:
            _local.failed = None

    pool = _pool(threads - 1, os.getpid())
    others = [pool.submit(drain) for _ in range(min(threads, len(pending)) - 1)]
    try:
        drain()
        wait(others)
    except BaseException:
        failed.set()
        wait(others)
        raise
    for other in others:
        other.result()
    return [results[place] for place in range(len(results))]


def interrupted() -> bool:
    """Whether the work that this thread serves has failed or been stopped, so that it should end."""
    failed = getattr(_local, "failed", None)
    return bool(stop_flag()[0]) or (failed is not None and failed.is_set())


def stop_flag() -> npt.NDArray[np.bool_]:
    """One cell that a long kernel watches: Ctrl-C sets it."""
    return getattr(_local, "stop", _NEVER)


def stoppable(work: Callable[[], Result]) -> Result:
    """Run `work` on a thread of its own, because the main one hears no signal inside a kernel."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    inherited, outcome = {**vars(_local), "stop": np.zeros(1, np.bool_)}, Future[Result]()

    def run() -> None:
        vars(_local).update(inherited)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run)
    try:
        thread.start()
        while not wait([outcome], 0.2).done:  # a signal that another thread took wakes no wait
            pass
    except BaseException:
        inherited["stop"][0] = True
        _abandoned.append(thread)
        wait([outcome], GRACE)
        raise
    return outcome.result()


def has_abandoned_work() -> bool:
    """Whether a stopped kernel still runs, which the interpreter would wait for at its exit."""
    return any(thread.is_alive() for thread in _abandoned)


def stop_if_interrupted() -> None:
    """For long work that has no partial result to give."""
    if interrupted():
        raise CancelledError


def run_slices(
    work: Callable[[slice], object], rows: int, grain: int = 1, per_thread: int = 1
) -> None:
    """`work` on slices that cover the rows. Uneven work balances better with several a thread."""
    size = max(1, -(-rows // (thread_count() * per_thread * grain))) * grain
    run_each(work, (slice(start, min(start + size, rows)) for start in range(0, rows, size)))


def in_background(work: Callable[[], Result]) -> Callable[[], Result]:
    """Start `work` after any started earlier, with the caller's threads; call the result to wait."""
    threads = thread_count()

    def limited() -> Result:
        with limit_threads(threads):
            return work()

    return _background(os.getpid()).submit(limited).result


@cache
def _background(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)
