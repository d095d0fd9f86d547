"""The one way that a name in a config becomes a class, and a class with arguments an object.

A class is written as its path, or as a mapping of `class_path` and `init_args`.
"""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from anympe_lightning.config.fields import storable
from anympe_lightning.core.errors import InputError, listing

NOT_STORED = "<not stored>"
_ARGUMENT_KEYS = ("init_args", "dict_kwargs")  # LightningCLI has both


class ClassSpec(NamedTuple):
    class_path: str
    init_args: dict[str, Any]


def class_spec(value: Any) -> ClassSpec:
    if isinstance(value, str):
        return ClassSpec(value, {})
    if not isinstance(value, dict) or not isinstance(value.get("class_path"), str):
        raise InputError(f"expected a class, or class_path and init_args, found {value!r}")
    arguments: dict[str, Any] = {}
    for key in _ARGUMENT_KEYS:
        if not isinstance(given := value.get(key) or {}, dict):
            raise InputError(f"expected a mapping under {key}, found {given!r}")
        arguments.update(given)
    beside = {
        key: item for key, item in value.items() if key not in ("class_path", *_ARGUMENT_KEYS)
    }
    return ClassSpec(value["class_path"], {**arguments, **beside})


def updated_spec(earlier: Any, later: Any) -> Any:
    """Arguments alone change the earlier class, or the last of a list. Another class starts afresh.

    >>> updated_spec("EarlyStopping", {"patience": 2})
    {'class_path': 'EarlyStopping', 'init_args': {'patience': 2}}
    """
    if not isinstance(later, dict):
        again = (
            isinstance(later, str) and isinstance(earlier, dict) and is_same_class(later, earlier)
        )
        return updated_spec(earlier, {"class_path": later}) if again else later
    if "class_path" not in later and isinstance(earlier, list) and earlier:
        return [*earlier[:-1], updated_spec(earlier[-1], later)]
    before = class_spec(earlier) if earlier and isinstance(earlier, str | dict) else None
    if before is None and "class_path" not in later:
        raise InputError(f"expected its class before its arguments {listing(later)}")
    path, arguments = class_spec({"class_path": before and before.class_path, **later})
    kept = before.init_args if before and is_same_class(path, earlier) else {}
    return {"class_path": path, "init_args": {**kept, **arguments}}


def path_of(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def find_class(path: str, base: Any, homes: Sequence[str] = (), may_import: bool = True) -> Any:
    """The subclass of `base` at a dotted path, or with a bare name in one of the modules `homes`.

    Modules are found in the current folder too, unless an installed one has their name.
    Without `may_import`, a module that is not yet imported gives None.
    """
    module, _, name = path.rpartition(".")
    if not may_import and module not in sys.modules:
        return None
    if module and "" not in sys.path:
        sys.path.append("")
    try:
        found = [
            getattr(import_module(home), name, None) for home in ([module] if module else homes)
        ]
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"cannot make {path}: {error}") from None
    kinds = [kind for kind in found if kind is not None]
    if not kinds:
        hint = "" if module else f"; write a class of your own as module.{name}"
        raise InputError(f"cannot make {path}: there is no such class{hint}")
    if not (isinstance(kinds[0], type) and issubclass(kinds[0], base)):
        bases = " or ".join(kind.__name__ for kind in (base if isinstance(base, tuple) else [base]))
        raise InputError(f"cannot make {path}: expected a subclass of {bases}")
    return kinds[0]


def construct(kind: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Whatever a class raises at its arguments is for the user who wrote them to mend."""
    try:
        return kind(*arguments, **keywords)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        name = getattr(getattr(kind, "func", kind), "__name__", kind)
        raise InputError(f"cannot make {name}: {error}") from error


def spec_of(maker: Any) -> dict[str, Any] | None:
    """How a config would name this class, function, `partial` or object."""
    if maker is None:
        return None
    named = maker.func if isinstance(maker, partial) else maker
    arguments = recorded(maker.keywords) if isinstance(maker, partial) else {}
    if isinstance(maker, partial) and maker.args:
        arguments["positional arguments"] = NOT_STORED
    path = path_of(named if hasattr(named, "__qualname__") else type(named))
    return {"class_path": path, "init_args": arguments}


def recorded(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With a mark in place of each value that a checkpoint cannot hold, such as a function."""
    return {**dict.fromkeys(arguments, NOT_STORED), **storable(arguments)}


def require_stored(arguments: dict[str, Any], owner: str) -> dict[str, Any]:
    if lost := [
        name for name, value in arguments.items() if isinstance(value, str) and value == NOT_STORED
    ]:
        raise InputError(f"a checkpoint cannot hold {listing(lost)} of {owner}; pass that again")
    return arguments


def is_same_class(first: Any, second: Any) -> bool:
    """A class may be named bare, or by several paths within its package."""
    paths = [class_spec(spec).class_path.split(".") for spec in (first, second)]
    packages = {path[0] for path in paths if len(path) > 1} - {"__main__"}
    return paths[0][-1].lower() == paths[1][-1].lower() and len(packages) < 2


def is_same_spec(first: Any, second: Any) -> bool:
    if not (first and second):
        return not (first or second)
    return is_same_class(first, second) and class_spec(first)[1] == class_spec(second)[1]
