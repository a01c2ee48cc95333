"""Audio files at any depth, each with a same-named transcript, or with no text at all."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row, faulty, id_from_path
from khumbu.corpora.custom.timed_text import Unclear, cues_of
from khumbu.corpora.custom.transcript_files import pairs
from khumbu.corpora.files import is_audio, printable, walk
from khumbu.errors import UserError

MAX_TRANSCRIPT_BYTES = 16 << 20
_NOT_A_WORD = re.compile(r"(?=.*\d)(?=0|.*\D).{4,}")


class AudioTree:
    name = "."

    def __init__(self, reading: Reading, with_text: bool) -> None:
        self._reading, self._with_text, self._timed = reading, with_text, 0

    def describe(self) -> str:
        timed = f", {self._timed:,} of them with times" if self._timed else ""
        return "audio files " + (f"with same-named transcripts{timed}" if self._with_text else "without any text")

    def rows(self) -> Iterator[Row]:
        unpaired = ((name, None) for name, _ in walk(self._reading.folder) if is_audio(name))
        for audio, transcript in pairs(self._reading.folder) if self._with_text else unpaired:
            source = printable(audio or transcript or "")
            set_name = self._reading.sets.of_folders(source)
            if audio is None:
                yield faulty(id_from_path(source.rpartition(".")[0]), source, "its audio file is missing", set_name)
            elif source != audio:
                yield faulty(id_from_path(source), source, "the path is not UTF-8", set_name)
            else:
                yield from (Row(segment, source, audio, set_name) for segment in self._segments(audio, transcript))

    def _segments(self, audio: str, transcript: str | None) -> list[Segment]:
        if transcript is None:
            return [Segment("", fault=f"{audio} has no transcript" if self._with_text else None)]
        reading, path = self._reading, self._reading.folder / transcript
        text = _without_its_id(reading.texts.text(path, MAX_TRANSCRIPT_BYTES).strip(" \n"), PurePosixPath(audio).stem)
        try:
            cues = cues_of(text, lambda: reading.header(audio), reading.options.transcript_times)
        except Unclear as doubt:
            raise UserError(f"{path}:{doubt}") from None
        if cues is None:
            return [
                Segment("", text=(text := " ".join(text.split())), fault=None if text else f"{transcript} is empty")
            ]
        self._timed += 1
        return [
            Segment(
                "", cue.start, cue.end, " ".join(cue.text.split()), dropped=None if cue.text else "times without a text"
            )
            for cue in cues
        ]


def _without_its_id(text: str, name: str) -> str:
    """Kaldi's lines have it in front, and sclite's at the end in brackets."""
    if name in text and _NOT_A_WORD.fullmatch(name):
        return re.sub(rf"\A{re.escape(name)}(\.\w+)?[ \t|]+(?=\S)|\s\({re.escape(name)}\)\Z", "", text)
    return text
