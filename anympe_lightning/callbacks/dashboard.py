"""Weights & Biases. Only rank 0 logs, and with no key the run is kept offline."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from matplotlib.figure import Figure

from anympe_lightning.callbacks.run_files import last_checkpoint
from anympe_lightning.config.settings import WandbSettings
from anympe_lightning.core.answers import Answers, relative_gap
from anympe_lightning.students.kinds import itself_curve

WORST_SHOWN, CURVE_QUERIES = 20, 64


class _Logger(WandbLogger):
    @property
    def experiment(self) -> Any:
        """W&B settles the mode and finds the key. Only if it has none is the run kept offline."""
        import wandb

        try:
            return super().experiment
        except wandb.errors.UsageError as error:
            if "login" not in str(error):
                raise
            self._wandb_init["mode"] = "offline"
            return super().experiment


def wandb_logger(
    settings: WandbSettings, folder: Path, job: str, config: dict[str, Any]
) -> WandbLogger:
    """The run starts when rank 0 first uses the logger."""
    folder.mkdir(parents=True, exist_ok=True)
    return _Logger(
        settings.name, folder, project=settings.project, entity=settings.entity, tags=settings.tags,
        job_type=job, config=config,
    )  # fmt: skip


def finish(logger: WandbLogger) -> None:
    """Without this, the next logger in the process would write into the same run."""
    run = logger.experiment
    if run.offline:
        print(
            f"W&B ran offline. To upload the run: wandb login, then wandb sync {Path(run.dir).parent}"
        )
    run.finish()


def _table(frame: pd.DataFrame) -> Any:
    import wandb

    return wandb.Table(dataframe=frame.rename(columns=str))


class Dashboard(Callback):
    """Adds what scalars cannot show."""

    def __init__(self, logger: WandbLogger, run_dir: Path) -> None:
        self.logger, self.run_dir = logger, run_dir
        self._seen: list[tuple[Any, Answers]] = []

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._seen = []

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        *_: Any,
        **__: Any,
    ) -> None:
        self._seen.append((batch, outputs["answers"]))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        import wandb

        run = self.logger.experiment
        if self._seen and len(self._seen[0][1]):
            module: Any = pl_module
            curve = itself_curve(
                module.student, self._seen[0][0].evidence[:CURVE_QUERIES], module.options.itself
            )
            points = _table(pd.DataFrame({"step": range(len(curve)), "log_score": curve}))
            run.log({"itself_curve": wandb.plot.line(points, "step", "log_score", title="ITSELF")})
            run.log({"worst_queries": _table(self._worst())})
        if last_checkpoint(self.run_dir).exists():
            run.log_artifact(
                last_checkpoint(self.run_dir), name=f"checkpoint-{run.id}", type="model"
            )

    def _worst(self) -> pd.DataFrame:
        rows = []
        for batch, answers in self._seen:
            evidence, best = batch.evidence.cpu().numpy(), batch.reference.cpu().numpy()
            gaps = relative_gap(answers.log_score, best)
            for index in np.argsort(-gaps)[:WORST_SHOWN]:
                texts = (
                    " ".join("?" if s < 0 else str(s) for s in r[index])
                    for r in (evidence, answers.states)
                )
                rows.append([gaps[index], answers.log_score[index], best[index], *texts])
        table = pd.DataFrame(rows, columns=["gap", "log_score", "reference", "query", "answer"])
        return table.nlargest(WORST_SHOWN, "gap")


def log_predictions(
    logger: WandbLogger, statuses: dict[str, int], first: pd.DataFrame, scores: Any
) -> None:
    """`first` and `scores` are those of the first batch, which bounds what is uploaded."""
    import wandb

    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.subplots()
    axes.hist(scores[np.isfinite(scores)], 30)
    axes.set(xlabel="log score", ylabel="answers")
    counts = {f"predict/{status}": count for status, count in statuses.items()}
    logger.experiment.log(
        {**counts, "answers": _table(first.astype(str)), "scores": wandb.Image(figure)}
    )
    finish(logger)


def log_benchmark(
    settings: WandbSettings,
    folder: Path,
    config: dict[str, Any],
    tables: Mapping[str, pd.DataFrame],
    figures: Mapping[str, Figure],
) -> None:
    import wandb

    logger = wandb_logger(settings, folder, "benchmark", config)
    for name, table in tables.items():
        flat = table.astype(str).rename_axis(columns=None)
        flat.insert(0, "row", [" ".join(map(str, np.atleast_1d(label))) for label in table.index])
        key = re.sub(r"\W+", "_", name.lower(), flags=re.ASCII)  # it also names an artifact
        logger.experiment.log({f"tables/{key}": _table(flat.reset_index(drop=True))})
    logger.experiment.log(
        {f"figures/{name}": wandb.Image(figure) for name, figure in figures.items()}
    )
    finish(logger)
