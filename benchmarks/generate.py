"""Fill a store with a large made-up collection: real descriptors, with jitter.

    python benchmarks/generate.py PHOTOS --images 1000000 (--data DIR | --elasticsearch URL)

Each photo and some crops of it are analysed. Every made-up image is one of those with noise on its
codes, its own facts, location, price and category, and a 48-pixel thumbnail. Query it with other photos.
The recipe is the default one without models.
"""

import argparse
import contextlib
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from intarsia import recipes
from intarsia.catalog.analysis import Analyser
from intarsia.descriptor.service import DescriptorService
from intarsia.domain.codes import layout_of
from intarsia.imaging.decode import Decoded, decode
from intarsia.matching.stores import records
from intarsia.matching.stores.base import Change, Store, Stored
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.segmentation.service import SegmentationService
from intarsia.v1 import collection_pb2 as pb
from intarsia.v1.analysis_pb2 import Tokens
from intarsia.v1.matching_pb2 import Recipes
from intarsia.wiring import Wiring, open_store

RECIPE = recipes.named(model="none")
LAYOUT = layout_of(RECIPE)
CROPS = 4
# Noise, as a share of each code's standard deviation over the real images.
JITTER = 0.35
BATCH = 500
# Folders and words each keep 1% of the collection.
FOLDERS = 100


def opened(place: Path | ElasticSettings) -> contextlib.closing[Store]:
    """The store in a folder or a cluster. An empty one gets RECIPE."""
    store = open_store(Wiring(place) if isinstance(place, Path) else Wiring(Path(), place))
    if not store.count():
        store.set_recipes(store.recipes(), Recipes(current=RECIPE))
    return contextlib.closing(store)


def real_images(photos: Path, random: np.random.Generator) -> list[Stored]:
    analyser, found = Analyser(SegmentationService(), DescriptorService(RECIPE)), []
    for path in tqdm(sorted(photos.rglob("*.jpg")), "Analysing", disable=None, leave=False):
        with path.open("rb") as file:
            whole = decode(file).working
        for crop in range(CROPS + 1):
            share = random.uniform(0.5, 0.9) if crop else 1
            corner = random.uniform(0, 1 - share, 2) * whole.size
            box = (*corner, *(corner + share * np.array(whole.size)))
            view = whole.resize(whole.size, Image.Resampling.BILINEAR, box)
            (analysis,) = analyser.analyse([Decoded(view, *view.size, "jpeg", None)], RECIPE)
            small = io.BytesIO()
            view.reduce(8).save(small, "JPEG")
            analysis.thumbnail = small.getvalue()
            record = pb.Record(image=pb.Image(id="0" * 32), analysis=analysis)
            found.append(records.to_stored(record, [LAYOUT], "record"))
    return found


def fill(store: Store, photos: Path, count: int, writers: int = 1) -> None:
    """Add images until the store holds `count`."""
    if store.count() < count:
        jitter(store, real_images(photos, np.random.default_rng(0)), count, writers)


def fill_from(store: Store, original: Store, count: int) -> None:
    """Like `fill`, from another store's images and with its recipe. Tokens are cut short."""
    if not store.count():
        store.set_recipes(store.recipes(), original.recipes())
    layout = layout_of(store.recipes().current)
    ids = [image_id for batch in original.all_ids(print) for image_id in batch]
    real = list(original.read(ids, layout.keys).values())
    Image.new("RGB", (8, 8)).save(blank := io.BytesIO(), "JPEG")
    for stored in real:
        tokens = Tokens.FromString(stored.parts[layout.tokens_key])
        tokens.patches, tokens.side = tokens.patches[: len(tokens.patches) // tokens.side**2], 1
        stored.parts[layout.tokens_key] = tokens.SerializeToString()
        stored.thumbnail = blank.getvalue()
    jitter(store, real, count)


def jitter(store: Store, real: list[Stored], count: int, writers: int = 1) -> None:
    start, layout = store.count(), layout_of(store.recipes().current)
    real_codes = [layout.join(stored.parts) for stored in real]
    wholes = np.array([np.concatenate(layout.whole_codes(c).item()) for c in real_codes], float)
    regions = [layout.region_codes(codes) for codes in real_codes]
    whole_noise, region_noise = JITTER * wholes.std(0), JITTER * np.concatenate(regions).std(0)

    def write(first: int) -> int:
        random, change = np.random.default_rng(first), Change()
        picks = random.integers(len(real), size=min(BATCH, count - first))
        noisy = (wholes[picks] + random.normal(size=wholes[picks].shape) * whole_noise).round()
        packed = np.empty(len(picks), layout.whole_record)
        for name, part in layout.whole.slices.items():
            packed[name] = noisy[:, part].clip(0, layout.whole.top[part])
        for number, (pick, whole) in enumerate(zip(picks, packed, strict=True), start=first):
            rows = regions[pick] + random.normal(size=regions[pick].shape) * region_noise
            codes = whole.tobytes() + rows.round().clip(0, 255).astype(np.uint8).tobytes()
            path = f"folder-{number % FOLDERS}/photo {number}.jpg"
            image = pb.Image(id=random.bytes(16).hex(), format="jpeg", file_size=10**5 + number)
            image.width, image.height = 1000 + number % 3000, 1000 + number % 1700
            image.taken.FromSeconds(int(random.integers(10**9, 17 * 10**8)))
            image.indexed.FromSeconds(17 * 10**8 + number)
            image.locations.add(source="made-up", path=path.encode(), address=f"/made-up/{path}")
            price, category = round(random.uniform(0, 1000), 2), f"kind {random.integers(10)}"
            image.locations[0].facts.fields.update({"price": price, "category": category})
            parts = real[pick].parts | layout.split(codes)
            change.puts.append(Stored(image, parts, real[pick].thumbnail))
        store.apply(change)
        return len(picks)

    with (
        ThreadPoolExecutor(writers) as pool,
        tqdm(total=count - start, disable=None, leave=False) as bar,
    ):
        for written in pool.map(write, range(start, count, BATCH)):
            bar.update(written)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, required=True)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--data", type=Path)
    target.add_argument("--elasticsearch", metavar="URL")
    parser.add_argument("--elasticsearch-index", default="intarsia-made-up")
    options = parser.parse_args()
    settings = ElasticSettings(options.elasticsearch, options.elasticsearch_index)
    with opened(options.data or settings) as store:
        fill(store, options.photos, options.images)


if __name__ == "__main__":
    main()
