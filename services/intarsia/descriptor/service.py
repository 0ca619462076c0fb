"""The Descriptor service."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from intarsia import features, rasters, recipes
from intarsia.descriptor import semantic
from intarsia.descriptor.models import Models
from intarsia.errors import FailedPrecondition, require, require_range
from intarsia.imaging.signature import signature
from intarsia.layout import Array, Layout, layout_of
from intarsia.limits import MAX_PICTURES_PER_CALL, MAX_TEXT
from intarsia.rasters import Raster
from intarsia.v1.analysis_pb2 import Feature, Model
from intarsia.v1.descriptor_pb2 import DescribeRequest, DescribeResponse, DescribeTextRequest

_GRID_SIDE = 128


class DescriptorService:
    """Implements protos/intarsia/v1/descriptor.proto. `model_folder` may hold models by name."""

    def __init__(self, model_folder: Path | None = None) -> None:
        self._models = Models(model_folder)
        # A slider move repeats a query's words, or the picture that its box is drawn on.
        self._encode_text = functools.lru_cache(256)(self._text_vector)
        self._encode_one = functools.lru_cache(8)(self._tokens_of_one)

    def describe(self, request: DescribeRequest) -> DescribeResponse:
        require_range(len(request.items), "number of items", 0, MAX_PICTURES_PER_CALL)
        layout = layout_of(request.recipe if request.HasField("recipe") else recipes.named())
        items = list(enumerate(request.items))
        pictures = [rasters.rgb_of(item.pixels, f"items[{i}].pixels") for i, item in items]
        maps = [rasters.labels_of(item.label_map, f"items[{i}].label_map") for i, item in items]
        encoded = self._encode(layout.recipe.model, pictures)
        response = DescribeResponse()
        for rgb, (labels, count), tokens in zip(pictures, maps, encoded, strict=True):
            packed = _describe(layout, rgb, labels, count, tokens)
            response.descriptions.append((layout.wrap if request.packed else layout.unpack)(packed))
        return response

    def describe_text(self, request: DescribeTextRequest) -> Feature:
        require(request.text.strip(), "text", "is empty")
        require_range(len(request.text), "length of text", 1, MAX_TEXT)
        model = layout_of(request.recipe).recipe.model
        if not (model.name and recipes.MODELS[model.name].knows_words):
            raise FailedPrecondition(
                "text: this collection has no model that knows words; "
                "add one with `intarsia reindex --model siglip`"
            )
        vector = self._encode_text(model.SerializeToString(), request.text)
        return Feature(name=features.TEXT, values=vector.tolist())

    def load_model(self, request: Model) -> Model:
        model = recipes.completed_model(request)
        model.weights = self._models.get(model).weights
        return model

    def check(self) -> None:
        """Always ready once warm: it depends on nothing."""

    def warm_up(self) -> None:
        """Load the kernels, so that the first call is as quick as the rest."""
        black = np.zeros((2, 2, 3), np.uint8)
        _describe(layout_of(recipes.named()), black, np.ones((2, 2), np.uint8), 1, None)

    def _encode(self, model: Model, pictures: list[Raster]) -> Sequence[tuple[Array, Array] | None]:
        if not model.name or not pictures:
            return [None] * len(pictures)
        if all(np.array_equal(rgb, pictures[0]) for rgb in pictures[1:]):
            key = model.SerializeToString(), pictures[0].tobytes(), pictures[0].shape
            return [self._encode_one(*key)] * len(pictures)
        return self._models.get(model).encode(pictures, model.input_size)

    def _tokens_of_one(
        self, model: bytes, rgb: bytes, shape: tuple[int, ...]
    ) -> tuple[Array, Array]:
        named, picture = Model.FromString(model), np.frombuffer(rgb, np.uint8).reshape(shape)
        return self._models.get(named).encode([picture], named.input_size)[0]

    def _text_vector(self, model: bytes, text: str) -> Array:
        return self._models.get(Model.FromString(model)).encode_text(text)


def _describe(
    layout: Layout, rgb: Raster, labels: Raster, count: int, encoded: tuple[Array, Array] | None
) -> bytes:
    from intarsia.descriptor.btc import multilevel_btc
    from intarsia.descriptor.regions import describe_regions
    from intarsia.descriptor.rich import describe_richly
    from intarsia.imaging.planes import lab_planes

    recipe = layout.recipe
    whole = {
        features.btc_name(space, level): vector
        for space in recipe.btc_spaces
        for level, vector in enumerate(multilevel_btc(rgb, space), start=1)
    }
    lab = lab_planes(rgb, *labels.shape)
    regions = describe_regions(lab, labels, count)
    if encoded:
        whole[features.SUBJECT] = encoded[1]
        meanings = semantic.region_meanings(recipe.model.name, *encoded, labels, count)
        regions[features.MEANING.name] = meanings
    # The rest works on a grid of its own, so that a caller's label map may have any size.
    grid = rasters.fitted(rgb.shape[0], rgb.shape[1], _GRID_SIDE)
    if grid != labels.shape:
        lab, labels = lab_planes(rgb, *grid), rasters.resampled(labels, grid)
    whole[features.SIGNATURE.name] = signature(lab[0])
    if recipe.descriptors == "rich":
        btc = whole[features.btc_name(recipes.DEFAULT_SPACE, recipes.BTC_LEVELS[-1])]
        rich_whole, rich_regions = describe_richly(rgb, lab, labels, count, btc)
        whole, regions = whole | rich_whole, regions | rich_regions
    return layout.pack_values(whole, regions)
