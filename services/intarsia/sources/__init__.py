"""Folders and web sites that feed a Catalog."""
