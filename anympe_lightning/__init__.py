"""The most probable completion of any row. Only the names in `__all__` are public."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from anympe_lightning._moved import MovedModules

if TYPE_CHECKING:
    from anympe_lightning.api.predictor import Predictor
    from anympe_lightning.core.answers import Answers
    from anympe_lightning.core.errors import InputError
    from anympe_lightning.formats.model_files import load_model

__all__ = ["Answers", "InputError", "Predictor", "load_model"]

# Imported on first use, so that `anympe --help` loads none of them.
_HOMES = {
    "Answers": "core.answers",
    "InputError": "core.errors",
    "Predictor": "api",
    "load_model": "formats.model_files",
}


sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
