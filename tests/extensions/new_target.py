"""A target: ONNX Runtime's own format, which its small builds for phones read."""

import onnxruntime

from lenscast.cast.target import Target
from lenscast.cast.targets import TARGETS
from lenscast.runtime.backends import BACKENDS


def convert(job, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(job.source, options, ["CPUExecutionProvider"])


class OrtBackend:
    provider = "CPUExecutionProvider"

    def __init__(self, path):
        self._session = onnxruntime.InferenceSession(path, providers=[self.provider])

    def run(self, batch):
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, {"input": batch}), strict=True))


LACKS = dict.fromkeys(("fp16", "int8"), "Its converter only repacks the graph.")
ORT = Target("ort", "ORT", "For phones.", "model.ort", f"{__name__}:convert", LACKS, source="chosen-onnx", place="here")
TARGETS.add("ort", ORT)
BACKENDS.add("ort", OrtBackend)
