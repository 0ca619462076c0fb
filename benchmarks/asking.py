"""Every kind of query, made from photos that no collection holds, and the exact answers."""

import contextlib
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np

from bench import Bench, Deployment, median, seconds
from intarsia.client import Client, Filter, Mark, Query, QueryRegion, thing, where
from intarsia.matching.stores.embedded import mirror

WHOLE, WORDS, REGION = "whole picture", "words", "one region"
TWO, RULED_OUT = "two regions", "one region, another ruled out"
TEXTS = (
    "a horse", "a sandy beach", "a red bus", "an old building", "a rose", "snow on mountains",
    "a plate of food", "a boat on a lake", "sheep in a field", "a bicycle", "a street sign",
    "a child smiling", "books on a shelf", "a cat asleep", "an aeroplane", "a wooden bench",
    "elephants at a river", "a sunset", "a church tower", "a duck swimming", "a crowd", "a tree",
    "a white car", "stone columns", "a dinosaur", "a dog on a road", "clouds", "a painted face",
    "a waterfall", "a tiger",
)  # fmt: skip


def queries(bench: Bench, client: Client, count: int) -> dict[str, list[Query]]:
    """`count` of each kind that the collection's recipe can answer."""
    random, status = np.random.default_rng(0), client.status()
    facets = {facet.name: facet.default_weight for facet in status.facets}
    views = (client.analyze(path) for path in bench.examples)
    kinds: dict[str, list[Query]] = {}
    for text, view in zip(TEXTS[:count], (v for v in views if len(v.regions) > 2), strict=False):
        numbers = random.permutation(len(view.regions))[:3] + 1
        one, two, three = (QueryRegion(region=number) for number in numbers)
        near = {name: weight * 2 ** random.uniform(-1, 1) for name, weight in facets.items()}
        skewed = dict(zip(facets, random.permutation([4, 1, 0.2, 0.1, 2]), strict=False))
        hits = client.search(Query(analysis=view.analysis, regions=[one], limit=10)).hits
        marks = [Mark(image_id=hit.image.id, good=n % 3 > 0) for n, hit in enumerate(hits)]
        ban = QueryRegion(region=two.region, unwanted=True)
        by_region = {
            REGION: {},
            "weights within 2× of the defaults": {"weights": near},
            "skewed weights": {"weights": skewed},
            **{f"{f} alone": {"weights": {g: g == f for g in facets}} for f in facets},
            "ten marks": {"marks": marks},
            "a filter that keeps 1%": {"filter": Filter(where=where("price<10"))},
            "a filter that keeps 50%": {"filter": Filter(where=where("price<500"))},
        }
        asked = {
            WHOLE: {},
            "whole picture, BTC": {"method": "btc"},
            "whole picture, a region ruled out": {"regions": [ban]},
            **{name: {"regions": [one], **fields} for name, fields in by_region.items()},
            TWO: {"regions": [one, two]},
            "three regions": {"regions": [one, two, three]},
            RULED_OUT: {"regions": [one, ban]},
        }
        for name, fields in asked.items():
            kinds.setdefault(name, []).append(Query(analysis=view.analysis, **fields))
        if any(extractor.text_feature for extractor in status.recipe.extractors):
            kinds.setdefault(WORDS, []).append(Query(text=text))
            kinds.setdefault("a thing in words", []).append(Query(regions=[thing(text)]))
    return kinds


@contextlib.contextmanager
def local_client(folder: Path, sketches: bool) -> Iterator[Client]:
    """It searches by sketches, or by exact codes alone, whatever the collection's size."""
    fewest = 1 if sketches else 10**9
    with mock.patch.object(mirror, "FEWEST_SKETCHED", fewest), Client.open(folder) as client:
        yield client


def answers(client: Client, asked: Sequence[Query]) -> list[set[str]]:
    return [{hit.image.id for hit in client.search(query).hits} for query in asked]


def recall(right: Sequence[set[str]], found: Sequence[set[str]]) -> float:
    pairs = zip(right, found, strict=True)
    return statistics.mean(len(exact & own) / len(exact) for exact, own in pairs if exact)


def median_ms(client: Client, asked: Sequence[Query]) -> float:
    return 1000 * statistics.median(seconds(lambda q=q: client.search(q)) for q in asked)


def page_ms(running: Deployment, client: Client, asked: Sequence[Query]) -> float:
    """The whole search page, for the middle region of each query's first hit."""
    paths = [f"/search?image={client.search(query).hits[0].image.id}&at=0.5,0.5" for query in asked]
    return median(lambda path: running.http.call("GET", path), paths)
