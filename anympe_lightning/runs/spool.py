"""A list that is kept on disk, so that a file of any length is parsed only once."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Generic, TypeVar

from anympe_lightning.core.files import naming_write_errors

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Its file has no name, so it goes with the process however that ends."""

    def __init__(self, folder: Path | None, items: Iterable[Item] = ()) -> None:
        self._folder, self._ends = folder or tempfile.gettempdir(), [0]
        with naming_write_errors(self._folder):
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for item in items:
            self.append(item)

    def __reduce__(self) -> tuple[Any, ...]:
        """For the strategies that spawn their ranks."""
        return Spool, (self._folder, [self[index] for index in range(len(self))])

    def append(self, item: Item) -> None:
        with naming_write_errors(self._folder):
            pickle.dump(item, self._file)
            self._file.flush()
        self._ends.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> Item:
        # A map has no position that forked processes would share.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return pickle.loads(content[self._ends[index] : self._ends[index + 1]])
