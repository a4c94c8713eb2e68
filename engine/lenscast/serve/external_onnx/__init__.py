"""Runs a third-party ONNX file as a model, given a description of its input and output."""
