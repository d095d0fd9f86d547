"""Choose a model file's reader by its name."""

from collections.abc import Callable

from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.files import PathLike, format_suffix, whole_text
from anympe_lightning.formats.models import bif, cutset, deeprob, documents, uai
from anympe_lightning.models.base import Model


def _read_json(path: PathLike) -> Model:
    with whole_text(path) as text:
        document = documents.parse_json(text)
        if isinstance(document, dict) and document.get("format") == cutset.FORMAT:
            return cutset.cutset_from_document(document)
        return deeprob.circuit_from_document(document)


def _read_made(path: PathLike) -> Model:
    from anympe_lightning.formats.models.made import read_made  # the one reader that needs torch

    return read_made(path)


_READERS: dict[str, Callable[[PathLike], Model]] = {
    ".json": _read_json,
    ".uai": uai.read_uai,
    ".lg": uai.read_uai,
    ".bif": bif.read_bif,
    ".safetensors": _read_made,
}


def load_model(path: PathLike) -> Model:
    """Read a model from a file, which may be compressed with gzip, bzip2 or xz."""
    reader = _READERS.get(format_suffix(path))
    if reader is None:
        raise InputError(f"{path}: expected a model file whose name ends in {listing(_READERS)}")
    return reader(path)
