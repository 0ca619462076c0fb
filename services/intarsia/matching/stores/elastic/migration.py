"""Brings a cluster from format 1 to 2: copies both indices, then swaps the aliases in one step.

Until that step the old indices are whole, and refuse writes so that the copy misses nothing. The
copy only ever creates documents, so it can be resumed, and any number of processes may make it.
"""

import logging

from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.matching.stores import base, format_1
from intarsia.matching.stores.base import FORMAT_VERSION, RecipeBook
from intarsia.matching.stores.elastic import documents, indices
from intarsia.matching.stores.elastic.cluster import Action, Cluster, Json
from intarsia.matching.stores.elastic.documents import Document, decoded, encoded
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.matching.stores.format_1 import Analysis1, Upgrade
from intarsia.v1.matching_pb2 import Recipes

_BATCH = 200
_SHAPE = ("number_of_shards", "number_of_replicas", "auto_expand_replicas")
_log = logging.getLogger(__name__)


def migrate(cluster: Cluster, settings: ElasticSettings, book: RecipeBook) -> None:
    """Return once the aliases lead to format 2."""
    _log.warning("Upgrading %s to format %d. This happens once.", settings.index, FORMAT_VERSION)
    try:
        _copy_and_swap(cluster, settings, book)
    except Unavailable:
        # Another process may have finished first, and deleted what this one was reading.
        if indices.version_of(cluster, settings.index) != FORMAT_VERSION:
            raise


def _copy_and_swap(cluster: Cluster, settings: ElasticSettings, book: RecipeBook) -> None:
    aliases = indices.aliases(settings)
    old_images, old_ledger = old = [indices.concrete(alias, 1) for alias in aliases]
    images, ledger = new = list(map(indices.concrete, aliases))
    was_begun = indices.version_of(cluster, images)
    with cluster.client() as client:
        index_settings = client.indices.get_settings(index=old_images)[old_images]["settings"]
        if was_begun and index_settings["index"].get("blocks", {}).get("write") != "true":
            raise FailedPrecondition(
                f"{old_images} was opened for writing after its upgrade began; "
                f"delete the unfinished {images} and {ledger}, and run this again"
            )
        client.indices.add_block(index=",".join(old), block="write")
        client.indices.refresh(index=old)
    shape = {name: value for name, value in index_settings["index"].items() if name in _SHAPE}
    indices.create(cluster, settings, shape, with_aliases=False)
    recipes = cluster.get(old_ledger, [indices.RECIPES_ID]).get(indices.RECIPES_ID)
    if recipes:
        upgrade = Upgrade(Recipes.FromString(decoded(recipes["_source"]["value"])), book)
        _copy_images(cluster, old_images, images, upgrade)
        source = {"value": encoded(upgrade.recipes.SerializeToString())}
        _create(cluster, ledger, [{"_id": indices.RECIPES_ID, "_source": source}])
    for hits in cluster.scroll(
        old_ledger, {"query": {"exists": {"field": "key"}}, "sort": ["key"]}
    ):
        entries = (entry for hit in hits for entry in format_1.entries_for(documents.entry_in(hit)))
        _create(cluster, ledger, list(map(documents.entry_action, entries)))
    swap: list[Json] = [
        {"add": {"index": i, "alias": a}} for i, a in zip(new, aliases, strict=True)
    ]
    with cluster.client() as client:
        client.indices.update_aliases(actions=swap + [{"remove_index": {"index": i}} for i in old])


def _copy_images(cluster: Cluster, old: str, new: str, upgrade: Upgrade) -> None:
    layouts = base.layouts_of(upgrade.recipes)
    indices.add_fields(cluster, new, layouts)
    # Each page of ids is compared with the copy, so that a rerun reads only what that lacks.
    for hits in cluster.scroll(old, {"stored_fields": "_none_"}):
        ids = [hit["sort"][0] for hit in hits]
        body = {"query": {"terms": {"id": ids}}, "stored_fields": "_none_"}
        copied = {hit["sort"][0] for found in cluster.scroll(new, body) for hit in found}
        lacking = [image_id for image_id in ids if image_id not in copied]
        for start in range(0, len(lacking), _BATCH):
            found = cluster.get(old, lacking[start : start + _BATCH])
            bodies = {
                i: _upgraded(hit["_source"], upgrade).body(layouts) for i, hit in found.items()
            }
            _create(cluster, new, [{"_id": i, "_source": body} for i, body in bodies.items()])


def _upgraded(source: Json, upgrade: Upgrade) -> Document:
    document = Document.of(source)
    document.parts = upgrade.parts(
        Analysis1(recipe, decoded(kept["codes"]), decoded(kept["labels"]), kept["from_thumbnail"])
        for recipe, kept in source["analyses"].items()
    )
    return document


def _create(cluster: Cluster, index: str, actions: list[Action]) -> None:
    cluster.write(index, [{**action, "_op_type": "create"} for action in actions], is_alias=False)
