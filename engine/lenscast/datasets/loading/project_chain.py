"""The chain that a project trains with, and the project's own ops."""

import hashlib
import re
import sys
from collections.abc import Sequence
from itertools import islice
from types import ModuleType
from typing import Any

from lenscast.aug.catalog import REGISTERED, Catalog, is_step_class
from lenscast.aug.chain import Chain, default_chain
from lenscast.aug.class_hints import SIDED, UPRIGHT, are_characters, words_in
from lenscast.aug.plan import whereabouts
from lenscast.config import Config
from lenscast.config.script import read_script
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, LabelKind
from lenscast.project import Project, trust

_FLIP = " => Flip@0.5"
_SPARSE, _LOOKED_AT = 0.1, 500  # a share of the pixels; samples


def project_chain(project: Project, config: Config | None = None, text: str | None = None) -> Chain:
    """`text`, or else the config's chain, or else the task's default. It may name the ops in `aug/aug.py`."""
    config = config or project.config
    text = config.aug.chain if text is None else text
    return Chain(starting_chain(project) if text is None else text, catalog=project_catalog(project, config))


def starting_chain(project: Project) -> str:
    """The task's default, with the flips that suit the labels. Training then checks it against the pictures."""
    records, mirror = list(islice(project.index.records(), _LOOKED_AT)), list(project.details.get("mirror", ()))
    words, flips = words_in(project.classes), _FLIP
    if (
        TASKS[project.task].label == LabelKind.MASK
        and _looks_like_defects(records)
        and not any(pair <= words for pair in UPRIGHT)
    ):
        flips += " => VerticalFlip@0.5"
    if any(pair <= words for pair in SIDED):
        flips = flips.removeprefix(_FLIP)
    has_points = "keypoints" in project.details or any(shape.points for each in records for shape in each.shapes or ())
    unpaired = has_points and mirror == sorted(mirror)  # nothing says which landmarks would swap
    if unpaired or are_characters(project.classes):
        flips = ""
    return default_chain(project.task).replace(_FLIP, flips)


def _looks_like_defects(records: Sequence[Record]) -> bool:
    """Whether the labels cover little of the pictures. A scene, which has an up, is mostly labelled."""
    covered = sum(sum((record.mask.areas or {}).values()) for record in records if record.mask)
    boxes = (shape.box for record in records for shape in record.shapes or ())
    covered += sum(round((right - left) * (bottom - top)) for left, top, right, bottom in boxes)
    labelled = (record for record in records if record.mask or record.shapes is not None)
    return 0 < covered < _SPARSE * sum(record.width * record.height for record in labelled)


def project_catalog(project: Project, config: Config) -> Catalog:
    classes = _own_classes(project)
    steps = {name: kind for name, kind in classes.items() if is_step_class(kind) or isinstance(kind, LenscastError)}
    catalog = Catalog(config, steps)
    catalog.check_options(also=set(classes))
    return catalog


def script_settings(project: Project) -> dict[str, Any]:
    """What the project's `config.py` sets. It runs only if it is trusted."""
    script = project.folder / "config.py"
    if not script.is_file():
        return {}
    trust.require_leave_to_run(project, script)
    return read_script(script, project.folder)


def _own_classes(project: Project) -> dict[str, Any]:
    """Each class in `aug/aug.py`. Untrusted, the file is only read, and each name stands for the refusal."""
    path = project.folder / "aug" / "aug.py"
    if not path.is_file():
        return {}
    source = path.read_bytes()
    try:
        trust.require_trust(project)
    except trust.NotTrusted as refusal:
        return {name.decode(): refusal for name in re.findall(rb"\bclass +(\w+)", source)}
    module = ModuleType(f"project_ops_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}")
    if module.__name__ not in sys.modules:
        module.__file__ = str(path)
        if str(project.folder) not in sys.path:
            sys.path.append(str(project.folder))
        _run(module, source)
    return {
        name: value
        for name, value in vars(sys.modules[module.__name__]).items()
        if isinstance(value, type) and not name.startswith("_") and not value.__module__.startswith("lenscast.")
    }


def _run(module: ModuleType, source: bytes) -> None:
    before = dict(REGISTERED)
    sys.modules[module.__name__] = module  # where pydantic looks up the names in annotations
    try:
        exec(compile(source, str(module.__file__), "exec"), vars(module))
    except Exception as error:
        del sys.modules[module.__name__]
        raise LenscastError(f"aug/aug.py could not be loaded{whereabouts(error)}") from error
    finally:  # what one project registers is not for the next
        REGISTERED.clear()
        REGISTERED.update(before)
