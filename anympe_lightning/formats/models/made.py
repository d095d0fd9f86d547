"""A MADE as a .safetensors file: its weights, with its variables in the metadata."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from anympe_lightning.core import limits
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike, reading, require_version, writing
from anympe_lightning.formats.models import documents
from anympe_lightning.models.autoregressive.made import Made

KEY, VERSION = "anympe", 1


def write_made(path: PathLike, made: Made) -> None:
    header = {"format": "made", "version": VERSION, "variables": made.variables.stored()}
    with writing(path, binary=True) as file:
        file.write(save(made.module.state_dict(), {KEY: json.dumps(header)}))


def read_weights(path: PathLike) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata of any .safetensors file."""
    with reading(path, binary=True):
        limits.require_at_most(Path(path).stat().st_size, limits.MODEL_FILE_BYTES, "bytes")
        try:
            with safe_open(path, "pt") as file:
                names = file.keys()
                return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
        except SafetensorError as error:
            raise InputError(f"expected a whole, uncompressed safetensors file: {error}") from None


def read_made(path: PathLike) -> Made:
    weights, metadata = read_weights(path)
    with located(path):
        if KEY not in metadata:
            raise InputError("it was not written by `anympe learn made`")
        header = documents.parse_json(metadata[KEY])
        require_version(documents.field(header, "version", int), VERSION)
        return Made.from_weights(documents.stored_variables(header), weights)
