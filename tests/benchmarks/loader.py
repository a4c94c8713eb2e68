"""The training loader alone, at 224 px with the default chain, beside the yardstick. Target: a ratio of at least 10.

python tests/benchmarks/loader.py [FOLDER_OF_CLASS_FOLDERS]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SHARED = Path(__file__).resolve().parents[3] / "shared"
LENSCAST = [sys.executable, "-c", "from lenscast_studio.cli import main; main()"]


def output(*command):
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, text=True).stdout


def main():
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else SHARED / "data" / "flowers"
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        output(*LENSCAST, "import", folder, "--project", project)
        ours = json.loads(output(*LENSCAST, "bench", "load", project, "--set", "core.image_size=224", "--json"))
    lines = output(sys.executable, SHARED / "baselines" / "plain_pytorch.py", "load", folder, "--epochs", 2)
    yardstick = json.loads(lines.splitlines()[-1])["images_per_s"]
    figures = {
        "yardstick_images_per_s": yardstick,
        "images_per_s": ours["images_per_s"],
        "ratio": round(ours["images_per_s"] / yardstick, 2),
        "first_pass_images_per_s": ours["first_pass_images_per_s"],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
