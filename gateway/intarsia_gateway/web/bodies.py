"""Reads a request's fields and its one file, within limits."""

import asyncio
import tempfile
from dataclasses import dataclass, field
from typing import IO, NamedTuple
from urllib.parse import parse_qsl

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError

from intarsia.domain.limits import CHUNK_BYTES, MAX_FILE_BYTES
from intarsia.errors import InvalidArgument, require

METHODS = "POST", "PUT", "PATCH"

_MAX_FIELDS = 500
_IN_MEMORY_BYTES = 2**20
_SILENCE_SECONDS = 30
_MALFORMED = ValueError, AssertionError, RuntimeError, HttpProcessingError, web.RequestPayloadError


class Allowance(NamedTuple):
    """What a request's body may take."""

    file_bytes: int
    field_bytes: int
    seconds: float | None


OWNER = Allowance(MAX_FILE_BYTES, 4 * 2**20, None)
VISITOR = Allowance(60_000_000, 4 * 2**20, 60)
STRANGER = Allowance(0, 2**14, 5)


@dataclass
class Body:
    """Fields from the URL and the body, and the file sent as `image`."""

    fields: dict[str, list[str]] = field(default_factory=dict)
    upload: IO[bytes] | None = None
    upload_name: str = ""
    _text_bytes: int = 0
    _allowance: Allowance = STRANGER
    _json_name: str = ""

    async def read(self, request: web.Request, allowance: Allowance, json_name: str) -> None:
        """A body of JSON becomes the field `json_name`."""
        self._allowance, self._json_name = allowance, json_name
        for name, value in request.query.items():
            self._add(name, value)
        if request.method not in METHODS:
            return
        self._require_file_size((request.content_length or 0) - 2 * allowance.field_bytes)
        is_multipart = request.content_type == "multipart/form-data"
        try:
            async with asyncio.timeout(allowance.seconds):
                await (self._read_parts if is_multipart else self._read_text)(request)
        except UnicodeDecodeError:
            raise InvalidArgument("body: is not text; send a picture as the part `image`") from None
        except _MALFORMED as error:
            raise InvalidArgument(f"body: cannot be read: {error}") from None
        except TimeoutError, ConnectionError:
            raise InvalidArgument("body: stopped before its end") from None

    def close(self) -> None:
        if self.upload:
            self.upload.close()

    async def _read_text(self, request: web.Request) -> None:
        data = bytearray()
        while chunk := await asyncio.wait_for(request.content.readany(), _SILENCE_SECONDS):
            data += self._counted(chunk)
        text = data.decode("utf-8-sig")
        is_form = request.content_type == "application/x-www-form-urlencoded"
        # curl calls whatever it is given a form.
        if is_form and not text.lstrip().startswith("{"):
            for name, value in parse_qsl(text, max_num_fields=_MAX_FIELDS):
                self._add(name, value)
        elif text:
            self._add(self._json_name, text)

    async def _read_parts(self, request: web.Request) -> None:
        reader = await request.multipart()
        for _ in range(_MAX_FIELDS):
            async with asyncio.timeout(_SILENCE_SECONDS):
                part = await reader.next()
            if part is None:
                return
            if not isinstance(part, BodyPartReader) or not part.name:
                raise InvalidArgument("body: every part needs a name")
            # A form whose file field was left empty sends an empty file name.
            if part.name == "image" and part.filename != "":
                await self._read_image(part)
            else:
                data = bytearray()
                while chunk := await _next_chunk(part):
                    data += self._counted(chunk)
                self._add(part.name, data.decode("utf-8-sig"))
        raise InvalidArgument(f"body: holds more than {_MAX_FIELDS} fields")

    async def _read_image(self, part: BodyPartReader) -> None:
        require(not self.upload, "image", "send one file a request")
        self.upload = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self.upload_name = (part.filename or "").encode(errors="replace").decode()
        while chunk := await _next_chunk(part):
            self.upload.write(chunk)
            self._require_file_size(self.upload.tell())
        self.upload.seek(0)

    def _require_file_size(self, size: int) -> None:
        most = self._allowance.file_bytes
        require(size <= most, "image", f"past the limit of {most // 10**6:,} MB a file")

    def _counted(self, chunk: bytes) -> bytes:
        self._text_bytes += len(chunk)
        most = self._allowance.field_bytes
        require(self._text_bytes <= most, "body", f"its fields hold {most // 1024:,} KB at most")
        return chunk

    def _add(self, name: str, value: str) -> None:
        # Bytes that were not UTF-8 arrive as lone surrogates, which no message can hold.
        name, value = (text.encode(errors="replace").decode() for text in (name, value))
        self.fields.setdefault(name, []).append(value)


async def _next_chunk(part: BodyPartReader) -> bytes:
    async with asyncio.timeout(_SILENCE_SECONDS):
        chunk = b""
        while not chunk and not part.at_eof():
            chunk = await part.read_chunk(CHUNK_BYTES)
        return chunk
