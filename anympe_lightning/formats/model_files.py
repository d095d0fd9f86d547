"""Choose a model file's reader or writer by its name."""

import os
from collections.abc import Callable, Collection
from typing import Any

from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.files import PathLike, format_suffix, require_writable, whole_text
from anympe_lightning.formats.models import (
    bif,
    cutset,
    deeprob,
    documents,
    hidden_trees,
    hugin,
    uai,
)
from anympe_lightning.formats.models.xml_networks import read_xml
from anympe_lightning.models.base import Model


def _read_json(path: PathLike) -> Model:
    with whole_text(path) as text:
        document = documents.parse_json(text)
        named = document.get("format") if isinstance(document, dict) else None
        if named == cutset.FORMAT:
            return cutset.cutset_from_document(document)
        if named == hidden_trees.FORMAT:
            return hidden_trees.hidden_trees_from_document(document)
        return deeprob.circuit_from_document(document)


def _read_made(path: PathLike) -> Model:
    from anympe_lightning.formats.models.made import read_made  # the one reader that needs torch

    return read_made(path)


def _write_made(path: PathLike, made: Any) -> None:
    from anympe_lightning.formats.models.made import write_made

    write_made(path, made)


_READERS: dict[str, Callable[[PathLike], Model]] = {
    ".json": _read_json,
    ".uai": uai.read_uai,
    ".lg": uai.read_uai,
    ".bif": bif.read_bif,
    ".net": hugin.read_hugin,
    **dict.fromkeys((".xml", ".xmlbif", ".bifxml", ".xdsl"), read_xml),
    ".safetensors": _read_made,
}
_WRITERS: dict[str, dict[str, Callable[[PathLike, Any], None]]] = {  # by `Model.kind`
    "circuit": {".json": deeprob.write_circuit},
    "cutset network": {".json": cutset.write_cutset},
    "mixture of hidden trees": {".json": hidden_trees.write_hidden_trees},
    "network": {".uai": uai.write_uai, ".lg": uai.write_uai, ".bif": bif.write_bif},
    "MADE": {".safetensors": _write_made},
}


def load_model(path: PathLike) -> Model:
    """Read a model from a file.

    Args:
        path: its suffix names the format: `.json` (a circuit, DeeProb-kit's or from `learn`),
            `.uai`, `.LG`, `.bif`, `.net`, `.xml` or `.xdsl` (a network), or `.safetensors` (a MADE).
            All but the last may be compressed, as `.gz`, `.bz2` or `.xz`.

    Example:
        >>> from anympe_lightning.assets import DIGITS_MODEL
        >>> model = load_model(DIGITS_MODEL)
        >>> model.kind, len(model.variables)
        ('circuit', 64)
    """
    reader = _READERS.get(format_suffix(path))
    if reader is None:
        raise InputError(
            f"{path}: expected a model file whose name ends in {listing(_READERS, 12)}"
        )
    return reader(path)


def save_model(model: Model, path: PathLike) -> None:
    """Write a model, at full precision, to a file that `load_model` reads.

    `.uai` and `.LG` hold no names or labels, and warn if the network has some. `.uai` refuses
    entries outside the range of float64, and `.bif` any network that is not Bayesian.

    Args:
        model: a circuit, a cutset network, a network or a MADE.
        path: ends in `.json` for a circuit or a cutset network, `.uai`, `.LG` or `.bif` for a
            network, and `.safetensors` for a MADE. Add `.gz`, `.bz2` or `.xz` to compress any but
            the last. An existing file is replaced only once the new one is whole.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from anympe_lightning import learn
        >>> model = learn("clt", [[0, 0], [0, 1], [1, 1]])
        >>> with TemporaryDirectory() as folder:
        ...     save_model(model, f"{folder}/tree.json.gz")
        ...     load_model(f"{folder}/tree.json.gz").fingerprint == model.fingerprint
        True
    """
    if not isinstance(model, Model):
        raise InputError(f"expected a model and then a path, found a {type(model).__name__} first")
    writers = _WRITERS.get(model.kind)
    if writers is None:
        raise InputError(
            f"{path}: a {model.kind} has no file format; those that do are {listing(_WRITERS)}"
        )
    require_model_name(path, writers)
    writers[format_suffix(path)](path, model)


def require_model_name(path: PathLike, suffixes: Collection[str]) -> None:
    """Readers go by the name, so a wrong one would make a file that does not open."""
    suffix = format_suffix(path)
    if suffix not in suffixes:
        raise InputError(f"{path}: expected a name that ends in {' or '.join(suffixes)}")
    if suffix == ".safetensors" and not os.fspath(path).lower().endswith(suffix):
        raise InputError(
            f"{path}: expected a name that ends in {suffix}, which is never compressed"
        )
    require_writable(path)
