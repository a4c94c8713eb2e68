"""The commands that time a part of Lenscast on a project."""

from pathlib import Path
from typing import Annotated

import typer

from lenscast_studio.terminal import JsonFlag, SetOption, emit, progress_bar


def load(
    project: Annotated[Path, typer.Argument(help="A project's folder.")],
    assignments: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Time the training loader alone, warm, up to normalised float batches."""
    from lenscast.config import parse_assignments
    from lenscast.project import Project

    opened, settings = Project(project), parse_assignments(assignments or ())

    from lenscast.training.data.load_timing import time_loader

    with progress_bar() as progress:
        timing = time_loader(opened, settings, progress)
    emit(
        timing,
        as_json,
        f"{timing.images_per_s:,.0f} images/s at {timing.image_size} px, in batches of {timing.batch_size}, with "
        f"{timing.workers} threads, for {timing.device} ({timing.first_pass_images_per_s:,.0f} while decoding).\n"
        f"Chain: {timing.chain or 'none'}",
    )
