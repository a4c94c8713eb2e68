"""The training loader alone, at 224 px with the default chain, beside the yardstick. Target: a ratio of at least 10.

python tests/benchmarks/loader.py [FOLDER_OF_CLASS_FOLDERS]
"""

import sys
import tempfile
from pathlib import Path

from commands import FLOWERS, lenscast, report, yardstick


def main():
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else FLOWERS
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        lenscast("import", folder, "--project", project)
        ours = lenscast("bench", "load", project, "--set", "core.image_size=224")
    theirs = yardstick("load", folder, "--epochs", 2)["images_per_s"]
    report(
        "loader",
        yardstick_images_per_s=theirs,
        images_per_s=ours["images_per_s"],
        ratio=round(ours["images_per_s"] / theirs, 2),
        first_pass_images_per_s=ours["first_pass_images_per_s"],
    )


if __name__ == "__main__":
    main()
