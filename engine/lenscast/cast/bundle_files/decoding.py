"""Boxes, lines and texts take too much decoding for a short example, so it gets a copy of Lenscast's own modules."""

import re
from importlib.resources import files

_IMPORT = re.compile(r"^from lenscast((?:\.\w+)+) import (\w+)", re.MULTILINE)
_ABOUT = '"""From Lenscast, under the MIT licence: how raw outputs become answers. It needs NumPy and OpenCV."""\n'
_STAND_INS = {"base": "import numpy as np\n\nOutputs = np.ndarray\n"}  # the rest of that module needs the engine


def standing_alone(name: str, source: str) -> dict[str, bytes]:
    """A program by its file name, and a package `decoding` of all that it imports from Lenscast."""
    found: dict[str, str] = {}

    def copied(match: re.Match[str]) -> str:
        *parents, module = match[1].split(".")[1:]
        start = f"from decoding.{module}"
        if files("lenscast").joinpath(*parents, module).is_dir():
            parents, module, start = [*parents, module], match[2], "from decoding"
        if (file := f"decoding/{module}.py") not in found:
            found.update({"decoding/__init__.py": _ABOUT, file: ""})
            text = _STAND_INS.get(module) or files("lenscast").joinpath(*parents, f"{module}.py").read_text("utf-8")
            found[file] = _IMPORT.sub(copied, text)
        return f"{start} import {match[2]}"

    found[name] = _IMPORT.sub(copied, source)
    return {file: text.encode() for file, text in found.items()}
