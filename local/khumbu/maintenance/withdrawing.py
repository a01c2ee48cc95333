"""Which utterances a request to forget is for, and what khumbu must remember so that they stay out."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from khumbu.corpora.listed import Listed
from khumbu.corpora.steps.reader import corpus_of
from khumbu.corpora.withdrawn import WHOLE, Span, Withdrawn
from khumbu.corrections.anchors import Memory, anchor, recording_key
from khumbu.corrections.applying import renamed, renamings_in
from khumbu.corrections.table import Correction, correction_files, corrections_in, remove_rows
from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.engine.result_cache import ResultCache
from khumbu.engine.run import Run
from khumbu.engine.stamps import Written
from khumbu.errors import UserError
from khumbu.files import IDENTITIES, NORMALIZED, SUPERVISIONS, WITHDRAWN, identified_recordings, listings
from khumbu.maintenance.traces import Traces
from khumbu.manifests import Cut, Supervision
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing, sync, write_atomically
from khumbu.table.table import table_stages

_LEAST_WORDS, _LEAST_CHARACTERS = 3, 12  # of a text that is searched for


_COPY = re.compile(r"(_orig)?(_sp[01]\.\d)?(_rep\d+)?$")


class _Named(msgspec.Struct):
    id: str


class Request(msgspec.Struct):
    speaker: str | None
    recording: str | None
    ids: set[str]


class Withdrawal(msgspec.Struct):
    """It is kept on the disk until it is finished, since by then the work directory no longer says who was meant."""

    record: Withdrawn
    traces: Traces = msgspec.field(default_factory=Traces)
    amount: Amount = msgspec.field(default_factory=Amount)
    audio: set[str] = set()  # as corrections name it
    speakers: set[str] = set()
    words: set[str] = set()  # that no other utterance has
    files: list[str] = []  # of the corpus
    shared: dict[str, list[Span]] = {}  # by their identities, recordings that have other speech too
    shared_files: list[str] = []
    stages: list[str] = []  # that were up to date

    @staticmethod
    def read(path: Path) -> "Withdrawal":
        return msgspec.json.decode(path.read_bytes(), type=Withdrawal)

    def write(self, path: Path) -> None:
        write_atomically(path, msgspec.json.encode(self))
        sync(path)


def _supervisions(run: Run) -> Iterator[tuple[Supervision, str]]:
    """Of every set that stage 1 has written, each with its recording's identity."""
    before, _, after = IDENTITIES(run.work, "*").parent.name.partition("*")
    for path in sorted(IDENTITIES(run.work).parent.parent.glob(f"{before}*{after}/{IDENTITIES(run.work).name}")):
        if SUPERVISIONS(run.work, name := path.parent.name.removeprefix(before)).is_file():
            identities = {recording.id: identity for recording, identity in identified_recordings(run.work, name)}
            yield from (
                (each, identities[each.recording_id]) for each in jsonl.read(SUPERVISIONS(run.work, name), Supervision)
            )


def _changed_cuts(run: Run) -> Iterator[Cut]:
    """As each step that changes texts or speakers last left them, in the order of those steps."""
    for stage in table_stages(map(run.stage, run.recipe.stages)):
        for name in run.settings.all_sets if stage.changes in ("text", "speaker") else ():
            if stage.manifest(name).is_file():
                yield from (cut for cut in jsonl.read(stage.manifest(name), Cut) if cut.speed == 1)


def withdrawal_for(run: Run, request: Request) -> Withdrawal:
    found, folder = Withdrawal(Withdrawn.read(WITHDRAWN(run.work))), str(corpus_of(run).folder)
    rows = corrections_in(correction_files(run.settings, run.work.root))
    renamings, is_long = renamings_in(rows), run.recipe.corpus.is_unsegmented
    # A speaker is known by every name that has been merged into this one, and a corrected speaker counts.
    names = {name for pair in renamings for name in pair if name} | {request.speaker or ""}
    meant = renamed(request.speaker, [pair for pair in renamings if pair[1]])
    found.speakers = {
        name for name in names if name and renamed(name, [pair for pair in renamings if pair[1]]) == meant
    }
    stated = {cut.id: cut.supervisions[0].speaker for cut in _changed_cuts(run)} if request.speaker else {}
    stated |= {row.id: row.speaker for row in rows if row.id and row.speaker}

    def is_meant(name: str, recording: str, speaker: str | None) -> bool:
        return name in request.ids or recording == request.recording or stated.get(name, speaker) in found.speakers

    spans, staying, identities = defaultdict[str, list[Span]](list), set[str](), dict[str, str]()
    ids, texts, others = set[str](), set[str](), set[str]()
    for each, identity in _supervisions(run):
        if is_meant(each.id, each.recording_id, each.speaker):
            ids.add(each.id)
            texts.update(filter(None, (each.text, each.spoken_text)))
            spans[each.recording_id].append((each.start, each.start + each.duration))
            identities[each.recording_id] = identity
            found.audio.add(anchor(identity, each.start, each.duration))
            found.amount.add(each.duration)
        else:
            staying.add(each.recording_id)
            others.add(each.speaker or "")
    given = set[str | None]()
    for item in (item for path in listings(run.work) for item in jsonl.read(path, Listed)):
        # Those that stage 1 has rejected or dropped are in the listing alone.
        own = [s for s in item.segments if is_meant(s.id, item.id, s.speaker) and not (is_long and item.id in staying)]
        given.update(each.speaker for s in item.segments for each in (s, *(s.cues or ()), *(s.turns or ())))
        if not (own or item.id in spans):
            continue
        ids.update(each.id for each in own)
        texts.update(each.text for each in own if each.text)
        path = os.path.join(folder, item.path or "")
        if item.id not in staying and (is_long or len(own) == len(item.segments) or len(item.segments) == 1):
            found.record.add(item, folder, [WHOLE])
            ids.add(item.id)
            found.traces.identities.update(filter(None, [identities.get(item.id)]))
            found.files.append(path)
        else:
            found.record.add(item, folder, spans[item.id])
            found.shared |= {identities[item.id]: spans[item.id]} if item.id in identities else {}
            found.shared_files.append(path)
    found.record.utterances |= set(map(digest, ids))
    # A name that a model gave may later be another voice's.
    found.record.speakers |= set(map(digest, found.speakers & given - others))
    _settle_traces(run, found, ids, texts | {row.text for row in rows if row.id in ids and row.text})
    return found


