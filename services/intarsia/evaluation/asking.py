"""The ways of asking for each labelled thing, and what is measured of the answers."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from intarsia.domain.batches import batched
from intarsia.errors import require
from intarsia.evaluation.classes import by_class
from intarsia.evaluation.pointing import ASKED_SHARE, HITS, Pointing, Target
from intarsia.rpc.protocols import Matching
from intarsia.v1.collection_pb2 import ForgetFilesRequest, Record
from intarsia.v1.matching_pb2 import GetRecordsRequest, WriteRequest
from intarsia.v1.query_pb2 import Mark, Query, QueryRegion, Thing

METHODS = ("point", "box", "text", "thing", "rare", "without", "marks")
WORDED = {"text", "thing", "rare"}
_NEXT, _RARE_PAIRS, _RARE_FIRST = 20, 3, 5

# For each query: its class, and its figures by name.
Rows = Iterator[tuple[int, dict[str, float]]]


def measure(
    method: str, asked: Pointing, targets: list[Target], matching: Matching
) -> dict[str, dict[str, float]]:
    """Figures by class, and under "" their mean. `matching` is that of the asked collection."""
    targets = [target for target in targets if target.picture in asked.ids]
    numbers = sorted({target.number for target in targets})
    if method in ("point", "box"):
        rows = _by_example(asked, targets, is_boxed=method == "box")
    elif method == "rare":
        rows = _rare(asked, numbers, matching)
    elif method in WORDED:
        rows = _by_words(asked, numbers, is_thing=method == "thing")
    else:
        rows = (_without if method == "without" else _marked)(asked, targets)
    found = list(rows)
    require(
        found, "DIR", f"has no class that `{method}` can ask for; one must cover 5% of a picture"
    )
    names = list(found[0][1])
    values = np.array([list(figures.values()) for _, figures in found])
    measures = by_class(names, values, [asked.name(number) for number, _ in found])
    for name in names:
        measures[""][name] = float(np.mean([m[name] for c, m in measures.items() if c]))
    return measures


def _mean(values: Iterable[bool]) -> float:
    return float(np.mean([*values] or 0))


def _pointed(asked: Pointing, target: Target) -> Query:
    return Query(image_id=asked.ids[target.picture], regions=[QueryRegion(at=target.at)])


def _worded(asked: Pointing, number: int, is_thing: bool) -> Query:
    name = asked.name(number)
    return Query(regions=[QueryRegion(thing=Thing(text=name))]) if is_thing else Query(text=name)


def _by_example(asked: Pointing, targets: list[Target], is_boxed: bool) -> Rows:
    for target in targets:
        query, number = _pointed(asked, target), target.number
        if is_boxed:
            query.regions[0].box.CopyFrom(target.box)
        hits = asked.hits(query)
        figures = {
            "image precision": _mean(asked.shows(hit.image.id, number) for hit in hits),
            "located precision": _mean(asked.is_located(hit, number) for hit in hits),
        }
        yield number, figures | ({} if is_boxed else {"click overlap": asked.click_overlap(target)})


def _by_words(asked: Pointing, numbers: list[int], is_thing: bool) -> Rows:
    for number in numbers:
        relevant = sum(asked.shows(image_id, number) for image_id in asked.images)
        hits = asked.hits(_worded(asked, number, is_thing), max(HITS, relevant))
        shown = [asked.shows(hit.image.id, number) for hit in hits]
        figures = {"image precision": _mean(shown[:HITS]), "crossover": _mean(shown[:relevant])}
        if is_thing:
            figures["located precision"] = _mean(asked.is_located(h, number) for h in hits[:HITS])
        yield number, figures


def _rare(asked: Pointing, numbers: list[int], matching: Matching) -> Rows:
    """All but two pictures of a class really leave, since a thing learns from the collection."""
    for number in numbers:
        showing = [image_id for image_id in asked.images if asked.share(image_id, number)]
        clear = [image_id for image_id in showing if asked.share(image_id, number) > ASKED_SHARE]
        if len(clear) < 2:
            continue
        records = {record.image.id: record for record in _taken_out(matching, showing)}
        for seed in range(_RARE_PAIRS):
            pair = np.random.default_rng([seed, number]).choice(clear, 2, replace=False).tolist()
            _put_back(matching, [records[image_id] for image_id in pair])
            figures = {}
            for name, is_thing in (("found as a thing", True), ("found as text", False)):
                hits = asked.hits(_worded(asked, number, is_thing), _RARE_FIRST)
                figures[name] = sum(hit.image.id in pair for hit in hits) / len(pair)
            yield number, figures
            _taken_out(matching, pair)
        _put_back(matching, list(records.values()))


def _taken_out(matching: Matching, ids: Sequence[str]) -> list[Record]:
    parts = dict.fromkeys(("label_map", "description", "thumbnail", "tokens", "packed"), True)
    requests = (GetRecordsRequest(image_ids=batch, **parts) for batch in batched(ids))
    records = [record for request in requests for record in matching.get_records(request).records]
    for location in (location for record in records for location in record.image.locations):
        matching.forget_files(ForgetFilesRequest(source=location.source, paths=[location.path]))
    return records


def _put_back(matching: Matching, records: Sequence[Record]) -> None:
    for record in records:
        matching.write(WriteRequest(entries=[WriteRequest.Entry(record=record)]))


def _without(asked: Pointing, targets: list[Target]) -> Rows:
    @functools.cache
    def right_images(wanted: int, unwanted: int) -> set[str]:
        return {i for i in asked.images if asked.shows(i, wanted) and not asked.share(i, unwanted)}

    for _, own in itertools.groupby(targets, lambda target: target.picture):
        for wanted, unwanted in itertools.permutations(own, 2):
            if len(right := right_images(wanted.number, unwanted.number)) >= HITS:
                query = _pointed(asked, wanted)
                query.regions.add(at=unwanted.at, unwanted=True)
                yield (
                    wanted.number,
                    {"right": _mean(h.image.id in right for h in asked.hits(query))},
                )


def _marked(asked: Pointing, targets: list[Target]) -> Rows:
    for target in targets:
        query, number = _pointed(asked, target), target.number
        hits = asked.hits(query, HITS + _NEXT)
        query.marks.extend(
            Mark(image_id=h.image.id, region=h.matches[0].region, good=asked.is_located(h, number))
            for h in hits[:HITS]
        )
        later = asked.hits(query, _NEXT, [mark.image_id for mark in query.marks])
        figures = {"next, unmarked": hits[HITS:], "next, marked": later}
        yield (
            number,
            {n: _mean(asked.is_located(h, number) for h in own) for n, own in figures.items()},
        )
