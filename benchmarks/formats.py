"""What RAW files and written facts cost."""

import io
import statistics
import time
from unittest import mock

from PIL import Image

from bench import NO_MODEL, Bench, further, seconds
from intarsia import recipes
from intarsia.client import Client
from intarsia.imaging.facts import embedded
from made_files import dng, listed, with_iptc, xmp


def speed(bench: Bench):
    cameras = sorted((bench.data / "formats/cameras").iterdir())
    yield _raws(bench, cameras)
    yield from _facts(bench, cameras)


def _copies(folder, files, count, suffix):
    """A trailing number makes each a file of its own."""
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}{suffix}").write_bytes(files[number % len(files)] + number.to_bytes(2))
    return folder


def _raws(bench: Bench, cameras):
    """Each RAW has its camera's JPEG, saved again, as the preview, and 16 bits a pixel behind that."""
    pictures = [Image.open(path) for path in cameras]
    kinds = {".jpg": [path.read_bytes() for path in cameras], ".dng": [dng(p, p) for p in pictures]}
    with bench.scratch() as scratch:
        folders = [
            [_copies(scratch / f"{n}{s}", files, n, s) for n in (3, 63)]
            for s, files in kinds.items()
        ]
        rounds = [
            [further(bench, *pair, NO_MODEL).cpu_ms for pair in folders]
            for _ in range(bench.rounds)
        ]
    jpeg, raw = map(statistics.median, zip(*rounds, strict=True))
    size = statistics.mean(map(len, kinds[".dng"])) / 1e6
    return (
        f"a RAW of {size:.0f} MB with a full-size preview, CPU",
        f"{raw:.0f} ms",
        f"{raw / jpeg:.2f}× a camera JPEG",
    )


def _facts(bench: Bench, cameras):
    """The time within `facts_in`, against all the rest of the same run."""
    packet = xmp(
        listed("subject", *"abcdefgh") + listed("title", "A title"), 'ps:DateCreated="2020-05-06"'
    )
    exif, tagged = Image.open(cameras[0]).getexif(), []
    for path in bench.photos[::5]:
        Image.open(path).save(out := io.BytesIO(), "JPEG", xmp=packet, exif=exif)
        tagged.append(with_iptc(out.getvalue(), (25, b"keyword"), (120, b"A caption")))
    sets = {
        "Wang": ([path.read_bytes() for path in bench.photos], 1000),
        "camera JPEGs": ([path.read_bytes() for path in cameras], 60),
        "Wang with EXIF, IPTC and XMP": (tagged, 1000),
    }
    for name, (files, count) in sets.items():
        spent, read = [], embedded.facts_in

        def timed(blocks, spent=spent, read=read):
            start, facts = time.thread_time(), read(blocks)
            spent.append(time.thread_time() - start)
            return facts

        with bench.scratch() as scratch, Client.open(scratch / "data") as client:
            client.set_recipe(recipes.named(model="none"))
            client.index(_copies(scratch / "first", [file + b"0" for file in files], 5, ".jpg"))
            folder = _copies(scratch / "photos", files, count, ".jpg")
            with mock.patch.object(embedded, "facts_in", timed):
                total = seconds(lambda folder=folder: client.index(folder), time.process_time)
        yield (
            f"reading the facts of {name}",
            f"{1000 * sum(spent) / count:.2f} ms",
            f"adds {sum(spent) / (total - sum(spent)):.1%}",
        )
