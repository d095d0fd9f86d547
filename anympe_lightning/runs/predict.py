"""`predict`: answer a query file from a checkpoint, on any number of processes."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path

from anympe_lightning.callbacks.dashboard import log_predictions, wandb_logger
from anympe_lightning.config.merging import Layer
from anympe_lightning.core.claims import claimed, require_apart
from anympe_lightning.core.frames import answers_frame
from anympe_lightning.formats.tables.asked import asked_batches
from anympe_lightning.formats.tables.summed import summed_columns
from anympe_lightning.runs.answer_writer import AnswerWriter
from anympe_lightning.runs.configure import configure
from anympe_lightning.runs.job import AnswerJob
from anympe_lightning.runs.modules import restored_module
from anympe_lightning.runs.trainer import build_trainer, running
from anympe_lightning.solvers.neural import CPU_GROUP
from anympe_lightning.solvers.settings import queries_a_batch


def predict(
    layers: Sequence[Layer],
    ckpt_path: str,
    queries: str | None,
    output: str | None,
    carry: Sequence[str] = (),
    unseen: str = "error",
    findings: Sequence[str] = (),
) -> AnswerJob | None:
    """Returns the finished job on rank 0."""
    merged, checkpoint = configure(layers, ckpt_path)
    config, module = merged.config, restored_module(merged, checkpoint)
    if output:
        require_apart(
            output, [config.model_file, checkpoint and checkpoint.config.get("model_file")]
        )
    variables = module.model.variables
    weights = [float(weight.double().sum()) for weight in module.student.state_dict().values()]
    settings = {**asdict(config), "trainer": None, "wandb": None, "run_dir": None}
    size = config.predict_batch_size or queries_a_batch(
        len(variables) * (config.top or 1), config.time_limit
    )
    job = AnswerJob(
        partial(asked_batches, queries, findings, variables, size, carry, unseen),
        variables,
        summed_columns(variables, config.sum_out, config.map_variables),
        output,
        recipe=repr([module.model.fingerprint, weights, settings]),
        has_confidence=config.confidence,
    )
    writer = AnswerWriter(job)
    trainer = build_trainer(merged, [writer])
    # ITSELF's groups stay whole, or its answers would depend on the number of ranks.
    group = config.itself.group_size or (
        CPU_GROUP if trainer.strategy.root_device.type == "cpu" else 1
    )
    job.spread(trainer.world_size, group if "itself" in (config.method, config.start) else 1)
    claim = claimed(job.output) if job.output and trainer.is_global_zero else nullcontext()
    with claim, redirect_stdout(sys.stdout if job.output else sys.stderr), running(trainer, merged):
        trainer.predict(module, writer.unfinished_batches(trainer), return_predictions=False)
        if not trainer.is_global_zero:
            return None
        job.finish()  # the ranks have met by now: see `PatientRanks`
    if config.wandb.project:
        dashboard = wandb_logger(
            config.wandb, Path(output or ".").parent, "predict", asdict(config)
        )
        first = answers_frame(job.first_batch, variables, {})
        log_predictions(dashboard, job.statuses, first, job.first_batch.log_score)
    return job
