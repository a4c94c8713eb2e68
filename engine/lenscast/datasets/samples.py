"""From a record to a `Sample`."""

from lenscast.datasets.records import Record
from lenscast.images import read_image
from lenscast.project import Project
from lenscast.sample import Sample


class SampleReader:
    """Decodes a project's records. Threads may share one."""

    def __init__(self, project: Project, classes: list[str] | None = None) -> None:
        self.numbers = {name: number for number, name in enumerate(project.classes if classes is None else classes)}
        self.intensity = project.config.datasets.intensity

    def __call__(self, record: Record, min_side: int = 0) -> Sample:
        """With `min_side` the image may come smaller, with no side under that, and its labels scaled to match."""
        label = None if record.label is None else self.numbers.get(record.label)
        if record.values is not None:
            return Sample(label=label, values=record.values)
        return Sample(read_image(record.path, self.intensity, min_side), label, text=record.text)
