"""Calls to the cluster. Anything short of a whole answer is raised as Unavailable."""

import contextlib
import re
import ssl
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from elasticsearch import ApiError, Elasticsearch, TransportError
from elasticsearch.helpers import streaming_bulk
from elasticsearch.serializer import NdjsonSerializer, OrjsonSerializer

from intarsia.domain import context
from intarsia.errors import InvalidArgument, Unavailable, require
from intarsia.matching.stores.elastic.settings import ElasticSettings

Json = dict[str, Any]
# `_op_type`, `_id` and perhaps `_source`, as the client's bulk helper takes them.
Action = Json

_BULK_BYTES = 8 * 2**20
_BUSY_RETRIES, _FIRST_PAUSE = 5, 0.1
_SCROLL_SIZE = 5000
# What another server makes of our requests. A proxy in front of ours gives other statuses.
_STRANGERS = 200, 404, 405, 406, 415, 501


class Cluster:
    """The official client, with our rules for faults."""

    def __init__(self, settings: ElasticSettings) -> None:
        is_plain = re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,199}", settings.index)
        require(is_plain, "--elasticsearch-index", "must be lower-case letters, digits, _ . or -")
        login = (settings.user, settings.password) if settings.password else None
        hosts = []
        try:
            for url in (urlsplit(part.strip()) for part in settings.url.split(",")):
                if url.password:
                    login = unquote(url.username or ""), unquote(url.password)
                port = url.port or {"http": 9200, "https": 443}[url.scheme]
                if not url.hostname or url.scheme not in ("http", "https"):
                    raise ValueError
                host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
                hosts.append(f"{url.scheme}://{host}:{port}{url.path.rstrip('/')}")
        except ValueError, KeyError:
            # The URL is not repeated, since it may hold a password.
            raise InvalidArgument("--elasticsearch: must be like http://localhost:9200") from None
        is_secure = all(host.startswith("https") for host in hosts)
        require(is_secure or not settings.ca, "--elasticsearch-ca", "needs an https URL")
        self._name, self._timeout = f"Elasticsearch at {', '.join(hosts)}", settings.timeout
        trust: Json = {"ssl_context": _trusting(settings.ca)} if settings.ca else {}
        self._client = Elasticsearch(
            hosts,
            api_key=settings.api_key or None,
            basic_auth=None if settings.api_key else login,
            serializers={
                "application/json": OrjsonSerializer(),
                "application/x-ndjson": NdjsonSerializer(),
            },
            connections_per_node=32,
            max_retries=len(hosts),
            retry_on_status=(),
            **trust,
        )

    @contextlib.contextmanager
    def client(self) -> Iterator[Elasticsearch]:
        """The client, bound to the request's deadline."""
        try:
            yield self._client.options(request_timeout=context.seconds_left(self._timeout))
        except ApiError as error:
            body = error.body.get("error") if isinstance(error.body, dict) else None
            said = _reason(body) or f"HTTP {error.status_code}"
            if "x-elastic-product" not in error.meta.headers and error.status_code in _STRANGERS:
                said = f"what answers there is not Elasticsearch; OpenSearch does not work ({said})"
            raise self.fault(said) from error
        except TransportError as error:
            cause = error.errors[0] if error.errors else error
            raise self.fault(
                re.sub(r"<.*?>:? ?", "", f"{type(error).__name__}: {cause}")
            ) from error

    def fault(self, cause: str) -> Unavailable:
        return Unavailable(f"{self._name}: {cause[:600]}")

    def search(self, index: str, body: Json) -> list[Json]:
        """The hits of one search."""
        return list(self._answer(index, {"track_total_hits": False, **body})["hits"]["hits"])

    def search_all(self, index: str, bodies: Sequence[Json]) -> list[list[Json]]:
        """The hits of several searches, made side by side."""
        if len(bodies) < 2:
            return [self.search(index, body) for body in bodies]
        head = {"index": index, "allow_partial_search_results": False}
        lines = [line for body in bodies for line in (head, {"track_total_hits": False, **body})]
        with self.client() as client:
            answers = client.msearch(searches=lines)["responses"]
        return [self._whole(answer)["hits"]["hits"] for answer in answers]

    def count(self, index: str, query: Json) -> int:
        answer = self._answer(index, {"query": query, "size": 0, "track_total_hits": True})
        return int(answer["hits"]["total"]["value"])

    def sum(self, index: str, field: str) -> float:
        answer = self._answer(index, {"size": 0, "aggs": {"all": {"sum": {"field": field}}}})
        return float(answer["aggregations"]["all"]["value"])

    def commonest(self, index: str, path: str, terms: Json) -> list[tuple[str, int]]:
        """The buckets of a `terms` aggregation on nested documents."""
        inner = {"nested": {"path": path}, "aggs": {"each": {"terms": terms}}}
        found = self._answer(index, {"size": 0, "aggs": {"all": inner}})["aggregations"]["all"]
        return [(bucket["key"], bucket["doc_count"]) for bucket in found["each"]["buckets"]]

    def scroll(self, index: str, body: Json) -> Iterator[list[Json]]:
        """All the hits of a search, in batches; in order of id unless the body has a sort."""
        body = {"size": _SCROLL_SIZE, "sort": ["id"], **body}
        while hits := self.search(index, body):
            yield hits
            if len(hits) < body["size"]:
                return
            body["search_after"] = hits[-1]["sort"]

    def get(self, index: str, ids: Sequence[str]) -> dict[str, Json]:
        """The documents that exist, as they are this instant, with their sequence numbers."""
        if not ids:
            return {}
        with self.client() as client:
            documents = client.mget(index=index, ids=ids)["docs"]
        for document in documents:
            if "error" in document:
                raise self.fault(_reason(document["error"]))
        return {document["_id"]: document for document in documents if document["found"]}

    def write(self, index: str, actions: Sequence[Action], *, is_alias: bool = True) -> set[str]:
        """Make the actions durable and searchable. Returns ids that others had changed."""
        conflicts = set()
        with self.client() as client:
            results = streaming_bulk(
                client,
                actions,
                chunk_size=_SCROLL_SIZE,
                max_chunk_bytes=_BULK_BYTES,
                raise_on_error=False,
                max_retries=_BUSY_RETRIES,
                initial_backoff=_FIRST_PAUSE,
                yield_ok=False,
                index=index,
                refresh=True,
                # So that a deleted index is not made again with a guessed mapping.
                require_alias=is_alias,
            )
            for (result,) in (item.values() for _, item in results):
                if result["status"] == 409:
                    conflicts.add(result["_id"])
                elif "error" in result:
                    raise self.fault(_reason(result["error"]))
        return conflicts

    def close(self) -> None:
        self._client.close()

    def _answer(self, index: str, body: Json) -> Json:
        with self.client() as client:
            answer = client.search(index=index, body=body, allow_partial_search_results=False)
        return self._whole(answer.body)

    def _whole(self, answer: Json) -> Json:
        if "error" in answer:
            raise self.fault(_reason(answer["error"]))
        shards = answer["_shards"]
        if (
            answer["timed_out"]
            or shards["failed"]
            or not 0 < shards["total"] <= shards["successful"]
        ):
            raise self.fault(
                f"answered in part, from {shards['successful']} of {shards['total']} shards"
            )
        return answer


def _trusting(ca: Path) -> ssl.SSLContext:
    try:
        trust = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InvalidArgument(f"--elasticsearch-ca: no certificate in PEM ({error})") from None
    # The CA that Elasticsearch made up to 8.16 lacks the key usage that Python 3.13 asks for.
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return trust


def _reason(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error or "")
    cause = (error.get("root_cause") or [error.get("caused_by", error)])[0]
    return f"{cause.get('type')}: {cause.get('reason') or error.get('reason')}"
