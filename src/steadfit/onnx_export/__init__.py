"""A RUN's classifier as one ONNX file, with its preprocessing inside. docs/serving.md describes the file."""
