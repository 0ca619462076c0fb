"""How to reach a cluster, and how to shape a new index."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ElasticSettings:
    """Fields that can hold a secret stay out of `repr`."""

    # One or more URLs, separated by commas.
    url: str = field(repr=False)
    index: str = "intarsia"
    shards: int = 1
    # None is one replica wherever there is a second node to hold it.
    replicas: int | None = None
    api_key: str | None = field(default=None, repr=False)
    user: str = "elastic"
    password: str | None = field(default=None, repr=False)
    ca: Path | None = None
    timeout: float = 30
