"""The keywords of a module's class, to and from settings in the layout of a config."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from anympe_lightning.config.classes import path_of, recorded
from anympe_lightning.config.settings import (
    ItselfSettings,
    PerQuerySettings,
    StudentSettings,
    TrainingSettings,
)
from anympe_lightning.core.errors import InputError
from anympe_lightning.models.base import Model
from anympe_lightning.solvers.settings import SOLVER_OPTIONS, SolverSettings

FIXED_KEY = "anympe_fixed_keywords"
_CLASSES = ("network", "algorithm")  # the caller decides whether these may be imported


def keywords_from_config(
    kind: type, config: Mapping[str, Any], checkpoint: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The settings that concern `kind`. Of those that it only hands on, just the changed ones.

    What the checkpoint's subclass set by itself, it is left to set again.
    """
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
    own, known = _parameters(kind), _names(kind)
    always = {*own, *(["seed"] if _hands_on(kind) else [])}  # its default is not a constant
    if checkpoint and kind is not _our_base(kind):
        usual.update(checkpoint.get(FIXED_KEY, {}))
        always -= {"seed"} & checkpoint.get(FIXED_KEY, {}).keys()
    return {
        name: value
        for name, value in _flat(config).items()
        if name in always or (name in known and value != usual[name])
    }


def fixed_keywords(kind: type, config: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
    """The settings that `kind` chose itself, in a call with the keywords `given`."""
    chosen = {*given, *_parameters(kind), *(["seed"] if _hands_on(kind) else [])}
    return {k: v for k, v in keywords_from_config(kind, config).items() if k not in chosen}


def keywords_taken(kind: type, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those that `kind` names itself, or hands on to a base class that does."""
    names = _names(kind) if _hands_on(kind) else _parameters(kind)
    return {name: value for name, value in keywords.items() if name in names}


def own_names(kind: type) -> set[str]:
    """The keywords that `kind` names itself, or that a subclass of the user's between does."""
    ours = _our_base(kind)
    added = _names(kind) - _names(ours) if _hands_on(kind) else set()
    return {*added, *_parameters(kind)}


def _flat(config: Mapping[str, Any]) -> dict[str, Any]:
    top = {name: config[name] for name in (*SOLVER_OPTIONS, "method", "itself", "itself_per_query")}
    flat = {**top, **config["student"], **config["training"]}
    return {name: value for name, value in flat.items() if name not in _CLASSES}


def _parameters(kind: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind.__init__).parameters


def _hands_on(kind: type) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in _parameters(kind).values())


def _our_base(kind: type) -> type:
    return next(base for base in kind.__mro__ if base.__module__.startswith(f"{__package__}."))


def _names(kind: type) -> set[str]:
    makers = [vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base)]
    return {*SOLVER_OPTIONS, *(n for make in makers for n in inspect.signature(make).parameters)}


def algorithm_spec(kind: type, saved: Mapping[str, Any]) -> dict[str, Any] | None:
    """A user's subclass with the keywords that it adds; None for a class of ours."""
    ours = _our_base(kind)
    added = {name: value for name, value in recorded(saved).items() if name not in _names(ours)}
    return None if ours is kind else {"class_path": path_of(kind), "init_args": added}


def require_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"expected a model from load_model, learn or ModuleModel.from_class, found {model!r:.80}"
        )
    return model
