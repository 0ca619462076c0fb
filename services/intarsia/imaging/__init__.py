"""Bytes to upright sRGB pixels, colour spaces and thumbnails."""
