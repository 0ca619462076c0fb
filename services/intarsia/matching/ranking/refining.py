"""Ranks exactly those images that a rougher search cannot rule out.

The rough search lists images with a floor under each one's cost. They are ranked in order of floor,
and the list is lengthened, until no floor left is below the cost of the last hit.
"""

import math
from typing import NamedTuple, Protocol

from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_DEPTH
from intarsia.matching.ranking.tables import Ranked

_FIRST_SPARE = 40


class Shortlist(NamedTuple):
    """Slots and their floors, lowest first."""

    slots: list[int]
    floors: Array
    # The floor of all other images; infinity if there are none, or no longer list is to be had.
    unlisted: float


class RoughSearch(Protocol):
    def shortlist(self, attempt: int, bound: float) -> Shortlist:
        """Longer with each attempt, from 0. Images that cost more than `bound` are of no use."""

    def best_of(self, slots: list[int]) -> list[Ranked]:
        """The best of these images, exactly."""

    def tie_break(self, slot: int) -> int:
        """A number that sorts as the image's id does."""


def refined(search: RoughSearch, count: int, max_cost: float) -> list[Ranked]:
    """The best `count` images, best first."""
    best: list[Ranked] = []
    seen: set[int] = set()
    worst, attempt, unlisted = max_cost, 0, -math.inf
    while unlisted <= worst and unlisted < math.inf:
        slots, floors, unlisted = search.shortlist(attempt, worst)
        taken, step, attempt = 0, count + _FIRST_SPARE, attempt + 1
        while (stop := min(taken + step, int(floors.searchsorted(worst, "right")))) > taken:
            if fresh := [slot for slot in slots[taken:stop] if slot not in seen]:
                seen.update(fresh)
                both = [*best, *search.best_of(fresh)]
                best = sorted(both, key=lambda r: (r.cost, search.tie_break(r.slot)))[:count]
                worst = best[-1].cost if len(best) == count else max_cost
            taken, step = stop, min(4 * step, MAX_DEPTH)
    return best
