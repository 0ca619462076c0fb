"""How a process listens, and to whom."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Listening:
    """docs/settings.md explains each."""

    host: str
    port: int
    grpc_port: int | None
    base_path: str
    allowed_host: tuple[str, ...]
    public: bool
    public_field: tuple[str, ...]
    allow_origin: tuple[str, ...]
    originals: tuple[Path, ...]
    tls_cert: Path | None
    tls_key: Path | None
    probe_port: int | None
    metrics_port: int | None
    max_calls: int | None
    drain_seconds: float
    log_format: str
    log_level: str
