"""Only the first output of somebody else's ONNX file is read."""

import numpy as np
import onnx
import pytest

from lenscast.serve.external_onnx.network import OnnxModel


@pytest.mark.parametrize("batch", ["1", "2", "N"])
def test_a_further_output_needs_no_row_for_each_input(tmp_path, batch):
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
    net (float[{batch}, 2] x) => (float[{batch}, 2] scores, float output) {{
        scores = Neg(x)
        output = ReduceSum<keepdims = 0>(x)
    }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    rows = np.arange(6.0).reshape(3, 2)
    assert OnnxModel(tmp_path / "net.onnx")(rows)["output"].tolist() == (-rows).tolist()
