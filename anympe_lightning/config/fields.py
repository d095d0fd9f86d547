"""Settings are dataclass fields that know their range or choices, wherever their values come from."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, fields, is_dataclass, replace
from difflib import get_close_matches
from functools import partial
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, TypeVar

from anympe_lightning.core.errors import InputError

Section = TypeVar("Section", bound=Any)
Function = TypeVar("Function", bound=Callable[..., Any])

UNBOUNDED = sys.float_info.max  # as a limit, it refuses only infinity


class SettingError(InputError):
    """A fault in the setting with this dotted key."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


def bounded(default: Any, least: float, most: float = float("inf"), about: str = "") -> Any:
    """A field whose numbers are held to a range."""
    metadata = {"range": (least, most), "about": about}
    if isinstance(default, list):
        return field(default_factory=lambda: list(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def one_of(default: Any, choices: Iterable[str], about: str = "") -> Any:
    """A field that is held to these lower-case choices, typed in any case."""
    return field(default=default, metadata={"choices": tuple(choices), "about": about})


def checked(section: Section, prefix: str = "") -> Section:
    """The section itself, once every field of it and of its subsections is sound."""
    for entry in fields(section):
        key, value = prefix + entry.name, getattr(section, entry.name)
        if is_dataclass(value):
            checked(value, key + ".")
        for name, item in value.items() if isinstance(value, dict) else ():
            if is_dataclass(item):
                checked(item, f"{key}.{name}.")
        if "range" in entry.metadata and not (value is None and _may_be_none(entry.type)):
            if entry.type == list[int] and not isinstance(value, list):
                raise SettingError(key, f"expected a list of whole numbers, found {value!r}")
            number = partial(_number, key, entry.type, entry.metadata["range"])
            setattr(
                section,
                entry.name,
                [*map(number, value)] if isinstance(value, list) else number(value),
            )
        if value is not None and (choices := entry.metadata.get("choices")):
            if str(value).lower() not in choices:
                raise SettingError(key, f"expected one of {', '.join(choices)}, found {value!r}")
            setattr(section, entry.name, str(value).lower())
    return section


def _may_be_none(kind: Any) -> bool:
    return kind is Any or type(None) in getattr(kind, "__args__", ())


def _number(key: str, kind: Any, limits: tuple[float, float], value: Any) -> Any:
    least, most = limits
    if isinstance(value, bool) or not (isinstance(value, Real) and least <= float(value) <= most):
        span = f"from {least} " + ("up" if most >= UNBOUNDED else f"to {most}")
        raise SettingError(key, f"expected a number {span}, found {value!r}")
    if kind not in (int, int | None, list[int]) or value == float("inf"):
        return value
    if value % 1:
        raise SettingError(key, f"expected a number with no fraction, found {value!r}")
    return int(float(value))


def no_such_setting(key: str, known: Iterable[str]) -> str:
    close = get_close_matches(key, list(known), 1)
    return f"there is no setting {key}" + (f"; did you mean {close[0]}?" if close else "")


def changed(section: Section, changes: Mapping[str, Any] | None, prefix: str = "") -> Section:
    """A checked copy of the section, with these fields changed."""
    if not isinstance(changes, Mapping | None):
        raise SettingError(prefix.rstrip("."), f"expected a dict of settings, found {changes!r}")
    names = [entry.name for entry in fields(section)]
    for name in changes or ():
        if name not in names:
            raise InputError(no_such_setting(prefix + name, (prefix + known for known in names)))
    return checked(replace(section, **{k: plain(v) for k, v in (changes or {}).items()}), prefix)


def plain(value: Any) -> Any:
    """With Python's own numbers, texts, lists and dicts in place of their lookalikes."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, PathLike | str):
        return str(fspath(value))
    if isinstance(value, Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, Integral) else float(value)
    return value


def storable(values: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that a checkpoint can hold and still load with `weights_only`."""

    def is_plain(value: Any) -> bool:
        if isinstance(value, dict | list):
            return all(
                map(is_plain, [*value, *value.values()] if isinstance(value, dict) else value)
            )
        return isinstance(value, str | int | float | None)

    return {name: value for name, value in plain(values).items() if is_plain(value)}


def keywords_of(section: Any) -> Callable[[Function], Function]:
    """Show a section's fields in place of a function's `**keywords`, for `help` and completion."""

    def decorate(function: Any) -> Any:
        signature, only = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        *own, _ = signature.parameters.values()
        added = [
            inspect.Parameter(entry.name, only, default=entry.default, annotation=entry.type)
            for entry in fields(section)
            if entry.name not in signature.parameters
        ]
        in_order = [p for p in own if p.kind != only] + added + [p for p in own if p.kind == only]
        function.__signature__ = signature.replace(parameters=in_order)
        return function

    return decorate
