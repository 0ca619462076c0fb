"""Finding the original of a clipping, with `--method same`."""

import io
import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from bench import NO_MODEL, Bench, Deployment, command, median
from intarsia.client import Client, Query

QUERIES = 40
OTHERS = 20_000


def crop(photo, share, random):
    size = np.rint(np.array(photo.size) * share).astype(int)
    corner = random.integers(0, photo.size - size + 1)
    return photo.crop((*corner, *(corner + size)))


def on_a_page(photo, random):
    part = crop(photo, 0.7, random)
    page = Image.new("RGB", (part.width + 80, part.height + 130), "#f4f0e6")
    page.paste(part, (40, 70))
    draw = ImageDraw.Draw(page)
    draw.text((40, 20), "Council votes today", "black", font_size=30)
    caption = "The scene on Tuesday morning, as seen by\nour own photographer. Story on page 7."
    draw.text((40, part.height + 80), caption, "#222", font_size=14)
    return page


def watermarked(photo, random):
    layer = Image.new("RGBA", photo.size)
    middle, size = (photo.width / 2, photo.height / 2), photo.width // 5
    ImageDraw.Draw(layer).text(
        middle, "SAMPLE", (255, 255, 255, 128), anchor="mm", font_size=size, stroke_width=2
    )
    return Image.alpha_composite(photo.convert("RGBA"), layer).convert("RGB")


KINDS = {
    "half of each side": lambda photo, random: crop(photo, 0.5, random),
    "on a page": on_a_page,
    "on a page, in grey": lambda photo, random: on_a_page(photo, random).convert("L"),
    "watermarked": watermarked,
    "a brightened square": lambda photo, _: ImageEnhance.Brightness(ImageOps.fit(photo, (224, 224))).enhance(1.3),
    "mirrored": lambda photo, random: ImageOps.mirror(crop(photo, 0.8, random)),
    "tilted": lambda photo, random: crop(photo, 0.8, random).rotate(8, Image.Resampling.BICUBIC),
}  # fmt: skip


def clippings(paths, seed):
    """Kind, original and file of each."""
    random = np.random.default_rng(seed)
    for kind, edit in KINDS.items():
        for path in paths:
            edit(Image.open(path).convert("RGB"), random).save(
                file := io.BytesIO(), "JPEG", quality=60
            )
            yield kind, path, file.getvalue()


def other_pictures(bench: Bench) -> Path:
    """Different crops of MSRC's photos, mirrored and tinted at random."""
    folder, photos = bench.work / "others", sorted((bench.data / "msrc/images").iterdir())
    random = np.random.default_rng(0)
    for number in range(0 if folder.exists() else OTHERS):
        part = crop(
            Image.open(photos[number % len(photos)]).convert("RGB"),
            random.uniform(0.4, 0.9),
            random,
        )
        part = ImageOps.mirror(part) if random.random() < 0.5 else part
        folder.mkdir(exist_ok=True)
        ImageEnhance.Color(part).enhance(random.uniform(0.5, 1.5)).save(
            folder / f"{number}.jpg", quality=85
        )
    return folder


def originals(bench: Bench):
    indexed, absent = bench.examples[::2], bench.examples[1::2]
    random = np.random.default_rng(1)
    asked = [*random.choice(bench.photos, QUERIES // 2, replace=False), *indexed[-QUERIES // 2 :]]
    for name, options in (("DINOv2", ("--model", "dinov2")), ("no model", NO_MODEL)):
        few, many = (bench.work / f"clippings-{options[1]}-{size}" for size in ("few", "many"))
        command("index", bench.wang, *indexed, *options, "--data", few)
        if not many.exists():
            shutil.copytree(few, many)
        command("index", other_pictures(bench), "--data", many)
        for title, data in ((name, few), (f"{name}, among {OTHERS:,} more", many)):
            with Client.open(data) as client:
                yield from _finding(title, client, asked, absent[-QUERIES:])
        with Deployment("--data", few) as running:
            running.wait_for()
            files = [file for _, _, file in clippings(asked[::8], 3)]
            same, whole = (
                median(
                    lambda file, m=method, r=running: r.http.search(Query(method=m), file), files
                )
                for method in ("same", "auto")
            )
            yield (
                f"{name}: over HTTP",
                f"{same:.0f} ms",
                f"{same / whole:.1f}× `auto`, {whole:.1f} ms",
            )


def _finding(title: str, client: Client, asked, absent):
    found = {kind: [] for kind in KINDS}
    for kind, path, file in clippings(asked, 1):
        hits = client.search(Query(method="same"), file).hits
        found[kind].append(
            any(at.address == str(path) for hit in hits[:1] for at in hit.image.locations)
        )
    false = [
        bool(client.search(Query(method="same"), file).hits) for _, _, file in clippings(absent, 2)
    ]
    each = ", ".join(f"{kind} {np.mean(own):.3f}" for kind, own in found.items())
    yield title, f"found {np.mean([*found.values()]):.3f}; false {np.mean(false):.3f}", each
