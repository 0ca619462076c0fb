"""Pictures to analyses, by way of Descriptor and Segmentation."""

import io
from collections.abc import Collection, Sequence
from typing import IO

import numpy as np
import PIL.Image

from intarsia.domain import dates, rasters
from intarsia.domain.codes import layout_of
from intarsia.domain.limits import MAX_WIRE_SIDE, WORKING_SIDE
from intarsia.errors import InvalidArgument, require
from intarsia.imaging.decode import Decoded, claimed_size, decode
from intarsia.imaging.formats import DECODER, BadImage
from intarsia.imaging.thumbnails import thumbnails
from intarsia.rpc.protocols import Descriptor, Segmentation
from intarsia.v1.analysis_pb2 import Analysis, Description, LabelMap, Recipe, Tokens
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.descriptor_pb2 import DescribeRequest, EncodeRequest
from intarsia.v1.segmentation_pb2 import SegmentRequest

# For features of the whole image, which do not depend on the regions.
ONE_REGION = LabelMap(width=1, height=1, labels=b"\1")


def decode_field(file: IO[bytes] | bytes, field: str, long_side: int = WORKING_SIDE) -> Decoded:
    """Decode a picture that a request carries; an error names the field."""
    try:
        return decode(io.BytesIO(file) if isinstance(file, bytes) else file, long_side=long_side)
    except BadImage as problem:
        raise InvalidArgument(f"{field}: {problem}") from None


def decode_thumbnail(jpeg: bytes, field: str) -> Decoded:
    """A thumbnail that a request carries, which may not be a large picture in disguise."""
    side = max(claimed_size(io.BytesIO(jpeg)) or (0, 0))
    require(side <= MAX_WIRE_SIDE, field, f"must have at most {MAX_WIRE_SIDE:,} pixels a side")
    return decode_field(jpeg, field)


def image_of(picture: Decoded, image_id: str, file_size: int) -> Image:
    """The Image message of a decoded file."""
    image = Image(
        id=image_id,
        width=picture.width,
        height=picture.height,
        file_size=file_size,
        format=picture.format,
        facts=picture.facts,
        decoder=DECODER,
    )
    dates.keep_own(image)
    return image


class Analyser:
    """The two stateless services, called in order: tokens, then regions, then codes.

    Each call gets only what it needs: the model's square, the small planes, and last the pixels.
    """

    def __init__(self, segmentation: Segmentation, descriptor: Descriptor) -> None:
        self.segmentation, self.descriptor = segmentation, descriptor

    def analyse(
        self,
        pictures: Sequence[Decoded],
        recipe: Recipe,
        *,
        with_thumbnails: bool = True,
        packed: bool = False,
        extractors: Collection[str] = (),
    ) -> list[Analysis]:
        """One analysis per picture: by the extractors named, or by all but the deferred ones."""
        from intarsia.imaging.planes import lab_planes

        to_segment = SegmentRequest(parameters=recipe.segmenter)
        to_describe = DescribeRequest(recipe=recipe, packed=packed, extractors=extractors)
        analyses = [Analysis(tokens=tokens) for tokens in self.tokens(pictures, recipe)]
        for picture, analysis in zip(pictures, analyses, strict=True):
            rgb, (width, height) = picture.working.tobytes(), picture.working.size
            shape = rasters.fitted(height, width, recipe.segmenter.long_side)
            lab = lab_planes(
                np.frombuffer(rgb, np.uint8).reshape(height, width, 3), *shape
            ).tobytes()
            # Filled in place, since a message that is passed in gets copied.
            segmented, described = to_segment.items.add(), to_describe.items.add()
            described.pixels.width, described.pixels.height, described.pixels.rgb = (
                width,
                height,
                rgb,
            )
            for item in (segmented, described):
                (item.lab.height, item.lab.width), item.lab.values = shape, lab
                if analysis.HasField("tokens"):
                    item.tokens.CopyFrom(analysis.tokens)
        found = self.segmentation.segment(to_segment).segmentations
        for described, analysis, regions in zip(to_describe.items, analyses, found, strict=True):
            described.label_map.CopyFrom(regions.label_map)
            analysis.label_map.CopyFrom(regions.label_map)
        descriptions = self.descriptor.describe(to_describe).descriptions
        for analysis, description in zip(analyses, descriptions, strict=True):
            analysis.description.CopyFrom(description)
        if with_thumbnails:
            jpegs = thumbnails([picture.working for picture in pictures])
            for analysis, jpeg in zip(analyses, jpegs, strict=True):
                analysis.thumbnail = jpeg
        return analyses

    def describe(
        self,
        picture: Decoded,
        label_maps: Sequence[LabelMap],
        recipe: Recipe,
        tokens: Tokens | None = None,
        extractors: Collection[str] = (),
    ) -> Sequence[Description]:
        """Packed codes for regions that are already known, or of the caller's making."""
        pixels = picture.pixels()
        items = [
            DescribeRequest.Item(pixels=pixels, label_map=m, tokens=tokens) for m in label_maps
        ]
        request = DescribeRequest(items=items, recipe=recipe, packed=True, extractors=extractors)
        return self.descriptor.describe(request).descriptions

    def tokens(self, pictures: Sequence[Decoded], recipe: Recipe) -> Sequence[Tokens | None]:
        """Each picture's tokens, if the recipe keeps any."""
        if not layout_of(recipe).tokens_key:
            return [None] * len(pictures)
        (size,) = (e.model.input_size for e in recipe.extractors if e.makes_tokens)
        request = EncodeRequest(recipe=recipe)
        for picture in pictures:
            square = picture.working.resize((size, size), PIL.Image.Resampling.BICUBIC)
            request.images.add(width=size, height=size, rgb=square.tobytes())
        return self.descriptor.encode(request).tokens
