"""Names for runs and exports. None is given twice in a project, since bundles and pipelines refer to them."""

import itertools
import re
from contextlib import suppress
from pathlib import Path

from lenscast.project import Project
from lenscast.runs.folders import run_places

_REFERENCE = re.compile(r"""(?:runs|exports)[/\\]+([^/\\"'\n]+)""")


def claim_run(project: Project, parent: Path, kind: str) -> Path:
    """Create a run's folder, with a higher number than any earlier run's."""
    with project.transaction():  # keeps other processes from taking the same number
        numbers = (name.partition("-")[0] for name in {*record_names(project), *(p.name for p in parent.glob("*"))})
        number = 1 + max((int(text) for text in numbers if text.isdecimal()), default=0)
        while True:
            with suppress(FileExistsError):  # another project may keep its runs here too
                (folder := parent / f"{number:03}-{kind}").mkdir(parents=True)
                if parent in run_places(project):  # a baseline run for distillation is not listed, and takes no number
                    project.index.facts.reserve_names([folder.name])
                return folder
            number += 1


def claim_export(project: Project, folder: Path) -> Path:
    """Reserve the first of NAME, NAME-2, ... that no export has had. A folder outside `exports` is returned as is."""
    if folder.parent != (project.folder / "exports").resolve():
        return folder
    with project.transaction():
        taken = record_names(project)
        names = itertools.chain([folder.name], (f"{folder.name}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in taken)
        project.index.facts.reserve_names([name])
    return folder.with_name(name)


def record_names(project: Project) -> set[str]:
    """Return every name used so far. Release 0.1.0 recorded none, so folders and pipelines are scanned too."""
    places = project.folder / "exports", *run_places(project)
    found = {path.name for place in places for path in place.glob("[!.]*") if path.is_dir()}
    for pipeline in filter(Path.is_file, project.folder.glob("pipelines/*.toml")):
        found.update(_REFERENCE.findall(pipeline.read_text("utf-8", errors="replace")))
    with project.transaction():
        project.index.facts.reserve_names(name.encode(errors="replace").decode() for name in found)
        return project.index.facts.reserved_names()


def release_name(project: Project, name: str) -> None:
    """Free the name of a run that never started, and so cannot be referred to."""
    with project.transaction():
        project.index.facts.release_name(name)
