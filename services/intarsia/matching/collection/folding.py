"""Which images another stands for: a RAW's JPEG does, and so does the best of known copies."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from intarsia.domain.batches import batched
from intarsia.domain.locations import twin_of
from intarsia.imaging.formats import RAW
from intarsia.matching.stores import ledger
from intarsia.matching.stores.base import Store
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Verdict

# The number of verdicts may stay the same while they change.
_REMEMBERED_SECONDS = 30
_DAY_SECONDS = 86_400


class Folding:
    """An image is only ever folded into one that meets the search's conditions too."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._remembered: tuple[int, float, dict[str, list[str]]] = 0, 0, {}

    def second_of_shots(self, images: Iterable[Image], conditions: Conditions) -> set[str]:
        """The ids of the RAWs whose JPEGs are there."""
        raws = (image for image in images if image.format == RAW)
        pairs = self._shots(raws)
        there = self._meeting([twin for _, twin in pairs], conditions) if pairs else ()
        return {raw for raw, twin in pairs if twin in there}

    def lesser_copies(
        self, images: Sequence[Image], conditions: Conditions
    ) -> tuple[set[str], dict[str, int]]:
        """The ids that another stands for, and for how many each of those others stands."""
        known = self._groups()
        groups = {known[image.id][0]: known[image.id] for image in images if image.id in known}
        there = self._meeting([i for group in groups.values() for i in group], conditions)
        lesser, counts = set[str](), dict[str, int]()
        for group in groups.values():
            if len(present := [image_id for image_id in group if image_id in there]) > 1:
                lesser.update(present[1:])
                counts[present[0]] = len(present) - 1
        return lesser, counts

    def same_picture(self, image_id: str) -> set[str]:
        """An image, the other file of its shot, and its known copies."""
        images = (stored.image for stored in self._store.read([image_id]).values())
        shot = {image_id, *(twin for _, twin in self._shots(images))}
        known = self._groups()
        return {other for each in shot for other in known.get(each, [each])}

    def _shots(self, images: Iterable[Image]) -> list[tuple[str, str]]:
        """Each one's id with its twin's, unless two cameras' counters only happened to agree."""
        twins = {twin_of(at): image for image in images for at in image.locations if at.twin}
        if not twins:
            return []
        held = {place: found[0] for place, found in self._store.holders(list(twins)).items()}
        stored = self._store.read(list(held.values()))
        pairs = ((twins[place], stored[i].image) for place, i in held.items() if i in stored)
        return [(one.id, other.id) for one, other in pairs if not _are_days_apart(one, other)]

    def _meeting(self, image_ids: Collection[str], conditions: Conditions) -> set[str]:
        wanted = [i for i in image_ids if i in (conditions.ids or [i])]
        if not (wanted and conditions):
            return self._store.having(wanted) if wanted else set()
        narrowed = (replace(conditions, ids=tuple(some)) for some in batched(wanted))
        listings = (self._store.listing(c, "indexed", None, len(c.ids)) for c in narrowed)
        return {image.id for listing in listings for image in listing}

    def _groups(self) -> dict[str, list[str]]:
        """For each image that has copies: all of them, best first."""
        count, until, groups = self._remembered
        now = self._store.count_entries(ledger.VERDICTS)
        if now == count and (not now or time.monotonic() < until):
            return groups
        better: dict[str, str] = {}
        for entry in ledger.entries(self._store, ledger.VERDICTS):
            if (verdict := Verdict.FromString(entry.value)).is_copy:
                better |= {i: verdict.best for i in ledger.pair_in(entry.key) if i != verdict.best}
        by_best: dict[str, list[str]] = {}
        for image_id in sorted(better):
            chain = [image_id]
            while (best := better.get(chain[-1])) and best not in chain:
                chain.append(best)
            if not best:
                by_best.setdefault(chain[-1], [chain[-1]]).append(image_id)
        groups = {image_id: group for group in by_best.values() for image_id in group}
        self._remembered = now, time.monotonic() + _REMEMBERED_SECONDS, groups
        return groups


def _are_days_apart(one: Image, other: Image) -> bool:
    first, second = one.facts.taken.seconds, other.facts.taken.seconds
    return bool(first and second) and abs(first - second) > _DAY_SECONDS
