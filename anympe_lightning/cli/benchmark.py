"""`benchmark`: run an experiment's cells, here or in shards, and write its report."""

import multiprocessing
import os
import signal
import sys
from argparse import Namespace
from pathlib import Path

from anympe_lightning.config.merging import Layer, file_layer, flag_layers
from anympe_lightning.core.errors import InputError
from anympe_lightning.runtime.parallel import thread_count


def benchmark(arguments: Namespace) -> None:
    from anympe_lightning.benchmark.runner import Benchmark

    layers = [*map(file_layer, arguments.config), *flag_layers(arguments.settings)]
    folder, (shard, shards), count = (
        Path(arguments.output),
        _shard(arguments.shard),
        arguments.processes,
    )
    experiment, crashed = Benchmark(layers, folder), False
    if count == 1:
        experiment.run(shard, shards)
    else:
        os.environ["OMP_NUM_THREADS"] = str(max(1, thread_count() // count))
        spawn = multiprocessing.get_context("spawn").Process
        workers = [
            spawn(target=_run, args=(layers, folder, shard + shards * k, shards * count))
            for k in range(count)
        ]
        handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        finally:
            signal.signal(signal.SIGTERM, handler)
            for worker in workers:
                if worker.is_alive():
                    worker.kill()
        crashed = any(worker.exitcode for worker in workers)
    failed = experiment.publish()
    print(f"wrote {folder / 'report.html'} and {folder / 'results.csv'}")
    if len(failed) == len(experiment.cells):
        raise InputError(f"every cell failed, the first with: {failed[0]['error']}")
    if failed:
        print(
            f"{len(failed)} cells failed; the report lists them, and the same command tries them again"
        )
    if crashed:
        raise InputError("a process stopped early; run the same command to carry on")


def _run(layers: list[Layer], folder: Path, shard: int, shards: int) -> None:
    from anympe_lightning.benchmark.runner import Benchmark

    Benchmark(layers, folder).run(shard, shards)


def _shard(text: str | None) -> tuple[int, int]:
    if text is None:
        task, first, count = (
            int(os.environ.get(f"SLURM_ARRAY_TASK_{k}", 0)) for k in ("ID", "MIN", "COUNT")
        )
        return task - first, max(count, 1)
    index, _, count_text = text.partition("/")
    if not (index.isdigit() and count_text.isdigit() and int(index) < int(count_text)):
        raise InputError(
            f"--shard: expected INDEX/COUNT with the index from 0, such as 0/4; found {text}"
        )
    return int(index), int(count_text)
