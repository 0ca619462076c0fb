"""Calls to the cluster. Anything short of a whole answer is raised as Unavailable."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from elasticsearch import ApiError, Elasticsearch, TransportError
from elasticsearch.serializer import NdjsonSerializer, OrjsonSerializer

from intarsia.errors import InvalidArgument, Unavailable, require
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.rpc import context

Json = dict[str, Any]
# A bulk action, and its document unless it is a delete.
Action = tuple[Json, Json | None]

_BULK_BYTES = 8 * 2**20
_BUSY_PAUSES = (0.1, 0.3, 1.0, 2.0)
_SCROLL_SIZE = 5000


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
        except (ValueError, KeyError):
            # The URL is not repeated, since it may hold a password.
            raise InvalidArgument("--elasticsearch: must be like http://localhost:9200") from None
        is_secure = all(host.startswith("https") for host in hosts)
        require(is_secure or not settings.ca, "--elasticsearch-ca", "needs an https URL")
        self._name, self._timeout = f"Elasticsearch at {', '.join(hosts)}", settings.timeout
        self._json = OrjsonSerializer()
        trust: Json = {"ca_certs": str(settings.ca)} if settings.ca else {}
        self._client = Elasticsearch(
            hosts,
            api_key=settings.api_key or None,
            basic_auth=None if settings.api_key else login,
            serializers={
                "application/json": self._json,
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
            raise self.fault(_reason(body) or f"HTTP {error.status_code}") from error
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

    def count(self, index: str, query: Json) -> int:
        answer = self._answer(index, {"query": query, "size": 0, "track_total_hits": True})
        return int(answer["hits"]["total"]["value"])

    def scroll(self, index: str, body: Json) -> Iterator[list[Json]]:
        """All the hits of a search on images, in batches, in order of id."""
        body = {**body, "size": _SCROLL_SIZE, "sort": ["id"]}
        while hits := self.search(index, body):
            yield hits
            if len(hits) < _SCROLL_SIZE:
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

    def write(self, index: str, actions: Sequence[Action]) -> set[str]:
        """Make the actions durable and searchable. Returns ids that others had changed."""
        conflicts: set[str] = set()
        batch: list[bytes] = []
        size = 0
        for position, action in enumerate(actions, start=1):
            batch.append(b"\n".join(self._json.dumps(part) for part in action if part is not None))
            size += len(batch[-1])
            if size >= _BULK_BYTES or position == len(actions):
                conflicts |= self._bulk(index, batch)
                batch, size = [], 0
        return conflicts

    def close(self) -> None:
        self._client.close()

    def _answer(self, index: str, body: Json) -> Any:
        with self.client() as client:
            answer = client.search(index=index, body=body, allow_partial_search_results=False)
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

    def _bulk(self, index: str, lines: list[Any]) -> set[str]:
        conflicts = set()
        for pause in (*_BUSY_PAUSES, None):
            with self.client() as client:
                # With require_alias, a deleted index is not made again with a guessed mapping.
                answer = client.options(ignore_status=429).bulk(
                    index=index, operations=lines, refresh=True, require_alias=True
                )
            refused = [{"": {"status": 429, "error": answer.get("error")}}] * len(lines)
            busy, cause = [], ""
            for line, item in zip(lines, answer.get("items", refused), strict=True):
                (result,) = item.values()
                if result["status"] == 409:
                    conflicts.add(result["_id"])
                elif result["status"] == 429:
                    busy.append(line)
                    cause = _reason(result["error"])
                elif "error" in result:
                    raise self.fault(_reason(result["error"]))
            if not busy:
                return conflicts
            if pause is not None:
                time.sleep(pause)
            lines = busy
        raise self.fault(cause or "too busy to take writes")


def _reason(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error or "")
    cause = (error.get("root_cause") or [error.get("caused_by", error)])[0]
    return f"{cause.get('type')}: {cause.get('reason') or error.get('reason')}"
