"""What GUIDE and SSMP share: the student, evaluation, prediction and checkpoints."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import torch
from lightning.fabric.utilities import AttributeDict
from lightning.pytorch.utilities.parsing import collect_init_args
from torch import Tensor

from anympe_lightning.api import Predictor
from anympe_lightning.config.classes import is_same_spec, recorded, require_stored, spec_of
from anympe_lightning.config.fields import changed, no_such_setting
from anympe_lightning.config.settings import (
    ItselfSettings,
    PerQuerySettings,
    StudentSettings,
    TrainingSettings,
)
from anympe_lightning.core.answers import Answers
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike
from anympe_lightning.core.queries import Queries
from anympe_lightning.models.base import Model
from anympe_lightning.solvers import find_solver
from anympe_lightning.solvers.asking import ask
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.solvers.settings import SOLVER_OPTIONS, SolverSettings
from anympe_lightning.students import checkpoint as checkpoints
from anympe_lightning.students.kinds import PERCEPTRON_ONLY, make_student
from anympe_lightning.students.objective import QueryBatch
from anympe_lightning.students.student import Features, Network
from anympe_lightning.training.collapse import CollapseWatch
from anympe_lightning.training.data import QueryDataModule, global_seed
from anympe_lightning.training.keywords import (
    FIXED_KEY,
    algorithm_spec,
    fixed_keywords,
    keywords_from_config,
    own_names,
    require_model,
)
from anympe_lightning.training.loaders import HeldOutBatch, evidence_of, held_out
from anympe_lightning.training.metrics import AnswerMetrics
from anympe_lightning.training.optimisation import LessonModule, MakeOptimizer, MakeScheduler


class StudentModule(LessonModule):
    """Validates, tests and predicts with a student. `Guide` and `Ssmp` add the training.

    The defaults are those of `configs/guide.yaml`.

    Args:
        model: the model whose queries the student is to answer.
        network: `network(inputs, outputs)` makes an `nn.Module` from [rows, inputs] to
            [rows, outputs]. By default it is a perceptron.
        kind: `perceptron`, `autoregressive`, or `auto` for the latter where the model is one. An
            autoregressive student's `network` reads the evidence, and gives the biases of its units.
        hidden: the widths of the student's hidden layers.
        dropout: the perceptron's dropout.
        batch_norm: whether its hidden layers are normalised.
        feature_rounds: rounds of local updates before the network, which corrects their result.
        output_rounds: rounds after it. With neither, the student is the paper's.
        rounds: `mean_field`, `max_product`, or `auto` for max-product on all but dense networks.
        learning_rate: of the optimiser, unless `optimizer` brings its own.
        weight_decay: of the default optimiser, AdamW.
        plateau_factor: the default scheduler multiplies the rate by this when the loss stalls,
        plateau_patience: for more than this many epochs.
        student_steps: optimiser steps on each batch: by default 2, or 24 when GUIDE trains an
            autoregressive student. `global_step` counts them all.
        optimizer: `optimizer(weights)` makes another optimiser.
        lr_scheduler: `lr_scheduler(optimizer)` makes another scheduler, stepped each epoch.
        method: how to answer. By default `single_pass` to validate, `itself` to test and `auto`
            to predict. Validation during `fit` always takes a single pass.
        itself: changes to the method `itself`, such as `{"steps": 50, "layers": 1}`.
        itself_per_query: changes to that method.
        seed: for the first weights, dropout and the solvers; by default `seed_everything`'s, or 0.
        **solver: the other options of `Predictor.predict`, such as `time_limit`.

    Example:
        >>> from anympe_lightning import learn
        >>> module = StudentModule(learn("clt", [[0, 0, 0], [1, 1, 1]] * 20), hidden=[16])
        >>> module(torch.tensor([[1, -1, -1]])).shape
        torch.Size([1, 3])
    """

    def __init__(
        self,
        model: Model,
        network: Network | None = None,
        *,
        kind: str = StudentSettings.kind,
        hidden: Sequence[int] = tuple(StudentSettings().hidden),
        dropout: float = StudentSettings.dropout,
        feature_rounds: int = StudentSettings.feature_rounds,
        output_rounds: int = StudentSettings.output_rounds,
        rounds: str = StudentSettings.rounds,
        batch_norm: bool = StudentSettings.batch_norm,
        learning_rate: float = TrainingSettings.learning_rate,
        weight_decay: float = TrainingSettings.weight_decay,
        plateau_factor: float = TrainingSettings.plateau_factor,
        plateau_patience: int = TrainingSettings.plateau_patience,
        student_steps: int | None = TrainingSettings.student_steps,
        optimizer: MakeOptimizer | None = None,
        lr_scheduler: MakeScheduler | None = None,
        method: str | None = None,
        itself: Mapping[str, Any] | None = None,
        itself_per_query: Mapping[str, Any] | None = None,
        seed: int | None = None,
        **solver: Any,
    ) -> None:
        seed = global_seed() if seed is None else seed
        given = locals()
        known = [*own_names(type(self)), *given, *SOLVER_OPTIONS]
        for name in solver.keys() - SOLVER_OPTIONS:
            raise InputError(no_such_setting(name, known))
        solving = changed(SolverSettings(), {**solver, "seed": seed})
        training = changed(TrainingSettings(), _among(TrainingSettings, given))
        super().__init__(training, solving.seed, optimizer, lr_scheduler)
        self.save_hyperparameters(ignore=["model", "network", "optimizer", "lr_scheduler"])
        # The keywords of the outermost call; any other setting, a subclass has made by itself.
        self._given = set(collect_init_args(sys._getframe(), [], classes=(StudentModule,))[-1])
        self._hparams = AttributeDict(recorded({**self.hparams, "seed": seed}))
        self.model, self.method = require_model(model), method
        if method is not None:
            find_solver(method)
        shape = {**_among(StudentSettings, given), "network": spec_of(network)}
        self.student = make_student(model, changed(StudentSettings(), shape), solving.seed, network)
        self.options = Options(
            **asdict(solving),
            student=self.student,
            itself=changed(ItselfSettings(), itself, "itself."),
            per_query=changed(PerQuerySettings(), itself_per_query, "itself_per_query."),
        )
        self.student.heed(self.options.itself, self.options.per_query)
        self.hparams.update(
            kind=self.student.settings.kind,
            itself=asdict(self.options.itself),
            itself_per_query=asdict(self.options.per_query),
        )
        self.answer_metrics = AnswerMetrics()
        self.collapse_watch = CollapseWatch(model.variables)
        # The rest of the run's config, which checkpoints hand on to the commands.
        self.run_config: dict[str, Any] = {}
        self._data_fingerprint = ""
        self._warn_of_idle_settings()

    @property
    def hparams_initial(self) -> Any:
        """What the loggers are given."""
        return self.hparams

    def forward(self, evidence: Tensor) -> Tensor:
        """The student's logits, differentiable in its weights.

        Args:
            evidence: [rows, variables] state indices, with -1 for unknown.

        Returns:
            [rows, logits]. A variable with K states has K - 1 logits, the log odds of its later
            states against its first. Those of known cells mean nothing.
        """
        return self.student(self.student.features(self.student.batch(torch.as_tensor(evidence))))

    def predictor(self) -> Predictor:
        """A `Predictor` that answers with this very student, and with this module's ITSELF.

        Like `Predictor.load`, it takes the method and the solver options at each call.
        """
        return Predictor.with_student(self.model, self.student, self.config())

    def prepare(self, ids: Tensor, batch: QueryBatch, features: Features) -> Any:
        """Whatever `mean_loss` needs to know of these queries."""
        raise NotImplementedError

    def lesson(self, batch: tuple[Tensor, Tensor]) -> Any:
        if not isinstance(batch, list | tuple) or len(batch) != 2:
            raise InputError("expected training batches of ids and evidence")
        ids, evidence = batch
        queries = self.student.batch(evidence)
        return self.prepare(ids, queries, self.student.features(queries))

    def setup(self, stage: str) -> None:
        if (precision := self.trainer.precision).endswith("16-true"):
            raise InputError(
                f"trainer.precision: {precision} would round the model's scores; use bf16-mixed"
            )
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, QueryDataModule):
            if data.model.fingerprint != self.model.fingerprint:
                raise InputError("the data module has another model than the student")
            if stage == "fit":
                self.run_config.update(data.config())
                self._data_fingerprint = data.fingerprint
        if stage == "fit":
            self._note_trainer()

    def _note_trainer(self) -> None:
        """So that `anympe fit` can resume a run that began in Python."""
        noted, usual = self.run_config.setdefault("trainer", {}), (None, -1)
        for key in ("max_epochs", "max_steps", "gradient_clip_val", "accumulate_grad_batches"):
            if (value := getattr(self.trainer, key)) not in usual or key in noted:
                noted[key] = value
        for key in ("optimizer", "lr_scheduler"):
            if (before := self.run_config.get(key)) and not self.config()[key]:
                warnings.warn(f"training with the default {key}, and not {before}", stacklevel=2)

    def validation_step(
        self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> dict[str, Answers]:
        if self.trainer.state.fn == "fit":
            return self._evaluate(batch, "single_pass", replace(self.options, start=None))
        return self._evaluate(batch, self.method or "single_pass", self.options)

    def test_step(
        self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> dict[str, Answers]:
        return self._evaluate(batch, self.method or "itself", self.options)

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Answers:
        """Answer [rows, variables] state indices, with -1 for unknown, as an array or a tensor."""
        batch, weights = (
            (batch.evidence, batch.weights) if isinstance(batch, Queries) else (batch, None)
        )
        rows = evidence_of(batch, self.model)
        return ask(self.method or "auto", self.model, rows, self.options, weights)

    def _evaluate(self, batch: Any, method: str, options: Options) -> dict[str, Answers]:
        if not isinstance(batch, HeldOutBatch):  # from a loader of the user's
            batch = HeldOutBatch(*(t.to(self.device) for t in held_out(batch, self.model)))
        answers = run_method(method, self.model, batch.evidence.cpu().numpy(), options)
        found = torch.tensor(answers.log_score, device=self.device)
        self.answer_metrics.update(batch.evidence, found, batch.reference)
        states = torch.tensor(answers.states, device=self.device)
        self.collapse_watch.update(batch.evidence, states, batch.reference_states)
        return {"answers": answers}

    def on_validation_epoch_end(self) -> None:
        self._report("val")

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def _report(self, stage: str) -> None:
        metrics, trainer = self.answer_metrics.finish(), self.trainer
        has_trained = trainer.state.fn == "fit" and not trainer.sanity_checking
        self.collapse_watch.finish(float(metrics["gap"]), has_trained and trainer.is_global_zero)
        for name, value in metrics.items():
            # Already the same on every rank; the mean only keeps Lightning from warning.
            self.log(
                f"{stage}/{name}", value, prog_bar=name in ("log_score", "gap"), sync_dist=True
            )

    def config(self) -> dict[str, Any]:
        """The settings, in the layout of a config file."""
        ours = {
            **{name: getattr(self.options, name) for name in SOLVER_OPTIONS},
            "method": self.method,
            "student": asdict(self.student.settings),
            "training": {**asdict(self.settings), "learning_rate": float(self.learning_rate)},
            "optimizer": spec_of(self._make_optimizer),
            "lr_scheduler": spec_of(self._make_scheduler),
            "itself": asdict(self.options.itself),
            "itself_per_query": asdict(self.options.per_query),
        }
        ours["training"]["algorithm"] = (
            algorithm_spec(type(self), self.hparams) or self.settings.algorithm
        )
        return {**self.run_config, **ours}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.require_finite()
        key = self.CHECKPOINT_HYPER_PARAMS_KEY  # a subclass may have saved more, or a tuner
        checkpoint[key] = recorded(checkpoint.get(key, {}))
        checkpoint[FIXED_KEY] = fixed_keywords(type(self), self.config(), self._given)
        entry = checkpoints.checkpoint_entry(self.model, self.config(), self._data_fingerprint)
        checkpoint.update(entry)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        ours = checkpoints.upgraded(checkpoint)
        checkpoints.require_same_model(self.model, ours)
        if self._trainer is None or self.trainer.state.fn != "fit":
            return
        for key in ("optimizer", "lr_scheduler"):
            if not is_same_spec(before := ours["config"][key], self.config()[key]):
                raise InputError(f"cannot resume: its {key} was {before or 'the default'}")
        self.renew_stored_optimiser(checkpoint, ours["config"]["training"]["learning_rate"])

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: PathLike,
        map_location: Any = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **keywords: Any,
    ) -> Self:
        """The module as it was stored, with its model. No code is run that is not passed here.

        Args:
            checkpoint_path: a checkpoint from any `Trainer`, or from `anympe fit`.
            map_location: the device to put it on; by default the CPU.
            strict: False allows weights to be missing or left over.
            weights_only: has no effect, since a checkpoint is always read as weights only.
            **keywords: changes to the stored keywords. Pass `network` again if there was one.
        """
        stored = checkpoints.read_checkpoint(checkpoint_path, keywords.pop("model", None))
        saved = stored.content.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {})
        if "network" in keywords:
            keywords["network"] = stored.as_trained(keywords["network"])
        fixed = stored.content.get(FIXED_KEY, {})
        own = {name: saved[name] for name in own_names(cls) if name in saved and name not in fixed}
        earlier = {**keywords_from_config(cls, stored.config, stored.content), **own}
        for name, value in keywords.items():
            is_section = isinstance(value, Mapping) and isinstance(earlier.get(name), Mapping)
            earlier[name] = {**earlier[name], **value} if is_section else value
        module = cls(stored.model, **require_stored(earlier, cls.__name__))
        module.run_config, module._data_fingerprint = stored.config, stored.data_fingerprint
        module.on_load_checkpoint(stored.content)
        module.take_weights(stored, strict is not False)
        return module.to(map_location) if isinstance(map_location, str | torch.device) else module

    def take_weights(self, stored: checkpoints.Checkpoint, strict: bool = True) -> None:
        """Load what the checkpoint has for this module's parts, such as the student."""
        state = stored.content["state_dict"]
        for name in [name for name in state if not hasattr(self, name.partition(".")[0])]:
            del state[name]
        stored.fill(self, self.student, strict=strict)

    def _warn_of_idle_settings(self) -> None:
        own, usual = self.config(), {"student": StudentSettings(), "training": TrainingSettings()}
        is_autoregressive = self.student.settings.kind == "autoregressive"
        for cause, present, section, names in (
            ("autoregressive student", is_autoregressive, "student", PERCEPTRON_ONLY),
            (
                "network",
                self.student.is_custom and not is_autoregressive,
                "student",
                ["hidden", "dropout", "batch_norm"],
            ),
            ("optimizer", self._make_optimizer, "training", ["weight_decay"]),
            ("optimizer's lr", self.has_own_rate, "training", ["learning_rate"]),
            (
                "lr_scheduler",
                self._make_scheduler,
                "training",
                ["plateau_factor", "plateau_patience"],
            ),
        ):
            for name in names:
                if present and own[section][name] != getattr(usual[section], name):
                    warnings.warn(
                        f"{section}.{name} has no effect beside your {cause}", stacklevel=4
                    )


def _among(section: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in section.__dataclass_fields__ if name in given}
