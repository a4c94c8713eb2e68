"""Recognises a multi-label project of release 0.1.0: a classifier with the binary loss, and classes such as 'a+b'."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lenscast.project.index.label_sets import split_classes


def sets_binary_loss(settings: Mapping[str, Any]) -> bool:
    return isinstance(loss := settings.get("loss"), Mapping) and loss.get("name") == "binary"


def last_trained_on_joined(folder: Path, classes: Sequence[str]) -> bool:
    """Whether the newest run learnt the parts of the joined classes, as `--set` or `config.py` can have asked it to."""
    if split_classes(classes) == list(classes):
        return False
    runs = []
    for path in folder.glob("runs/[!.]*/run.json"):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # damaged, or not started
            stored = json.loads(path.read_bytes())
            runs.append((str(stored["created"]), bool(stored["signature"]["details"].get("multi_label"))))
    return max(runs, default=("", False))[1]
