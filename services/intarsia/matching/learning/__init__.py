"""Adjusts an aim by what the collection shows: things in words, marks, and ruling out."""
