"""What each recording needs, and the shards that workers take: stretches to hear, and recordings to segment."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES
from khumbu.corpora.steps.listing import Part
from khumbu.digests import digest, file_digest
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.errors import UserError
from khumbu.speakers.survey import STRETCH_SECONDS, spans_of
from khumbu.storage import jsonl, packs
from khumbu.storage.text_files import TextFiles
from khumbu.text.identify import language_of
from khumbu.text.languages import UnknownLanguage, is_stated, language_named


class Stretch(msgspec.Struct, array_like=True):
    identity: str  # of the recording's samples
    path: str
    is_converted: bool  # if so the path starts at the work directory, and otherwise at the corpus
    start: int
    end: int | None  # None for the recording's
    seconds: float
    withdrawn: list[tuple[float, float]] = []

    @property
    def key(self) -> str:
        return f"{self.identity}/{self.start}"


def stretches_of(identity: str, path: str, is_converted: bool, seconds: float) -> list[Stretch]:
    spans = ((start, int(end) if end < seconds else None) for start, end in spans_of(seconds))
    return [Stretch(identity, path, is_converted, start, end, (end or seconds) - start) for start, end in spans]


_SECONDS_SEGMENTED_TOGETHER = 3600


class Need(msgspec.Struct, frozen=True, array_like=True, order=True):
    has_text: bool
    language: str  # its code, or empty if it is to be detected

    def __str__(self) -> str:
        return f"{'text' if self.has_text else 'speech'}_{self.language or 'any'}"


class Recording(msgspec.Struct):
    whole: Segment
    seconds: float
    need: Need
    text_digest: str
    stretches: list[Stretch]
    recognized_in: list[str] = msgspec.field(default_factory=list, name="heard_in")  # each one's shard


class Shard(msgspec.Struct, array_like=True):
    name: str
    extent: packs.Extent
    contents: str  # a digest
    seconds: float
    needs: list[Need]
    recognized_in: list[str] = []


def survey_recordings(job: Job) -> None:
    recordings = list(_recordings(job))
    hearing, segmenting, homes = [], [], dict[tuple[Need, str], str]()
    with job.output(job.path("pack")).open("wb") as pack:
        for need in sorted({each.need for each in recordings}):
            wanted = {stretch.key: stretch for each in recordings if each.need == need for stretch in each.stretches}
            for name, own in into_shards(wanted.values(), lambda s: s.key, lambda s: s.seconds, STRETCH_SECONDS):
                extent, name = packs.append(pack, jsonl.encode_all(own)), f"{need}-{name}"
                hearing.append(Shard(name, extent, digest([s.key for s in own]), sum(s.seconds for s in own), [need]))
                homes |= {(need, stretch.key): name for stretch in own}
        for each in recordings:
            each.recognized_in = [homes[each.need, stretch.key] for stretch in each.stretches]
        for name, group in into_shards(
            recordings, lambda r: r.whole.id, lambda r: r.seconds, _SECONDS_SEGMENTED_TOGETHER
        ):
            contents = digest([(each.whole, each.text_digest, each.stretches[0].identity) for each in group])
            needs, recognized_in = (
                sorted({each.need for each in group}),
                sorted({n for each in group for n in each.recognized_in}),
            )
            segmenting.append(
                Shard(name, packs.append(pack, jsonl.encode_all(group)), contents, 0.0, needs, recognized_in)
            )
    job.facts |= {"hearing": hearing, "segmenting": segmenting}


def _recordings(job: Job) -> Iterator[Recording]:
    from khumbu.corpora.steps.voices import voiced_entries

    part, folder, texts = job.param("part", Part), job.param("folder", str), TextFiles(job.settings["text_encoding"])

    @cache
    def about(text_path: str) -> tuple[str, str]:
        path = Path(os.path.join(folder, text_path))
        return file_digest(path), job.settings["language"] or language_of(texts.text(path, MAX_TRANSCRIPT_BYTES))

    for entry, audio in voiced_entries(job.work.root, part):
        for whole in (whole for whole in entry.segments if not (whole.fault or audio.fault)):
            text_digest, language = about(whole.text_path) if whole.text_path else ("", job.settings["language"])
            if whole.cues and not language:
                language = language_of(" ".join(cue.text for cue in whole.cues))
            whole.language = whole.language if is_stated(whole.language) else language
            try:
                need = Need(
                    bool(whole.text_path or whole.cues), language_named(whole.language).code if whole.language else ""
                )
            except UnknownLanguage as error:
                raise UserError(f"{entry.path}: {error}") from None
            seconds = audio.num_samples / audio.sampling_rate
            stretches = stretches_of(
                audio.identity, audio.converted or entry.path or "", bool(audio.converted), seconds
            )
            for stretch in stretches:
                stretch.withdrawn = whole.withdrawn or []
            yield Recording(whole, seconds, need, text_digest, stretches)
