"""The same picture gives the same result however it was saved."""

import io
import struct
import subprocess
import sys
import threading
import zlib
from datetime import UTC, datetime

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageDraw, ImageOps

from helpers import BLUE, GREEN, RED, YELLOW, add, encoded, names, picture, shared
from intarsia.client import File, Query, at
from intarsia.imaging import decode as decoding
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.imaging.thumbnails import thumbnails
from intarsia.v1.catalog_pb2 import IndexResponse

pillow_heif.register_heif_opener()
CORNERS = picture(
    RED, (GREEN, (0.5, 0, 1, 0.5)), (BLUE, (0, 0.5, 0.5, 1)), (YELLOW, (0.5, 0.5, 1, 1))
)
GREYS = CORNERS.convert("L")
DEEP = np.asarray(GREYS).astype(np.uint16) * 257


def decode(data, name=""):
    return decoding.decode(io.BytesIO(data), name)


def assert_looks_like(data, expected, tolerance=4):
    found = decode(data).working
    expected = expected.convert("RGB").resize(found.size)
    assert np.abs(np.asarray(found).astype(int) - np.asarray(expected)).mean() < tolerance


def tiff(array, **options):
    out = io.BytesIO()
    tifffile.imwrite(out, array, **options)
    return out.getvalue()


def png_claiming(width, height, rows=b""):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def ycck():
    """Adobe's YCCK: the inverted inks go through the YCbCr transform, and a flag says so."""
    inks = CORNERS.convert("CMYK").split()
    luma_chroma = Image.merge("RGB", inks[:3]).convert("YCbCr").split()
    data = bytearray(
        encoded(Image.merge("CMYK", [*map(ImageOps.invert, luma_chroma), inks[3]]), "JPEG")
    )
    data[data.index(b"Adobe") + 11] = 2
    return bytes(data)


def frames(format):
    return encoded(CORNERS, format, save_all=True, append_images=[picture((0, 0, 0))])


SAVED = {
    "jpeg progressive": lambda: encoded(CORNERS, "JPEG", progressive=True),
    "jpeg cmyk": lambda: encoded(CORNERS.convert("CMYK"), "JPEG"),
    "jpeg ycck": ycck,
    "jpeg mpo": lambda: frames("MPO"),
    "jpeg with trailing data": lambda: encoded(CORNERS, "JPEG") + b"ftypmp42" * 999,
    "jpeg with a broken profile": lambda: encoded(CORNERS, "JPEG", icc_profile=b"junk" * 50),
    "jpeg with broken exif": lambda: encoded(
        CORNERS, "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f"
    ),
    "png palette": lambda: encoded(CORNERS.quantize(4), bits=2),
    "png opaque alpha": lambda: encoded(CORNERS.convert("RGBA")),
    "png animated": lambda: frames("PNG"),
    "webp animated": lambda: frames("WEBP"),
    "webp lossless": lambda: encoded(CORNERS, "WEBP", lossless=True),
    "avif": lambda: encoded(CORNERS, "AVIF"),
    "heic": lambda: encoded(CORNERS, "HEIF"),
    "tiff pages": lambda: frames("TIFF"),
    "tiff lzw": lambda: encoded(CORNERS, "TIFF", compression="tiff_lzw"),
    "tiff 16-bit": lambda: tiff(np.asarray(CORNERS).astype(np.uint16) * 257),
    "tiff big": lambda: tiff(np.asarray(CORNERS), bigtiff=True, tile=(32, 32)),
    "tiff lab": lambda: encoded(CORNERS.convert("LAB"), "TIFF"),
    "gif animated": lambda: frames("GIF"),
    "bmp": lambda: encoded(CORNERS, "BMP"),
    "jpeg2000": lambda: encoded(CORNERS, "JPEG2000"),
    "jpeg2000 codestream": lambda: encoded(CORNERS, "JPEG2000", no_jp2=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_formats_are_known_by_content(name):
    data = SAVED[name]()
    assert_looks_like(data, CORNERS)
    found = decode(data, "misnamed.TXT")
    assert (found.format, found.width, found.height) == (name.split()[0], 192, 128)


@pytest.mark.parametrize(
    "data",
    [
        encoded(Image.fromarray(DEEP)),
        encoded(Image.fromarray(DEEP), "JPEG2000"),
        tiff(DEEP),
        tiff(DEEP, byteorder=">"),
        tiff(65535 - DEEP, photometric="miniswhite"),
        tiff((DEEP / 65535).astype(np.float32)),
        encoded(GREYS.convert("LA")),
    ],
    ids=range(7),
)
def test_deep_greys_are_scaled_not_clipped(data):
    assert_looks_like(data, GREYS, 0.5)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format, orientation):
    upright = np.asarray(CORNERS)
    stored = [
        upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1], upright.swapaxes(0, 1),
        np.rot90(upright), np.rot90(upright, 2).swapaxes(0, 1), np.rot90(upright, -1),
    ][orientation - 1]  # fmt: skip
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encoded(Image.fromarray(stored), format, exif=exif.tobytes())
    assert_looks_like(data, CORNERS)
    found = decode(data)
    assert (found.width, found.height) == found.working.size == (192, 128)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_profiles_are_converted_to_srgb(format):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    stored = Image.merge("RGB", CORNERS.split()[::-1])
    assert_looks_like(encoded(stored, format, icc_profile=swapped), CORNERS)


