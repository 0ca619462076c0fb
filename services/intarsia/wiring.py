"""Puts services together: by direct calls in one process, or by channels. Nothing else differs."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.rpc.contracts import Access

if TYPE_CHECKING:
    from intarsia.catalog.service import CatalogService
    from intarsia.matching.stores.base import Store

# Within the data folder: models, or links to them, by name.
MODEL_FOLDER = "models"


@dataclass(frozen=True)
class Wiring:
    """Where the collection is. A service with an address is remote; the rest run here."""

    data: Path
    elasticsearch: ElasticSettings | None = None
    addresses: dict[str, str] = field(default_factory=dict)
    access: Access = field(default_factory=Access)
    # Threads that analyse images; 0 is one per core.
    workers: int = 0


class Services(contextlib.ExitStack):
    """The services of a wiring, each made when first asked for. Closing closes them all."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        self._wiring = wiring
        self._made: dict[str, Any] = {}

    @property
    def catalog(self) -> "CatalogService":
        return cast("CatalogService", self.get("catalog"))

    def get(self, name: str) -> Any:
        """The service of that name, or a stand-in with its methods that calls it over gRPC."""
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    # Each import waits until it is needed, so that a command pays only for what it uses.
    def _make(self, name: str) -> object:
        if address := self._wiring.addresses.get(name):
            from intarsia.rpc.channel import Remote

            return self.enter_context(
                contextlib.closing(Remote(name, address, self._wiring.access))
            )
        if name == "segmentation":
            from intarsia.segmentation.service import SegmentationService

            return SegmentationService()
        if name == "descriptor":
            from intarsia.descriptor.service import DescriptorService

            return DescriptorService(self._wiring.data / MODEL_FOLDER)
        if name == "matching":
            from intarsia.matching.service import MatchingService

            return self.enter_context(contextlib.closing(MatchingService(self._store())))
        from intarsia.catalog.service import CatalogService

        segmentation, descriptor = self.get("segmentation"), self.get("descriptor")
        return CatalogService(segmentation, descriptor, self.get("matching"), self._wiring.workers)

    def _store(self) -> "Store":
        if self._wiring.elasticsearch:
            from intarsia.matching.stores.elastic.store import ElasticStore

            return ElasticStore(self._wiring.elasticsearch)
        from intarsia.matching.stores.embedded.store import EmbeddedStore

        return EmbeddedStore(self._wiring.data)
