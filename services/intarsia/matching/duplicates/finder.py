"""Answers FindDuplicates from groups that are kept, and brought up to date in the background."""

import bisect
import functools
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, NamedTuple

from intarsia.domain import context
from intarsia.domain.copies import spare_bytes
from intarsia.domain.locations import place_of, twin_of
from intarsia.errors import NotFound, require
from intarsia.matching.collection import page_tokens
from intarsia.matching.collection.sources import Sources
from intarsia.matching.duplicates.files import PathOf
from intarsia.matching.duplicates.survey import Survey
from intarsia.matching.stores import facts
from intarsia.matching.stores.base import Store
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.collection_pb2 import (
    DuplicateGroup,
    Filter,
    FindDuplicatesRequest,
    FindDuplicatesResponse,
    Image,
)

if TYPE_CHECKING:
    from intarsia.matching.duplicates.copies import Copies
    from intarsia.matching.duplicates.edits import Edits

COPIES, ALIKE, EDITS = KINDS = "copies", "alike", "edits"
_QUESTIONS_KEPT, _WAIT_SECONDS = 4, 0.25


class _Question(NamedTuple):
    """The two sides that a group must reach, and whether edited versions count."""

    first: Conditions
    second: Conditions
    with_edits: bool


class _Answer(NamedTuple):
    """By kind: the groups in the order of their keys, and those keys."""

    revision: object
    groups: dict[str, list[DuplicateGroup]]
    keys: dict[str, list[bytes]]
    spare_bytes: int


