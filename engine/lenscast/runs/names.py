"""Names for runs and exports. None is given twice in a project, since bundles and pipelines refer to them."""

import itertools
import re
from contextlib import suppress
from pathlib import Path

from lenscast.project import Project
from lenscast.runs.folders import run_places

_REFERENCE = re.compile(r"""(?:runs|exports)[/\\]+([^/\\"'\n]+)""")


def claim_run(project: Project, parent: Path, kind: str) -> Path:
    """A new folder, with a higher number than any run has had."""
    with project.transaction():  # nobody else counts meanwhile
        numbers = (name.partition("-")[0] for name in {*note_names(project), *(p.name for p in parent.glob("*"))})
        number = 1 + max((int(text) for text in numbers if text.isdecimal()), default=0)
        while True:
            with suppress(FileExistsError):  # another project may keep its runs here too
                (folder := parent / f"{number:03}-{kind}").mkdir(parents=True)
                if parent in run_places(project):  # a student's control run is not listed, and takes no number
                    project.index.facts.reserve_names([folder.name])
                return folder
            number += 1


def claim_export(project: Project, folder: Path) -> Path:
    """In the project's `exports`, the first of NAME, NAME-2, ... that no export has had. Elsewhere, `folder`."""
    if folder.parent != (project.folder / "exports").resolve():
        return folder
    with project.transaction():
        taken = note_names(project)
        names = itertools.chain([folder.name], (f"{folder.name}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in taken)
        project.index.facts.reserve_names([name])
    return folder.with_name(name)


def note_names(project: Project) -> set[str]:
    """Every name so far. An earlier release noted none, so folders and what pipelines refer to are noted now."""
    places = project.folder / "exports", *run_places(project)
    found = {path.name for place in places for path in place.glob("[!.]*") if path.is_dir()}
    for pipeline in filter(Path.is_file, project.folder.glob("pipelines/*.toml")):
        found.update(_REFERENCE.findall(pipeline.read_text("utf-8", errors="replace")))
    with project.transaction():
        project.index.facts.reserve_names(name.encode(errors="replace").decode() for name in found)
        return project.index.facts.reserved_names()


def give_back(project: Project, name: str) -> None:
    """For a run that was refused before it began, to which nothing can refer."""
    with project.transaction():
        project.index.facts.release_name(name)
