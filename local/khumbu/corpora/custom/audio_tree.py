"""Audio files at any depth, each with a same-named transcript, or with no text at all."""

from collections.abc import Iterator

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row, faulty, id_from_path
from khumbu.corpora.custom.texts_beside import TextsBeside
from khumbu.corpora.custom.transcript_files import pairs
from khumbu.corpora.files import is_audio, printable, walk


class AudioTree:
    name = "."

    def __init__(self, reading: Reading, texts: TextsBeside | None) -> None:
        self._reading, self._texts = reading, texts

    def describe(self) -> str:
        if not self._texts:
            return "audio files without any text"
        timed = f", {self._texts.with_times:,} of them with times" if self._texts.with_times else ""
        return f"audio files with same-named transcripts{timed}"

    def rows(self) -> Iterator[Row]:
        unpaired = ((name, None) for name, _ in walk(self._reading.folder) if is_audio(name))
        for audio, transcript in pairs(self._reading.folder) if self._texts else unpaired:
            source = printable(audio or transcript or "")
            set_name = self._reading.sets.of_folders(source)
            if audio is None:
                yield faulty(id_from_path(source.rpartition(".")[0]), source, "its audio file is missing", set_name)
            elif source != audio:
                yield faulty(id_from_path(source), source, "the path is not UTF-8", set_name)
            elif self._texts:
                lone = Row(Segment("", fault=f"{audio} has no transcript"), source, audio, set_name)
                yield from self._texts.rows(Row(Segment(""), source, audio, set_name), transcript) or [lone]
            else:
                yield Row(Segment(""), source, audio, set_name)
