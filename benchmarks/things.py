"""Things in words, ruling out and marks, against the plain searches that they build on."""

import itertools

from bench import Bench, Deployment, median
from intarsia.client import Client, Mark, Query, at, thing

LARGEST = 100_000
NOUNS = ("horse", "beach", "red bus", "old building", "rose", "snow", "plate of food", "boat")
REPEATS = 16


def speed(bench: Bench):
    numbers = itertools.count()

    def words():
        """Never the same again, since their vectors are remembered."""
        return f"{NOUNS[(number := next(numbers)) % len(NOUNS)]} {number}"

    for size in (size for size in bench.sizes if size <= LARGEST):
        data = bench.store(size, model=True)
        with (
            Deployment("--data", data) as running,
            Client.connect(running.wait_for().grpc) as remote,
        ):
            ids = [hit.image.id for hit in remote.search(Query(limit=100)).hits]
            marks = [Mark(image_id=i, good=bool(n % 2)) for n, i in enumerate(ids[-10:])]
            top, bottom = at(0.5, 0.05), at(0.5, 0.95)
            bottom.unwanted = True
            groups = [
                {
                    "words": lambda n: Query(text=words()),
                    "a thing": lambda n: Query(regions=[thing(words())]),
                    "two things with places": lambda n: Query(regions=[thing(words(), (0.5, 0.2)), thing(words(), (0.5, 0.8))]),
                },
                {
                    "the same words again": lambda n: Query(text="horse"),
                    "the same thing again": lambda n: Query(regions=[thing("horse")]),
                },
                {
                    "a region": lambda n, i=ids, t=top: Query(image_id=i[n], regions=[t]),
                    "with another ruled out": lambda n, i=ids, t=top, b=bottom: Query(image_id=i[n], regions=[t, b]),
                    "with ten marks": lambda n, i=ids, t=top, m=marks: Query(image_id=i[n], regions=[t], marks=m),
                },
            ]  # fmt: skip
            for group in groups:
                baseline = None
                for name, make in group.items():
                    taken = [
                        median(way, map(make, range(REPEATS)))
                        for way in (running.http.search, remote.search)
                    ]
                    baseline = baseline or taken
                    ratios = (
                        f"{own / base:.2f}×" for own, base in zip(taken, baseline, strict=True)
                    )
                    figures = " / ".join(f"{each:.1f}" for each in taken)
                    yield (
                        f"{size:,} images, {name}: HTTP / gRPC",
                        f"{figures} ms",
                        " / ".join(ratios),
                    )
