"""Descriptors to ranked, explained hits. The only owner of the store."""
