"""Fetches a model's files from the hub, and checks them against their pinned hashes."""

import concurrent.futures
import io
import logging
import os
import textwrap
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from intarsia.descriptor.models.published import WEIGHTS_FILE, Published
from intarsia.domain.ids import id_of
from intarsia.domain.wording import CANNOT_FETCH
from intarsia.errors import FailedPrecondition

_REACH_SECONDS = 6
_ATTEMPTS = 3


def hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return id_of(file)


def fetched(model: Published, on_bytes: Callable[[int], None]) -> Path:
    """The folder with the model's files. `on_bytes` hears how much of the weights has come."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub

    # It logs each retry, and asks for a token that no model here needs.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    for name, expected in model.files.items():
        cached = huggingface_hub.try_to_load_from_cache(
            model.repository, name, revision=model.revision
        )
        path = Path(cached) if isinstance(cached, str) else None
        if not path or hash_of(path) != expected:
            path = _downloaded(model, name, on_bytes, replaces=bool(path))
    assert path is not None
    return path.parent


def _downloaded(
    model: Published, name: str, on_bytes: Callable[[int], None], replaces: bool
) -> Path:
    import huggingface_hub
    from tqdm import tqdm

    class Counter(tqdm):  # type: ignore[type-arg]
        def __init__(self, initial: int = 0, **_: Any) -> None:
            super().__init__(initial=initial, file=io.StringIO(), disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            on_bytes(int(self.n) if name == WEIGHTS_FILE else 0)

    problem = ""
    for _ in range(_ATTEMPTS):
        _require_reach(model)
        try:
            path = huggingface_hub.hf_hub_download(
                model.repository,
                name,
                revision=model.revision,
                force_download=replaces,
                tqdm_class=Counter,
            )
        except Exception as error:  # The hub's client passes on its HTTP library's errors.
            problem = str(error)
            continue
        if hash_of(Path(path)) == model.files[name]:
            return Path(path)
        problem, replaces = f"{name} keeps arriving damaged", True
    raise _cannot_fetch(model, problem)


def _require_reach(model: Published) -> None:
    """Ask for a small file first. A thread does it, since no time-out covers looking a name up."""
    import huggingface_hub

    url = huggingface_hub.hf_hub_url(model.repository, "config.json", revision=model.revision)
    answer: concurrent.futures.Future[str] = concurrent.futures.Future()

    def ask() -> None:
        try:
            huggingface_hub.get_hf_file_metadata(url, timeout=_REACH_SECONDS)
            answer.set_result("")
        except Exception as error:
            answer.set_result(str(error) or type(error).__name__)

    threading.Thread(target=ask, daemon=True).start()
    done, _ = concurrent.futures.wait([answer], _REACH_SECONDS)
    if problem := answer.result() if done else "the hub does not answer":
        raise _cannot_fetch(model, problem)


def _cannot_fetch(model: Published, problem: str) -> FailedPrecondition:
    cause = textwrap.shorten(problem.strip().partition("\n")[0].partition(". ")[0], 160)
    return FailedPrecondition(
        f"{CANNOT_FETCH} {model.repository} ({cause}); check the connection, download it "
        "elsewhere and give --model-folder, or do without by --model none"
    )
