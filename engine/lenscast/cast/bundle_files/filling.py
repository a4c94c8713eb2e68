"""Fills a bundle's folder."""

from collections.abc import Sequence
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.cast.bundle_files.decoding import standing_alone
from lenscast.cast.bundle_files.templates import has_template, render
from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.runtime.bundle import CARD, Manifest, checksum, write_manifest
from lenscast.runtime.decoders import decoder_for


class Case(NamedTuple):
    inputs: NDArray[np.float32]  # one prepared row, with its batch axis
    expected: NDArray[np.float32]  # the checkpoint's raw outputs for it
    tolerance: float  # the largest difference allowed


def fill(folder: Path, manifest: Manifest, cases: Sequence[Case] = ()) -> None:
    """Adds the card, the examples and, with `cases`, the check for the device; then writes `bundle.json`.

    All that bears on the proof gets a checksum. The examples get none, since they are there to be edited.
    """
    result = Exported(**manifest.verification | {"path": str(folder)})
    facts: dict[str, Any] = {"bundle": manifest, "result": result, "target": TARGETS[manifest.target], "cases": cases}
    examples: dict[str, bytes] = {}
    evidence: dict[str, bytes] = {}
    if result.status != "failed":
        examples = _examples(manifest, facts)
        evidence = _check(manifest, cases, facts) if cases else {}
    files = sorted({name.split("/")[0] for name in (*manifest.checksums, *examples, *evidence)})
    evidence[CARD] = render(CARD, **facts, files=files, day=date.today(), version=metadata.version("lenscast"))
    for name, content in (examples | evidence).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    manifest.checksums |= {name: checksum(folder / name) for name in evidence}
    write_manifest(folder, manifest)


def _examples(manifest: Manifest, facts: dict[str, Any]) -> dict[str, bytes]:
    """None for a task or a runtime that has no template."""
    parts = f"python/tasks/{manifest.task}.py.jinja", f"python/runtimes/{manifest.target}.py.jinja"
    if not all(map(has_template, parts)):
        return {}
    files = standing_alone("example.py", render("python/example.py.jinja", **facts).decode())
    if has_template(f"cpp/runtimes/{manifest.target}.cpp.jinja"):
        files["example.cpp"] = render("cpp/example.cpp.jinja", **facts, decoder=decoder_for(manifest))
    return files


def _check(manifest: Manifest, cases: Sequence[Case], facts: dict[str, Any]) -> dict[str, bytes]:
    files = {"check.py": render("python/check.py.jinja", **facts)}
    for name in ("runner.cpp", "check.cpp"):  # for a runtime that has no Python of its own
        if has_template(template := f"cpp/{manifest.target}/{name}.jinja"):
            files[name] = render(template, **facts)
    for number, case in enumerate(cases):
        files[f"check/input-{number}.bin"] = case.inputs.astype("<f4").tobytes()
        files[f"check/expected-{number}.bin"] = case.expected.astype("<f4").tobytes()
    return files
