"""HDR, deep, damaged and RAW files give the picture of their clean version."""

import io
import random
import struct
import subprocess
import time
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin
from skimage import color, data

from helpers import encoded, need, shared
from intarsia.imaging.decode import claimed_size, decode
from intarsia.imaging.facts import sidecars
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.imaging.traits import traits_of
from made_files import dng, listed, psd, tiff, with_iptc, xmp

PHOTO = Image.fromarray(data.chelsea()).resize((300, 200))
RGB, GREY = np.asarray(PHOTO), PHOTO.convert("L")
LIGHT = np.where(RGB <= 10, RGB / 255 / 12.92, ((RGB / 255 + 0.055) / 1.055) ** 2.4)
BT2020 = LIGHT @ [[0.6274, 0.0691, 0.0164], [0.3293, 0.9195, 0.088], [0.0433, 0.0114, 0.8956]]
P3 = LIGHT @ [[0.8225, 0.0332, 0.0171], [0.1775, 0.9668, 0.0724], [0, 0, 0.9105]]
JPEG = encoded(PHOTO, "JPEG", quality=92)


def pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(light):
    shown = light * 0.203
    scene = shown * np.maximum(shown @ [0.2627, 0.678, 0.0593], 1e-9)[..., None] ** (-1 / 6)
    high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


def heic(signal, primaries, transfer):
    deep = (signal.clip(0, 1) * 65535).astype("<u2")
    colors = {
        "color_primaries": primaries,
        "transfer_characteristics": transfer,
        "matrix_coefficients": 9,
    }
    file = pillow_heif.from_bytes("RGB;16", PHOTO.size, deep.tobytes())
    file.save(out := io.BytesIO(), quality=90, save_nclx_profile=True, full_range_flag=1, **colors)
    return out.getvalue()


def avif(signal, primaries, transfer):
    deep = (signal.clip(0, 1) * 1023).astype(np.uint16)
    return bytes(
        imagecodecs.avif_encode(
            deep, 90, speed=10, bitspersample=10, primaries=primaries, transfer=transfer
        )
    )


def cropped_avif():
    """The photo off the centre of a wider one. Its box takes the place of one as long."""
    wide = Image.new("RGB", (400, 260), "red")
    wide.paste(PHOTO, (20, 50))
    file = bytearray(encoded(wide, "AVIF", quality=90, speed=10, icc_profile=bytes(28)))
    at = file.index(b"colrprof")
    file[at : at + 36] = b"clap" + struct.pack(">IIIIiIiI", 300, 1, 200, 1, -30, 1, 20, 1)
    links = file.index(b"ipma") + 15
    number = sum(file.count(kind, 0, at) for kind in (b"ispe", b"pixi", b"av1C", b"colr")) + 1
    file[file.index(bytes([number]), links)] |= 0x80
    return bytes(file)


def png_with(text, is_packed=False):
    (info := PngImagePlugin.PngInfo()).add_text("parameters", text, is_packed)
    return encoded(PHOTO, pnginfo=info)


def linear_jpeg_xl():
    samples, options = (LIGHT * 4095).astype("u2"), {"lossless": True, "bitspersample": 12}
    try:
        return bytes(imagecodecs.jpegxl_encode(samples, transfer=8, effort=1, **options))
    except TypeError:  # An encoder without that option calls all deep pictures linear.
        return bytes(imagecodecs.jpegxl_encode(samples, effort=1, **options))


def planes(samples):
    return np.moveaxis(samples, 2, 0)


