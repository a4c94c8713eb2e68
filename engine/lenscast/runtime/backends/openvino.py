"""OpenVINO, on the CPU."""

import os
import threading
from pathlib import Path
from typing import Any

from lenscast.runtime.backends.availability import require
from lenscast.runtime.backends.base import Array, output_names, run_in_batches
from lenscast.runtime.decoders.outputs import Outputs


def load_openvino() -> Any:
    require("openvino", "openvino")
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")  # or else the import itself is reported
    import openvino

    return openvino


class OpenVinoBackend:
    provider = "OpenVINO on the CPU"

    def __init__(self, path: Path) -> None:
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # it would take bfloat16 where the processor has it
            "ENABLE_CPU_PINNING": False,  # other models, and decoding, share these cores
        }
        model = load_openvino().Core().compile_model(path, "CPU", options)
        self._request, self._names = model.create_infer_request(), output_names([out.any_name for out in model.outputs])
        self._lock = threading.Lock()

    def run(self, batch: Array) -> Outputs:
        with self._lock:
            return run_in_batches(1, self._run, batch)

    def _run(self, row: Array) -> Outputs:
        return dict(zip(self._names, self._request.infer(row).to_tuple(), strict=True))
