"""Exports a collection to a backup file, and imports one."""

from collections.abc import Iterator
from typing import IO

from intarsia.errors import Damaged
from intarsia.rpc.protocols import Catalog
from intarsia.v1.collection_pb2 import BackupItem, ExportRequest
from intarsia.workflows import backup_file


def export_to(catalog: Catalog, file: IO[bytes]) -> None:
    """Of a damaged store, the file is a sound backup of the rest, and Damaged names the lost."""
    unreadable: list[str] = []
    faults: list[Damaged] = []

    def readable() -> Iterator[BackupItem]:
        try:
            for item in catalog.export(ExportRequest()):
                if item.HasField("unreadable"):
                    unreadable.append(item.unreadable)
                else:
                    yield item
        except Damaged as fault:
            faults.append(fault)

    backup_file.write(readable(), file)
    for fault in faults:
        fault.unreadable = unreadable
        raise fault


def import_from(catalog: Catalog, file: IO[bytes]) -> int:
    """Returns how many of the backup's images are now in the collection."""
    return catalog.import_(backup_file.read(file)).images
