"""A pipeline's TOML file as plain data. The graph may be invalid until `graph.validate` has accepted it."""

import os
from os import PathLike
from pathlib import Path
from typing import Any, Self

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError
from tomlkit.items import AoT

from lenscast.config.layers import read_toml
from lenscast.core import storage
from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.filenames import user_path

FORMAT_VERSION = 1
FILE = "pipeline.toml"

_TOP_KEYS = "format_version", "name", "ops"
_FILE_SETTINGS = "code", "names"


class OpSettings(BaseModel):
    """The base of an op's settings, and of the tables nested in them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class PipelineStep(BaseModel):
    name: str
    op: str
    after: list[str] = []  # its inputs; with none, it takes the request's image
    model: Path | None = None  # a bundle's folder or an ONNX file
    settings: dict[str, Any] = {}

    def files(self) -> dict[str, Path]:
        """Return the paths of the model and of each setting that names a file."""
        named = {key: Path(value) for key in _FILE_SETTINGS if isinstance(value := self.settings.get(key), str)}
        return {"model": self.model, **named} if self.model else named

    def with_files(self, files: dict[str, Path]) -> Self:
        settings = self.settings | {key: str(path) for key, path in files.items() if key != "model"}
        return self.model_copy(update={"model": files.get("model"), "settings": settings})


class Definition(BaseModel):
    name: str = "pipeline"
    steps: list[PipelineStep] = []

    @staticmethod
    def exists(path: Path) -> bool:
        return (path / FILE).is_file() if path.is_dir() else path.suffix.lower() == ".toml"

    @classmethod
    def load(cls, source: str | PathLike[str]) -> "Definition":
        """Read a TOML file, or the folder of an exported pipeline."""
        path = user_path(source)
        path = path / FILE if path.is_dir() else path
        if not path.is_file():
            raise LenscastError(f"There is no pipeline file at {path}.")
        stored = read_toml(path)
        if type(version := stored.get("format_version", FORMAT_VERSION)) is not int or version < 1:
            raise LenscastError(f"In {path}, format_version should be the number {FORMAT_VERSION}, without quotes.")
        storage.check_version(version, FORMAT_VERSION, path)
        for key in stored:
            if key not in _TOP_KEYS:
                hint = suggestion(key, _TOP_KEYS) or " A pipeline has a name, and an [[ops]] table for each op."
                raise LenscastError(f"{path} has the unknown key '{key}'.{hint}")
        tables = stored.get("ops", [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise LenscastError(f"In {path}, each op should be a table under [[ops]], with double brackets.")
        steps: list[PipelineStep] = []
        for number, table in enumerate(tables, 1):
            try:
                step = _step_of(table, steps)
            except ValidationError as error:
                raise LenscastError(f"In {path}, op {number}: {describe_error(error)}") from None
            steps.append(step.with_files({key: _absolute(file, path) for key, file in step.files().items()}))
        return cls(name=str(stored.get("name", path.stem)), steps=steps)

    def save(self, path: Path) -> None:
        """Write the TOML file, keeping the comments of an existing one."""
        try:
            document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, ValueError):
            document = tomlkit.document()
        storage.check_version(document.unwrap().get("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
        old = document.get("ops")
        known = {table.get("name", table.get("op")): table for table in old} if isinstance(old, AoT) else {}
        tables = tomlkit.aot()
        for step in self.steps:
            files = {key: _relative(file, path) for key, file in step.files().items()}
            settings = {key: value for key, value in step.settings.items() if value is not None}
            values = {"name": step.name, "op": step.op, "after": step.after, **files, **settings, **files}
            tables.append(_updated(known.pop(step.name, tomlkit.table()), values))
        _updated(document, {"format_version": FORMAT_VERSION, "name": self.name, "ops": tables})
        storage.write_text(path, tomlkit.dumps(document))

    def code_files(self) -> list[Path]:
        return list(dict.fromkeys(files["code"] for step in self.steps if "code" in (files := step.files())))


def describe_error(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        return f"'{key}' is missing."
    message = first["msg"].removeprefix("Value error, ").removesuffix(".")
    return f"'{key}': {message}." if key else f"{message}."


def _step_of(table: dict[str, Any], before: list[PipelineStep]) -> PipelineStep:
    """By default a step is named after its op, and follows the step above it."""
    settings = dict(table)
    own = {key: settings.pop(key) for key in ("op", "name", "after", "model") if key in settings}
    own.setdefault("name", unused_name(str(own.get("op")), before))
    after = own.pop("after", [step.name for step in before[-1:]])
    return PipelineStep.model_validate(
        {**own, "after": [after] if isinstance(after, str) else after, "settings": settings}
    )


def unused_name(name: str, steps: list[PipelineStep]) -> str:
    candidates = [name, *(f"{name}-{number}" for number in range(2, len(steps) + 2))]
    return next(each for each in candidates if all(step.name != each for step in steps))


def _updated(table: Any, values: dict[str, Any]) -> Any:
    for key in set(table) - set(values):
        del table[key]
    for key, value in values.items():
        if table.get(key) != value:
            table[key] = value
    return table


def _absolute(file: Path, origin: Path) -> Path:
    return (origin.parent / os.path.expanduser(str(file).replace("\\", "/"))).resolve()  # noqa: PTH111


def _relative(file: Path, origin: Path) -> str:
    try:
        return Path(os.path.relpath(file, origin.resolve().parent)).as_posix()
    except ValueError:  # on another Windows drive
        return file.as_posix()
