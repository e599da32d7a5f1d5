"""The one trainer, its recipes and losses, and export to ONNX. Needs the `train` extra."""
