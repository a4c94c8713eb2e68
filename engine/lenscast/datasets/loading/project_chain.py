"""Builds a project's augmentation chain, and loads its custom ops from `aug/aug.py`."""

import hashlib
import re
import sys
from collections.abc import Sequence
from itertools import islice
from types import ModuleType
from typing import Any

from lenscast.aug.advice import HORIZONTAL_PAIRS, VERTICAL_PAIRS, are_characters, class_words
from lenscast.aug.catalog import REGISTERED, Catalog, is_step_class
from lenscast.aug.chain import Chain, default_chain
from lenscast.aug.plan import describe_error
from lenscast.config import Config
from lenscast.config.script import read_script
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, LabelKind
from lenscast.project import Project, trust

_FLIP, _ANY_ANGLE = " => Flip@0.5", "degrees=90"
_DIRECTION_PAIRS = *HORIZONTAL_PAIRS, *VERTICAL_PAIRS, {"horizontal", "vertical"}
_SPARSE_COVERAGE, _MAX_SAMPLES = 0.1, 500  # a share of the pixels; samples


def project_chain(project: Project, config: Config | None = None, text: str | None = None) -> Chain:
    """Build the chain from `text`, or else from the config, or else from the task's default."""
    config = config or project.config
    text = config.aug.chain if text is None else text
    return Chain(starting_chain(project) if text is None else text, catalog=project_catalog(project, config))


def starting_chain(project: Project) -> str:
    """Return the task's default chain with the flips and rotations that suit the labels."""
    records, mirror = list(islice(project.index.records(), _MAX_SAMPLES)), list(project.details.get("mirror", ()))
    words, flips = class_words(project.classes), _FLIP
    if (
        TASKS[project.task].label == LabelKind.MASK
        and _looks_like_defects(records)
        and not any(pair <= words for pair in VERTICAL_PAIRS)
    ):
        flips += " => VerticalFlip@0.5"
    if any(pair <= words for pair in HORIZONTAL_PAIRS):
        flips = flips.removeprefix(_FLIP)
    has_points = "keypoints" in project.details or any(shape.points for each in records for shape in each.shapes or ())
    unpaired = has_points and mirror == sorted(mirror)  # nothing says which landmarks would swap
    if unpaired or are_characters(project.classes):
        flips = ""
    chain = default_chain(project.task).replace(_FLIP, flips)
    has_direction = are_characters(project.classes) or any(pair <= words for pair in _DIRECTION_PAIRS)
    return chain.replace(_ANY_ANGLE, "degrees=10") if has_direction else chain


def _looks_like_defects(records: Sequence[Record]) -> bool:
    """Return whether labels cover only a small part of the images. Scenes, which have an up, are mostly labelled."""
    covered = sum(sum((record.mask.areas or {}).values()) for record in records if record.mask)
    boxes = (shape.box for record in records for shape in record.shapes or ())
    covered += sum(round((right - left) * (bottom - top)) for left, top, right, bottom in boxes)
    labelled = (record for record in records if record.mask or record.shapes is not None)
    return 0 < covered < _SPARSE_COVERAGE * sum(record.width * record.height for record in labelled)


def project_catalog(project: Project, config: Config) -> Catalog:
    classes = _custom_classes(project)
    steps = {name: kind for name, kind in classes.items() if is_step_class(kind) or isinstance(kind, LenscastError)}
    catalog = Catalog(config, steps)
    catalog.check_options(also=set(classes))
    return catalog


def script_settings(project: Project) -> dict[str, Any]:
    """Run the project's `config.py` and return its settings. The project must be trusted."""
    script = project.folder / "config.py"
    if not script.is_file():
        return {}
    trust.require_script_trust(project, script)
    return read_script(script, project.folder)


def _custom_classes(project: Project) -> dict[str, Any]:
    """Return the classes in `aug/aug.py`. An untrusted file is not run, and each name maps to the trust error."""
    path = project.folder / "aug" / "aug.py"
    if not path.is_file():
        return {}
    source = path.read_bytes()
    try:
        trust.require_trust(project)
    except trust.NotTrusted as error:
        return {name.decode(): error for name in re.findall(rb"\bclass +(\w+)", source)}
    module = ModuleType(f"project_ops_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}")
    if module.__name__ not in sys.modules:
        module.__file__ = str(path)
        if str(project.folder) not in sys.path:
            sys.path.append(str(project.folder))
        _execute(module, source)
    return {
        name: value
        for name, value in vars(sys.modules[module.__name__]).items()
        if isinstance(value, type) and not name.startswith("_") and not value.__module__.startswith("lenscast.")
    }


def _execute(module: ModuleType, source: bytes) -> None:
    before = dict(REGISTERED)
    sys.modules[module.__name__] = module  # where pydantic looks up the names in annotations
    try:
        exec(compile(source, str(module.__file__), "exec"), vars(module))
    except Exception as error:
        del sys.modules[module.__name__]
        raise LenscastError(f"aug/aug.py could not be loaded{describe_error(error)}") from error
    finally:  # one project's ops must not leak into the next
        REGISTERED.clear()
        REGISTERED.update(before)