DEEP, LAB = RGB.astype(np.uint16), color.rgb2lab(RGB) * [655.35, 256, 256]
SAME_AS_THE_PHOTO = {
    "PQ HEIC": lambda: heic(pq(BT2020), 9, 16),
    "HLG HEIC": lambda: heic(hlg(BT2020), 9, 18),
    "PQ AVIF": lambda: avif(pq(BT2020), 9, 16),
    "HLG AVIF": lambda: avif(hlg(BT2020), 9, 18),
    "P3 PQ AVIF": lambda: avif(pq(P3), 12, 16),
    "wide AVIF": lambda: avif(BT2020 ** (1 / 2.2), 9, 4),
    "cropped AVIF": cropped_avif,
    "planar TIFF": lambda: tiff(planes(DEEP * 256), photometric="rgb", planarconfig="separate"),
    "12 bits in 16": lambda: tiff(DEEP * 16, photometric="rgb", compression="lzw"),
    "14 bits in 16": lambda: tiff(
        planes(DEEP * 64 + 1), photometric="rgb", planarconfig="separate"
    ),
    "float TIFF": lambda: tiff(
        (RGB / 255).astype("f4"), photometric="rgb", compression="zlib", predictor=True
    ),
    "half float TIFF": lambda: tiff((RGB / 255).astype("f2"), photometric="rgb"),
    "Lab TIFF": lambda: tiff(LAB.round().astype(np.int32).astype(np.uint16), photometric="cielab"),
    "big-endian BigTIFF": lambda: tiff(RGB, photometric="rgb", bigtiff=True, byteorder=">"),
    "turned float TIFF": lambda: tiff(
        np.rot90(RGB).astype("f4"), photometric="rgb", extratags=[(274, "H", 1, 6, True)]
    ),
    "float with a highlight": lambda: tiff(
        np.where(np.arange(300)[:, None] == 7, RGB * 9.0, RGB / 255).astype("f4"), photometric="rgb"
    ),
    "float to 4095": lambda: tiff(RGB * np.float32(16), photometric="rgb"),
    "float Lab": lambda: tiff(color.rgb2lab(RGB).astype("f4"), photometric="cielab"),
    "JPEG without its end": lambda: JPEG[:-2],
    "JPEG less 100 bytes": lambda: JPEG[:-100],
    "progressive less 100": lambda: encoded(PHOTO, "JPEG", quality=92, progressive=True)[:-100],
    "PNG with much text": lambda: png_with("a" * 3_000_000, is_packed=True),
    "PNG with bad text": lambda: png_with("abcdef").replace(b"abcdef", b"abcdeg"),
    "JPEG XL": lambda: bytes(imagecodecs.jpegxl_encode(RGB, 90, effort=1)),
    "deep linear JPEG XL": linear_jpeg_xl,
    "repacked JPEG": lambda: bytes(imagecodecs.jpegxl_encode_jpeg(JPEG)),
    "PSD": lambda: psd(PHOTO),
    "PSD with a selection": lambda: psd(Image.merge("RGBA", [*PHOTO.split(), GREY])),
    "deep PSD": lambda: psd(PHOTO, 16),
    "RAW's preview": lambda: dng(PHOTO, PHOTO),
    "turned RAW": lambda: dng(turned := PHOTO.transpose(Image.Transpose.ROTATE_90), turned, 6),
}


def difference(file, clean=PHOTO):
    found = decode(io.BytesIO(file))
    assert (found.width, found.height) == clean.size
    return np.abs(
        np.asarray(found.working.resize(clean.size), int) - np.asarray(clean.convert("RGB"))
    ).mean()


@pytest.mark.parametrize("name", SAME_AS_THE_PHOTO)
def test_each_gives_the_photo(name):
    assert difference(SAME_AS_THE_PHOTO[name]()) < 5


