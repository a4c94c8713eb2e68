"""SPLIT/CLASS/NAME, with the order of the classes in `classes.txt`."""

from lenscast.core.filenames import safe_name
from lenscast.datasets.writers.job import Job


def write(job: Job) -> None:
    for item in job.items():
        label = item.record.label
        job.save(f"{item.split}/{safe_name(label)}/{item.name}" if label else f"{item.split}/{item.name}", item.data)
    job.save_classes()
