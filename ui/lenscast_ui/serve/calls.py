"""Calls of the server, as text to paste into a terminal or a program."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from lenscast.labels.sample import Value
from lenscast_ui.wording import command_line

Example = Path | dict[str, Value]
"""A picture's file, or a row of a table."""


def curl_call(url: str, example: Example) -> str:
    """The picture goes as the raw body, since curl's -F would read meanings into a path's commas and semicolons."""
    if isinstance(example, Path):
        kind, body = "octet-stream", f"@{example}"
    else:
        kind, body = "json", json.dumps({"row": example})
    direct = ["--noproxy", str(urlsplit(url).hostname)]  # or curl would send even this to an office's proxy
    return command_line(
        ["curl", f"{url}/predict", *direct, "-H", f"Content-Type: application/{kind}", "--data-binary", body]
    )


def python_call(url: str, example: Example) -> str:
    argument = str(example) if isinstance(example, Path) else example
    return f"from lenscast.serve import Client\n\nprint(Client({url!r}).predict({argument!r}))\n"
