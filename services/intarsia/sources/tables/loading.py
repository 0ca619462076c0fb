"""Brings the items in step with a table, reading only the pictures that changed."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from intarsia.domain import fields, locations, stamps
from intarsia.domain.items import RowStamp, is_stored
from intarsia.domain.locations import ITEMS_SOURCE, is_web_url, is_within, without_login
from intarsia.errors import InvalidArgument, require
from intarsia.imaging.formats import DECODER
from intarsia.rpc.protocols import Catalog
from intarsia.sources.tables.reading import Row, read_table
from intarsia.sources.tables.rules import TableRules
from intarsia.sources.web.downloads import downloaded
from intarsia.sources.web.rules import CrawlRules
from intarsia.v1.collection_pb2 import Location
from intarsia.workflows.feeding import File, Report, feed
from intarsia.workflows.jobs import Job
from intarsia.workflows.known import forget, known_files
from intarsia.workflows.originals import Originals


@dataclass
class TableReport(Report):
    """Counted in items. Each row that was skipped is a warning."""

    added: int = 0
    changed: int = 0
    skipped: list[tuple[int, str]] = field(default_factory=list)

    def summary(self) -> str:
        counts = {"changed": self.changed, "unchanged": self.unchanged, "deleted": self.gone}
        counts["skipped"] = len(self.skipped)
        rest = [f"{count:,} {name}" for name, count in counts.items() if count]
        return ", ".join([f"{self.added:,} added", *rest])


class Load:
    """One run. Making it reads the table, and refuses one that is ambiguous."""

    def __init__(self, catalog: Catalog, path: Path, rules: TableRules) -> None:
        self._catalog, self._rules, self._folder = catalog, rules, path.absolute().parent
        self.report = TableReport()
        self._rows = read_table(path, rules, self.report.remark)
        require(self._rows, "FILE", "has no rows")
        self._table = _digest(os.fsencode(rules.name or os.path.realpath(path)))
        self._known = {
            name.decode(): (RowStamp.of(stamp), image_id)
            for name, stamp, image_id in known_files(catalog, ITEMS_SOURCE, b"")
            if image_id
        }
        self._lines = {row.id: row.line for row in self._rows if not row.problem}

    def run(self, job: Job, fetching: CrawlRules, originals: Originals) -> TableReport:
        files = list(filter(None, map(self._file_for, self._rows)))
        self._refuse_clash(file.location for file in files)
        folders = {os.path.dirname(os.fsencode(file.path)) for file in files if file.path}
        own = os.fsencode(self._folder)
        originals.remember({own if is_within(folder, own) else folder for folder in folders})
        job.expect(len(files))
        self._send((file for file in files if file.path or file.image_id), job)
        remote = [file.location for file in files if not (file.path or file.image_id)]
        for batch in downloaded(remote, fetching):
            self._send(batch, job)
        self._settle_the_rest()
        self.report.skipped.sort()
        self.report.warnings += [f"line {line}: {why}" for line, why in self.report.skipped]
        return self.report

    def _file_for(self, row: Row) -> File | None:
        """What to send for a row, if anything."""
        try:
            if row.problem:
                raise InvalidArgument(row.problem)
            location = Location(item=row.id, address=self._address(row.image))
            location.facts.fields.CopyFrom(fields.struct_of(row.values))
            locations.complete(location, "", "its item")
        except (InvalidArgument, ValueError) as problem:
            self.report.skipped.append((row.line, str(problem).removeprefix("its item.facts.")))
            return None
        path = None if is_web_url(location.address) else location.address
        state = _digest(f"{DECODER} {location.address} {path and _state_of(path)}".encode())
        written = _digest(location.facts.SerializeToString(deterministic=True))
        location.stamp = str(stamp := RowStamp(self._table, state, written))
        before, image_id = self._known.get(row.id, (RowStamp(), ""))
        if before.picture != stamp.picture or (self._rules.refetch and not path):
            return File(location, path)
        self.report.unchanged += before == stamp
        return None if before == stamp else File(location, image_id=image_id)

    def _refuse_clash(self, sent: Iterable[Location]) -> None:
        """A table that has moved keeps some rows as they were. Two that count from 1 keep none."""
        shared = {
            at.item: (before, RowStamp.of(at.stamp))
            for at in sent
            if (before := self._known.get(at.item, (RowStamp(),))[0]).table not in ("", self._table)
        }
        is_kin = any(a.picture == b.picture or a.fields == b.fields for a, b in shared.values())
        if shared and not (is_kin or self._rules.replace):
            raise InvalidArgument(
                f"FILE: another table has {len(shared):,} of its ids, such as {min(shared)!r}, for "
                "other pictures and fields; give each table ids of its own, or --replace"
            )

    def _address(self, image: str) -> str:
        if is_web_url(image):
            return without_login(image)
        require("://" not in image, "image", "must be a path, or an http or https URL")
        # A table that was made on Windows has backslashes.
        paths = [os.path.normpath(self._folder / p) for p in (image, image.replace("\\", "/"))]
        return next(filter(os.path.exists, paths), paths[0])

    def _send(self, files: Iterable[File], job: Job) -> None:
        for file, answer in feed(self._catalog, files):
            job.step()
            item_id, report = file.location.item, self.report
            if not is_stored(answer):
                report.skipped.append(
                    (self._lines[item_id], f"{file.location.address}: {answer.reason}")
                )
            elif item_id not in self._known:
                report.added += 1
            else:
                before, image_id = self._known[item_id]
                is_same = (before.fields, image_id) == (
                    RowStamp.of(file.location.stamp).fields,
                    answer.image_id,
                )
                report.unchanged += is_same
                report.changed += not is_same

    def _settle_the_rest(self) -> None:
        """The items that came from this table, and have no row now."""
        named = {row.id for row in self._rows}
        gone = [i for i, (s, _) in self._known.items() if s.table == self._table and i not in named]
        if gone and self._rules.prune and "" in named:
            self.report.remark(f"{_count(gone)} kept, since a row without an id may be theirs")
        elif gone and self._rules.prune:
            forget(self._catalog, ITEMS_SOURCE, [item_id.encode() for item_id in gone])
            self.report.gone = len(gone)
        elif gone:
            self.report.remark(f"{_count(gone)} no longer in the table; --prune deletes such")


def _count(items: Sequence[str]) -> str:
    return "1 item is" if len(items) == 1 else f"{len(items):,} items are"


def _state_of(path: str) -> str:
    with contextlib.suppress(OSError):
        return stamps.stamp_of(os.stat(path))
    return ""


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()
