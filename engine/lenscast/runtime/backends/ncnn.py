"""NCNN, on the CPU."""

from pathlib import Path

import numpy as np

from lenscast.core.parallel import cores
from lenscast.runtime.backends.availability import require
from lenscast.runtime.backends.batches import Rows


class NcnnBackend:
    provider = "NCNN on the CPU"

    def __init__(self, path: Path) -> None:
        require("ncnn", "ncnn")
        import ncnn

        self._net, self._wrap = ncnn.Net(), ncnn.Mat
        options = self._net.opt
        options.num_threads, options.use_vulkan_compute = cores(), False
        # Left alone, it computes any model in 16 bits where the processor can.
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_storage = False
        if self._net.load_param(str(path)) or self._net.load_model(str(path.with_suffix(".bin"))):
            raise RuntimeError(f"NCNN cannot load {path.name}.")

    def __call__(self, batch: Rows) -> Rows:
        return np.stack([self._run(np.ascontiguousarray(row)) for row in batch])

    def _run(self, row: Rows) -> Rows:
        with self._net.create_extractor() as extractor:
            extractor.input("in0", self._wrap(row).clone())  # the clone's channels are aligned
            failed, outputs = extractor.extract("out0")
            if failed:
                raise RuntimeError(f"NCNN ended with the code {failed}.")
            return np.array(outputs)
