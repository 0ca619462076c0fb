"""Finds or creates our two indices, and never touches one that is not ours."""

from intarsia.errors import FailedPrecondition
from intarsia.matching.stores.base import FORMAT_VERSION
from intarsia.matching.stores.elastic.cluster import Cluster, Json
from intarsia.matching.stores.elastic.documents import IMAGES_MAPPING, NOTES_MAPPING
from intarsia.matching.stores.elastic.settings import ElasticSettings

META = {"application": "intarsia", "format_version": FORMAT_VERSION}


def notes_alias(settings: ElasticSettings) -> str:
    return f"{settings.index}-notes"


def ensure(cluster: Cluster, settings: ElasticSettings) -> None:
    """Create the indices that are missing, once both names are known to be free or ours."""
    replicas: Json = {"number_of_replicas": settings.replicas}
    if settings.replicas is None:
        replicas = {"auto_expand_replicas": "0-1"}
    shape = {
        "number_of_shards": settings.shards,
        # Every write refreshes; nothing is left for a timer to do.
        "refresh_interval": -1,
        "mapping.nested_objects.limit": 1_000_000,
        "mapping.total_fields.limit": 10_000,
    }
    wanted = {
        settings.index: (IMAGES_MAPPING, shape),
        notes_alias(settings): (NOTES_MAPPING, {"number_of_shards": 1}),
    }
    names = [name for alias in wanted for name in (alias, _concrete(alias))]
    present = {name: _is_present(cluster, name) for name in names}
    for alias, (mapping, index_settings) in wanted.items():
        if present[alias]:
            continue
        with cluster.client() as client:
            # Another replica may be creating it at this moment.
            answer = client.options(ignore_status=400).indices.create(
                index=_concrete(alias),
                aliases={alias: {}},
                mappings={**mapping, "_meta": META},
                settings={**index_settings, **replicas},
            )
        if not _is_present(cluster, alias):
            raise cluster.fault(f"cannot create {alias}: {answer.get('error', {}).get('reason')}")


def _concrete(alias: str) -> str:
    return f"{alias}-v{FORMAT_VERSION}"


def _is_present(cluster: Cluster, name: str) -> bool:
    with cluster.client() as client:
        answer = client.options(ignore_status=404).indices.get_mapping(index=name)
    if answer.meta.status == 404:
        return False
    metas = [index["mappings"].get("_meta", {}) for index in answer.body.values()]
    if len(metas) != 1 or metas[0].get("application") != META["application"]:
        raise FailedPrecondition(
            f"the index {name} is not Intarsia's; choose another with --elasticsearch-index"
        )
    if (version := metas[0].get("format_version")) != FORMAT_VERSION:
        raise FailedPrecondition(
            f"the index {name} has format version {version}, and this Intarsia reads "
            f"{FORMAT_VERSION}; upgrade Intarsia"
        )
    return True
