"""One file for each kind of extractor, which it lists in EXTRACTORS.

Every file is imported to complete a recipe, so kernels are imported only where they run. A change
to what an extractor computes needs a new version, since collections hold the codes of the old one.
"""
