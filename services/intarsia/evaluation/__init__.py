"""Measures retrieval and segmentation on labelled folders."""
