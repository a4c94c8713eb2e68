"""Writes the reference page of settings: `python -m lenscast.config.reference > docs/settings.md`."""

import json
from typing import Any, Literal, get_args, get_origin

from lenscast.config.schema import SECTIONS

_INTRODUCTION = """# Settings

This page is generated from the schema by `python -m lenscast.config.reference`.
[Training](training.md#settings) says where settings can be given and which place wins. `aug` and `datasets` also take
settings under a class's name, as in `aug.Rotate.degrees`, and `feature` is free for your own code.
"""


def page() -> str:
    lines = [_INTRODUCTION]
    for name, section in SECTIONS.items():
        lines += [f"## {name}\n", "| Key | Default | Meaning |", "| --- | --- | --- |"]
        for key, field in section.model_fields.items():
            default = "unset" if field.default is None else f"`{json.dumps(field.default)}`"
            choices = ", ".join(f"`{choice}`" for choice in choices_of(field.annotation))
            meaning = f"{choices}. {field.description}" if choices else field.description
            lines.append(f"| `{name}.{key}` | {'Python only' if field.exclude else default} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def choices_of(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices_of(part)]


if __name__ == "__main__":
    print(page(), end="")