def test_hidden_colour_has_no_effect_and_drawings_differ(client):
    def drawing(ink, hidden, shape):
        image = Image.new("RGBA", (900, 600), (*hidden, 0))
        getattr(ImageDraw.Draw(image), shape)((100, 100, 500, 400), fill=(*ink, 255))
        return encoded(image)

    black, white = (0, 0, 0), (255, 255, 255)
    assert decode(drawing(black, RED, "ellipse")) == decode(drawing(black, black, "ellipse"))
    for ink in (black, white):
        ids = add(client, {shape: drawing(ink, ink, shape) for shape in ("ellipse", "line")})
        hits = client.search(Query(image_id=ids["ellipse"])).hits
        assert hits[1].score < 0.8
    keyed = encoded(picture(GREEN, (RED, (0, 0, 0.5, 1))).quantize(2), "GIF", transparency=0)
    assert (255, 255, 255) in {color for _, color in decode(keyed).working.getcolors()}


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (790, 37_000)])
def test_extreme_shapes_work(client, size):
    data = encoded(Image.new("RGB", size, BLUE), "JPEG")
    view = client.get_image(add(client, {"a": data})["a"])
    assert (view.image.width, view.image.height) == size
    assert client.search(Query(regions=[at(1, 1)], outlines=True), data).hits[0].score == 1


