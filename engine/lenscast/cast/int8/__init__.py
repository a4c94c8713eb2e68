"""INT8 for any target, worked out on the ONNX graph: ranges, rounding, and the layers that it hurts most."""
