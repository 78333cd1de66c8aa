"""A static site that diagnoses photos in the browser, with the exported ONNX graph."""