def test_a_200_megapixel_jpeg_decodes_at_reduced_size(monkeypatch):
    data = encoded(Image.new("L", (16_320, 12_240), 90), "JPEG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)  # As the command line raises it.
    held, hold = [], decoding._budget.hold
    monkeypatch.setattr(
        decoding._budget, "hold", lambda pixels: held.append(pixels) or hold(pixels)
    )
    found = decode(data)
    assert (found.width, found.working.size, held) == (16_320, (384, 288), [2040 * 1530])


def test_decoders_share_one_budget():
    budget, entered = decoding._PixelBudget(10), threading.Event()

    def second():
        with budget.hold(99):
            entered.set()

    with budget.hold(6):
        threading.Thread(target=second).start()
        assert not entered.wait(0.1)
    assert entered.wait(5)


@pytest.mark.parametrize("side", [100_000, 20_000])
def test_enormous_claims_are_refused_under_a_memory_cap(side):
    program = f"""
import io, resource
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
from intarsia.imaging.decode import decode
decode(io.BytesIO({png_claiming(side, side)!r}))"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    assert "BadImage: " in done.stderr.splitlines()[-1]
    assert ("past the limit of 512 megapixels" in done.stderr) == (side == 100_000)


@pytest.mark.parametrize(
    "name",
    [
        "jpeg progressive",
        "png palette",
        "webp lossless",
        "avif",
        "heic",
        "bmp",
        "jpeg2000",
        "tiff 16-bit",
    ],
)
def test_damaged_files_are_refused_or_read_but_never_crash(name):
    data, random = SAVED[name](), np.random.default_rng(0)
    with pytest.raises(BadImage, match="damaged"):
        decode(data[: len(data) * 2 // 3])
    for _ in range(25):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(len(data) // 3, len(data), 3)] = random.integers(0, 256, 3)
        try:
            assert decode(damaged.tobytes()).working.mode == "RGB"
        except BadImage as problem:
            assert str(problem)


@pytest.mark.parametrize(
    ("data", "name", "reason"),
    [
        (b"II*\0\x10\0\0\0CR\x02\0" + bytes(99), "a.cr2", "RAW"),
        (tiff(np.asarray(CORNERS), extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "a.tif", "RAW"),
        (b"II*\0" + bytes(99), "a.NEF", "RAW"),
        (b"\0\0\0\x18ftypmp42" + bytes(99), "a.jpg", "video"),
        (encoded(CORNERS, "PPM"), "a.ppm", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n", "a.eps", "not an image"),
    ],
    ids=range(6),
)
def test_other_kinds_of_file_are_unsupported_not_errors(data, name, reason):
    with pytest.raises(UnsupportedFile, match=reason):
        decode(data, name)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_every_format_gives_its_date(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeDigitized: "2001:02:03 04:05:06"}
    found = decode(encoded(CORNERS, format, exif=exif.tobytes()))
    assert found.facts.taken.ToDatetime(UTC) == datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC)


def test_the_date_taken_is_kept_and_the_thumbnail_carries_no_metadata():
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:12:31 23:59:58"
    exif[ExifTags.Base.Artist] = "secret"
    found = decode(encoded(CORNERS, "JPEG", exif=exif, comment="secret", xmp=b"secret"))
    assert found.facts.taken.ToDatetime(UTC) == datetime(2019, 12, 31, 23, 59, 58, tzinfo=UTC)
    (jpeg,) = thumbnails([found.working])
    assert (b"secret" in jpeg, b"Exif" in jpeg) == (False, False)


def test_a_bad_file_does_not_end_the_stream(client):
    good = encoded(CORNERS, "JPEG")
    files = [File(data=b""), File(data=b"text"), File(data=good[:900]), File(data=good)]
    answers = {file.data: answer for file, answer in client.add(files)}
    assert answers[good].outcome == IndexResponse.OUTCOME_INDEXED
    for data, reason in ((b"", "empty"), (b"text", "not an image"), (good[:900], "cut short")):
        assert reason in answers[data].reason
        assert answers[data].outcome == IndexResponse.OUTCOME_FAILED


def test_real_files(client):
    folder = shared("formats")
    report = client.index(folder)
    assert report.failed == 0
    assert {f.location.address.rpartition("/")[2] for f in client.skipped(2)} == {"LICENSE"}
    for number in range(1, 9):
        reply = client.search(Query(limit=8), folder / f"exif-orientation/Portrait_{number}.jpg")
        assert sorted(names(reply)) == [f"Portrait_{n}.jpg" for n in range(1, 9)]
    assert_looks_like(
        (folder / "avif/kimono.rotate90.avif").read_bytes(), Image.open(folder / "avif/kimono.avif")
    )
    path = folder / "wide-gamut/rgb-to-gbr-test.jpg"
    raw = Image.open(path)
    profile = io.BytesIO(raw.info["icc_profile"])
    right = ImageCms.profileToProfile(raw, profile, ImageCms.createProfile("sRGB"))
    assert np.abs(np.asarray(raw).astype(int) - np.asarray(right)).mean() > 8
    assert_looks_like(path.read_bytes(), right, 3)
