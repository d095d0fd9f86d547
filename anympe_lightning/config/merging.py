"""Merge YAML files and dotted flags into a typed config, blaming the right one for each fault."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from anympe_lightning.config.classes import updated_spec
from anympe_lightning.config.fields import SettingError, checked, no_such_setting
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import reading, require_version

VERSION = 1
Schema = TypeVar("Schema")


class Layer(NamedTuple):
    source: str
    values: dict[str, Any]


def find_shipped(name: str) -> Path:
    """The file itself if it exists; else the shipped `configs/...` or `callbacks/...` preset."""
    path = Path(name)
    if not path.exists() and path.parts[:1] in (("configs",), ("callbacks",)):
        package = Path(__file__).parents[1]
        installed = package.joinpath(f"shipped_{path.parts[0]}", *path.parts[1:])
        return next((p for p in (installed, package.parent / path) if p.exists()), path)
    return path


def file_layer(name: str) -> Layer:
    with reading(find_shipped(name)) as file:
        text = file.read()
    with located(name):
        values = _parse(text)
        if not isinstance(values, dict) or (text.strip() and ":" not in text):
            raise InputError("expected a mapping of settings, such as `seed: 0`")
        require_version(values.pop("version", VERSION), VERSION)
    return Layer(name, values)


def flag_layers(words: Sequence[str]) -> list[Layer]:
    """`--a.b value` or `--a.b=value`, the value in YAML."""
    layers, remaining = [], list(words)
    while remaining:
        flag, equals, text = remaining.pop(0).partition("=")
        if not flag.startswith("--"):
            raise InputError(f"expected a flag such as --trainer.devices, found {flag!r}")
        if not equals and (not remaining or remaining[0].startswith("--")):
            raise InputError(f"{flag}: expected a value")
        with located(flag):
            value = _parse("value: " + (text if equals else remaining.pop(0)))["value"]
        layers.append(flag_layer(flag[2:], value))
    return layers


def flag_layer(key: str, value: Any) -> Layer:
    for name in reversed(key.split(".")):
        value = {name: value}
    return Layer(f"--{key}", value)


def _parse(text: str) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.create(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line}: {error.problem}") from None
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError, OSError) as error:
        raise InputError(
            f"expected a mapping of settings: {str(error).partition(chr(10))[0]}"
        ) from None


def _keys(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


class Merged(Generic[Schema]):
    """Later layers win. A later list replaces an earlier one, unless its key ends in `+`.

    The schema may list, as `CLASS_KEYS`, the dotted keys that hold classes with their arguments.
    """

    def __init__(self, schema: type[Schema], layers: Sequence[Layer]) -> None:
        self._sources: dict[str, str] = {}
        self._namers: dict[str, str] = {}
        merged = OmegaConf.structured(schema)
        known = list(_keys(cast(dict[str, Any], OmegaConf.to_container(merged))))
        for source, values in layers:
            values = _with_appends(values, OmegaConf.to_container(merged))
            self._sources.update(dict.fromkeys(_keys(values), source))
            self._replace_classes(merged, Layer(source, values), getattr(schema, "CLASS_KEYS", ()))
            try:
                merged = cast(DictConfig, OmegaConf.merge(merged, values))
            except ConfigKeyError as error:
                raise InputError(
                    f"{source}: {no_such_setting(str(error.full_key), known)}"
                ) from None
            except (OmegaConfBaseException, TypeError) as error:
                key = getattr(error, "full_key", "") or ", ".join(map(str, values))
                raise InputError(f"{source}: {key}: {str(error).splitlines()[0]}") from None
        try:
            self.config = cast(Schema, OmegaConf.to_object(merged))
        except MissingMandatoryValue as error:
            raise InputError(f"expected --{error.full_key}, or that setting in a config") from None
        except OmegaConfBaseException as error:
            raise self.error(str(error.full_key), str(error).splitlines()[0]) from None
        try:
            checked(self.config)
        except SettingError as error:
            raise self.error(error.key, error.problem) from None

    def place(self, key: str) -> str:
        source = self._sources.get(key, "")
        return source if source.startswith("--") else f"{source}: {key}".removeprefix(": ")

    def error(self, key: str, message: str) -> InputError:
        return InputError(f"{self.place(key)}: {message}")

    def named_by(self, key: str) -> str | None:
        """The layer that last gave the name of the class under this key."""
        return self._namers.get(key)

    def _replace_classes(self, merged: DictConfig, layer: Layer, keys: Sequence[str]) -> None:
        """Merging would mix the arguments of two classes, so the layer gets each class whole."""
        for key in keys:
            *sections, name = key.split(".")
            holder, earlier = layer.values, cast(Any, OmegaConf.to_container(merged))
            for section in sections:
                holder = holder.get(section, {}) if isinstance(holder, dict) else {}
                earlier = earlier[section]
            if isinstance(holder, dict) and name in holder:
                if not isinstance(holder[name], dict) or "class_path" in holder[name]:
                    self._namers[key] = layer.source
                with located(self.place(key)):
                    holder[name] = updated_spec(earlier.get(name), holder[name])
                OmegaConf.update(merged, key, None, force_add=True)


def _with_appends(values: dict[str, Any], earlier: Any) -> dict[str, Any]:
    def as_list(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value] if value else []

    result = {}
    for key, value in values.items():
        name = str(key).removesuffix("+")
        before = earlier.get(name) if isinstance(earlier, dict) else None
        if name != str(key):
            value = as_list(before) + as_list(value)
        result[name] = _with_appends(value, before) if isinstance(value, dict) else value
    return result
