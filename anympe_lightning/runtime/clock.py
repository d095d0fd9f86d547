"""A clock for time limits. It stops while Numba compiles, so a first run searches as long as any."""

import threading
import time

from numba.core import event


class _CompileTime(event.Listener):
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.depth, self.since, self.total = 0, 0.0, 0.0

    def on_start(self, _: event.Event) -> None:
        with self.lock:
            if self.depth == 0:
                self.since = time.perf_counter()
            self.depth += 1

    def on_end(self, _: event.Event) -> None:
        with self.lock:
            self.depth -= 1
            running = time.perf_counter() - self.since
            if self.depth == 0:
                self.total += running


_compiling = _CompileTime()
event.register("numba:compiler_lock", _compiling)


def now() -> float:
    with _compiling.lock:
        return (_compiling.since if _compiling.depth else time.perf_counter()) - _compiling.total
