"""Long runs of anything, in pieces that suit one call."""

import itertools
from collections.abc import Iterable, Iterator

from intarsia.domain.limits import MAX_PAGE


def batched[Element](elements: Iterable[Element], size: int = MAX_PAGE) -> Iterator[list[Element]]:
    return map(list, itertools.batched(elements, size, strict=False))
