"""Answering one query file: finished batches are kept on disk until all can be joined.

Any number of processes may work on one job, and a later one carries on where they stopped.
"""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, writing
from anympe_lightning.core.queries import Queries, mark_summed, pieces
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.answer_files import (
    require_output,
    write_batches,
    write_csv,
)
from anympe_lightning.formats.tables.terminal import print_answers
from anympe_lightning.runs.spool import Spool
from anympe_lightning.runtime.compiled import Array

BATCHES_A_RANK = 4  # with this many, dealing them out whole is even enough
_OUR_FILE = re.compile(r"\.?[0-9a-f]{16}\.\d+\.npz(\.\w+\.draft)?")


class AnswerJob:
    """`recipe` stands for all that decides the answers apart from the queries themselves.

    With no `output`, or `-`, they go to standard output: a table on a terminal, and else CSV.
    """

    def __init__(
        self,
        read: Callable[[], Iterator[Queries]],
        variables: Variables,
        summed: Array,
        output: PathLike | None,
        recipe: str,
        has_confidence: bool = False,
    ) -> None:
        self.variables, self._summed = variables, summed
        self.output, self._stdout = None if output in (None, "-") else Path(str(output)), sys.stdout
        if self.output:
            require_output(self.output, has_confidence)
        digest = hashlib.sha256(recipe.encode() + summed.tobytes())
        self._queries, self._carries = Spool[Queries](self.output and self.output.parent), False
        self.query_count = 0
        for queries in read():  # a fault in the last line is reported before any work is done
            digest.update(repr(queries.evidence.shape).encode() + queries.evidence.tobytes())
            for row, weights in (queries.weights or {}).items():
                digest.update(str(row).encode() + weights.tobytes())
            self._queries.append(queries)
            self.query_count += len(queries.evidence)
            self._carries |= bool(queries.carried)
        self.batch_count = len(self._queries)
        self._folder = Path(f"{self.output}.partial") if self.output else _scratch_folder()
        self._name = digest.hexdigest()[:16]
        self.statuses: dict[str, int] = {}
        self.score_total = 0.0

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank only answers batches."""
        return {**vars(self), "_stdout": None}

    def _part(self, index: int) -> Path:
        return self._folder / f"{self._name}.{index}.npz"

    def spread(self, ranks: int, grain: int) -> None:
        """Cut a short file's batches, in multiples of `grain`, so that every rank has work."""
        if ranks == 1 or self.batch_count >= ranks * BATCHES_A_RANK:
            return
        whole, self._queries = self._queries, Spool(self.output and self.output.parent)
        for queries in map(whole.__getitem__, range(self.batch_count)):
            size = grain * max(1, -(-len(queries.evidence) // (grain * ranks)))
            for piece in pieces(queries, size):
                self._queries.append(piece)
        self.batch_count = len(self._queries)
        self._name = hashlib.sha256(repr([self._name, ranks, grain]).encode()).hexdigest()[:16]

    def unfinished(self) -> list[int]:
        return [index for index in range(self.batch_count) if not self._part(index).exists()]

    def batches(self, indices: list[int]) -> Iterator[tuple[int, Queries]]:
        for index in indices:
            queries = self._queries[index]
            yield index, Queries(mark_summed(queries.evidence, self._summed), {}, queries.weights)

    def keep(self, index: int, answers: Answers) -> None:
        with writing(self._part(index), binary=True) as file:
            np.savez(file, **answers.arrays())  # type: ignore[arg-type]

    def finish(self) -> None:
        if missing := self.unfinished():
            raise InputError(
                f"{self._folder}: {len(missing)} batches are missing; "
                "every process needs the same queries and must see this folder"
            )
        if self.output:
            write_batches(self.output, self.variables, self._finished(), self._summed)
        elif self._stdout.isatty():
            batches = self._finished()
            first, carried = next(batches)
            total = len(first) + sum(len(answers) for answers, _ in batches)
            print_answers(self._stdout, self.variables, first, carried, total)
        else:
            write_csv(self._stdout, self.variables, self._finished(), ",")
        with suppress(OSError):
            for path in self._folder.iterdir():
                if _OUR_FILE.fullmatch(path.name):
                    path.unlink()
            self._folder.rmdir()

    def summary(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.statuses.items())
        found = self.statuses.get("optimal", 0) + self.statuses.get("feasible", 0)
        mean = f"; mean log score {self.score_total / found:.4f}" if found else ""
        return f"wrote {sum(self.statuses.values())} answers to {self.output}" + (
            f": {counts}{mean}" if counts else ""
        )

    def _finished(self) -> Iterator[tuple[Answers, dict[str, Array]]]:
        first_query = 0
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
            carried = self._queries[index].carried if self._carries else {}
            if (query := answers.query) is not None:
                carried = {name: cells[query] for name, cells in carried.items()}
                answers = replace(answers, query=query + first_query)
                first_query += len(np.unique(query))
            yield answers, carried


def _scratch_folder() -> Path:
    """Named in the environment, so that the processes which Lightning starts use the same one."""
    if "LOCAL_RANK" not in os.environ or "ANYMPE_SCRATCH" not in os.environ:
        os.environ["ANYMPE_SCRATCH"] = tempfile.mkdtemp(prefix="anympe")
    return Path(os.environ["ANYMPE_SCRATCH"])
