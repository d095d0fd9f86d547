"""The Lightning module and the data module that a config describes."""

import warnings
from dataclasses import asdict
from functools import partial
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from anympe_lightning.config.classes import class_spec, construct, find_class, require_stored
from anympe_lightning.config.merging import Merged
from anympe_lightning.core.errors import located
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.models.base import Model
from anympe_lightning.runs.config import RunConfig
from anympe_lightning.students.checkpoint import Checkpoint
from anympe_lightning.training.data import QueryDataModule, data_keywords
from anympe_lightning.training.guide import Guide
from anympe_lightning.training.keywords import keywords_from_config
from anympe_lightning.training.ssmp import Ssmp
from anympe_lightning.training.student_module import StudentModule

ALGORITHMS = {"guide": Guide, "ssmp": Ssmp}
# For each key: the base of its class, and where a bare name is looked for.
_CLASSES: dict[str, tuple[type, tuple[str, ...]]] = {
    "training.algorithm": (StudentModule, ("anympe_lightning",)),
    "student.network": (nn.Module, ("torch.nn",)),
    "optimizer": (Optimizer, ("torch.optim",)),
    "lr_scheduler": (LRScheduler, ("lightning.pytorch.cli", "torch.optim.lr_scheduler")),
}
_TRUSTED = ("torch.optim.", "lightning.pytorch.cli.")


def build_data(model: Model, config: RunConfig) -> QueryDataModule:
    return QueryDataModule(model, **data_keywords(asdict(config)))


def build_module(
    model: Model, merged: Merged[RunConfig], checkpoint: Checkpoint | None, fitting: bool
) -> StudentModule:
    """Of the user's classes, answering needs only the student's network."""
    config, maker = merged.config, partial(_maker, merged, checkpoint)
    algorithm = config.training.algorithm
    make: Any = algorithm in list(ALGORITHMS) and partial(ALGORITHMS[algorithm])
    if not (make := make or maker("training.algorithm", algorithm, fitting)):
        warnings.warn(
            f"answering without {class_spec(algorithm).class_path}, which trained this student; "
            "if it changes how to answer, name it with --training.algorithm",
            stacklevel=2,
        )
        make = partial(StudentModule)
    classes = {"network": student_network(merged, checkpoint)}
    for key in ("optimizer", "lr_scheduler") if fitting else ():
        classes[key] = maker(key, getattr(config, key), True)
    keywords = {
        **keywords_from_config(make.func, asdict(config), checkpoint and checkpoint.content),
        **make.keywords,
        **{name: kind for name, kind in classes.items() if kind},
    }
    module = construct(make.func, model, **keywords)
    module.run_config = asdict(config)
    if checkpoint:
        module.take_weights(checkpoint)
    return module


def student_network(merged: Merged[RunConfig], checkpoint: Checkpoint | None = None) -> Any:
    """If only the checkpoint names one, loading its weights says so, unless the algorithm brings it."""
    return _maker(merged, checkpoint, "student.network", merged.config.student.network, False)


def restored_module(merged: Merged[RunConfig], checkpoint: Checkpoint | None) -> StudentModule:
    assert checkpoint is not None
    named = merged.config.model_file
    if named not in (None, checkpoint.config.get("model_file")) and (
        load_model(named).fingerprint != checkpoint.model.fingerprint
    ):
        raise merged.error("model_file", f"{named} is not the model in the checkpoint")
    return build_module(checkpoint.model, merged, checkpoint, fitting=False)


def _maker(
    merged: Merged[RunConfig], checkpoint: Checkpoint | None, key: str, value: Any, needed: bool
) -> "partial[Any] | None":
    """A class that only the checkpoint names is not imported, unless it is from `torch.optim`."""
    if not value:
        return None
    with located(merged.place(key)):
        path, arguments = class_spec(value)
        is_own = "." in path and not path.startswith(_TRUSTED)
        if not (is_own and checkpoint and merged.named_by(key) == checkpoint.path):
            return partial(find_class(path, *_CLASSES[key]), **require_stored(arguments, path))
    if needed:
        raise merged.error(key, f"a checkpoint runs no code by itself; pass --{key} {path}")
    return None
