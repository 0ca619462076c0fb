"""Puts services together: by direct calls in one process, or by channels. Nothing else differs.

Each import waits until it is needed, so that a command pays only for what it uses.
"""

import contextlib
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.rpc.contracts import Access
from intarsia.rpc.protocols import Catalog, Descriptor, Matching, Segmentation, Service

if TYPE_CHECKING:
    from intarsia.matching.stores.base import RecipeBook, Store

# Within the data folder: models, or links to them, by name.
MODEL_FOLDER = "models"


@dataclass(frozen=True)
class Wiring:
    """Where the collection is. A service with an address is remote; the rest run here."""

    data: Path
    elasticsearch: ElasticSettings | None = None
    addresses: Mapping[str, str] = field(default_factory=dict)
    access: Access = field(default_factory=Access)
    # Threads that analyse images; 0 is one per core.
    workers: int = 0
    # False where a collection that is not there can only be a mistake.
    may_create: bool = True
    # Folders whose files may be read, besides those indexed with this data folder.
    originals: tuple[bytes, ...] = ()


class Services(contextlib.ExitStack):
    """The services of a wiring, each made when first asked for. Closing closes them all."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        self._wiring, self._access = wiring, wiring.access

    def get(self, name: str) -> Service:
        service: Service = getattr(self, name)
        return service

    @functools.cached_property
    def segmentation(self) -> Segmentation:
        if address := self._wiring.addresses.get("segmentation"):
            from intarsia.rpc.remotes import RemoteSegmentation

            return self.enter_context(contextlib.closing(RemoteSegmentation(address, self._access)))
        from intarsia.segmentation.service import SegmentationService

        return SegmentationService()

    @functools.cached_property
    def descriptor(self) -> Descriptor:
        if address := self._wiring.addresses.get("descriptor"):
            from intarsia.rpc.remotes import RemoteDescriptor

            return self.enter_context(contextlib.closing(RemoteDescriptor(address, self._access)))
        from intarsia.descriptor.service import DescriptorService

        return DescriptorService(recipe_book().first(), self._wiring.data / MODEL_FOLDER)

    @functools.cached_property
    def matching(self) -> Matching:
        if address := self._wiring.addresses.get("matching"):
            from intarsia.rpc.remotes import RemoteMatching

            return self.enter_context(contextlib.closing(RemoteMatching(address, self._access)))
        from intarsia.matching.service import MatchingService
        from intarsia.workflows.originals import Originals

        path_of = Originals(self._wiring.data, self._wiring.originals).local_path
        service = MatchingService(open_store(self._wiring), recipe_book(), path_of)
        return self.enter_context(contextlib.closing(service))

    @functools.cached_property
    def catalog(self) -> Catalog:
        if address := self._wiring.addresses.get("catalog"):
            from intarsia.rpc.remotes import RemoteCatalog

            return self.enter_context(contextlib.closing(RemoteCatalog(address, self._access)))
        from intarsia.catalog.service import CatalogService

        return CatalogService(
            self.segmentation, self.descriptor, self.matching, self._wiring.workers
        )


def recipe_book() -> RecipeBook:
    from intarsia import recipes
    from intarsia.matching.stores.base import RecipeBook

    # Whichever command or service makes a new collection, this setting holds for it.
    first = functools.partial(recipes.named, model=os.environ.get("INTARSIA_MODEL"))
    return RecipeBook(first, recipes.completed)


def open_store(wiring: Wiring) -> Store:
    if wiring.elasticsearch:
        from intarsia.matching.stores.elastic.store import ElasticStore

        return ElasticStore(wiring.elasticsearch, recipe_book(), wiring.may_create)
    from intarsia.matching.stores.embedded.store import EmbeddedStore

    return EmbeddedStore(wiring.data, recipe_book(), wiring.may_create)
