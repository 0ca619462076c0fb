"""The collection's codes as vectors, for work elsewhere."""

from collections.abc import Iterator

import numpy as np

from intarsia.domain.batches import batched
from intarsia.domain.codes import REGIONS, layout_of
from intarsia.errors import require
from intarsia.matching.stores.base import Store
from intarsia.v1.collection_pb2 import ListVectorsRequest, Vectors

_IMAGES_A_MESSAGE = 500


def list_vectors(store: Store, request: ListVectorsRequest) -> Iterator[Vectors]:
    """In no order. An image that still lacks the feature is left out."""
    layout = layout_of(store.recipes().current)
    every = layout.regions if request.regions else layout.whole
    problem = f"{request.feature[:64]!r} is not one of {', '.join(every.specs)}"
    require(request.feature in ("", *every.specs), "feature", problem)
    name = request.feature or ("" if request.regions else layout.auto_feature)
    key = layout.pieces[REGIONS][-1].key
    for held, extractor in layout.extractors.items():
        if any(spec.name == name for spec in (*extractor.whole, *extractor.regions)):
            key = held
    own = layout.subset([key])
    columns = own.regions if request.regions else own.whole
    part = columns.slices[name] if name else slice(None)
    unit = columns.unit[part].astype(np.float32)
    low = (columns.low[part] / columns.step[part] * unit).astype(np.float32)
    for stored in store.all_parts(key):
        for batch in batched(stored, _IMAGES_A_MESSAGE):
            if request.regions:
                rows = [own.region_codes(data)[:, part] for _, data in batch]
            else:
                rows = [own.whole_in({key: data}, name)[None] for _, data in batch]
            yield Vectors(
                image_ids=[image_id for image_id, _ in batch],
                counts=map(len, rows),
                width=len(unit),
                values=(np.concatenate(rows) * unit + low).astype("<f4").tobytes(),
            )