def _settle_traces(run: Run, found: Withdrawal, ids: set[str], texts: set[str]) -> None:
    """A sentence or a word that others say too is no trace of anyone."""
    paths = run.work.root.glob(run.work.relative(NORMALIZED(run.work, "*")))
    everything = itertools.chain(
        (each for each, _ in _supervisions(run)),
        (each for path in paths for each in jsonl.read(path, Supervision)),
        (cut.supervisions[0] for cut in _changed_cuts(run)),
    )
    theirs, kept, words = set(texts), set[str](), set[str]()
    for each in everything:
        if each.text and each.id in ids:
            theirs.add(each.text)
        elif each.text:
            kept.add(digest(each.text))
            words.update(each.text.split())
    found.words = {word for text in theirs for word in text.split()} - words
    distinct = (text for text in theirs if len(text.split()) >= _LEAST_WORDS or len(text) >= _LEAST_CHARACTERS)
    found.traces.ids, found.traces.texts = ids, {text for text in distinct if digest(text) not in kept}


def begin(run: Run, withdrawal: Withdrawal) -> None:
    """Makes the request last, and takes it out of what no stage writes again. Doing it twice does no harm."""
    write_atomically(path := WITHDRAWN(run.work), withdrawal.record.encoded())
    sync(path)
    memory, whole = Memory.of(run.work), set(map(recording_key, withdrawal.traces.identities))

    def goes(row: Correction) -> bool:
        audio = memory.audio_of(row)
        is_of_theirs = (
            audio in withdrawal.audio or audio.partition(":")[0] in whole if audio else row.id in withdrawal.traces.ids
        )
        return is_of_theirs or row.of_speaker in withdrawal.speakers

    for file in (files := correction_files(run.settings, run.work.root)):
        if any(map(goes, corrections_in([file]))):
            remove_rows(run.work, file, goes)
    if memory != Memory():
        memory.write(run.work, corrections_in(files))
    if run.recipe.corpus.is_unsegmented:
        _remove_words(run, withdrawal.shared)


def _remove_words(run: Run, shared: dict[str, list[Span]]) -> None:
    """From the stored transcripts of long recordings, which would take hours to make again."""
    from khumbu.longform.work import Result

    for name in (name for name in run.stamps.names("manifests") if "/heard/" in name and shared):
        stamp = run.stamps.get("manifests", name)
        for file in stamp.outputs:
            results = list(jsonl.read(path := run.work.root / file, Result))
            if own := [
                each
                for each in results
                if each.key.partition("/")[0] in shared and not isinstance(each.recognition, str)
            ]:
                for each in own:
                    each.recognition.without(shared[each.key.partition("/")[0]])  # type: ignore[union-attr]
                with replacing(path) as temporary:
                    jsonl.write(temporary, results)
                stamp.outputs[file] = Written.of(path)
                write_atomically(run.stamps.path("manifests", name), msgspec.json.encode(stamp))


def departed(run: Run) -> Traces:
    """The cuts that some manifest or shard still has, though the corpus does not."""
    present, found = {each.id for each, _ in _supervisions(run)}, Traces()
    for stage in (name for name in run.stamps.stages() if name not in ("download", "manifests")):
        own = (run.stamps.find(stage, name) for name in run.stamps.names(stage))
        for stamp in (*filter(None, own), *(kept.stamp for kept in ResultCache(run.work, run.stamps, stage))):
            for path in (run.work.root / name for name in stamp.outputs if _has_ids(run, name)):
                with suppress(UserError, FileNotFoundError):  # it has no ids, or is damaged
                    ids = (each.id for each in jsonl.read(path, _Named) if each.id not in present)
                    found.ids |= {_COPY.sub("", each, 1) for each in ids} - present
    return found


def _has_ids(run: Run, name: str) -> bool:
    """Manifests with features from elsewhere have other ids, so only the shards' indexes are asked."""
    is_ours = f"/{run.work.prefix}_" in name and "/shards/" in name
    return is_ours and name.endswith(".jsonl.gz") and not name.startswith("state/interim/export")
