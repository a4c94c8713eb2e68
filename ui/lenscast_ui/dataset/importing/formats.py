"""Titles of data set formats and mask encodings, and the importer's messages as the window shows them."""

import re

from lenscast.datasets.formats import FORMATS
from lenscast_ui.rail import task_title

MASK_TITLES = {
    "indices": "Class numbers",
    "binary": "Black and white",
    "colours": "A colour for each class",
    "instances": "A value or colour for each object",
}
_FLAGS = r"--(?:format|task|masks) [\w-]+(?: --task [\w-]+)?"


def format_title(format: str) -> str:
    return FORMATS[format].title if format in FORMATS else format


def without_flags(message: str) -> str:
    """Replace the command-line options in an importer's message with the names of the window's controls."""
    for pattern, words in (
        (
            r"set to ([\w-]+)\. Change it with 'lenscast change-task.*",
            lambda found: f"set to {task_title(found[1]).lower()}. To change that, press Change under Task.",
        ),
        (r",? with --(?:task|target)(?=[.:])", lambda _: ""),
        (r"To read them as \w+( or \w+)+, import again with --masks", lambda _: "To change that, choose under Masks"),
        (r"(?<=[Rr]ead as )(?:binary|indices|colours|instances)(?=[:,])", lambda found: f"“{MASK_TITLES[found[0]]}”"),
        (
            r"(?<=was read as )([\w-]+) for ([\w-]+)\.",
            lambda found: f"“{format_title(found[1])}”, for {task_title(found[2]).lower()}.",
        ),
        (rf"give ({_FLAGS})", lambda found: f"import the data with {_choices(found[1])} under “Task and format”"),
        (rf"(?<=with ){_FLAGS}(?:, or {_FLAGS})*", lambda found: f"{_choices(found[0])}; press Format under Sources"),
    ):
        message = re.sub(pattern, words, message)
    return message


def _choices(flags: str) -> str:
    def titled(found: re.Match[str]) -> str:
        option, value = found.groups()
        title = {"format": format_title(value), "task": task_title(value)}.get(option, MASK_TITLES.get(value))
        return f"the {option} “{title}”"

    return re.sub(r"--(\w+) ([\w-]+)", titled, re.sub(r"(?<!, or) --", " and --", flags))
