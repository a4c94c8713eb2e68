"""Adds to what later releases have to keep. See README.md."""

import argparse
import os
import sys
import tempfile
from importlib import metadata
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from released import files, promises


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["files", "promises"])
    parser.add_argument("--afresh", action="store_true", help="only for a version that is not out yet")
    given = parser.parse_args()
    os.environ["LENSCAST_HOME"] = str(scratch / "home")
    if given.what == "files":
        path = files.HERE / f"{metadata.version('lenscast')}.zip"
        if path.exists() and not given.afresh:
            parser.error(f"{path} exists. Raise the version and install again.")
        files.make(path, scratch)
        print(f"{path}: {path.stat().st_size / 1000:.0f} kB")
    else:
        old = set() if given.afresh else promises.pinned()
        lines = old | promises.today(scratch, pinning=True)
        promises.FILE.write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8")
        print(f"{promises.FILE}: {len(lines - old):,} lines added")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
