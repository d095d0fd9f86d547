"""Our part of a Lightning checkpoint: the model and the config, readable without Lightning."""

import pickle
import zipfile
from typing import Any, NamedTuple

import torch

from anympe_lightning.config.settings import StudentSettings
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike, reading, require_version
from anympe_lightning.models.base import Model
from anympe_lightning.models.storage import restore_model, store_model
from anympe_lightning.students.student import Student

KEY, VERSION = "anympe", 1
_DAMAGE = (
    *(zipfile.BadZipFile, pickle.UnpicklingError),
    *(RuntimeError, EOFError, OSError, LookupError, ValueError),
)


class Checkpoint(NamedTuple):
    model: Model
    student: Student
    config: dict[str, Any]
    data_fingerprint: str


def checkpoint_entry(model: Model, config: dict[str, Any], data_fingerprint: str) -> dict[str, Any]:
    stored = {"model": store_model(model), "config": config, "data": data_fingerprint}
    return {KEY: {"version": VERSION, **stored}}


def read_checkpoint(path: PathLike) -> Checkpoint:
    with reading(path, binary=True) as file:
        try:
            if zipfile.ZipFile(file).testzip():  # torch writes checksums but does not read them
                raise zipfile.BadZipFile
            file.seek(0)
            content = torch.load(file, map_location="cpu", weights_only=True)
        except _DAMAGE:
            raise InputError("it is truncated, damaged or not a checkpoint") from None
    with located(path):
        if not isinstance(content, dict) or KEY not in content:
            raise InputError("it is not a checkpoint written by `anympe fit`")
        ours = content[KEY]
        require_version(ours["version"], VERSION)
        model = restore_model(ours["model"])
    student = Student(model, StudentSettings(**ours["config"]["student"]))
    student.load_state_dict(
        {
            name.removeprefix("student."): value
            for name, value in content["state_dict"].items()
            if name.startswith("student.")
        }
    )
    return Checkpoint(model, student.eval(), ours["config"], ours["data"])
