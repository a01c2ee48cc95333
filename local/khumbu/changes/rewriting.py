"""The join of a step that changes cuts. It writes the set's table anew, with the same shards and order of cuts."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import compress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from khumbu.changes.cuts import ChangedSet, as_text, with_audio, with_span, with_speaker, with_text
from khumbu.changes.leaks import Check, shared_audio_check, shared_speaker_check
from khumbu.counts import Amount
from khumbu.cuts.selecting import nothing_left
from khumbu.digests import digest
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.errors import Dropped, Rejected
from khumbu.files import CHANGED_TEXT, PACKED_CUTS
from khumbu.manifests import Cut, cut_at_speed, mono_recording, recording_at_speed
from khumbu.storage import jsonl, packs
from khumbu.table.columns import Column, Row, ShardFiles, rows_in, rows_of, with_fields
from khumbu.table.held_out import origin_of
from khumbu.table.joining import accounted, keyed, write_cuts
from khumbu.table.layout import CHOSEN, Chosen, CutShard, CutSource, among, copies_durations, with_copies
from khumbu.table.table import AUDIO_FOLDERS, OF_THE_SOUND
from khumbu.text.normalizing import normalizing
from khumbu.text.profile import PROFILE, TextProfile


def rewrite_set(job: Job) -> None:
    taken, pack = job.param("taken", Amount), job.output(PACKED_CUTS(job.work, job.task.label, stage=job.stage))
    with Accounts(job, job.task.label, taken) as accounts, pack.open("wb") as file, ExitStack() as stack:
        rewriter = _Rewriter(job, accounts, file, stack)
        cuts = (cut for place in range(len(rewriter.own.sources)) for cut in rewriter.shard(place))
        write_cuts(job, job.path("manifest"), keyed(cuts), taken.utterances)
    job.facts |= {PROFILE: rewriter.profile.as_fact(), "has_text": bool(rewriter.profile.length)}
    job.facts[AUDIO_FOLDERS] = sorted({*job.param("audio", list[str]), *rewriter.folders})
    job.uses.update(job.facts[AUDIO_FOLDERS])
    if not accounts.counts.kept.utterances:
        raise nothing_left(job)


class _Rewriter:
    def __init__(self, job: Job, accounts: Accounts, pack: BinaryIO, stack: ExitStack) -> None:
        self._job, self._accounts, self._pack, self._root = job, accounts, pack, job.work.root
        self._column, self.own = job.param("changes", str), job.param("own", ChangedSet)
        self._fields, self._shards = job.param("fields", list[Column]), job.param("shards", list[CutShard])
        self._sources = job.param("sources", list[CutSource])  # with the speed copies
        self.profile, self.folders, self._aligned = TextProfile(), set[str](), dict[str, Row]()
        job.facts |= {"shards": [], CHOSEN: {}, "rates": Counter[str](), "changed": 0, "seconds_less": 0.0}
        if self._column == "text":
            self._normalized = normalizing(job.settings, accounts)
            self._texts = stack.enter_context(
                jsonl.Writer(job.output(CHANGED_TEXT(job.work, self.own.name, stage=job.stage)))
            )
        self._leak: Check = lambda old, new: None
        if held_out := job.param("held_out", list[ChangedSet]):
            check = shared_audio_check if self._column == "span" else shared_speaker_check
            self._leak = check(job, self.own, held_out, self._pairs)

    def _pairs(self, changed: ChangedSet) -> Iterator[tuple[Cut, Cut]]:
        for source, files in zip(changed.sources, changed.files, strict=True):
            row_of = rows_of(self._job, files)
            for cut in source.read(self._root):
                with suppress(Rejected):
                    yield cut, self._changed(cut, row_of(cut))

    def _changed(self, cut: Cut, row: Row) -> Cut:
        """The very same cut, if nothing changes."""
        if row.value is None:
            return cut
        if self._column == "span":
            return with_span(cut, *row.value)
        if self._column == "speaker":
            return with_speaker(cut, row.value)
        if self._column == "audio":
            path, folders = os.path.join(row.archive, row.key), self._job.task.params["audio"]
            was_changed = self._job.work.relative(Path(cut.recording.sources[0].source).parent) in folders
            recording = mono_recording(f"{cut.id}-{self._job.stage}", path, row.value, row.shape[0])
            return with_audio(cut, recording, origin_of(cut, was_changed))
        text = as_text(row.value)
        if (aligned := self._aligned.get(cut.id)) and aligned.value:
            text = replace(text, words=aligned.value)
        new = with_text(cut, text)
        if new.text != cut.text:
            self._normalized(new.supervisions, _drop)
        return new

    def shard(self, place: int) -> list[Cut]:
        """Packs it, and gives its cuts for the manifest. One that is not selected or is left out stays as it was."""
        source, shard, files = self._sources[place], self._shards[place], self.own.files[place]
        before, row_of = source.all_originals(self._root), rows_of(self._job, files)
        if aligned := self._job.task.params["aligned"]:
            self._aligned = rows_in(self._root, msgspec.convert(aligned[place], ShardFiles))
        measured = with_fields(self._job, self._fields, place, replace)
        selected = among(list(range(len(before))), int(source.chosen, 16) if source.chosen else shard.all_bits)
        after, are_kept = list(before), [False] * len(before)
        for at in selected:
            for new in accounted([before[at]], self._accounts, partial(self._checked, measured, row_of)):
                after[at], are_kept[at] = new, True
                self._count(before[at], new)
        stored = [list(map(self._copy, before, after, each)) for each in source.all_stored_copies(self._root)]
        self._note(place, after, are_kept, stored)
        kept = list(compress(after, are_kept))
        if self._column == "text":
            self._texts.write_all(supervisions := [cut.supervisions[0] for cut in kept])
            self.profile.add(supervisions)
        found = []
        for cut in with_copies(kept, [list(compress(each, are_kept)) for each in stored]) if source.copies else kept:
            with suppress(Dropped):
                found.append(measured(cut))
                if cut.speed != 1:
                    self._accounts.counts.copies.add(cut.duration)
        return found

    def _checked(self, measured: Callable[[Cut], Cut], row_of: Callable[[Cut], Row], cut: Cut) -> Cut:
        measured(cut)
        if why := self._leak(cut, new := self._changed(cut, row_of(cut))):
            raise Dropped(why)
        return new

    def _count(self, old: Cut, new: Cut) -> None:
        """Seconds that a cut loses count as dropped, and those that it gains as taken."""
        counts, facts, less = self._accounts.counts, self._job.facts, old.duration - new.duration
        counts.kept.seconds -= less
        (counts.dropped if less > 0 else counts.taken).seconds += abs(less)
        facts["rates"][str(new.sampling_rate)] += new.duration
        facts["changed"] += new.text != old.text if self._column == "text" else new is not old
        facts["seconds_less"] += less

    def _copy(self, old: Cut, new: Cut, copy: Cut) -> Cut:
        """A speed copy with a context window of its own keeps that window, unless its sound has changed."""
        if new is old:
            return copy
        fresh = cut_at_speed(new, recording_at_speed(new.recording, copy.speed), copy.speed)
        if self._column in OF_THE_SOUND:
            return fresh
        spoken = copy.supervisions[0]
        supervision = replace(fresh.supervisions[0], start=spoken.start, duration=spoken.duration)
        return replace(fresh, start=copy.start, duration=copy.duration, supervisions=[supervision])

    def _note(self, place: int, cuts: list[Cut], are_kept: list[bool], stored: list[list[Cut]]) -> None:
        shard, parts = self._shards[place], self.own.files[place].parts
        durations = copies_durations(cuts, stored) if self._sources[place].copies else []
        whole = Chosen.of(cuts, [True] * len(cuts), durations)
        changes = list(shard.changes)
        for bits, part in zip(self._job.task.params["subsets"][place], parts, strict=True):
            rows = (row for row in jsonl.read(self._root / part.index, Row) if self._column in OF_THE_SOUND)
            if values := [(row.id, row.key, row.value) for row in rows if row.value is not None]:
                changes.append((bits, digest(values)))
            self.folders.update(filter(None, [part.archive]))
        self._job.facts["shards"].append(
            replace(
                shard,
                extent=packs.append(self._pack, jsonl.encode_all(cuts)),
                stored_copies=packs.append(self._pack, jsonl.encode_all(sum(stored, []))) if stored else None,  # noqa: RUF017
                originals=replace(shard.originals, seconds=whole.originals.seconds),
                everything=replace(shard.everything, seconds=whole.everything.seconds),
                text=digest([[cut.id for cut in cuts], [cut.supervisions[0].spoken_text for cut in cuts]]),
                changes=changes,
            )
        )
        if not all(are_kept):
            self._job.facts[CHOSEN][shard.name] = Chosen.of(cuts, are_kept, durations)


def _drop(seconds: float, why: str) -> None:
    raise Dropped(why)