def test_grey_tiffs_and_dark_ones_that_really_are():
    grey = np.asarray(GREY).astype(np.uint16)
    opaque = np.dstack([grey * 257, np.full_like(grey, 65535)])
    assert difference(tiff(opaque, photometric="minisblack", extrasamples=["unassalpha"]), GREY) < 1
    for deep in (grey * 16, grey.astype("i2") * 128, grey.astype("u4") << 24):
        assert difference(tiff(deep), GREY) < 1
    assert difference(tiff(grey / np.float32(255), byteorder=">", compression="zlib"), GREY) < 1
    assert difference(tiff(grey // 8 * 257), GREY.point(lambda v: v // 8)) < 1


def test_a_bmps_profile_is_applied():
    swapping = Image.open(shared("formats") / "wide-gamut/rgb-to-gbr-test.jpg").info["icc_profile"]
    pixels = encoded(PHOTO, "BMP")[54:]
    info = struct.pack(
        "<IiiHH24x16x4s52xII4x", 124, 300, 200, 1, 24, b"DEBM", 124 + len(pixels), len(swapping)
    )
    file = struct.pack("<2sI4xI", b"BM", 0, 138) + info + pixels + swapping
    expected = decode(io.BytesIO(encoded(PHOTO, icc_profile=swapping))).working
    assert difference(file, expected) < 1 < 10 < difference(file)


def test_highlights_are_compressed_and_hdr_is_no_copy():
    bright = decode(io.BytesIO(file := avif(pq(BT2020 * 4), 9, 16))).working
    assert (np.asarray(bright).max(axis=2) == 255).mean() < 0.05
    assert traits_of(io.BytesIO(file)).unseen


def test_a_raw_without_a_large_preview_is_developed_upright():
    found = decode(io.BytesIO(dng(PHOTO.transpose(Image.Transpose.ROTATE_90), orientation=6)))
    assert (found.format, found.width, found.working.size, found.facts.fields["camera"]) == (
        "raw",
        300,
        (150, 100),
        "Maker Model 1",
    )
    assert np.corrcoef(np.ravel(found.working), np.ravel(PHOTO.resize((150, 100))))[0, 1] > 0.9


def test_what_lacks_much_fails_and_what_is_beyond_us_is_unsupported():
    for file in (
        JPEG,
        encoded(PHOTO, "JPEG", progressive=True),
        tiff(RGB.astype("f4"), photometric="rgb"),
    ):
        with pytest.raises(BadImage, match="damaged or cut short"):
            decode(io.BytesIO(file[: len(file) // 2]))
    twelve_bits = bytes(imagecodecs.jpeg8_encode(DEEP * 16, bitspersample=12))
    for file in (tiff(RGB[..., 0].astype("c8")), twelve_bits, b"FUJIFILMCCD-RAW " + bytes(99_000)):
        with pytest.raises(UnsupportedFile):
            decode(io.BytesIO(file))


@pytest.mark.slow
@pytest.mark.parametrize("space", ["RGB_D65_202_Rel_PeQ", "RGB_D65_DCI_Rel_SRG"])
def test_jpeg_xl_from_the_reference_encoder_with_facts_from_exiftool(tmp_path, space):
    need("cjxl", "exiftool")
    signal = pq(BT2020) if "PeQ" in space else P3 ** (1 / 2.2)
    Image.fromarray((signal * 255).round().astype(np.uint8)).save(tmp_path / "a.ppm")
    run = {"cwd": tmp_path, "check": True, "capture_output": True}
    subprocess.run(["cjxl", "a.ppm", "a.jxl", "-x", f"color_space={space}", "--container=1"], **run)
    subprocess.run(
        ["exiftool", "-DateTimeOriginal=2020:05:06 07:08:09", "-XMP:Title=Tom", "a.jxl"], **run
    )
    facts = decode(io.BytesIO(file := (tmp_path / "a.jxl").read_bytes())).facts
    assert (difference(file) < 6, facts.taken.seconds, facts.fields["title"]) == (
        True,
        1588748889,
        "Tom",
    )


def test_xml_resolves_no_entity(tmp_path):
    (secret := tmp_path / "secret").write_text("hidden")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for entities in (f'<!ENTITY e9 SYSTEM "{secret.as_uri()}">', f'<!ENTITY e0 "ha">{laughs}'):
        packet = f"<!DOCTYPE x [{entities}]>".encode() + xmp(
            listed("title", "&e9;"), 'dc:creator="&e9;"'
        )
        assert sidecars.facts_in([packet]) is None


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_are_read_or_refused_within_bounds():
    small, chance = PHOTO.resize((48, 32)), random.Random(7)
    packet = xmp(listed("subject", "a", "b"), 'ps:DateCreated="2020-05-06"')
    seeds = [
        with_iptc(encoded(small, "JPEG", xmp=packet), (55, b"20200506"), (25, b"a")),
        cropped_avif(),
        png_with("abcdef").replace(b"abcdef", b"abcdeg"),
        tiff(np.asarray(small).astype("f4"), photometric="rgb"),
        bytes(imagecodecs.jpegxl_encode(np.asarray(small), usecontainer=True)),
        psd(small),
        dng(small, small),
    ]
    outcomes = set()
    for seed in seeds:
        decode(io.BytesIO(seed))
    tracemalloc.start()
    for _ in range(500):
        file, sidecar = (
            bytearray(chance.choice(seeds)),
            bytearray(
                chance.choice(
                    [
                        packet,
                        b'{"photoTakenTime":{"timestamp":"1588748889"},"people":[{"name":"a"}]}',
                    ]
                )
            ),
        )
        for target in (file, file, sidecar):
            target[chance.randrange(min(len(target), 700))] = chance.choice(
                [0, 1, 127, 255, chance.randrange(256)]
            )
        started = time.process_time()
        sidecars.facts_in([bytes(sidecar)])
        # A header that claims a large picture is within its rights to take the memory for it.
        if np.prod(claimed_size(io.BytesIO(file)) or 0) < 10**6:
            try:
                outcomes.add(
                    decode(
                        io.BytesIO(file[: chance.choice([len(file), len(file), len(file) // 2])])
                    ).format
                )
            except BadImage as problem:
                outcomes.add(type(problem))
        assert time.process_time() - started < 2, zlib.crc32(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(outcomes) >= 7 and peak < 200e6
