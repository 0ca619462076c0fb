"""The fields that a collection has, their common values, and its folders."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from intarsia.domain import fields
from intarsia.domain.locations import is_web_url
from intarsia.errors import InvalidArgument, require
from intarsia.matching.stores import terms
from intarsia.matching.stores.base import Store
from intarsia.matching.stores.facts import Conditions
from intarsia.matching.stores.terms import Clause
from intarsia.v1.collection_pb2 import Field, ListFieldsResponse, Tally

_MOST_NAMES, _MOST_FIELDS, _MOST_TEXTS, _MOST_FOLDERS, _MOST_NAMED = 10_000, 200, 20, 500, 40
# An answer that took longer than this to make is kept for so many times as long.
_SLOW_SECONDS, _KEPT_TIMES = 0.2, 30


class Vocabulary:
    """`public` has the fields that a visitor may know of, and is None for the owner."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kinds: dict[str, list[str]] = {}
        self._listed: tuple[float, ListFieldsResponse] = 0, ListFieldsResponse()

    def listed(self, public: Sequence[str] | None) -> ListFieldsResponse:
        if (started := time.monotonic()) >= self._listed[0]:
            found, took = self._list(), time.monotonic() - started
            self._listed = started + took * (_KEPT_TIMES if took > _SLOW_SECONDS else 0), found
        found = self._listed[1]
        if public is None:
            return ListFieldsResponse(fields=found.fields, folders=found.folders)
        return ListFieldsResponse(fields=[field for field in found.fields if field.name in public])

    def require_known(self, clauses: Iterable[Clause], public: Sequence[str] | None) -> None:
        """To a visitor, a field that is not public is one that does not exist."""
        for clause in clauses:
            is_visible = public is None or clause.field in public
            if is_visible and _suits(clause, self._kinds):
                continue
            if not (kinds := self._read_kinds()):
                # A store that is being upgraded has none yet. Here it waits, or says so.
                self._store.listing(Conditions(clauses=(clause,)), "indexed", None, 1)
                kinds = self._read_kinds()
            if not is_visible or clause.field not in kinds:
                known = sorted(name for name in kinds if public is None or name in public)
                more = ", and more" if len(known) > _MOST_NAMED else ""
                listed = f"choose from {', '.join(known[:_MOST_NAMED])}{more}"
                raise InvalidArgument(
                    f"filter.where: there is no field {clause.field[:100]!r}; "
                    f"{listed if known else 'there are none to filter by'}"
                )
            held, asked = " and ".join(kinds[clause.field]), " or ".join(clause.kinds)
            problem = f"holds {held} values, which cannot be compared with a {asked}"
            require(_suits(clause, kinds), f"filter.where: {clause.field}", problem)

    def _read_kinds(self) -> dict[str, list[str]]:
        kinds: dict[str, list[str]] = {}
        for kind, _, name in (
            n.partition(":") for n in sorted(self._store.term_names(_MOST_NAMES))
        ):
            kinds.setdefault(name, []).append(kind)
        self._kinds = kinds
        return kinds

    def _list(self) -> ListFieldsResponse:
        found = ListFieldsResponse()
        for name, kinds in sorted(self._read_kinds().items())[:_MOST_FIELDS]:
            common = self._common(name) if terms.TEXT in kinds else ()
            found.fields.append(Field(name=name, kinds=kinds, common=common))
        for text, count in sorted(self._store.common_texts(terms.FOLDERS, _MOST_FOLDERS)):
            if text.strip("/") and not is_web_url(text):
                found.folders.add(text=text.rstrip("/"), count=count)
        return found

    def _common(self, name: str) -> list[Tally]:
        """Texts that differ only in case count as their commonest spelling."""
        counted = self._store.common_texts(terms.name_for(terms.TEXT, name), 3 * _MOST_TEXTS)
        spellings, counts = dict[str, str](), Counter[str]()
        for text, count in sorted(counted, key=lambda pair: (-pair[1], pair[0])):
            if text and not is_web_url(text):
                counts[spellings.setdefault(fields.folded(text), text)] += count
        return [Tally(text=text, count=count) for text, count in counts.most_common(_MOST_TEXTS)]


def _suits(clause: Clause, kinds: dict[str, list[str]]) -> bool:
    return not set(clause.kinds).isdisjoint(kinds.get(clause.field, ()))
