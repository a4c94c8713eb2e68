"""The exports that a project already has."""

from contextlib import suppress

from pydantic import ValidationError

from lenscast.cast.result import Exported
from lenscast.core.errors import LenscastError
from lenscast.project import Project
from lenscast.runtime.bundle import FILE, Bundle


def exports_of(project: Project) -> list[Exported]:
    """The results stored in the bundles under `exports/`, oldest first."""
    results = []
    for path in sorted(project.folder.glob(f"exports/[!.]*/{FILE}"), key=lambda path: path.stat().st_mtime):
        with suppress(LenscastError, ValidationError):
            bundle = Bundle(path.parent)
            results.append(Exported(**bundle.manifest.verification, path=str(bundle.folder)))
    return results