class DuplicateFinder:
    """One survey runs at a time. It outlives the request that began it."""

    def __init__(self, store: Store, sources: Sources, path_of: PathOf) -> None:
        self._store, self._sources, self._path_of = store, sources, path_of
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._worker = ThreadPoolExecutor(1, "survey")
        self._running: tuple[Survey, Future[None]] | None = None
        self._answers: dict[_Question, _Answer] = {}
        self._copies: Copies | None = None
        self._edits: dict[_Question, Edits] = {}

    def page(self, request: FindDuplicatesRequest) -> FindDuplicatesResponse:
        kind, size = request.kind or COPIES, page_tokens.size_of(request.page_size)
        require(kind in KINDS, "kind", f"must be one of {', '.join(KINDS)}")
        require(
            len(request.between) in (0, 2) and all(request.between), "between", "needs two folders"
        )
        first, second = (
            self._sources.conditions_of(Filter(prefix=p)) for p in request.between or ("", "")
        )
        question, after = (
            _Question(first, second, kind == EDITS),
            page_tokens.position_in(request.page_token),
        )
        for folder, side in zip(request.between, question[:2], strict=False):
            if not self._store.listing(side, "indexed", None, 1):
                raise NotFound(f"between: the collection has no picture under {folder[:200]}")
        before = answer = self._answers.get(question)
        if answer and (after or answer.revision == self._revision()):
            response, is_intact = self._page_of(answer, question, kind, after, size)
            if after and not (is_intact and answer.revision == self._revision()):
                self._surveying(question)
            if after or is_intact:
                return response
        while (answer := self._answers.get(question)) is before:
            survey, future = self._surveying(question)
            if wait([future], context.seconds_left(_WAIT_SECONDS)).done:
                future.result()
            elif request.no_wait:
                response = FindDuplicatesResponse()
                if answer:
                    response, _ = self._page_of(answer, question, kind, after, size)
                response.progress.CopyFrom(survey.progress)
                return response
        assert answer
        return self._page_of(answer, question, kind, after, size)[0]

    def close(self) -> None:
        self._stop.set()
        self._worker.shutdown()

    def _revision(self) -> object:
        return self._store.revision(), [
            source.SerializeToString() for source in self._sources.all()
        ]

    def _survey(self) -> Survey:
        return Survey(self._store, self._sources, self._path_of, self._stop)

    def _surveying(self, question: _Question) -> tuple[Survey, Future[None]]:
        """The survey that is running, which may be for another question, or else a new one."""
        with self._lock:
            if not self._running or self._running[1].done():
                survey = self._survey()
                self._running = survey, self._worker.submit(self._answer, question, survey)
            return self._running

    def _answer(self, question: _Question, survey: Survey) -> None:
        from intarsia.matching.duplicates.copies import Copies
        from intarsia.matching.duplicates.edits import Edits

        revision, self._copies = self._revision(), self._copies or Copies(self._store)
        copies, alike = self._copies.find(survey)
        edits: list[DuplicateGroup] = []
        if question.with_edits:
            finder = self._edits.setdefault(question, Edits(self._store, *question[:2]))
            # A copy's versions are those of its best.
            lesser = {image.id for group in copies for image in group.images[1:]}
            best_of = {i.id: group.images[0].id for group in copies for i in group.images}
            listed = {frozenset(_ids(group)) for group in alike}
            edits = [
                pair
                for pair in finder.find(survey)
                if len({best_of.get(i, i) for i in _ids(pair)}) > 1
                and frozenset(_ids(pair)) not in listed
                and not _is_one_shot(*pair.images)
                if question.first or lesser.isdisjoint(_ids(pair))
            ]
        groups = {
            kind: sorted(
                (group for group in found if _reaches(group, question)),
                key=functools.partial(_key, kind),
            )
            for kind, found in ((COPIES, copies), (ALIKE, alike), (EDITS, edits))
        }
        keys = {kind: [_key(kind, group) for group in found] for kind, found in groups.items()}
        answer = _Answer(revision, groups, keys, sum(map(spare_bytes, groups[COPIES])))
        others = [item for item in self._answers.items() if item[0] != question]
        self._answers = dict([*others, (question, answer)][-_QUESTIONS_KEPT:])
        self._edits = {q: finder for q, finder in self._edits.items() if q in self._answers}

    def _page_of(
        self, answer: _Answer, question: _Question, kind: str, after: bytes, size: int
    ) -> tuple[FindDuplicatesResponse, bool]:
        """As the files are this moment; and whether they all were as the answer has them."""
        response = FindDuplicatesResponse(
            total=len(every := answer.groups[kind]),
            total_alike=len(answer.groups[ALIKE]),
            spare_bytes=answer.spare_bytes,
        )
        at, survey, is_intact = bisect.bisect(answer.keys[kind], after), self._survey(), True
        while some := every[at : at + size - len(response.groups)]:
            images, at = survey.images({i for g in some for i in _ids(g)}), at + len(some)
            for group in some:
                left = [images[image_id] for image_id in _ids(group) if image_id in images]
                is_intact &= _counts(left) == _counts(group.images)
                now = DuplicateGroup(images=left, reason=group.reason, score=group.score)
                # The others were only held against the best, so without it they are no group.
                is_whole = sum(_counts(left)) > 1 if kind == COPIES else len(left) > 1
                if is_whole and left[0].id == group.images[0].id and _reaches(now, question):
                    response.groups.append(now)
        if at < len(every):
            response.next_page_token = page_tokens.token_for(answer.keys[kind][at - 1])
        return response, is_intact


def _ids(group: DuplicateGroup) -> list[str]:
    return [image.id for image in group.images]


def _is_one_shot(one: Image, other: Image) -> bool:
    twins = {twin_of(location) for location in one.locations if location.twin}
    return not twins.isdisjoint(map(place_of, other.locations))


def _counts(images: Sequence[Image]) -> list[int]:
    return [image.location_count for image in images]


def _key(kind: str, group: DuplicateGroup) -> bytes:
    """Large files first. Deleting copies does not move a group, so paging holds."""
    best, second = group.images[0], "" if kind == COPIES else group.images[1].id
    return (2**32 - 1 - best.file_size).to_bytes(4) + bytes.fromhex(best.id + second)


def _reaches(group: DuplicateGroup, question: _Question) -> bool:
    """Whether it has a file on each side."""
    addresses = [location.address for image in group.images for location in image.locations]
    one, other = ({a for a in addresses if facts.has_address(side, a)} for side in question[:2])
    return not question.first or (bool(one and other) and len(one | other) > 1)
