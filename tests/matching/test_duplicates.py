"""A copy is a file whose deletion loses nothing."""

import io
import json
import os
import random
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from playwright.sync_api import expect
from skimage import data

from helpers import Served, add, cli, encoded, scene
from intarsia.client import Client
from intarsia.errors import NotFound
from intarsia.matching.duplicates import grouping, judging
from intarsia.rpc.paging import pages
from intarsia.v1.collection_pb2 import FindDuplicatesRequest
from intarsia.v1.matching_pb2 import Verdict

CAT, COFFEE, ROCKET = (Image.fromarray(f()) for f in (data.chelsea, data.coffee, data.rocket))


def jpeg(image, second=None, tags=(), **options):
    exif = Image.Exif()
    if second is not None:
        details = exif.get_ifd(ExifTags.IFD.Exif)
        details.update(
            {ExifTags.Base.DateTimeOriginal: f"2020:05:06 07:08:{second:02}", **dict(tags)}
        )
    return encoded(image, "JPEG", exif=exif, **{"quality": 90, **options})


def noisy(image, seed, spread=3):
    values = np.asarray(image) + np.random.default_rng(seed).normal(
        0, spread, (*image.size[::-1], 3)
    )
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def scaled(image, factor, how=Image.Resampling.BICUBIC):
    return image.resize([round(side * factor) for side in image.size], how)


