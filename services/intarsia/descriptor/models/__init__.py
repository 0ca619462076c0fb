"""Pretrained models on ONNX Runtime, built from their publishers' own weights."""
