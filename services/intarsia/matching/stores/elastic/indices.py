"""Finds or creates our two indices, and never touches one that is not ours."""

from collections.abc import Sequence

from intarsia.domain.codes import Layout
from intarsia.errors import FailedPrecondition
from intarsia.matching.stores.base import FORMAT_VERSION
from intarsia.matching.stores.elastic import documents
from intarsia.matching.stores.elastic.cluster import Cluster, Json
from intarsia.matching.stores.elastic.settings import ElasticSettings

RECIPES_ID = "recipes"
_STARTING = "5s"
_META = {"application": "intarsia", "format_version": FORMAT_VERSION}
_IMAGES_SETTINGS = {
    # Every write refreshes. The timer only lets searches take up segments that were merged since.
    "refresh_interval": "30s",
    "mapping.nested_objects.limit": 1_000_000,
    "mapping.total_fields.limit": 10_000,
}


def aliases(settings: ElasticSettings) -> tuple[str, str]:
    """That of the images, and that of the ledger."""
    return settings.index, f"{settings.index}-notes"


def concrete(alias: str, version: int = FORMAT_VERSION) -> str:
    return f"{alias}-v{version}"


def shape_of(settings: ElasticSettings) -> Json:
    """The shards and replicas of a new index of images."""
    if settings.replicas is None:
        return {"number_of_shards": settings.shards, "auto_expand_replicas": "0-1"}
    return {"number_of_shards": settings.shards, "number_of_replicas": settings.replicas}


def create(cluster: Cluster, settings: ElasticSettings, shape: Json, with_aliases: bool) -> None:
    """Create the indices that are missing."""
    kinds = (
        (documents.IMAGES_MAPPING, shape | _IMAGES_SETTINGS),
        (documents.LEDGER_MAPPING, shape | {"number_of_shards": 1}),
    )
    for alias, (mapping, index_settings) in zip(aliases(settings), kinds, strict=True):
        name = alias if with_aliases else concrete(alias)
        if version_of(cluster, name):
            continue
        with cluster.client() as client:
            # Another replica may be creating it at this moment.
            answer = client.options(ignore_status=400).indices.create(
                index=concrete(alias),
                aliases={alias: {}} if with_aliases else {},
                mappings={**mapping, "_meta": _META},
                settings=index_settings,
            )
        if not version_of(cluster, name):
            raise cluster.fault(f"cannot create {name}: {answer.get('error', {}).get('reason')}")
    # Only its creator has waited for an index to start. A user who may not ask goes on at once.
    with cluster.client() as client:
        client.options(ignore_status=(403, 408)).cluster.health(
            index=list(map(concrete, aliases(settings))),
            wait_for_no_initializing_shards=True,
            timeout=_STARTING,
        )


def add_fields(cluster: Cluster, index: str, layouts: Sequence[Layout]) -> None:
    """Map the parts and vectors of these recipes, unless they are mapped."""
    for layout in layouts:
        properties = documents.recipe_mapping(layout)
        with cluster.client() as client:
            (mapped,) = client.indices.get_mapping(index=index).body.values()
            known = mapped["mappings"]["properties"]
            if any(
                fields["properties"].keys() - known.get(name, {}).get("properties", {}).keys()
                for name, fields in properties.items()
            ):
                client.indices.put_mapping(index=index, properties=properties)


def version_of(cluster: Cluster, name: str) -> int:
    """The format of an index or alias of ours; 0 if there is none by that name."""
    with cluster.client() as client:
        answer = client.options(ignore_status=404).indices.get_mapping(index=name)
    if answer.meta.status == 404:
        return 0
    metas = [index["mappings"].get("_meta", {}) for index in answer.body.values()]
    if len(metas) != 1 or metas[0].get("application") != _META["application"]:
        raise FailedPrecondition(
            f"the index {name} is not Intarsia's; choose another with --elasticsearch-index"
        )
    if (version := metas[0].get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise FailedPrecondition(
            f"the index {name} has format version {version}, and this Intarsia reads up to "
            f"{FORMAT_VERSION}; upgrade Intarsia"
        )
    return int(version)
