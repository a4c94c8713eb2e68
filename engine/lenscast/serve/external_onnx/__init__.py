"""Somebody else's ONNX file as a model, given a description of its input and output."""
