"""Say why a first run is slow."""

import sys

from numba.core import event

NOTICE = "compiling for this kind of model; it takes up to half a minute, and only the first time"
UNKEPT = "compiling for this kind of model; to do it only once, set NUMBA_CACHE_DIR to a folder"


class CompileNotice(event.Listener):
    """Numba sends `numba:compile` only for a kernel that is not in its cache."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        kernel = started.data["dispatcher"]
        home = kernel.py_func.__module__
        if not self.shown and home.startswith("anympe_lightning."):
            self.shown = True
            print(NOTICE if kernel.stats.cache_path else UNKEPT, file=sys.stderr, flush=True)

    def on_end(self, _: event.Event) -> None:
        pass
