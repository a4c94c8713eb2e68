"""PT2: the program that torch.export captured, for a batch of any size."""

import shutil
from pathlib import Path

from lenscast.cast.job import Job


def convert(job: Job, path: Path) -> None:
    shutil.copyfile(job.source, path)
