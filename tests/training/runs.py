"""Tiny training runs."""

import json
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Callback
from torch.distributed import distributed_c10d

from anympe_lightning import Answers
from tests.truth import ROOT, random_circuit

KNOWN = random_circuit(4, count=7, zeros=0)
TINY = """
data: {samples: 128, held_out_samples: 50, batch_size: 32}
student: {hidden: [32], feature_rounds: 0, output_rounds: 0, dropout: 0.1}
training: {learning_rate: 0.01, weight_decay: 0, teacher: {steps: 3}, per_query: {steps: 10}}
itself: {steps: 10}
itself_per_query: {steps: 10}
trainer: {max_epochs: 2, accelerator: cpu, enable_progress_bar: false}
"""


class SlowRank(Callback):
    """The second rank outlasts the time limit of the ranks' usual meetings."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def on_predict_batch_start(self, trainer, module, batch, *_):
        (self.folder / f"rank{trainer.global_rank}").write_text(str(len(batch.evidence)))
        distributed_c10d._set_pg_timeout(timedelta(seconds=0.3))
        time.sleep(1.5 * trainer.global_rank)


def fit_words(folder, name="run"):
    (folder / "model.json").write_text(json.dumps(KNOWN.source))
    (folder / "tiny.yaml").write_text(TINY)
    return [
        *("fit", "--config", "configs/guide.yaml", "--config", folder / "tiny.yaml"),
        *("--model_file", folder / "model.json", "--run_dir", folder / name),
    ]


def stored(run_dir):
    return torch.load(run_dir / "checkpoints/last.ckpt", weights_only=True)


def write_queries(folder, count):
    queries = KNOWN.queries(count)
    frame = pd.DataFrame(queries, columns=KNOWN.model.variables.names).astype("Int64")
    frame.mask(frame < 0).to_csv(folder / "queries.csv", index=False)
    return queries


def read_answers(path):
    table = pd.read_csv(path)
    states = table.iloc[:, :-3].fillna(-1).to_numpy(np.int16)
    return Answers(states, *(table[name].to_numpy() for name in table.columns[-3:]))


def launch(*words, **options):
    command = [sys.executable, "-m", "anympe_lightning", *map(str, words)]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **{"cwd": ROOT, **output, **options})


def finish(process):
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0, output
    return output
