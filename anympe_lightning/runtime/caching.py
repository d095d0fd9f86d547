"""Keep compiled kernels on disk where that is possible, for as long as their sources hold."""

import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from anympe_lightning\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


class _Cache(FunctionCache):
    """Numba's own watches one file, but a kernel holds code and constants from all it imports."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only time
            super().save_overload(sig, data)


def keep_on_disk(dispatcher: Any) -> None:
    with suppress(RuntimeError, OSError):  # there is no folder to write in
        dispatcher._cache = _Cache(dispatcher.py_func)


@cache
def _stamp(path: Path) -> str:
    files = [path]
    for file in files:
        files += [other for other in _read(file)[1] if other not in files]
    return hashlib.sha256(b"".join(_read(file)[0] for file in files)).hexdigest()


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the package's files that it imports."""
    source, imported = path.read_bytes(), []
    for module, names in _IMPORT.findall(source):
        home = _PACKAGE.joinpath(*module.decode().split("."))
        members = re.findall(r"\w+", names.decode()) if home.is_dir() else ()
        imported += [home.with_suffix(".py"), *(home / f"{name}.py" for name in members)]
    return hashlib.sha256(source).digest(), list(filter(Path.is_file, dict.fromkeys(imported)))
