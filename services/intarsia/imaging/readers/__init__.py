"""A reader for each family of formats. Each gives a file's first picture, loaded."""
