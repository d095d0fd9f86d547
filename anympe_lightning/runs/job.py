"""Answering one query file: finished batches are kept on disk until all can be joined.

Any number of processes may work on one job, and a later one carries on where they stopped.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, writing
from anympe_lightning.core.queries import Queries, mark_summed
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.answer_files import Batch, require_output, write_batches
from anympe_lightning.runtime.compiled import Array


class AnswerJob:
    """`recipe` stands for all that decides the answers apart from the queries themselves."""

    def __init__(
        self,
        read: Callable[[], Iterator[Queries]],
        variables: Variables,
        summed: Array,
        output: PathLike,
        recipe: str,
    ) -> None:
        self._read, self.variables, self.output = read, variables, Path(output)
        self._summed = summed
        require_output(output)
        digest, self.rows, self.batch_count, self._carries = (
            hashlib.sha256(recipe.encode() + summed.tobytes()),
            0,
            0,
            False,
        )
        for queries in read():  # a fault in the last line is reported before any work is done
            digest.update(repr(queries.evidence.shape).encode() + queries.evidence.tobytes())
            self.rows += len(queries.evidence)
            self.batch_count += 1
            self._carries |= bool(queries.carried)
        self._folder = self.output.with_name(self.output.name + ".partial")
        self._name = digest.hexdigest()[:16]
        self.statuses: dict[str, int] = {}
        self.score_total = 0.0

    def _part(self, index: int) -> Path:
        return self._folder / f"{self._name}.{index}.npz"

    def unfinished(self, rank: int = 0, ranks: int = 1) -> list[int]:
        return [i for i in range(rank, self.batch_count, ranks) if not self._part(i).exists()]

    def batches(self, indices: list[int]) -> Iterator[tuple[int, Array]]:
        wanted = set(indices)
        for index, queries in enumerate(self._read() if wanted else ()):
            if index in wanted:
                yield index, mark_summed(queries.evidence, self._summed)

    def keep(self, index: int, answers: Answers) -> None:
        with writing(self._part(index), binary=True) as file:
            np.savez(file, **asdict(answers))

    def finish(self) -> None:
        if missing := self.unfinished():
            raise InputError(
                f"{self._folder}: {len(missing)} batches are missing; "
                "every process needs the same queries and must see this folder"
            )
        write_batches(self.output, self.variables, self._finished())
        shutil.rmtree(self._folder, ignore_errors=True)

    def summary(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.statuses.items())
        found = self.statuses.get("optimal", 0) + self.statuses.get("feasible", 0)
        mean = f"; mean log score {self.score_total / found:.4f}" if found else ""
        return f"wrote {self.rows} answers to {self.output}" + (
            f": {counts}{mean}" if counts else ""
        )

    def _finished(self) -> Iterator[Batch]:
        sources = self._read()
        for index in range(self.batch_count):
            try:
                with np.load(self._part(index)) as stored:
                    answers = Answers(**stored)
            except (BadZipFile, EOFError, ValueError):
                self._part(index).unlink()
                raise InputError(
                    f"{self._part(index)} was damaged; run the command again"
                ) from None
            if index == 0:
                self.first_batch = answers
            for status, count in zip(*np.unique(answers.status, return_counts=True), strict=True):
                self.statuses[str(status)] = self.statuses.get(status, 0) + int(count)
            self.score_total += answers.log_score[np.isfinite(answers.log_score)].sum()
            yield answers, next(sources).carried if self._carries else {}
