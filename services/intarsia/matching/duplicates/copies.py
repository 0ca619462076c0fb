"""A store's copies and look-alikes, brought up to date by looking only at what is new."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from intarsia.compute import cores
from intarsia.domain.codes import layout_of
from intarsia.domain.features import SIGNATURE, SIGNATURE_SIDE, Array
from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.matching.duplicates import grouping, proposing
from intarsia.matching.duplicates.judging import Judge
from intarsia.matching.duplicates.proposing import Pair, pair_of
from intarsia.matching.duplicates.survey import Survey
from intarsia.matching.stores import ledger
from intarsia.matching.stores.base import Change, Entry, Store
from intarsia.v1.collection_pb2 import DuplicateGroup, Image
from intarsia.v1.matching_pb2 import Verdict

_ID_TYPE = "S32"
# Rises when judging changes, so that older verdicts are made again.
_RULES = 1


class Copies:
    """Used by one thread at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: Array = np.empty(0, _ID_TYPE)
        self._glanced: set[Pair] = set()
        self._pairs: set[Pair] = set()
        self._verdicts: dict[Pair, Verdict] | None = None

    def find(self, survey: Survey) -> tuple[list[DuplicateGroup], list[DuplicateGroup]]:
        """The groups of copies, and the pairs that are only alike."""
        survey.begin("Reading signatures")
        ids, signatures = self._signatures()
        self._forget_all_but(ids)
        self._propose(ids, signatures, ~np.isin(ids, self._known), survey)
        self._known, has_grown = ids, True
        while has_grown:
            images = survey.images({image_id for pair in self._pairs for image_id in pair})
            groups = self._grouped(images, survey)
            # A group larger than anyone's neighbours comes in pieces, whose best ones now meet.
            rows = np.searchsorted(ids, np.array([group.best for group in groups], _ID_TYPE))
            asked = np.array([bool(group.copies) for group in groups], bool)
            has_grown = self._propose(ids[rows], signatures[rows], asked, survey)
        copies, alike = [], {}
        for group in groups:
            members = sorted((images[i] for i in group.copies), key=_lesser)
            if members:
                reasons = {part for why in group.copies.values() for part in why.split("; ")}
                reason = "; ".join(sorted(reasons, reverse=True))
                copies.append(DuplicateGroup(images=[images[group.best], *members], reason=reason))
            for other, verdict in group.alike.items():
                both = sorted(
                    (images[group.best], images[other]), key=lambda i: i.id != verdict.best
                )
                alike[pair_of(group.best, other)] = DuplicateGroup(
                    images=both, reason=verdict.reason
                )
        grouped, lesser = ({i.id for g in copies for i in g.images[start:]} for start in (0, 1))
        for image in survey.images(set(self._store.with_copies()) - grouped).values():
            if image.location_count > 1:
                copies.append(DuplicateGroup(images=[image], reason="the files are identical"))
        return copies, [group for pair, group in alike.items() if lesser.isdisjoint(pair)]

    def _signatures(self) -> tuple[Array, Array]:
        """Every image's id in order, and its signature."""
        layout = layout_of(self._store.recipes().current)
        ids, codes = [np.empty(0, _ID_TYPE)], bytearray()
        for batch in self._store.all_parts(layout.pieces[SIGNATURE][0].key):
            ids.append(np.array([image_id for image_id, _ in batch], _ID_TYPE))
            codes += b"".join(part for _, part in batch)
        order = np.argsort(every := np.concatenate(ids))
        rows = np.frombuffer(codes, np.uint8).reshape(-1, SIGNATURE_SIDE**2)[order]
        values = layout.whole.values_of(SIGNATURE, rows)
        return every[order], values.reshape(-1, SIGNATURE_SIDE, SIGNATURE_SIDE)

    def _forget_all_but(self, ids: Array) -> None:
        if self._verdicts is None:
            entries = ledger.entries(self._store, ledger.VERDICTS)
            self._verdicts = {ledger.pair_in(e.key): Verdict.FromString(e.value) for e in entries}
        named = np.array(
            list({i for pair in (*self._glanced, *self._pairs, *self._verdicts) for i in pair}),
            _ID_TYPE,
        )
        gone = set(named[~np.isin(named, ids)].astype(str).tolist())
        stale = [
            p for p, v in self._verdicts.items() if v.rules != _RULES or not gone.isdisjoint(p)
        ]
        for pair in stale:
            del self._verdicts[pair]
        self._save(Change(drop_entries=list(map(ledger.verdict_key, stale))))
        # What lay beside an image that has gone may have been linked through it alone.
        orphans = {i for pair in self._pairs if not gone.isdisjoint(pair) for i in pair}
        self._known = self._known[~np.isin(self._known, np.array(list(orphans), _ID_TYPE))]
        self._glanced, self._pairs = (
            {p for p in s if gone.isdisjoint(p)} for s in (self._glanced, self._pairs)
        )

    def _propose(self, ids: Array, signatures: Array, asked: Array, survey: Survey) -> bool:
        """True if there are new pairs."""
        if len(ids) < 2 or not asked.any():
            return False
        near = ids[proposing.near_pairs(signatures, asked)].astype(str).tolist()
        new = [pair for a, b in near if (pair := pair_of(a, b)) not in self._glanced]
        survey.begin("Looking at similar pictures", len(new))
        found = set(proposing.after_a_glance(self._store, new, survey.step)) - self._pairs
        self._glanced.update(new)
        self._pairs |= found
        return bool(found)

    def _grouped(self, images: dict[str, Image], survey: Survey) -> list[grouping.Group]:
        pairs = [pair for pair in self._pairs if all(image_id in images for image_id in pair)]
        clusters, verdicts = grouping.clusters(pairs), self._verdicts
        assert verdicts is not None
        survey.begin("Comparing pictures", sum(map(len, clusters)))

        def groups_in(cluster: dict[str, set[str]]) -> list[grouping.Group]:
            judge, made, met = Judge(self._store, survey.files), dict[Pair, Verdict](), set[str]()

            def verdict(one: str, other: str) -> Verdict:
                survey.step(len({one, other} - met))
                met.update(pair := pair_of(one, other))
                if pair not in verdicts and pair not in made:
                    made[pair] = judge.verdict(images[one], images[other])
                return made[pair] if pair in made else verdicts[pair]

            groups = grouping.groups_in(cluster, images, verdict)
            verdicts.update(final := {pair: v for pair, v in made.items() if v.is_final})
            for each in final.values():
                each.rules = _RULES
            entries = (
                Entry(ledger.verdict_key(p), ledger.VERDICTS, v.SerializeToString())
                for p, v in final.items()
            )
            self._save(Change(entries=list(entries)))
            return groups

        with ThreadPoolExecutor(cores.available(), "duplicates") as pool:
            return [group for groups in pool.map(groups_in, clusters) for group in groups]

    def _save(self, change: Change) -> None:
        # A store that cannot be written has its verdicts made again next time.
        with contextlib.suppress(FailedPrecondition, Unavailable):
            if change.entries or change.drop_entries:
                self._store.apply(change)


def _lesser(image: Image) -> tuple[int, int, str]:
    return -image.width * image.height, -image.file_size, image.id
