"""Networks as ONNX models of standard operators."""
