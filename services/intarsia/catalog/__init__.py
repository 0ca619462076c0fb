"""The front door: files in, answers out."""
