"""The Descriptor service."""

import concurrent.futures
import functools
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from intarsia.descriptor import composing, installed
from intarsia.descriptor.extractor import Extractor, Inputs
from intarsia.descriptor.models.library import Models
from intarsia.descriptor.models.published import MODELS, completed_model
from intarsia.domain import features, rasters
from intarsia.domain.codes import Layout, layout_of
from intarsia.domain.limits import MAX_PICTURES_PER_CALL, MAX_TEXT
from intarsia.errors import FailedPrecondition, require, require_range
from intarsia.v1 import descriptor_pb2 as pb
from intarsia.v1.analysis_pb2 import Feature, Model, Recipe
from intarsia.v1.collection_pb2 import Progress

_PROGRESS_SECONDS = 0.3


class DescriptorService:
    """Implements protos/intarsia/v1/descriptor.proto.

    `default` is the recipe of a request that has none. `model_folder` may hold models by name.
    """

    def __init__(self, default: Recipe, model_folder: Path | None = None) -> None:
        self._default, self._models = default, Models(model_folder)

    def encode(self, request: pb.EncodeRequest) -> pb.EncodeResponse:
        require_range(len(request.images), "number of images", 0, MAX_PICTURES_PER_CALL)
        _, makers = _resolved(request.recipe.SerializeToString(), ())
        encoders = [(maker.encode, model) for maker, model in makers if maker.encode]
        require(encoders, "recipe", "keeps no tokens")
        (encode, model), response = encoders[0], pb.EncodeResponse()
        for index, pixels in enumerate(request.images):
            rgb = rasters.rgb_of(pixels, f"images[{index}]")
            response.tokens.append(encode(self._models, model, rgb))
        return response

    def describe(self, request: pb.DescribeRequest) -> pb.DescribeResponse:
        require_range(len(request.items), "number of items", 0, MAX_PICTURES_PER_CALL)
        recipe = request.recipe if request.HasField("recipe") else self._default
        layout, makers = _resolved(recipe.SerializeToString(), tuple(request.extractors))
        response = pb.DescribeResponse()
        for index, item in enumerate(request.items):
            inputs, values = self._inputs(item, f"items[{index}]"), dict[str, features.Array]()
            for maker, inputs.model in makers:
                if maker.encode and inputs.tokens is None:
                    inputs.tokens = maker.encode(self._models, inputs.model, inputs.rgb)
                values |= maker.compute(inputs)
            packed = layout.pack_values(values, inputs.count)
            response.descriptions.append(layout.describe(packed, named=not request.packed))
        return response

    def describe_text(self, request: pb.DescribeTextRequest) -> Feature:
        require(request.text.strip(), "text", "is empty")
        require_range(len(request.text), "length of text", 1, MAX_TEXT)
        readers = [e for e in composing.extractors_of(request.recipe) if e.text_feature]
        if not readers:
            raise FailedPrecondition(
                "text: this collection has no model that knows words; "
                "add one with `intarsia reindex --model siglip`"
            )
        if readers[-1].model.name in self._models.bytes_fetched:
            raise FailedPrecondition("text: the model that knows words is still being downloaded")
        vector = self._models.encode_text(readers[-1].model, request.text)
        return Feature(name=features.TEXT, values=vector.tolist())

    def load_model(self, request: Model) -> Model:
        model = completed_model(request)
        model.weights = request.weights or self._models.weights_of(model.name)
        self._models.load(model)
        return model

    def fetch_model(self, request: Model) -> Iterator[Progress]:
        published = MODELS[completed_model(request).name]
        loading: concurrent.futures.Future[Model] = concurrent.futures.Future()

        def load() -> None:
            try:
                loading.set_result(self.load_model(request))
            except Exception as error:
                loading.set_exception(error)

        # A daemon, so that a download never keeps the process from ending.
        threading.Thread(target=load, daemon=True).start()
        while not concurrent.futures.wait([loading], _PROGRESS_SECONDS).done:
            if (fetched := self._models.bytes_fetched.get(request.name)) is None:
                yield Progress(activity=f"Preparing {published.title}")
            else:
                activity, total = f"Downloading {published.title}", published.megabytes
                yield Progress(activity=activity, done=fetched // 10**6, total=total, unit="MB")
        loading.result()

    def check(self) -> None:
        """Always ready once warm: it depends on nothing."""

    def warm_up(self) -> None:
        """Load the kernels, so that the first call is as quick as the rest."""
        black, labels = np.zeros((2, 2, 3), np.uint8), np.ones((2, 2), np.uint8)
        installed.find("appearance").compute(Inputs(black, labels, 1, self._models))

    def _inputs(self, item: pb.DescribeRequest.Item, field: str) -> Inputs:
        rgb = rasters.rgb_of(item.pixels, f"{field}.pixels")
        inputs = Inputs(rgb, *rasters.labels_of(item.label_map, f"{field}.label_map"), self._models)
        if item.HasField("lab"):
            lab = rasters.planes_of(item.lab, f"{field}.lab")
            inputs.known_lab[lab.shape[1:]] = lab
        if item.HasField("tokens"):
            inputs.tokens = item.tokens
        return inputs


@functools.lru_cache(maxsize=32)
def _resolved(
    message: bytes, names: tuple[str, ...]
) -> tuple[Layout, list[tuple[Extractor, Model]]]:
    """The layout of a recipe's chosen extractors, and what runs for each."""
    recipe = Recipe.FromString(message)
    declared = composing.extractors_of(recipe)
    for name in set(names) - {extractor.name for extractor in declared}:
        require(False, "extractors", f"the recipe has no {name[:64]!r}")
    chosen = [e for e in declared if (e.name in names if names else not e.deferred)]
    recipe.ClearField("extractors")
    recipe.extractors.extend(chosen)
    return layout_of(recipe), [(installed.maker_of(e), e.model) for e in chosen]
