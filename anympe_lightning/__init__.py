"""The most probable completion of any row. Only the names in `__all__` are public."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from anympe_lightning._moved import MovedModules

if TYPE_CHECKING:
    from anympe_lightning.api import Predictor
    from anympe_lightning.api.imputer import Imputer
    from anympe_lightning.api.learning import learn, refine
    from anympe_lightning.core.answers import Answers
    from anympe_lightning.core.errors import InputError
    from anympe_lightning.formats.model_files import load_model, save_model
    from anympe_lightning.models.base import Model
    from anympe_lightning.models.torch_module import ModuleModel
    from anympe_lightning.training.data import QueryDataModule
    from anympe_lightning.training.guide import Guide
    from anympe_lightning.training.ssmp import Ssmp

__version__ = "0.2.0"
__all__ = [
    "Answers",
    "Guide",
    "Imputer",
    "InputError",
    "Model",
    "ModuleModel",
    "Predictor",
    "QueryDataModule",
    "Ssmp",
    "learn",
    "load_model",
    "refine",
    "save_model",
]

# Imported on first use, so that `anympe --help` loads none of them, and `Predictor` no Lightning.
_HOMES = {
    "Answers": "core.answers",
    "Guide": "training.guide",
    "Imputer": "api.imputer",
    "InputError": "core.errors",
    "Model": "models.base",
    "ModuleModel": "models.torch_module",
    "Predictor": "api",
    "QueryDataModule": "training.data",
    "Ssmp": "training.ssmp",
    "learn": "api.learning",
    "load_model": "formats.model_files",
    "refine": "api.learning",
    "save_model": "formats.model_files",
}

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
