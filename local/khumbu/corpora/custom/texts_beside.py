"""A recording's utterances, from the files that have its text."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from msgspec.structs import replace

from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row
from khumbu.corpora.custom.timed_files import Timed, TimedFiles, is_timed, read_timed
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES, TRANSCRIPT_ENDINGS, is_transcript, pairs
from khumbu.errors import UserError
from khumbu.timed_text.lines import Unclear, cues_of
from khumbu.timed_text.spoken import bare_letters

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

    def rows(self, row: Row) -> list[Row] | None:
        """In place of a row for the whole recording. None if no file has its text."""
        name, timed = self.plain.get(row.path or ""), list(self.timed_files.of(row.path or ""))
        versions = [name.rpartition(".")[0] + ending for ending in TRANSCRIPT_ENDINGS] if name else []
        plain = [name, *(each for each in versions if each != name and each in self._names)] if name else []
        for each in (*plain, *(each.name for each in timed)):
            self._reading.unused.explain(each, _SECOND)
        if len(plain) + len(timed) > 1 and not self._for_aligning:
            texts = {each.name: " ".join(cue.text for cue, _ in each.segments) for each in timed}
            has_gaps = any(why for _, why in timed[0].segments) if timed else False
            self._require_agreement(
                texts | {each: self._spoken(row, each) for each in plain}, "--transcript-ending", has_gaps
            )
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
                    {row.source: segment.text, beside: self._spoken(row, beside)}, "--corpus-format"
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

    def _require_agreement(self, texts: dict[str, str], option: str, has_gaps: bool = False) -> None:
        """Case and punctuation may differ. Where one text has digits or gaps, the other may have words."""
        (first, text), *others = ((name, bare_letters(text)) for name, text in texts.items())
        for name, other in others:
            if text != other and not (has_gaps or _spells_out(text, other) or _spells_out(other, text)):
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
        return text, None if cues is None else Timed(name, [(cue, None) for cue in cues], [])

    def _spoken(self, row: Row, name: str) -> str:
        text, timed = self._read_plain(row, name)
        return " ".join(cue.text for cue, _ in timed.segments) if timed else text

    def _from_plain(self, row: Row, name: str) -> list[Row]:
        text, timed = self._read_plain(row, name)
        self._reading.unused.take(name)
        if timed:
            return list(self._from_timed(row, timed))
        if not text.strip():
            return [_with(row, text="", fault=f"{name} is empty")]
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
            own.segment.dropped, own.language = why or (None if text else "times without a text"), timed.language
            if has_sides and (header := self._reading.header(row.path or "")):
                try:
                    own.channel = self._reading.channels.number(cue.channel, header.channels, timed.where(cue.line))
                except ValueError as error:
                    own.segment.fault = f"{timed.where(cue.line)}: {error}"
            yield own


def _spells_out(spelt: str, written: str) -> bool:
    pieces = re.split(r"\d+", written)
    return len(pieces) > 1 and not re.search(r"\d", spelt) and all(piece in spelt for piece in pieces)


def _with(row: Row, **changes: object) -> Row:
    return replace(row, segment=replace(row.segment, **changes))


def _without_its_id(text: str, name: str) -> str:
    """Kaldi's lines have it in front, and sclite's at the end in brackets."""
    if name in text and _NOT_A_WORD.fullmatch(name):
        return re.sub(rf"\A{re.escape(name)}(\.\w+)?[ \t|]+(?=\S)|\s\({re.escape(name)}\)\Z", "", text)
    return text
