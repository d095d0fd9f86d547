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
    handlers = {n: handler for n in _HELD if callable(handler := signal.getsignal(n))}
    is_holding = True

    def hold(number: int, frame: Any) -> None:
        """It outlives `work` if one signal strikes while another's handler is being put back."""
        if is_holding:
            arrived.append(number)
        else:
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, hold)
        return work()
    finally:
        is_holding = False
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in arrived:
            handlers[number](number, None)
