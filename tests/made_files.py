"""Files as cameras, editors and archives write them."""

import io
import struct

import numpy as np
import tifffile

from helpers import encoded


def xmp(body="", attributes=""):
    spaces = {
        "dc": "http://purl.org/dc/elements/1.1/",
        "xmp": "http://ns.adobe.com/xap/1.0/",
        "ps": "http://ns.adobe.com/photoshop/1.0/",
    }
    declared = " ".join(f'xmlns:{name}="{url}"' for name, url in spaces.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description {declared} {attributes}>{body}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def listed(name, *texts):
    return f"<dc:{name}><rdf:Bag>{''.join(f'<rdf:li>{t}</rdf:li>' for t in texts)}</rdf:Bag></dc:{name}>"


def iptc(*records):
    return b"".join(
        struct.pack(">BBBH", 28, 2, number, len(text)) + text for number, text in records
    )


def with_iptc(jpeg, *records):
    data = iptc(*records)
    block = b"Photoshop 3.0\x008BIM\4\4\0\0" + len(data).to_bytes(4) + data + bytes(len(data) % 2)
    return b"\xff\xd8\xff\xed" + (len(block) + 2).to_bytes(2) + block + jpeg[2:]


def tiff(samples, **options):
    tifffile.imwrite(out := io.BytesIO(), samples, metadata=None, **options)
    return out.getvalue()


def dng(picture, preview=None, orientation=1):
    """A Bayer mosaic of the picture in linear sRGB, behind a JPEG preview or a tiny plain one."""
    light = (np.asarray(picture) / 255) ** 2.2
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    matrix = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]
    first = [
        (271, "s", 0, "Maker", True), (272, "s", 0, "Model 1", True), (274, "H", 1, orientation, True),
        (36867, "s", 0, "2020:05:06 07:08:09", True), (50706, "B", 4, (1, 4, 0, 0), True),
        (50721, "2i", 9, [v for n in matrix for v in (n, 10000)], True), (50728, "2I", 3, [1] * 6, True),
    ]  # fmt: skip
    sensor = [
        (33421, "H", 2, (2, 2), True),
        (33422, "B", 4, (0, 1, 1, 2), True),
        (50717, "H", 1, 65535, True),
    ]
    shown = {"photometric": "rgb", "data": np.asarray(picture.resize((48, 32)))}
    if preview:
        shape = (preview.height, preview.width, 3)
        shown = {
            "data": iter([encoded(preview, "JPEG", quality=90)]),
            "shape": shape,
            "dtype": "u1",
        }
        shown |= {"photometric": "ycbcr", "compression": "jpeg", "rowsperstrip": preview.height}
    with tifffile.TiffWriter(out := io.BytesIO()) as file:
        file.write(**shown, subfiletype=1, subifds=1, extratags=first, metadata=None)
        file.write(
            (mosaic * 65535).astype(np.uint16), photometric=32803, extratags=sensor, metadata=None
        )
    return out.getvalue()


def psd(picture, bits=8):
    planes = (
        np.asarray(picture).transpose(2, 0, 1).astype(">u2") * 257
        if bits == 16
        else np.asarray(picture).transpose(2, 0, 1)
    )
    head = struct.pack(
        ">4sH6xHIIHH", b"8BPS", 1, len(planes), picture.height, picture.width, bits, 3
    )
    return head + bytes(14) + planes.astype(f">u{bits // 8}").tobytes()
