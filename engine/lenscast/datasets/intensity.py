"""The range of values that a project's deep pictures use."""

import json

from lenscast.project import Project

_DEPTHS = (1, 8, 10, 12, 14, 16)  # bits; 1 stands for floats from 0 to 1


def set_intensity(project: Project) -> None:
    """One range for the whole project, from the depth of its camera; a range that the user set stays."""
    db = project.index.db
    peak = db.execute("SELECT max(peak) FROM samples").fetchone()[0]
    measured = db.execute("SELECT value FROM facts WHERE name = 'intensity'").fetchone()
    current = project.config.datasets.intensity
    if peak and (current is None or (measured and json.loads(measured[0]) == list(current))):
        intensity = [0, next((2**bits - 1 for bits in _DEPTHS if peak < 2**bits), peak)]
        with project.transaction():
            db.execute("INSERT OR REPLACE INTO facts VALUES ('intensity', ?)", (json.dumps(intensity),))
            project.configure({"datasets.intensity": intensity})
