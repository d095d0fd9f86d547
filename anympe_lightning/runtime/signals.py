"""Hold signals back while compiled code cannot survive the exceptions that they raise."""

import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGUSR1")
_HELD = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


def undisturbed(work: Callable[[], Result]) -> Result:
    """The signals that arrive during `work` are handled after it."""
    if threading.current_thread() is not threading.main_thread():  # only that one runs handlers
        return work()
    arrived: list[int] = []
    handlers: dict[int, Any] = {}
    try:
        for number in _HELD:
            if callable(handler := signal.getsignal(number)):
                handlers[number] = handler
                signal.signal(number, lambda number, _: arrived.append(number))
        return work()
    finally:
        for number, handler in reversed(handlers.items()):
            signal.signal(number, handler)
        for number in arrived:
            handlers[number](number, None)
