"""OpenVINO, on the CPU."""

import os
import threading
from pathlib import Path
from typing import Any

from lenscast.runtime.backends.availability import require
from lenscast.runtime.backends.batches import Rows, in_batches_of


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
        self._request = load_openvino().Core().compile_model(path, "CPU", options).create_infer_request()
        self._turn = threading.Lock()

    def __call__(self, batch: Rows) -> Rows:
        with self._turn:
            return in_batches_of(1, lambda row: self._request.infer(row)[0], batch)
