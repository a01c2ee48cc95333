"""GigaSpeech: `GigaSpeech.json` and the long Opus recordings that it divides into segments."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Corpus, Entry, Segment
from khumbu.corpora.files import File, FilesState, walk
from khumbu.errors import UserError, did_you_mean

T = TypeVar("T")
SUBSETS = ("XS", "S", "M", "L", "XL", "DEV", "TEST")
METADATA = "GigaSpeech.json"


class _Segment(msgspec.Struct, gc=False):
    sid: str
    begin_time: float
    end_time: float
    text_tn: str
    subsets: list[str]
    speaker: str = "N/A"


class _Audio(msgspec.Struct, gc=False):
    aid: str
    path: str
    subsets: list[str]
    segments: msgspec.Raw  # parsed only for the recordings of the subset
    duration: float | None = None
    md5: str | None = None


class GigaSpeech(Corpus):
    prefix = "gigaspeech"

    @property
    def folder(self) -> Path:
        if self.options.corpus_dir is None:
            raise UserError(
                "GigaSpeech cannot be downloaded without a signed agreement. Apply for it as "
                "https://github.com/SpeechColab/GigaSpeech describes, then give --corpus-dir the folder that holds "
                f"{METADATA}, or set KHUMBU_GIGASPEECH_DIR in cmd.sh once for your site."
            )
        return self.options.corpus_dir

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        self.check_on_disk(sets)  # raises, saying how to get it
        return {}

    def sets_on_disk(self) -> list[str]:
        return list(SUBSETS)

    def check_on_disk(self, sets: tuple[str, ...]) -> None:
        if not (self.folder / METADATA).is_file():
            raise UserError(f"--corpus-dir {self.folder} has no {METADATA}. Name the folder that holds it and audio/.")
        for name in sets:
            if name not in SUBSETS:
                raise UserError(f"GigaSpeech has no subset {name}.{did_you_mean(name.upper(), SUBSETS)}")

    def files(self, set_name: str) -> Iterator[File]:
        """All of them: which belong to the subset could be told only by reading the whole JSON."""
        yield METADATA, (self.folder / METADATA).stat()
        if (self.folder / "audio").is_dir():
            yield from walk(self.folder, "audio")

    def state(self, set_name: str) -> FilesState:
        return super().state("")

    def utterance_seconds(self, set_name: str) -> Iterator[float]:
        for audio in self._audios(set_name):
            yield from (max(0.0, segment.end_time - segment.begin_time) for segment in self._segments(audio, set_name))

    def checksums(self, set_name: str) -> Iterator[tuple[str, str]]:
        return ((audio.path, audio.md5) for audio in self._audios(set_name) if audio.md5)

    def entries(self, set_name: str) -> Iterator[Entry]:
        paths: dict[str, str] = {}
        for audio in self._audios(set_name):
            segments = [
                Segment(found.sid, found.begin_time, found.end_time, found.text_tn, found.speaker, "English")
                for found in self._segments(audio, set_name)
            ]
            if audio.aid in paths:
                for segment in segments:
                    segment.fault = f"duplicate recording id {audio.aid}: {audio.path} repeats {paths[audio.aid]}"
            elif len({segment.id for segment in segments}) < len(segments):
                _mark_repeats(segments)
            if audio.aid in paths:
                yield Entry(f"{audio.aid} {len(paths)} {audio.path}", None, segments)
            elif segments:
                yield Entry(audio.aid, audio.path, segments, audio.duration)
            paths.setdefault(audio.aid, audio.path)

    def _audios(self, set_name: str) -> Iterator[_Audio]:
        from khumbu.storage.json_stream import array_items

        for number, text in enumerate(array_items(self.folder / METADATA, "audios"), 1):
            audio = self._parse(text, _Audio, f"recording number {number}")
            if f"{{{set_name}}}" in audio.subsets:
                yield audio

    def _segments(self, audio: _Audio, set_name: str) -> list[_Segment]:
        label = f"{{{set_name}}}"
        return [
            segment for segment in self._parse(audio.segments, list[_Segment], audio.aid) if label in segment.subsets
        ]

    def _parse(self, text: bytes | msgspec.Raw, kind: type[T], where: str) -> T:
        try:
            return msgspec.json.decode(text, type=kind, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UserError(f"{self.folder / METADATA}, in {where}: {error}.") from None


def _mark_repeats(segments: list[Segment]) -> None:
    firsts: dict[str, Segment] = {}
    for segment in segments:
        if (first := firsts.setdefault(segment.id, segment)) is not segment:
            segment.fault = f"duplicate id: the segment at {segment.start} s repeats that at {first.start} s"
