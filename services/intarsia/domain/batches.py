"""Long runs of anything, in pieces that suit one call."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

from intarsia.domain.limits import MAX_PAGE

Element = TypeVar("Element")


def batched(elements: Iterable[Element], size: int = MAX_PAGE) -> Iterator[list[Element]]:
    remaining = iter(elements)
    return iter(lambda: list(itertools.islice(remaining, size)), [])
