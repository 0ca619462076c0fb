"""Dates, titles and keywords, from within files and from beside them."""
