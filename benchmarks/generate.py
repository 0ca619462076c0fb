"""Fill a store with a large made-up collection, from the descriptors in a real one.

    python benchmarks/generate.py ORIGINAL --images 1000000 (--data DIR | --elasticsearch URL)

ORIGINAL is a data folder. Its images come first as they are; each further one is one of them with
noise on its codes. All have made-up facts, a price and a category, and a tiny thumbnail. Query the
collection with other photos.
"""

import argparse
import contextlib
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from intarsia.domain.codes import layout_of
from intarsia.matching.stores.base import Change, Store, Stored
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.v1 import collection_pb2 as pb
from intarsia.v1.analysis_pb2 import Tokens
from intarsia.wiring import Wiring, open_store

# Noise, as a share of each code's standard deviation over the real images.
JITTER = 0.35
BATCH = 500
# Folders and words each keep 1% of the collection.
FOLDERS = 100


def opened(place: Path | ElasticSettings) -> contextlib.closing[Store]:
    """The store in a folder or a cluster."""
    wiring = Wiring(place) if isinstance(place, Path) else Wiring(Path(), place)
    return contextlib.closing(open_store(wiring))


def write_crops(photos: Sequence[Path], folder: Path, count: int) -> None:
    """Each a different part of a photo, enlarged, and half of them mirrored."""
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        photo = Image.open(photos[number % len(photos)]).convert("RGB")
        size = np.array(photo.size)
        share = random.uniform(0.3, 0.9) * random.uniform(0.9, 1.1, 2)
        corner = random.uniform(0, 1 - share) * size
        crop = photo.resize(photo.size, Image.Resampling.BICUBIC, (*corner, *corner + share * size))
        (ImageOps.mirror(crop) if random.integers(2) else crop).save(folder / f"{number}.jpg")


def real_images(original: Store) -> list[Stored]:
    """In order of id, with tokens and thumbnails cut short."""
    layout, real = layout_of(original.recipes().current), []
    for ids in original.all_ids(print):
        for stored in original.read(ids, layout.keys, thumbnail=True).values():
            if layout.tokens_key:
                tokens = Tokens.FromString(stored.parts[layout.tokens_key])
                tokens.patches = tokens.patches[: len(tokens.patches) // tokens.side**2]
                tokens.side = 1
                stored.parts[layout.tokens_key] = tokens.SerializeToString()
            small = Image.open(io.BytesIO(stored.thumbnail))
            small.draft(None, (1, 1))
            small.save(file := io.BytesIO(), "JPEG")
            stored.thumbnail = file.getvalue()
            real.append(stored)
    return sorted(real, key=lambda stored: stored.image.id)


class Maker:
    """Makes the same images for any store, from the real ones in a data folder."""

    def __init__(self, original: Path) -> None:
        with opened(original) as source:
            self._recipes, self._real = source.recipes(), real_images(source)
        self._layout = layout = layout_of(self._recipes.current)
        codes = [layout.join(stored.parts) for stored in self._real]
        self._wholes = np.array([np.concatenate(layout.whole_codes(c).item()) for c in codes], "f4")
        self._regions = list(map(layout.region_codes, codes))
        self._whole_noise = JITTER * self._wholes.std(0)
        self._region_noise = JITTER * np.concatenate(self._regions[:5000]).std(0, np.float32)

    def fill(self, store: Store, count: int, writers: int = 1) -> None:
        """Add images until the store holds `count`."""
        if not (start := store.count()):
            store.set_recipes(store.recipes(), self._recipes)

        def write(first: int) -> None:
            store.apply(Change(puts=self._images(np.arange(first, min(first + BATCH, count)))))

        with ThreadPoolExecutor(writers) as pool:
            firsts = range(start, count, BATCH)
            list(tqdm(pool.map(write, firsts), total=len(firsts), disable=None, leave=False))

    def _images(self, numbers: np.ndarray) -> list[Stored]:
        random, layout, made = np.random.default_rng(numbers[0]), self._layout, []
        picks, is_noisy = numbers % len(self._real), numbers >= len(self._real)
        wholes = self._wholes[picks]
        noise = random.standard_normal(wholes.shape, "f4") * self._whole_noise * is_noisy[:, None]
        noisy, packed = (wholes + noise).round(), np.empty(len(picks), layout.whole_record)
        for name, part in layout.whole.slices.items():
            packed[name] = noisy[:, part].clip(0, layout.whole.top[part])
        for number, pick, whole in zip(numbers.tolist(), picks, packed, strict=True):
            real, rows = self._real[pick], self._regions[pick]
            if number >= len(self._real):
                rows = (
                    rows + random.standard_normal(rows.shape, "f4") * self._region_noise
                ).round()
            parts = layout.split(whole.tobytes() + rows.clip(0, 255).astype(np.uint8).tobytes())
            made.append(Stored(made_up_image(number, random), real.parts | parts, real.thumbnail))
        return made


def made_up_image(number: int, random: np.random.Generator) -> pb.Image:
    path = f"folder-{random.integers(FOLDERS)}/photo {number}.jpg"
    image = pb.Image(id=random.bytes(16).hex(), format="jpeg", file_size=10**5 + number)
    image.width, image.height = random.integers(1000, (4000, 2700)).tolist()
    image.taken.FromSeconds(int(random.integers(10**9, 17 * 10**8)))
    image.indexed.FromSeconds(17 * 10**8 + number)
    image.locations.add(source="made-up", path=path.encode(), address=f"/made-up/{path}")
    price, category = round(random.uniform(0, 1000), 2), f"kind {random.integers(10)}"
    image.locations[0].facts.fields.update({"price": price, "category": category})
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("original", type=Path)
    parser.add_argument("--images", type=int, required=True)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--data", type=Path)
    target.add_argument("--elasticsearch", metavar="URL")
    parser.add_argument("--elasticsearch-index", default="intarsia-made-up")
    options = parser.parse_args()
    settings = ElasticSettings(options.elasticsearch, options.elasticsearch_index)
    with opened(options.data or settings) as store:
        Maker(options.original).fill(store, options.images)


if __name__ == "__main__":
    main()
