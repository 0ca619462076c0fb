"""Finds the copies of one picture."""
