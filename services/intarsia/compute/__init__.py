"""Compiling kernels, and counting cores."""
