"""Run the cells that have no result yet, then write the results and the report."""

import logging
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

from anympe_lightning.benchmark import analysis, report
from anympe_lightning.benchmark.cells import Cell
from anympe_lightning.benchmark.commands import command_cells
from anympe_lightning.benchmark.competition import competition_cells
from anympe_lightning.benchmark.config import HOLES, IMPUTERS, BenchmarkConfig
from anympe_lightning.benchmark.device_speed import device_cells
from anympe_lightning.benchmark.diagnosis import diagnosis_cells
from anympe_lightning.benchmark.export import export
from anympe_lightning.benchmark.imputation import imputation_cells
from anympe_lightning.benchmark.likelihoods import likelihood_cells
from anympe_lightning.benchmark.local_estimates import local_estimate_cells
from anympe_lightning.benchmark.methods import method_cells
from anympe_lightning.benchmark.speed import speed_cells
from anympe_lightning.callbacks.dashboard import log_benchmark
from anympe_lightning.config.merging import Layer, Merged
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.files import require_writable, writing
from anympe_lightning.runtime.progress import Pace
from anympe_lightning.solvers import METHODS

STUDIES = (
    method_cells,
    local_estimate_cells,
    speed_cells,
    diagnosis_cells,
    imputation_cells,
    competition_cells,
    command_cells,
    device_cells,
    likelihood_cells,
)


class Benchmark:
    def __init__(self, layers: Sequence[Layer], folder: Path) -> None:
        merged = Merged(BenchmarkConfig, layers)
        self.config, self.folder = merged.config, folder
        specs = self.config.methods.items()
        self.config.methods = {k: m for label, spec in specs for k, m in spec.swept(label).items()}
        _check_names(merged)
        require_writable(folder / "report.html")
        self.cells: list[Cell] = [cell for study in STUDIES for cell in study(self.config, folder)]
        if not self.cells:
            raise InputError("the config asks for nothing: expected models and methods")

    def run(self, shard: int = 0, shards: int = 1) -> None:
        """A cell that failed before is tried again."""
        groups = list(dict.fromkeys(cell.group for cell in self.cells))[shard::shards]
        waiting = [
            c
            for c in self.cells
            if c.group in groups and "error" in (c.stored(self.folder) or {"error": 1})
        ]
        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        began, pace = time.perf_counter(), Pace()
        for done, cell in enumerate(waiting, 1):
            try:
                outcome = cell.run()
            except Exception as error:
                kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
                outcome = {"error": f"{kind}{error}"}
            cell.store(self.folder, **outcome)
            left = timedelta(
                seconds=round((time.perf_counter() - began) / done * (len(waiting) - done))
            )
            failure = f" FAILED: {outcome['error']}" if "error" in outcome else ""
            if failure or sys.stdout.isatty() or not 5 < done < len(waiting) or pace.due():
                count = f"[{done}/{len(waiting)}, about {left} left]"
                print(count, *cell.key.values(), failure, flush=True)

    def publish(self) -> list[dict[str, Any]]:
        """Report on the cells stored so far, by any shard, and return the failed ones."""
        records = [record for cell in self.cells if (record := cell.stored(self.folder))]
        results = analysis.per_query(records)
        with writing(self.folder / "results.csv") as file:
            analysis.spreadsheet_safe(results).to_csv(file, index=False)
        page = report.build(self.config, records, len(self.cells))
        with writing(self.folder / "report.html") as file:
            file.write(page.html())
        export(page, self.folder)
        if self.config.wandb.project and len(records) == len(self.cells):
            log_benchmark(
                self.config.wandb, self.folder, asdict(self.config), page.tables, page.figures
            )
        return [record for record in records if "error" in record]


def _check_names(merged: Merged[BenchmarkConfig]) -> None:
    config = merged.config
    with_student = [label for label, spec in config.methods.items() if spec.student]
    references: list[tuple[str, Any, Any]] = [
        ("baseline", config.baseline, config.methods),
        *(("only", name, config.models) for name in config.only),
        *(("imputation.holes", name, HOLES) for name in config.imputation.holes),
        *(("imputation.methods", name, IMPUTERS) for name in config.imputation.methods),
        *(("competition.methods", name, METHODS) for name in config.competition.methods),
        *(("speed.against_cpu", name, config.models) for name in config.speed.against_cpu),
        *(("speed.against_cpu", name, METHODS) for name in config.speed.against_cpu.values()),
        *(("more_seeds", name, config.models) for name in config.more_seeds),
        *(("alpha.students", name, config.students) for name in config.alpha.students),
        *(("alpha.judge", config.alpha.judge or "", with_student) for _ in config.alpha.students),
        *(
            (f"claims.{text}", name, config.methods)
            for text, claim in config.claims.items()
            for name in (claim.method, *claim.beats)
        ),
        *(("curves.students", name, config.students) for name in config.curves.students),
        *((f"methods.{k}.student", m.student, config.students) for k, m in config.methods.items()),
    ]
    for key, name, known in references:
        if name is not None and name not in known:
            raise merged.error(key, f"expected one of {listing(known)}, found {name!r}")
