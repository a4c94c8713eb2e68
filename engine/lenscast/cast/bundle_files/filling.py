"""Adds the card, the examples and the check for the device to a bundle's folder."""

from collections.abc import Mapping, Sequence
from datetime import date
from importlib import metadata
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.cast.bundle_files.templates import has_template, render
from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.labels.task_spec import TASKS
from lenscast.runtime import decoders
from lenscast.runtime.bundle import CARD, Manifest, checksum, write_manifest
from lenscast.runtime.decoders.outputs import OUTPUT, Outputs
from lenscast.runtime.metrics.baseline import no_skill
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.inspection import counts_for
from lenscast.runtime.metrics.multi_label import label_limits
from lenscast.runtime.signature import decoder_for
from lenscast.runtime.tables.inputs import TableInput

_TABLE_MODULES = "cells.py", "dates.py", "row_features.py"  # of core.tables; they import only each other


class Case(NamedTuple):
    """One input of the check for the device."""

    inputs: NDArray[np.float32]  # one prepared row, with its batch axis
    expected: Outputs  # the checkpoint's raw outputs for it
    tolerance: Mapping[str, float]  # the largest difference allowed in each output


def fill(folder: Path, manifest: Manifest, cases: Sequence[Case] = (), evaluation: Evaluation | None = None) -> None:
    """Adds the card, the examples and, with `cases`, the check for the device; then writes `bundle.json`.

    Every file that bears on the verification gets a checksum. The examples get none, since they are there to be edited.
    `evaluation` is the export's own, and gives the card its counts.
    """
    result = Exported(**manifest.verification | {"path": str(folder)})
    context: dict[str, Any] = {"bundle": manifest, "result": result, "target": TARGETS[manifest.target], "cases": cases}
    context["shapes"] = {name: values.shape for case in cases[:1] for name, values in case.expected.items()}
    context["label_limits"] = [f"{name} {limit:g}" for name, limit in label_limits(manifest).items()]
    if evaluation and evaluation.metrics:
        context |= {
            "rates": evaluation.rates,
            "counts": counts_for(manifest, evaluation),
            "no_skill": no_skill(evaluation),
        }
    examples: dict[str, bytes] = {}
    checked: dict[str, bytes] = {}
    if result.status != "failed":
        examples = _examples(manifest, context)
        context["times_files"] = bool(examples) and not isinstance(manifest.input, TableInput)
        checked = _device_check(manifest, cases, context) if cases else {}
    files = sorted({name.split("/")[0] for name in (*manifest.checksums, *examples, *checked)})
    checked[CARD] = render(CARD, **context, files=files, day=date.today(), version=metadata.version("lenscast"))
    for name, content in (examples | checked).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    manifest.checksums |= {name: checksum(folder / name) for name in checked}
    write_manifest(folder, manifest)


def _examples(manifest: Manifest, context: dict[str, Any]) -> dict[str, bytes]:
    """There are none for a runtime without a template, or for a task whose decoder lies outside `decoders`."""
    decoder = decoder_for(manifest)
    package, _, module = type(decoder).__module__.rpartition(".")
    if package != decoders.__name__ or not has_template(f"python/runtimes/{manifest.target}.py.jinja"):
        return {}
    context = context | {"answer": TASKS[manifest.task].answer, "decoder": decoder}
    decoder_import = f"from decoding.{module} import {type(decoder).__name__}"
    files = {"example.py": render("python/example.py.jinja", **context, decoder_import=decoder_import)}
    sources = (file for file in package_files(decoders).iterdir() if file.name.endswith(".py"))
    files |= {f"decoding/{file.name}": file.read_bytes() for file in sources}
    if isinstance(manifest.input, TableInput):
        tables = package_files("lenscast.core.tables")
        files |= {f"table_encoding/{name}": (tables / name).read_bytes() for name in _TABLE_MODULES}
        files["table_encoding/__init__.py"] = b""
    if all(
        map(has_template, (f"cpp/runtimes/{manifest.target}.cpp.jinja", f"cpp/answers/{context['answer']}.cpp.jinja"))
    ):
        files["example.cpp"] = render("cpp/example.cpp.jinja", **context)
    return files


def _device_check(manifest: Manifest, cases: Sequence[Case], context: dict[str, Any]) -> dict[str, bytes]:
    tolerances = [{name: float(allowed) for name, allowed in case.tolerance.items()} for case in cases]
    context = context | {"tolerances": tolerances, "expected_file": _expected_file}
    files = {"check.py": render("python/check.py.jinja", **context)}
    for name in ("runner.cpp", "check.cpp"):  # for a runtime that has no Python package
        if has_template(template := f"cpp/{manifest.target}/{name}.jinja"):
            files[name] = render(template, **context)
    for number, case in enumerate(cases):
        files[f"check/input-{number}.bin"] = case.inputs.astype("<f4").tobytes()
        for name, values in case.expected.items():
            files[_expected_file(number, name)] = values.astype("<f4").tobytes()
    return files


def _expected_file(number: int, output: str) -> str:
    return f"check/expected-{number}.bin" if output == OUTPUT else f"check/expected-{number}-{output}.bin"
