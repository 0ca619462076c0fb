"""Puts files together from their chunks, hashing as they come and keeping large ones on disk."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

from intarsia.domain import locations
from intarsia.domain.ids import IdHasher
from intarsia.domain.limits import MAX_FILE_BYTES
from intarsia.errors import InvalidArgument, Unavailable
from intarsia.imaging import formats
from intarsia.imaging.decode import Decoded, decode
from intarsia.imaging.formats import BadImage
from intarsia.v1.catalog_pb2 import IndexRequest
from intarsia.v1.collection_pb2 import Location

_MAX_IN_MEMORY = 32 * 2**20


class Upload:
    """One file. Once it has a `problem`, further chunks are dropped."""

    def __init__(self, first: IndexRequest) -> None:
        self.key, self.reindex = first.key, first.reindex
        self.location = Location()
        self.location.CopyFrom(first.location)
        # Empty if the caller gave no place, in which case a failure is not recorded.
        self.name = first.location.address or locations.shown(first.location.path)
        # Until `finish`, the id that the caller named, if any.
        self.image_id = first.image_id
        self.problem: InvalidArgument | None = None
        self.size = 0
        self.file: IO[bytes] | None = None
        self._claimed_size = first.size
        self._hasher = IdHasher()
        self._head = b""

    def add(self, data: bytes, error: str = "") -> None:
        """Take the next chunk, or the caller's word that it could not read one."""
        if error:
            # Without a stamp, the image that was there stays, and the next scan tries again.
            self.location.stamp = ""
            self.refuse(BadImage(error[:1000]))
        if self.problem or not data:
            return None
        self.size += len(data)
        if len(self._head) < formats.HEAD_BYTES:
            self._head += data[: formats.HEAD_BYTES]
            if len(self._head) >= formats.HEAD_BYTES and not formats.sniff(self._head):
                return self.refuse(formats.refusal(self._head, self.name))
        if max(self.size, self._claimed_size) > MAX_FILE_BYTES:
            return self.refuse(BadImage(f"past the limit of {MAX_FILE_BYTES // 10**6:,} MB a file"))
        self._hasher.update(data)
        try:
            self._append(data)
        except OSError as fault:
            raise Unavailable(
                f"cannot keep a large file in the temporary folder: {fault}"
            ) from None
        return None

    def finish(self) -> Upload:
        """Work out the image's id, now that all of it is here."""
        if self.reindex:
            # Anything but the very original is set aside in favour of the thumbnail.
            if self.problem or self._hasher.image_id() != self.image_id:
                self.close()
            self.problem = None
        elif self.file:
            self.image_id = self._hasher.image_id()
        elif not self.problem and not self.image_id:
            self.refuse(formats.refusal(b"", self.name))
        return self

    def decoded(self) -> Decoded | None:
        """The picture; or None, and a `problem` if there is a file that cannot be decoded."""
        if not self.file:
            return None
        try:
            self.file.seek(0)
            return decode(self.file, self.name)
        except BadImage as problem:
            if isinstance(problem.__context__, MemoryError):
                self.location.stamp = ""  # Worth another try on a better day.
            # Without its traceback, which would keep the decoder's pixels alive.
            self.refuse(type(problem)(str(problem)))
            return None

    def refuse(self, problem: InvalidArgument) -> None:
        self.problem = self.problem or problem
        self.close()

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.file = None

    def _append(self, data: bytes) -> None:
        large = max(self.size, self._claimed_size) > _MAX_IN_MEMORY
        if self.file is None and not large:
            self.file = io.BytesIO(data)  # Shares the bytes; most files are one chunk.
            return
        if large and (self.file is None or isinstance(self.file, io.BytesIO)):
            earlier = self.file.getvalue() if self.file else b""
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
            self.file.write(earlier)
        assert self.file is not None
        self.file.seek(0, io.SEEK_END)
        self.file.write(data)


def assembled(requests: Iterable[IndexRequest]) -> Iterator[Upload]:
    """The whole files in a stream of chunks."""
    upload = None
    for request in requests:
        upload = upload or Upload(request)
        upload.add(request.data, request.error)
        if not request.more:
            yield upload.finish()
            upload = None
    if upload:
        upload.location.stamp = ""
        upload.refuse(BadImage("the stream ended in the middle of this file"))
        yield upload.finish()
