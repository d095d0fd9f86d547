"""A run's metrics.csv."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from anympe_lightning.core.files import appending, reading, writing
from anympe_lightning.runtime import clock

ELAPSED = "elapsed_seconds"


class MetricsFile(Logger):
    """Unlike Lightning's CSVLogger, it keeps the rows and the time of the run that it resumes.

    Each row is on disk as soon as it is logged. The time leaves compiling out.
    """

    def __init__(self, run_dir: Path, resumed: bool) -> None:
        self._path, self._resumed = run_dir / "metrics.csv", resumed
        self._began = clock.now()
        self._names: list[str] = []

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self._path.parent)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if not self._names:
            earlier = [row for row in self._stored() if int(row["step"]) < (step or 0)]
            self._began -= float(earlier[-1].get(ELAPSED) or 0) if earlier else 0
            self._rewrite(earlier, ["step", ELAPSED, *(earlier[0] if earlier else ()), *metrics])
        elif not set(metrics) <= set(self._names):
            self._rewrite(self._stored(), [*self._names, *metrics])
        with appending(self._path) as file:
            seconds = round(clock.now() - self._began, 3)
            self._writer(file).writerow({"step": step, ELAPSED: seconds, **metrics})

    def _stored(self) -> list[dict[str, str]]:
        if not (self._names or (self._resumed and self._path.exists())):
            return []
        with reading(self._path) as file:
            whole_lines = file.read().rpartition("\n")[0]  # a full disk may have cut the last
        return list(csv.DictReader(io.StringIO(whole_lines)))

    def _rewrite(self, rows: list[dict[str, str]], names: Iterable[str]) -> None:
        self._names = list(dict.fromkeys(names))
        with writing(self._path) as file:
            self._writer(file).writeheader()
            self._writer(file).writerows(rows)

    def _writer(self, file: IO[str]) -> csv.DictWriter:
        return csv.DictWriter(file, self._names, lineterminator="\n")
