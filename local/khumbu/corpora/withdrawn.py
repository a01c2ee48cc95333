"""The audio that has been withdrawn, known by digests alone, which stays out though the corpus still has it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from khumbu.corpora.corpus import Entry, Segment
from khumbu.corpora.listed import ListedAudio, with_status
from khumbu.digests import digest
from khumbu.errors import UserError

FORMAT_VERSION = 1
WITHDRAWN = "withdrawn"  # in place of a speaker's name, and as the reason for leaving speech out
Span = tuple[float, float]
WHOLE: Span = (0.0, 1e9)


class Withdrawn(msgspec.Struct):
    format: int = FORMAT_VERSION
    utterances: set[str] = set()  # digests of ids
    speakers: set[str] = set()  # of the names that the corpus gives them
    recordings: dict[str, list[Span]] = {}  # by the digest of the id, and again by that of the contents
    sizes: set[int] = set()  # only a file of such a size is read to see if it is one of them under another name

    @staticmethod
    def read(path: Path) -> "Withdrawn":
        try:
            record = msgspec.json.decode(path.read_bytes(), type=Withdrawn)
        except FileNotFoundError:
            return Withdrawn()
        except msgspec.DecodeError:
            raise UserError(f"{path}, which says what audio must stay out, is damaged. Restore it.") from None
        if record.format > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer khumbu. Update this one.")
        return record

    @property
    def state(self) -> dict[str, str]:
        """For a task's inputs or settings."""
        return {WITHDRAWN: digest(self.encoded().decode())} if self != Withdrawn() else {}

    def encoded(self) -> bytes:
        return msgspec.json.encode(self, order="deterministic")

    def add(self, item: ListedAudio, folder: str, spans: list[Span]) -> None:
        for key in filter(None, (digest(item.id), _contents_key(item, folder))):
            self.recordings[key] = sorted({*self.recordings.get(key, ()), *spans})
        self.sizes.add(_size(item))

    def kept(self, entries: Iterable[Entry], folder: str, are_long: bool) -> Iterator[Entry]:
        if self == Withdrawn():
            yield from entries
            return
        for entry in entries:
            spans = self.recordings.get(digest(entry.id), [])
            if not spans and _size(item := with_status(entry, folder)) in self.sizes:
                spans = self.recordings.get(_contents_key(item, folder), [])
            entry.segments = [] if WHOLE in spans else [s for s in entry.segments if self._stays(s, spans, are_long)]
            if entry.segments:
                yield entry

    def _stays(self, segment: Segment, spans: list[Span], is_long: bool) -> bool:
        """A long recording that others speak in too is marked, and loses the withdrawn names."""
        is_theirs = digest(segment.speaker) in self.speakers
        if is_long and spans:
            segment.withdrawn = spans
        if segment.turns:
            segment.turns = [
                each._replace(speaker=WITHDRAWN) if digest(each.speaker) in self.speakers else each
                for each in segment.turns
            ]
        if is_long and (spans if segment.end is None else not segment.text):
            segment.speaker = WITHDRAWN if is_theirs else segment.speaker
            return True
        start, end = segment.start, WHOLE[1] if segment.end is None else segment.end
        is_inside = any(
            2 * (min(end, last) - max(start, first)) > min(end - start, last - first) for first, last in spans
        )
        return not (is_theirs or is_inside or digest(segment.id) in self.utterances)


def _size(item: ListedAudio) -> int:
    return item.member.size if item.member else item.size or 0


def _contents_key(item: ListedAudio, folder: str) -> str:
    from khumbu.corpora.checked import contents_of

    with suppress(OSError, IndexError):  # a missing file is known by its id alone
        return digest([contents_of(item, folder), item.channel, item.command])
    return ""
