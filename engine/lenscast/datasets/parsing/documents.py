"""Reads text, JSON, XML and YAML label files within the size limits, without running or fetching anything."""

import json
import math
import os
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

import defusedxml
import yaml
from defusedxml import ElementTree

from lenscast.core import limits
from lenscast.core.errors import LenscastError
from lenscast.labels.class_names import normalise_class_name

MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
"""The exceptions that arise when a document does not have the structure that its format prescribes."""


class LabelFileError(LenscastError):
    """A label file that cannot be used; `reason` is the cause without the file's name."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path} cannot be read: {reason}.")
        self.path, self.reason = path, reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.path, self.reason)


def read_bytes(path: str, limit: int = limits.LABEL_FILE_BYTES) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - it runs for every image
            if os.fstat(file.fileno()).st_size > limit:
                raise LabelFileError(path, f"it is larger than {limit // 2**20:,} MB")
            return file.readall()
    except OSError as error:
        raise LabelFileError(path, str(error.strerror).lower()) from error


def read_text(path: str, limit: int = limits.LABEL_FILE_BYTES) -> str:
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise LabelFileError(path, "it is not UTF-8 text. Save it as UTF-8")
    return text


def numbered_lines(path: str, limit: int = limits.LABEL_FILE_BYTES) -> list[tuple[int, str]]:
    """Return each non-blank line, stripped, with its line number."""
    lines = read_text(path, limit).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return [(number, text) for number, line in enumerate(lines, 1) if (text := line.strip().strip("\ufeff\x1a"))]


def read_json(path: str) -> Any:
    try:
        return json.loads(read_text(path), strict=False)
    except json.JSONDecodeError as error:
        raise LabelFileError(path, f"it is not valid JSON ({error.msg}, line {error.lineno})") from None
    except (RecursionError, ValueError):
        raise LabelFileError(path, "it is nested too deeply, or has a number of thousands of digits") from None


def read_xml(path: str) -> Element:
    data = read_bytes(path).lstrip()
    # The guarded parser is several times slower. Only '<!' can declare an entity, and UTF-16 could hide that in zeros.
    parse = ElementTree.fromstring if b"<!" in data or b"\0" in data else fromstring
    try:
        root = parse(data)
    except defusedxml.DefusedXmlException:
        raise LabelFileError(path, "it declares XML entities, which Lenscast does not load") from None
    except (ParseError, ValueError, LookupError) as error:
        raise LabelFileError(path, f"it is not valid XML ({error})") from None
    for element in root.iter() if b"xmlns" in data else ():
        element.tag = element.tag.rpartition("}")[2]
    return root


def read_yaml(path: str) -> Any:
    """Load every scalar as a string, so that classes named `no` and `010` keep their names."""
    try:
        return yaml.load(read_text(path, limits.SETTINGS_BYTES), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = f" ({getattr(error, 'problem', '')}, line {mark.line + 1})" if mark else ""
        raise LabelFileError(path, f"it is not valid YAML{cause}") from None
    except RecursionError:
        raise LabelFileError(path, "it is nested too deeply") from None


def parse_coordinate(value: Any) -> float:
    """Parse a coordinate. A comma is always a decimal mark here."""
    result = float(value.replace(",", ".") if isinstance(value, str) else value)
    if not math.isfinite(result):
        raise ValueError(f"{value} is not a coordinate")
    return result


def parse_coordinates(values: Sequence[Any]) -> list[float]:
    """Parse several coordinates, with a fast path for those without a decimal comma."""
    try:
        if math.isfinite(sum(result := list(map(float, values)))):
            return result
    except ValueError:
        pass
    return list(map(parse_coordinate, values))


def parse_rotation(value: Any) -> float:
    """Parse a `rotation` attribute as degrees. Anything that is not a number gives 0."""
    try:
        return 0 if isinstance(value, bool) else parse_coordinate(value)
    except MALFORMED:
        return 0


def parse_class_name(value: Any) -> str:
    if isinstance(value, (dict, list)) or value is None or not (name := normalise_class_name(str(value))):
        raise ValueError("a class has no name")
    return name.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
