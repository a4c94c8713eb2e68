"""Settings come in layers (project, file, `--set`); each holds only what it changes."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lenscast.config.attributes import has_names
from lenscast.config.schema import FIELDS, SECTIONS, Config, Section, bad_value, unknown_setting
from lenscast.core import storage
from lenscast.core.errors import LenscastError

Settings = Mapping[str, Any]
"""Nested by section, or with dotted keys: {'core': {'seed': 1}} equals {'core.seed': 1}."""

KEYS = {key: field for key, field in FIELDS.items() if not field.exclude}
"""The settings that a form, a TOML file or `--set` can give, by dotted key."""

_DEEPEST = 32


def stack(*layers: Settings) -> dict[str, Any]:
    """One nested layer in which later layers win. It keeps each None, so it can still unset a key below it."""
    stacked: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            if dotted.count(".") > _DEEPEST:
                raise LenscastError(f"The setting '{dotted:.60}…' is nested more than {_DEEPEST} deep.")
            for key in reversed(dotted.split(".")):
                value = {key: value}
            stacked = _over(stacked, value)
    return stacked


def merge(*layers: Settings) -> dict[str, Any]:
    """One nested layer in which later layers win; None takes a key back to its default."""
    return _without_unset(stack(*layers))


def resolve(*layers: Settings) -> Config:
    """The config that the layers give. A mistyped key or a bad value is refused by name."""
    merged = merge(*layers)
    for name, values in merged.items():
        if name == "feature":
            continue
        if not has_names(values):
            raise unknown_setting(name)
        for key in values:
            if f"{name}.{key}" not in FIELDS and not (name in SECTIONS and SECTIONS[name].accepts(key)):
                raise unknown_setting(f"{name}.{key}")
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        raise bad_value(".".join(map(str, error.errors()[0]["loc"][:2])), error) from None


def layer_of(config: Config) -> dict[str, Any]:
    """What has been set in a config, as a layer."""
    layer: dict[str, Any] = {"feature": dict(config.feature)}
    for name, section in config:
        if isinstance(section, Section):
            given = {key: value for key, value in section if key in section.model_fields_set}
            layer[name] = {**given, **(section.model_extra or {})}
    return layer


def split_live(layer: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """A nested layer's plain part, which can be stored, and its Python objects."""
    plain: dict[str, Any] = {}
    live: dict[str, Any] = {}
    for key, value in layer.items():
        if has_names(value):
            plain[key], objects = split_live(value)
            live.update({key: objects} if objects else {})
        elif isinstance(value, os.PathLike):
            plain[key] = os.fspath(value)
        else:
            (plain if _is_plain(value) else live)[key] = value
    return plain, live


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The layer that `--set KEY=VALUE` options make. Text needs no inner quotes; `KEY=` unsets a key."""
    layer: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise LenscastError(f"'{assignment}' should read KEY=VALUE, as in core.seed=1.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            value = text
        wants_text = key in KEYS and KEYS[key].annotation in (str, str | None)
        layer[key] = text if wants_text and not isinstance(value, str) else value
        if not text and key in KEYS and key != "aug.chain":  # an empty chain is one without steps
            layer[key] = None
    return layer


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(storage.patiently(path.read_text, "utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise LenscastError(f"{path} is not valid TOML: {error}.") from None
    except UnicodeDecodeError:
        raise LenscastError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise LenscastError(f"{path} is nested too deeply, or has a number of thousands of digits.") from None


def _over(below: Any, above: Any) -> Any:
    if not has_names(above):
        return above
    below = below if has_names(below) else {}
    return {**below, **{key: _over(below.get(key), value) for key, value in above.items()}}


def _without_unset(layer: dict[str, Any]) -> dict[str, Any]:
    return {k: _without_unset(v) if has_names(v) else v for k, v in layer.items() if v is not None}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)
