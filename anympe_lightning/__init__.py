"""The most probable completion of any row. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anympe_lightning.answers import Answers
    from anympe_lightning.api import Predictor
    from anympe_lightning.errors import InputError
    from anympe_lightning.formats.model_files import load_model

__all__ = ["Answers", "InputError", "Predictor", "load_model"]

# Imported on first use, so that `anympe --help` loads none of them.
_HOMES = {
    "Answers": "answers",
    "InputError": "errors",
    "Predictor": "api",
    "load_model": "formats.model_files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
