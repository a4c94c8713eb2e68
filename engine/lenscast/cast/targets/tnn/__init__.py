"""TNN has no converter to install, so its two files are written here from the ONNX graph."""
