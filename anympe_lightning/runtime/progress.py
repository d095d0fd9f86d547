"""Progress on standard error: a bar on a terminal, and a few lines in a log file."""

import sys
import time
from typing import Self

from rich import progress as bars
from rich.console import Console

FIRST_WAIT, LONGEST_WAIT = 5.0, 3600.0  # seconds between lines


class Pace:
    """Spaces lines out: each wait is twice the last, so an hour's work prints about ten."""

    def __init__(self, wait: float = FIRST_WAIT) -> None:
        self._last, self._wait = time.monotonic(), wait

    def due(self) -> bool:
        if time.monotonic() - self._last < self._wait:
            return False
        self._last, self._wait = (
            time.monotonic(),
            min(max(2 * self._wait, FIRST_WAIT), LONGEST_WAIT),
        )
        return True


class Progress:
    """Use it in a `with` block, and call `update` as the work goes."""

    def __init__(self, title: str, total: int, shown: bool = True) -> None:
        self._title, self._total, self._pace = title, total, Pace()
        console = Console(stderr=True)
        self._lines = shown and not console.is_terminal
        self._bar = bars.Progress(
            *bars.Progress.get_default_columns(),
            "{task.fields[note]}",
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not shown or self._lines,
        )
        self._task = self._bar.add_task(title, total=total, note="")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, done: int, note: str = "") -> None:
        self._bar.update(self._task, completed=done, note=note.replace("[", r"\["))
        if self._lines and self._pace.due():
            line = f"{self._title}: {done} of {self._total} {note}"
            print(line.rstrip(), file=sys.stderr, flush=True)
