"""Settings come in layers (project, file, `--set`); each holds only what it changes."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lenscast.config.schema import Config, OpenSection, Section
from lenscast.errors import LenscastError, suggestion

Settings = Mapping[str, Any]
"""Nested by section, or with dotted keys: {'core': {'seed': 1}} equals {'core.seed': 1}."""

SECTIONS: dict[str, type[Section]] = {
    name: field.annotation
    for name, field in Config.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
}
KEYS = {f"{name}.{key}": field for name, section in SECTIONS.items() for key, field in section.model_fields.items()}


def merge(*layers: Settings) -> dict[str, Any]:
    """One nested layer in which later layers win; None takes a key back to its default."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            key, _, rest = dotted.partition(".")
            value = {rest: value} if rest else value
            if isinstance(value, Mapping):
                below = merged.get(key)
                merged[key] = merge(below if isinstance(below, Mapping) else {}, value)
            elif value is None:
                merged.pop(key, None)
            else:
                merged[key] = value
    return merged


def resolve(*layers: Settings) -> Config:
    """The config that the layers give. A mistyped key or a bad value is refused by name."""
    merged = merge(*layers)
    for name, values in merged.items():
        if name == "feature":
            continue
        if not isinstance(values, Mapping):
            raise _unknown(name)
        for key in values:
            open_to_it = name in SECTIONS and issubclass(SECTIONS[name], OpenSection) and key[:1].isupper()
            if f"{name}.{key}" not in KEYS and not open_to_it:
                raise _unknown(f"{name}.{key}")
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"][:2]))
        meaning = f" {KEYS[key].description}" if key in KEYS else ""
        reason = fault["msg"].removeprefix("Value error, ")
        raise LenscastError(f"{key} cannot be {fault['input']!r}: {reason[0].lower()}{reason[1:]}.{meaning}") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The layer that `--set KEY=VALUE` options make. Text needs no inner quotes."""
    layer: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise LenscastError(f"'{assignment}' should read KEY=VALUE, as in core.seed=1.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        wants_text = key in KEYS and KEYS[key].annotation in (str, str | None)
        layer[key] = text if wants_text and not isinstance(value, str) else value
    return layer


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise LenscastError(f"{path} is not valid TOML: {error}.") from None
    except UnicodeDecodeError:
        raise LenscastError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _unknown(key: str) -> LenscastError:
    same_name = [known for known in KEYS if known.partition(".")[2] == key.rpartition(".")[2]]
    hint = f" Did you mean '{same_name[0]}'?" if same_name else suggestion(key, KEYS)
    return LenscastError(f"There is no setting named '{key}'.{hint}")
