"""Folders as sources: walking them, knowing them again, and following their changes."""
