"""Say why a first run is slow."""

import sys

from numba.core import event

NOTICE = "compiling for this kind of model; it takes up to half a minute, and only the first time"


class CompileNotice(event.Listener):
    """Numba sends `numba:compile` only for a kernel that is not in its cache."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        home = started.data["dispatcher"].py_func.__module__
        if not self.shown and home.startswith("anympe_lightning."):
            self.shown = True
            print(NOTICE, file=sys.stderr, flush=True)

    def on_end(self, _: event.Event) -> None:
        pass
