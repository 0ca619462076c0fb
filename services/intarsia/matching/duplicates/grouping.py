"""Forms groups from proposed pairs. Every member is held against the best, so none chain."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from intarsia.compute.science import scipy
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Verdict

Judge = Callable[[str, str], Verdict]


class Group(NamedTuple):
    """An image, its copies, and those that are only alike; each with the reason."""

    best: str
    copies: dict[str, str]
    alike: dict[str, Verdict]


def clusters(pairs: Iterable[tuple[str, str]]) -> list[dict[str, set[str]]]:
    """Each connected set of images, as the neighbours of each."""
    neighbours, sets = defaultdict(set), scipy.cluster.hierarchy.DisjointSet()
    for pair in pairs:
        for one, other in (pair, pair[::-1]):
            sets.add(one)
            neighbours[one].add(other)
        sets.merge(*pair)
    return [{image_id: neighbours[image_id] for image_id in ids} for ids in sets.subsets()]


def groups_in(
    neighbours: Mapping[str, set[str]], images: Mapping[str, Image], judge: Judge
) -> list[Group]:
    """One for each image that is no copy. The likeliest best ones gather theirs first."""

    def promise(image_id: str) -> tuple[bool, int, int, str]:
        image = images[image_id]
        return image.HasField("taken"), image.width * image.height, image.file_size, image_id

    free, groups = set(neighbours), []
    for start in sorted(neighbours, key=promise, reverse=True):
        while start in free:
            group = _gathered(start, neighbours, free, judge)
            free -= {group.best, *group.copies}
            groups.append(group)
    return groups


def _gathered(best: str, neighbours: Mapping[str, set[str]], free: set[str], judge: Judge) -> Group:
    """Starts again from any image that turns out to be better."""
    beaten, reached = set[str](), {best}
    while True:
        group, seen = Group(best, {}, {}), {best}
        waiting = sorted(reached | neighbours[best])
        while waiting:
            if (other := waiting.pop()) in seen or other not in free:
                continue
            seen.add(other)
            verdict = judge(best, other)
            if verdict.is_copy and verdict.best == best:
                group.copies[other] = verdict.reason
                waiting += sorted(neighbours[other] - seen)
            elif verdict.is_copy and other not in beaten:
                beaten.add(best)
                best, reached = other, reached | {other, *group.copies}
                break
            elif verdict.best and not verdict.is_copy:
                group.alike[other] = verdict
        else:
            return group
