"""Open compressed or plain files, and write files whole or not at all."""

import bz2
import gzip
import lzma
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from anympe_lightning.core import limits
from anympe_lightning.core.errors import InputError, located

PathLike = str | os.PathLike[str]

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def format_suffix(path: PathLike) -> str:
    """The lower-case suffix that names the format.

    >>> format_suffix("1cb6.LG.xz")
    '.lg'
    """
    name = Path(Path(path).name.lower())
    return (name.with_suffix("") if name.suffix in _OPENERS else name).suffix


def _opener(path: PathLike) -> Callable[..., Any]:
    return _OPENERS.get(Path(path).suffix.lower(), open)


@contextmanager
def reading(path: PathLike, binary: bool = False, encoding: str = "utf-8-sig") -> Iterator[IO[Any]]:
    """Open a file; whatever goes wrong with it inside becomes an `InputError` that names it."""
    mode = {"mode": "rb"} if binary else {"mode": "rt", "encoding": encoding, "newline": ""}
    with located(path):
        if format_suffix(path) in (".xlsx", ".xls", ".ods", ".numbers"):
            raise InputError("expected a CSV, found a workbook; save its sheet as CSV")
        try:
            with _opener(path)(path, **mode) as file:
                yield file
        except UnicodeDecodeError:
            raise InputError("expected UTF-8 text; save the file as UTF-8") from None
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"cannot read it: {getattr(error, 'strerror', '') or error}") from None


def require_model_size(path: PathLike) -> None:
    with reading(path, binary=True) as file:
        if file.seek(limits.MODEL_FILE_BYTES) and file.read(1):
            raise InputError(f"its content is past the limit of {limits.MODEL_FILE_BYTES:,} bytes")


@contextmanager
def whole_text(path: PathLike) -> Iterator[str]:
    """The text of a model file, whose size is checked before any of it is kept."""
    require_model_size(path)
    with reading(path) as file:
        yield file.read()


@contextmanager
def naming_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None


def require_writable(path: PathLike) -> None:
    """Fail now, and not after the work, if `path` cannot be written."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: cannot write it: it is not a regular file")
    with naming_write_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target.parent).close()


@contextmanager
def writing(path: PathLike, binary: bool = False) -> Iterator[IO[Any]]:
    """Write beside `path` and rename at the end, so that a failure leaves the old file intact."""
    require_writable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    mode = {"mode": "wb"} if binary else {"mode": "wt", "encoding": "utf-8", "newline": ""}
    with naming_write_errors(path):
        try:
            draft.touch(0o600 if target.exists() else 0o666)
            with _opener(path)(draft, **mode) as file:
                yield file
            with open(draft, "r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                with suppress(OSError, AttributeError):  # only a member may hand it to the group
                    os.chown(draft, -1, target.stat().st_gid)
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def require_version(found: Any, newest: int) -> None:
    if type(found) not in (int, float) or found < 1 or found % 1:
        raise InputError(f"expected a format version such as {newest}, found {found!r}")
    if found > newest:
        raise InputError(
            f"it has format version {found}, and this release reads up to {newest}; "
            "upgrade anympe-lightning"
        )


@contextmanager
def appending(path: PathLike) -> Iterator[IO[str]]:
    with naming_write_errors(path), open(path, "a", encoding="utf-8", newline="") as file:
        yield file
