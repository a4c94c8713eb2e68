"""NCNN, on the CPU."""

from pathlib import Path

import numpy as np

from lenscast.core.parallel import cores
from lenscast.runtime.backends.availability import require
from lenscast.runtime.backends.base import Array, run_in_batches
from lenscast.runtime.decoders.outputs import OUTPUT, Outputs


class NcnnBackend:
    provider = "NCNN on the CPU"

    def __init__(self, path: Path) -> None:
        require("ncnn", "ncnn")
        import ncnn

        self._net, self._wrap = ncnn.Net(), ncnn.Mat
        options = self._net.opt
        options.num_threads, options.use_vulkan_compute = cores(), False
        # By default it computes any model in 16 bits where the processor can.
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_storage = False
        if self._net.load_param(str(path)) or self._net.load_model(str(path.with_suffix(".bin"))):
            raise RuntimeError(f"NCNN cannot load {path.name}.")
        self._blobs = {OUTPUT if blob == "out0" else blob: blob for blob in self._net.output_names()}

    def run(self, batch: Array) -> Outputs:
        return run_in_batches(1, self._run, batch)

    def _run(self, row: Array) -> Outputs:
        outputs = {}
        with self._net.create_extractor() as extractor:
            extractor.input("in0", self._wrap(row[0]).clone())  # the clone's channels are aligned
            for name, blob in self._blobs.items():
                code, values = extractor.extract(blob)
                if code:
                    raise RuntimeError(f"NCNN ended with the code {code}.")
                outputs[name] = np.array(values)[None]
        return outputs
