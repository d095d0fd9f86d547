"""The keywords of a module's class, to and from settings in the layout of a config."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from anympe_lightning.config.classes import path_of
from anympe_lightning.config.fields import storable
from anympe_lightning.config.settings import (
    ItselfSettings,
    PerQuerySettings,
    StudentSettings,
    TrainingSettings,
)
from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.solvers.settings import SOLVER_OPTIONS, SolverSettings

_CLASSES = ("network", "algorithm")  # the caller decides whether these may be imported


def keywords_from_config(kind: type, config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that concern `kind`. Of those that it only hands on, just the changed ones."""
    usual = _flat(
        {
            **asdict(SolverSettings()),
            "student": asdict(StudentSettings()),
            "training": asdict(TrainingSettings()),
            "itself": asdict(ItselfSettings()),
            "itself_per_query": asdict(PerQuerySettings()),
            "method": None,
        }
    )
    own, known = inspect.signature(kind).parameters, _names(kind)
    always = {*own, *(["seed"] if _hands_on(kind) else [])}  # its default is not a constant
    return {
        name: value
        for name, value in _flat(config).items()
        if name in always or (name in known and value != usual[name])
    }


def keywords_taken(kind: type, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those that `kind` names itself, or hands on to a base class that does."""
    names = _names(kind) if _hands_on(kind) else inspect.signature(kind).parameters
    return {name: value for name, value in keywords.items() if name in names}


def _flat(config: Mapping[str, Any]) -> dict[str, Any]:
    top = {name: config[name] for name in (*SOLVER_OPTIONS, "method", "itself", "itself_per_query")}
    flat = {**top, **config["student"], **config["training"]}
    return {name: value for name, value in flat.items() if name not in _CLASSES}


def _hands_on(kind: type) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(kind).parameters.values())


def _names(kind: type) -> set[str]:
    makers = [vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base)]
    return {*SOLVER_OPTIONS, *(n for make in makers for n in inspect.signature(make).parameters)}


def algorithm_spec(kind: type, saved: Mapping[str, Any]) -> dict[str, Any] | None:
    """A user's subclass with the keywords that it adds; None for a class of ours."""
    ours = next(base for base in kind.__mro__ if base.__module__.startswith(f"{__package__}."))
    added = {name: value for name, value in storable(saved).items() if name not in _names(ours)}
    return None if ours is kind else {"class_path": path_of(kind), "init_args": added}


def require_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"expected a model from load_model, learn or ModuleModel.from_class, found {model!r:.80}"
        )
    return model
