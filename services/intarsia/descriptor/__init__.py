"""Pixels and regions to descriptors."""
