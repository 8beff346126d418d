"""Compilers that turn an ONNX graph into an engine."""
