"""The algorithms that extractors call: arrays in, arrays out."""
