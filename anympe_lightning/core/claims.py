"""Keep a command from writing over its own input, or over another command that is running."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, naming_write_errors, require_writable


def require_apart(output: PathLike, inputs: Iterable[object]) -> None:
    """Inputs that name no file are passed over. Links count as the files that they lead to."""
    for source in inputs if os.path.exists(output) else ():
        is_file = isinstance(source, str | Path) and os.path.isfile(source)
        if is_file and os.path.samefile(str(source), output):
            raise InputError(f"{output} would replace the input {source}; choose another name")


@contextmanager
def claimed(output: PathLike) -> Iterator[None]:
    """The system frees the lock when its process ends, so a kill leaves no claim behind."""
    require_writable(output)
    target = Path(output).resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=0)
    with naming_write_errors(output):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"another run is writing {output}; wait for it, or choose another name"
            ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # first, or it might be the next run's by then
            Path(lock.lock_file).unlink()
        lock.release()
