"""ONNX Runtime, on CUDA where that works. The CUDA provider has not been run by us."""

import ctypes
import os
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class OnnxBackend:
    def __init__(self, path: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # frees the cores for decoding
        providers = ["CPUExecutionProvider"]
        if "CUDAExecutionProvider" in onnxruntime.get_available_providers() and _has_nvidia_driver():
            getattr(onnxruntime, "preload_dlls", lambda: None)()  # finds the CUDA libraries that came with torch
            providers.insert(0, "CUDAExecutionProvider")
        tuning = [{"use_tf32": "0"} if name.startswith("CUDA") else {} for name in providers]  # true fp32
        self._session = onnxruntime.InferenceSession(str(path), options, providers, tuning)
        self._input = self._session.get_inputs()[0].name

    @property
    def provider(self) -> str:
        return self._session.get_providers()[0]  # it falls back to the CPU silently

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._session.run(None, {self._input: batch})[0]


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
