"""Our part of a Lightning checkpoint: the model and the config, readable without Lightning.

The config may name classes of the user's. Reading imports none of them: the caller passes them.
"""

import pickle
import zipfile
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from anympe_lightning.config.classes import class_spec, require_stored
from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike, reading, require_version
from anympe_lightning.models.base import Model
from anympe_lightning.models.storage import restore_model, store_model
from anympe_lightning.students.kinds import make_student
from anympe_lightning.students.student import Network, Student

KEY, VERSION = "anympe", 2
_DAMAGE = (
    *(zipfile.BadZipFile, pickle.UnpicklingError),
    *(RuntimeError, EOFError, OSError, LookupError, ValueError),
)


class Checkpoint(NamedTuple):
    path: PathLike
    model: Model
    config: dict[str, Any]
    data_fingerprint: str
    content: dict[str, Any]  # all of it, as Lightning wrote it

    def student(self, network: Network | None = None) -> Student:
        settings = StudentSettings(**self.config["student"])
        student = make_student(self.model, settings, network=self.as_trained(network))
        self.fill(student, student, "student.")
        return student.eval()

    def as_trained(self, network: Network | None) -> Network | None:
        """A bare class gets the arguments that it was trained with."""
        if isinstance(network, type) and (stored := self.config["student"]["network"]):
            return partial(
                network, **require_stored(class_spec(stored).init_args, network.__name__)
            )
        return network

    def fill(
        self, module: nn.Module, student: Student, prefix: str = "", strict: bool = True
    ) -> None:
        """Load the weights under `prefix` into `module`, which is or holds `student`."""
        with located(self.path):
            if (stored := self.config["student"]["network"]) and not student.is_custom:
                name = class_spec(stored).class_path
                raise InputError(
                    f"its student is made of {name}, and a checkpoint runs no code by itself. "
                    f"Pass --student.network {name}, or in Python network={name.split('.')[-1]}"
                )
            try:
                module.load_state_dict(_under(prefix, self.content["state_dict"]), strict)
            except RuntimeError as error:
                raise InputError(
                    f"its weights do not fit: {' '.join(str(error).split())}"
                ) from None


def _under(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}


def checkpoint_entry(model: Model, config: dict[str, Any], data_fingerprint: str) -> dict[str, Any]:
    stored = {"model": store_model(model), "config": config, "data": data_fingerprint}
    return {KEY: {"version": VERSION, **stored}}


def read_checkpoint(path: PathLike, model: Model | None = None) -> Checkpoint:
    """A `model` that is given is used in place of the stored one, and must equal it."""
    with reading(path, binary=True) as file:
        try:
            if zipfile.ZipFile(file).testzip():  # torch writes checksums but does not read them
                raise zipfile.BadZipFile
            file.seek(0)
            content = torch.load(file, map_location="cpu", weights_only=True)
        except _DAMAGE:
            raise InputError("it is truncated, damaged or not a checkpoint") from None
    with located(path):
        ours = upgraded(content)
        if model is None:
            model = restore_model(ours["model"])
        require_same_model(model, ours)
    return Checkpoint(path, model, ours["config"], ours["data"], content)


def require_same_model(model: Model, ours: dict[str, Any]) -> None:
    if model.fingerprint != ours["model"]["fingerprint"]:
        raise InputError("the model given is not the model in the checkpoint")


def upgraded(content: Any) -> dict[str, Any]:
    """Bring a whole checkpoint to today's version, in place, and return our part of it."""
    if not isinstance(content, dict) or KEY not in content:
        raise InputError("it is not a checkpoint of a student")
    ours = content[KEY]
    require_version(ours["version"], VERSION)
    if ours["version"] == 1:
        config = ours["config"]
        config.update(optimizer=None, lr_scheduler=None)
        config["student"].update(
            kind="perceptron", network=None, rounds="mean_field", batch_norm=False
        )
        config.update(beam_width=64, beam_polish=32)
        config["training"].update(teacher_width=32)
        for itself in (config["itself"], config["training"]["teacher"]):
            itself.update(gradient="paper")
        loop = content["loops"]["fit_loop"]  # version 1 stepped its optimiser by hand
        steps = loop["epoch_loop.manual_optimization.optim_step_progress"]
        loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"] = steps
    for key, usual in (("top", None), ("confidence", False)):
        ours["config"].setdefault(key, usual)
    ours["version"] = VERSION
    return ours
