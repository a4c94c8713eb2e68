"""Merges layers of settings: the project's, a file's and `--set`. Each layer holds only the keys that it changes."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lenscast.config.schema import FIELDS, SECTIONS, Config, Section, bad_value, is_settings_group, unknown_setting
from lenscast.core import storage
from lenscast.core.errors import LenscastError

Settings = Mapping[str, Any]
"""Settings nested by section, or with dotted keys: {'core': {'seed': 1}} equals {'core.seed': 1}."""

KEYS = {key: field for key, field in FIELDS.items() if not field.exclude}
"""The settings that a form, a TOML file or `--set` can give, by dotted key."""

_MAX_DEPTH = 32


def stack(*layers: Settings) -> dict[str, Any]:
    """Merge layers so that later ones win, but keep each None, so that the result can still unset a key."""
    stacked: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            if dotted.count(".") > _MAX_DEPTH:
                raise LenscastError(f"The setting '{dotted:.60}…' is nested more than {_MAX_DEPTH} deep.")
            for key in reversed(dotted.split(".")):
                value = {key: value}
            stacked = _deep_merge(stacked, value)
    return stacked


def merge(*layers: Settings) -> dict[str, Any]:
    """Merge layers so that later ones win. None resets a key to its default."""
    return _without_unset(stack(*layers))


def resolve(*layers: Settings) -> Config:
    """Validate the merged layers as a `Config`. The error names any unknown key or invalid value."""
    merged = merge(*layers)
    for name, values in merged.items():
        if name == "feature":
            continue
        if not is_settings_group(values):
            raise unknown_setting(name)
        for key in values:
            if f"{name}.{key}" not in FIELDS and not (name in SECTIONS and SECTIONS[name].accepts(key)):
                raise unknown_setting(f"{name}.{key}")
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        raise bad_value(".".join(map(str, error.errors()[0]["loc"][:2])), error) from None


def layer_of(config: Config) -> dict[str, Any]:
    """Return the explicitly set values of a config as a layer."""
    layer: dict[str, Any] = {"feature": dict(config.feature)}
    for name, section in config:
        if isinstance(section, Section):
            given = {key: value for key, value in section if key in section.model_fields_set}
            layer[name] = {**given, **(section.model_extra or {})}
    return layer


def split_live(layer: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a nested layer into plain values, which can be stored, and Python objects."""
    plain: dict[str, Any] = {}
    live: dict[str, Any] = {}
    for key, value in layer.items():
        if is_settings_group(value):
            plain[key], objects = split_live(value)
            live.update({key: objects} if objects else {})
        elif isinstance(value, os.PathLike):
            plain[key] = os.fspath(value)
        else:
            (plain if _is_plain(value) else live)[key] = value
    return plain, live


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `--set KEY=VALUE` options into a layer. Strings need no quotes, and `KEY=` unsets a key."""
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
        return tomllib.loads(storage.retry_if_locked(path.read_text, "utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise LenscastError(f"{path} is not valid TOML: {error}.") from None
    except UnicodeDecodeError:
        raise LenscastError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise LenscastError(f"{path} is nested too deeply, or has a number of thousands of digits.") from None


def _deep_merge(base: Any, override: Any) -> Any:
    if not is_settings_group(override):
        return override
    base = base if is_settings_group(base) else {}
    return {**base, **{key: _deep_merge(base.get(key), value) for key, value in override.items()}}


def _without_unset(layer: dict[str, Any]) -> dict[str, Any]:
    return {k: _without_unset(v) if is_settings_group(v) else v for k, v in layer.items() if v is not None}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)
