"""A recording's utterances, from the files that have its text."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from msgspec.structs import replace

from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row
from khumbu.corpora.custom.timed_files import Timed, TimedFiles, accounted, is_timed, read_timed
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES, is_transcript, pairs, stem_of
from khumbu.errors import UserError
from khumbu.timed_text.lines import Unclear, cues_of
from khumbu.timed_text.speakers import with_speakers
from khumbu.timed_text.spoken import UNWORDED, bare_letters

_NOT_A_WORD = re.compile(r"(?=.*\d)(?=0|.*\D).{4,}")
_SECOND, _LONGEST_CLIP = "files of text for a recording that has its text from another", 30


class TextsBeside:
    def __init__(self, reading: Reading, for_aligning: bool) -> None:
        """For aligning, a plain text stays in its file, and may hold anything."""
        self._reading, self._for_aligning, self._taken = reading, for_aligning, set[str]()
        ending = (reading.options.transcript_ending or "").lower()
        names = [name for name in reading.unused.files if (is_timed(name) or is_transcript(name)) and not reading.only]
        self._names = {name for name in names if name.lower().endswith(ending)}
        for name in set(names) - self._names:
            reading.unused.explain(name, "files of text that --transcript-ending passes over")
        self.timed_files = TimedFiles(reading, sorted(self._names), for_aligning)

    @cached_property
    def plain(self) -> dict[str, str]:
        """Each recording's transcript."""
        names = sorted(filter(is_transcript, self._names))
        return pairs(self._reading.audio_files(), names) if names else {}

    @cached_property
    def _versions(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in sorted(filter(is_transcript, self._names)):
            found.setdefault(stem_of(name), []).append(name)
        return found

    def rows(self, row: Row) -> list[Row] | None:
        """In place of a row for the whole recording. None if no file has its text."""
        name, timed = self.plain.get(row.path or ""), list(self.timed_files.of(row.path or ""))
        timed.sort(key=lambda each: not any(cue.speaker for cue, _ in each.segments))
        plain = self._versions[stem_of(name)] if name else []
        for each in (*plain, *(each.name for each in timed)):
            self._reading.unused.explain(each, _SECOND)
        # a.wav and A.wav may each have their own, and a normalised text is meant to differ.
        plain = [each for each in plain if each == name or each.rpartition(".")[0] == str(name).rpartition(".")[0]]
        if len(plain) + len(timed) > 1 and not self._for_aligning:
            texts = {each.name: _words_of(each) for each in timed} | {each: self._spoken(row, each) for each in plain}
            self._require_agreement(texts, "--transcript-ending")
        cues = [cue for cue, _ in timed[0].segments] if timed else []
        # A clip is better whole than cut up by the word times that an aligner has left beside it.
        is_a_clip = len(cues) < 2 or (cues[0].words and (cues[-1].end or 0) <= _LONGEST_CLIP)
        if name and (self._for_aligning or is_a_clip):
            return self._from_plain(row, name)
        return list(self._from_timed(row, timed[0])) if timed else None

    def filled(self, row: Row) -> list[Row]:
        """A table's row may name a file in place of a text, or repeat what a transcript says."""
        segment, beside = row.segment, self.plain.get(row.path or "")
        if beside and segment.text and not segment.text_path and beside in self._reading.unused.files:
            self._reading.unused.explain(beside, _SECOND)
            if not (segment.start or segment.end or self._for_aligning or self._reading.options.corpus_format):
                self._require_agreement(
                    {row.source: [bare_letters(segment.text)], beside: self._spoken(row, beside)}, "--corpus-format"
                )
        if not (name := row.path and segment.text_path):
            return [row]
        if not (self._reading.folder / name).is_file():
            return [_with(row, fault=f"{row.source}: its text, {name}, is missing")]
        if is_timed(name):
            return list(
                self._from_timed(row, read_timed(self._reading, name, self._for_aligning) or Timed(name, [], []))
            )
        return self._from_plain(row, name)

    def _require_agreement(self, texts: dict[str, list[str]], option: str) -> None:
        """Case and punctuation may differ. Where one text has a number or a gap, another may have words."""
        (first, text), *others = texts.items()
        for name, other in others:
            if "".join(text) != "".join(other) and not (_fills_in(text, other) or _fills_in(other, text)):
                raise UserError(
                    f"in {self._reading.folder}, {first} and {name} give one recording different words. "
                    f"Remove the wrong one, or choose with {option}."
                )

    def _read_plain(self, row: Row, name: str) -> tuple[str, Timed | None]:
        reading = self._reading
        text = reading.texts.text(reading.folder / name, MAX_TRANSCRIPT_BYTES).strip(" \n")
        text = _without_its_id(text, PurePosixPath(row.path or "").stem)
        try:
            cues = cues_of(text, lambda: reading.header(row.path or ""), reading.options.transcript_times)
        except Unclear as doubt:
            if not self._for_aligning:
                raise UserError(f"{reading.folder / name}:{doubt}") from None
            cues = None
        return text, accounted(
            reading, name, self._for_aligning, lambda words: cues and words.spoken(list(with_speakers(cues, words)))
        )

    def _spoken(self, row: Row, name: str) -> list[str]:
        text, timed = self._read_plain(row, name)
        return _words_of(timed) if timed else [bare_letters(text)]

    def _from_plain(self, row: Row, name: str) -> list[Row]:
        text, timed = self._read_plain(row, name)
        self._reading.unused.take(name)
        if timed:
            return list(self._from_timed(row, timed))
        if not text.strip():
            return [_with(row, text="", fault=self._reading.without_text(f"{name} is empty"))]
        return [
            _with(row, text_path=name)
            if self._for_aligning
            else _with(row, text=" ".join(text.split()), text_path=None)
        ]

    def _from_timed(self, row: Row, timed: Timed) -> Iterator[Row]:
        self._reading.unused.take(timed.name)
        for line, *rest in timed.omitted if timed.name not in self._taken else ():
            self._reading.unused.add(timed.where(line), *rest)
        self._taken.add(timed.name)
        if not timed.segments:
            yield _with(row, fault=f"{timed.name} has no spoken text", text_path=None)
        has_sides = len({cue.channel for cue, _ in timed.segments}) > 1
        for cue, why in timed.segments:
            text, speaker = " ".join(cue.text.split()), cue.speaker or row.segment.speaker
            own = _with(row, id="", start=cue.start, end=cue.end, text=text, speaker=speaker, text_path=None)
            own.segment.alignment = {"word": list(cue.words)} if cue.words else None
            own.segment.dropped, own.language = why, timed.language
            if has_sides and (header := self._reading.header(row.path or "")):
                try:
                    own.channel = self._reading.channels.number(cue.channel, header.channels, timed.where(cue.line))
                except ValueError as error:
                    own.segment.fault = f"{timed.where(cue.line)}: {error}"
            yield own


def _words_of(timed: Timed) -> list[str]:
    """Their letters, in pieces if the file marks speech without its words."""
    pieces = [bare_letters(cue.text) for cue, _ in timed.segments]
    if any(why == UNWORDED for _, why, _ in timed.omitted):
        return ["", *(piece for piece, (_, why) in zip(pieces, timed.segments, strict=True) if not why)]
    return ["".join(pieces)]


def _fills_in(whole: list[str], pieces: list[str]) -> bool:
    text = "".join(whole)
    if not re.search(r"\d", text):
        pieces = [part for piece in pieces for part in re.split(r"\d+", piece)]
    return len(pieces) > 1 and all(piece in text for piece in pieces)


def _with(row: Row, **changes: object) -> Row:
    return replace(row, segment=replace(row.segment, **changes))


def _without_its_id(text: str, name: str) -> str:
    """Kaldi's lines have it in front, and sclite's at the end in brackets."""
    if name in text and _NOT_A_WORD.fullmatch(name):
        return re.sub(rf"\A{re.escape(name)}(\.\w+)?[ \t|]+(?=\S)|\s\({re.escape(name)}\)\Z", "", text)
    return text
