"""Pixels to regions."""
