"""A network as ONNX with its VNN-LIB properties, for outside verifiers. It starts at `layout`."""
