"""Facets as people see them."""

from collections.abc import Mapping

_TITLES = {
    "semantic": "Subject", "color": "Colour", "texture": "Texture", "shape": "Shape",
    "position": "Position",
}  # fmt: skip


def title_of(facet: str) -> str:
    return _TITLES.get(facet, facet.capitalize())


def in_order(by_facet: Mapping[str, float]) -> list[tuple[str, float]]:
    """The usual facets in their usual order, and then any others by name."""
    names = [*(name for name in _TITLES if name in by_facet), *sorted(by_facet.keys() - _TITLES)]
    return [(name, by_facet[name]) for name in names]
