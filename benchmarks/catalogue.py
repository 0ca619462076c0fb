"""Filters on fields, and the calls for data work."""

import statistics

from bench import Bench, Deployment, seconds
from intarsia.client import Client, Filter, Query, at, where

FILTERS = {
    "a price that keeps 50%": lambda n: Filter(where=where(f"price<{500 + n}")),
    "a price that keeps 1%": lambda n: Filter(where=where(f"price<{10 + n / 100}")),
    "a price and a category": lambda n: Filter(
        where=where(f"price<{500 + n}", f"category=kind {n % 10}")
    ),
    "a width that keeps 50%": lambda n: Filter(min_width=2500 + n),
    "a word that all have": lambda n: Filter(words="photo"),
}


def filters(bench: Bench):
    """Each search has a bound of its own, so that no answer can be remembered."""
    size = bench.sizes[-1]
    with (
        Deployment("--data", bench.store(size, model=True)) as running,
        Client.connect(running.wait_for().grpc) as client,
    ):
        views = [client.analyze(path).analysis for path in bench.examples[:15]]
        client.put_item("written", bench.examples[-1], {"price": 1})

        def took(regions, given, number, writes=False):
            if writes:
                client.patch_item("written", {"price": number})
            query = Query(analysis=views[number], regions=regions, filter=given(number))
            return 1000 * seconds(lambda: client.search(query))

        yield (
            f"{size:,} images, gRPC",
            "first use",
            "whole",
            "just after a write",
            "a region",
            "just after a write",
        )
        for name, given in FILTERS.items():
            cells = [f"{took([], given, 0):.0f} ms"]
            for regions in ([], [at(0.5, 0.5)]):
                rounds = [
                    (
                        took(regions, lambda _: None, n),
                        took(regions, given, n),
                        took(regions, given, n, True),
                    )
                    for n in range(len(views))
                ]
                plain, *filtered = map(statistics.median, zip(*rounds, strict=True))
                cells += [f"{each / plain:.2f}× {plain:.1f} ms" for each in filtered]
            yield name, *cells
        client.delete_item("written")


def data_work(bench: Bench):
    for name, model in (("no model", False), ("the default", True)):
        with (
            Deployment("--data", bench.store(100_000, model)) as running,
            Client.connect(running.wait_for().grpc) as client,
        ):
            times = [
                seconds(lambda r=r: sum(len(b.ids) for b in client.vectors(r)))
                for r in (False, True)
            ]
            yield (
                f"`vectors` of 100,000 images, {name}, gRPC",
                f"{times[0]:.1f} s",
                f"by region {times[1]:.1f} s",
            )
        with Client.open(bench.store(1000, model)) as client:
            ids = [Query(image_id=image.id) for image in client.images()][:300]
            for kind, queries, images in (
                ("files", [Query()] * 100, bench.examples),
                ("ids", ids, [None] * 300),
            ):
                client.search_many(queries[:9], images[:9])
                ratios = [
                    seconds(lambda q=queries, i=images: list(map(client.search, q, i, strict=True)))
                    / seconds(lambda q=queries, i=images: client.search_many(q, i))
                    for _ in range(bench.rounds)
                ]
                yield (
                    f"`search_many` by {kind}, {name}",
                    f"{statistics.median(ratios):.2f}× a loop",
                    "",
                )