def written(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, item in files.items():
        (folder / str(name)).write_bytes(
            item if isinstance(item, bytes) else encoded(item, compress_level=1)
        )
    return folder


def groups(client, kind="copies", between=()):
    return [
        [at.address.rpartition("/")[2] for image in group.images for at in image.locations]
        for group in client.duplicates(kind, between)
    ]


@pytest.fixture
def found(client, tmp_path):
    def found(files):
        client.index(written(tmp_path / "photos", files))
        return groups(client)

    return found


def stars(seed):
    draw, sky = random.Random(seed), Image.new("RGB", (1500, 1000), (6, 8, 16))
    for _ in range(200):
        ImageDraw.Draw(sky).circle((draw.random() * 1500, draw.random() * 1000), 1, "white")
    return sky


def invoice(amount, size=22):
    page = Image.new("RGB", (1240, 1754), "white")
    draw = ImageDraw.Draw(page)
    draw.text((130, 120), "INVOICE", "black", font_size=60)
    for y in range(400, 800, 50):
        draw.line((130, y, 1110, y), "black", 2)
        draw.text((140, y + 12), f"Item {y}", "black", font_size=22)
    draw.text((980, 812), amount, "black", font_size=size)
    return page


def screenshot(reference):
    screen = Image.new("RGB", (1080, 2340), "white")
    screen.paste("#2060c0", (0, 0, 1080, 260))
    ImageDraw.Draw(screen).text((60, 500), f"Reference {reference}", "#555", font_size=40)
    return screen


def circle(is_drawn):
    page = Image.new("RGB", (1600, 1200), "white")
    ImageDraw.Draw(page).ellipse((400, 200, 1200, 1000), outline="black", width=2 * is_drawn)
    return page


def dim(image, light):
    return ImageEnhance.Brightness(image).enhance(light)


def pages_of(*images):
    return encoded(
        images[0], "TIFF", save_all=True, append_images=[image.copy() for image in images[1:]]
    )


DIFFERENT = {
    "dark photos": lambda: [jpeg(dim(scene(seed), 0.06)) for seed in range(80)],
    "star fields": lambda: [jpeg(stars(0)), jpeg(stars(1)), jpeg(scaled(stars(2), 0.5)), stars(3)],
    "invoices": lambda: [invoice("338.10"), invoice("388.10"), jpeg(invoice("338.70"), quality=60), jpeg(scaled(invoice("838.10"), 0.7))],
    "small print": lambda: [invoice("6.00", 12), jpeg(invoice("8.00", 12), quality=75), jpeg(scaled(invoice("5.00", 12), 0.9))],
    "screenshots": lambda: [screenshot(1000), screenshot(1008), jpeg(scaled(screenshot(1060), 0.5))],
    "a drawing and a blank page": lambda: [circle(True), circle(False)],
    "a drawing and a small blank page": lambda: [circle(True), jpeg(scaled(circle(False), 0.4))],
    "a first page in common": lambda: [pages_of(CAT, COFFEE), pages_of(CAT, ROCKET)],
    "a fade": lambda: [jpeg(dim(CAT.reduce(2), light)) for light in np.linspace(1, 0.05, 300)],
    "a fade without loss": lambda: [dim(CAT.reduce(4), light) for light in np.linspace(1, 0.5, 100)],
    "depth maps": lambda: [Image.fromarray(np.asarray(p.resize((90, 60)).convert("L")).astype("u2") // 4) for p in (CAT, COFFEE)],
    "masks": lambda: [p.resize(size).convert("L").point(lambda v: v > 110) for p, size in ((CAT, (90, 60)), (COFFEE, (120, 80)))],
    "a burst": lambda: [jpeg(noisy(COFFEE, n), n, quality=90 - 10 * n) for n in range(3)],
    "a burst within a second": lambda: [jpeg(COFFEE, 0, {ExifTags.Base.SubsecTimeOriginal: f"{n}5"}) for n in range(3)],
    "a burst without times": lambda: [jpeg(noisy(COFFEE, n)) for n in range(3)],
    "edits": lambda: [CAT, jpeg(dim(CAT, 1.1)), CAT.convert("L"), CAT.resize((300, 300)), CAT.crop((6, 4, 445, 296))],
}  # fmt: skip


@pytest.mark.parametrize("make", DIFFERENT.values(), ids=DIFFERENT)
def test_different_pictures_are_no_copies(found, make):
    assert found(dict(enumerate(make()))) == []


@pytest.mark.parametrize(
    "original",
    [
        CAT,
        ROCKET,
        dim(COFFEE, 0.06),
        *(
            pytest.param(large, marks=pytest.mark.slow)
            for large in (stars(0), invoice("1.00"), circle(True))
        ),
    ],
    ids=["cat", "rocket", "dark", "stars", "invoice", "drawing"],
)
def test_every_kind_of_copy_is_grouped_with_the_original_first(found, original):
    files = {way.name: jpeg(scaled(original.transpose(way), 0.5)) for way in Image.Transpose}
    files |= {
        "original": original,
        "halved": original.reduce(2),
        "nearest": scaled(original, 0.6, Image.Resampling.NEAREST),
        "poor": jpeg(original, quality=40),
        "webp": encoded(scaled(original, 0.4), "WEBP", quality=85),
    }
    ((best, *copies),) = found(files)
    assert (best, {best, *copies}) == ("original", files.keys())


@pytest.mark.parametrize("second", [None, 9], ids=["undated", "dated"])
def test_the_cameras_file_is_best(found, second):
    photo = Image.open(io.BytesIO(camera := jpeg(noisy(COFFEE, 0), second)))
    files = {
        "camera": camera,
        "resaved": jpeg(photo, quality=100),
        "mirrored": jpeg(ImageOps.mirror(photo), quality=98),
        "sideways": jpeg(photo.rotate(90, expand=True), second, quality=98),
        "enlarged": jpeg(scaled(photo, 2), second),
        "blocky": scaled(photo, 2, Image.Resampling.NEAREST),
        "exported": photo,
        "lossless": encoded(photo, "WEBP", lossless=True, method=0),
        "delivered": encoded(photo, "WEBP", quality=100),
    }
    ((best, *copies),) = found(files)
    assert (best, len(copies)) == ("camera", 8)


def test_a_soft_original_is_not_taken_for_an_enlargement(found):
    soft = COFFEE.filter(ImageFilter.GaussianBlur(2))
    assert found({"small": jpeg(scaled(soft, 0.5)), "soft": jpeg(soft)}) == [["soft", "small"]]


def test_a_smaller_file_with_something_of_its_own_is_only_alike(client, found):
    keyword = b"<dc:subject><rdf:Bag><rdf:li>launch</rdf:li></rdf:Bag></dc:subject>"
    files = {"cat": jpeg(CAT), "dated": jpeg(CAT.reduce(2), 1), "rocket": jpeg(ROCKET)}
    files |= {"tagged": jpeg(ROCKET.reduce(2), xmp=keyword), "coffee": COFFEE}
    assert found(files | {"pages": pages_of(COFFEE.reduce(2), CAT)}) == []
    assert sorted(pair.reason for pair in client.duplicates("alike")) == [
        f"the second has {what}" for what in ("further pages or frames", "keywords", "the date")
    ]


def test_without_originals_only_small_pictures_are_settled(any_store, tmp_path):
    files = {
        "large": jpeg(big := scaled(ROCKET, 2)),
        "less": jpeg(scaled(big, 0.6)),
        "small": jpeg(big.reduce(8)),
    }
    add(any_store, files)
    assert (groups(any_store), groups(any_store, "alike")) == (
        [["large", "small"]],
        [["large", "less"]],
    )
    any_store.index(written(tmp_path / "photos", files))
    assert (groups(any_store), groups(any_store, "alike")) == (
        [["large"] * 2 + ["less"] * 2 + ["small"] * 2],
        [],
    )


def test_a_large_group_stays_whole(found):
    original = scene(1, (384, 256))
    files = {
        f"{w} {q}": jpeg(scaled(original, w), quality=q) for w in (0.3, 1) for q in range(60, 90)
    }
    assert [len(group) for group in found({"original": original, **files})] == [61]


def test_one_file_under_two_names_is_no_duplicate(any_store, tmp_path):
    photos = written(tmp_path / "photos", {"cat": CAT})
    os.link(photos / "cat", photos / "hard link")
    (photos / "album").symlink_to(written(tmp_path / "elsewhere", {"rocket": ROCKET}))
    any_store.index(photos, tmp_path / "elsewhere")
    assert groups(any_store) == []
    shutil.copy(photos / "cat", photos / "twin")
    any_store.index(photos)
    assert groups(any_store) == [["cat", "twin"]]


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_a_file_that_is_gone_is_never_best(client, found, tmp_path, change):
    files = {"best": jpeg(CAT), "half": jpeg(CAT.reduce(2)), "third": jpeg(CAT.reduce(3))}
    assert found(files) == [["best", "half", "third"]]
    best = tmp_path / "photos/best"
    best.unlink() if change == "deleted" else best.write_bytes(files["best"][::-1])
    assert groups(client) == [["half", "third"]]
    (tmp_path / "photos/half").unlink()
    assert groups(client) == []


def test_paging_holds_while_copies_are_deleted(any_store, tmp_path):
    files = {f"{seed} {f}": jpeg(scaled(scene(seed), f)) for seed in range(25) for f in (1, 0.5)}
    any_store.index(photos := written(tmp_path / "photos", files))
    listed = pages(any_store.catalog.find_duplicates, FindDuplicatesRequest(page_size=10))
    for number, page in enumerate(listed):
        if not number:
            spare = sum(len(data) for name, data in files.items() if name.endswith("0.5"))
            assert (page.total, page.spare_bytes) == (25, spare)
        for group in page.groups:
            os.unlink(group.images[1].locations[0].address)
        any_store.index(photos)
        assert len(groups(any_store)) == max(0, 15 - 10 * number)
    assert sorted(path.name for path in photos.iterdir()) == sorted(f"{n} 1" for n in range(25))


def test_only_new_pictures_are_compared_even_after_a_restart(wiring, tmp_path, monkeypatch):
    verdict, judged = judging.Judge.verdict, []
    monkeypatch.setattr(
        judging.Judge, "verdict", lambda *given: judged.append(1) or verdict(*given)
    )
    for count, photo in enumerate((CAT, ROCKET), start=1):
        with Client(wiring) as client:
            client.index(
                written(tmp_path / "photos", {f"{count} {n}": photo.reduce(n) for n in (1, 2)})
            )
            assert len(groups(client)) == len(judged) == count


@pytest.mark.parametrize("seed", range(30))
def test_no_member_is_grouped_through_another(seed):
    draw = random.Random(seed)
    places = {f"{n:02}": draw.uniform(0, 10) for n in range(40)}
    merits = {name: draw.random() for name in places}
    images = {name: grouping.Image(id=name, width=draw.randint(1, 9), height=1) for name in places}

    def judge(one, other):
        is_near = abs(places[one] - places[other]) < 0.5
        return Verdict(is_copy=True, best=max(one, other, key=merits.get)) if is_near else Verdict()

    pairs = [(a, b) for a in places for b in places if a < b and abs(places[a] - places[b]) < 0.7]
    found = [g for c in grouping.clusters(pairs) for g in grouping.groups_in(c, images, judge)]
    assert sorted(i for g in found for i in (g.best, *g.copies)) == sorted(
        {i for p in pairs for i in p}
    )
    assert all(judge(g.best, copy).best == g.best for g in found for copy in g.copies)
    assert any(group.copies for group in found)


def test_edits_are_pairs_apart_from_copies_and_can_be_kept_to_two_folders(any_store, tmp_path):
    train = written(
        tmp_path / "train",
        {"cat": CAT, "coffee": COFFEE, "rocket": ROCKET, "bright": jpeg(dim(ROCKET, 1.3))},
    )
    test = written(
        tmp_path / "test",
        {"crop": jpeg(CAT.crop((40, 20, 400, 280))), "half": COFFEE.reduce(2), "other": scene(1)},
    )
    any_store.index(train, test)
    assert groups(any_store) == groups(any_store, between=(test, train)) == [["coffee", "half"]]
    assert sorted(map(sorted, groups(any_store, "edits"))) == [
        ["bright", "rocket"],
        ["cat", "crop"],
    ]
    (leak,) = any_store.duplicates("edits", (train, test))
    assert leak.score > 0.8 and leak.images[1].locations[0].address.endswith("test/crop")
    with pytest.raises(NotFound, match="no picture under"):
        groups(any_store, between=(train, tmp_path / "tset"))


@pytest.mark.slow
def test_the_terminal_and_the_page_say_why_and_how_much(tmp_path, page):
    files = {
        "camera": jpeg(CAT, 5),
        "small": jpeg(CAT.reduce(2)),
        "crop": jpeg(CAT.crop((40, 20, 400, 280))),
    }
    cli("index", photos := written(tmp_path / "photos", files))
    done = cli("duplicates", "--edits")
    assert [line.split()[1] for line in done.stdout.splitlines()[1:3]] == ["best", "copy"]
    assert (
        "(the most pixels; it has the date)" in done.stdout and "1 group of copies" in done.stderr
    )
    assert len(json.loads(cli("duplicates", "--edits", "--json").stdout)["edits"]) == 1
    with Served("serve") as server:
        page.goto(f"{server.ready().url}/duplicates")
        expect(page.locator(".heading")).to_contain_text(
            f"would free {round(len(files['small']) / 1000)} kB"
        )
        expect(page.locator(".copies li").first).to_contain_text(
            "The most pixels; it has the date."
        )
        expect(page.locator(".copies li")).to_contain_text(
            ["taken 2020-05-06 07:08:05", f"{photos}/small"]
        )
        page.get_by_role("link", name="Edited versions").click()
        expect(page.locator(".copies li").last).to_contain_text("crop")


def with_exif(tags=(), gps=()):
    exif = Image.Exif()
    exif.update(tags)
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(gps)
    return {"exif": exif}


def cut_out(image):
    image = image.convert("RGBA")
    image.paste((255, 255, 255, 0), (0, 0, image.width // 2, image.height))
    return image


@pytest.mark.parametrize(
    ("options", "tail", "lost"),
    [
        (with_exif({ExifTags.Base.XPKeywords: "pet".encode("utf-16-le")}), b"", "keywords"),
        (with_exif({ExifTags.Base.Artist: "The museum"}), b"", "a credit"),
        (with_exif(gps={2: (1.0, 2.0, 3.0), 4: (4.0, 5.0, 6.0)}), b"", "the place"),
        ({"comment": "On the sofa"}, b"", "a caption"),
        ({"xmp": b'<x xmp:Rating="5"/>'}, b"", "a rating"),
        ({}, b"ftypmp42", "more after its picture"),
        ({"comment": "Created with GIMP"}, b"", None),
    ],
)
def test_what_only_the_smaller_file_says_makes_it_no_copy(client, found, options, tail, lost):
    large = encoded(CAT, "JPEG", **with_exif(gps={2: (7.0, 2.0, 3.0), 4: (4.0, 5.0, 6.0)}))
    copies = found({"large": large, "small": encoded(CAT.reduce(2), "JPEG", **options) + tail})
    reasons = [pair.reason for pair in client.duplicates("alike")]
    assert (len(copies), reasons) == ((0, [f"the second has {lost}"]) if lost else (1, []))


def test_a_cut_out_is_no_copy_of_its_flattened_form(found):
    flat = Image.alpha_composite(Image.new("RGBA", CAT.size, "white"), cut_out(CAT))
    assert found({"flat": flat, "cut out": cut_out(CAT.reduce(2))}) == []


def test_size_tags_never_let_fewer_pixels_win(found):
    exif, small = Image.Exif(), COFFEE.reduce(3)
    exif[ExifTags.Base.Make] = "Maker"
    exif.get_ifd(ExifTags.IFD.Exif).update({0xA002: small.width, 0xA003: small.height})
    files = {"large": COFFEE, "small": small}
    assert found({n: encoded(i, "JPEG", exif=exif) for n, i in files.items()}) == [
        ["large", "small"]
    ]


def test_without_originals_an_enlargement_or_a_re_save_is_never_best(client):
    small = Image.open(io.BytesIO(first := jpeg(CAT.reduce(3))))
    add(client, {"first": first, "mirrored": jpeg(ImageOps.mirror(small), quality=99)})
    add(client, {"enlarged": jpeg(scaled(small, 2))})
    assert (groups(client), len(groups(client, "alike"))) == ([], 3)
