"""All forms in one folder: what tables and manifests list, and then all other audio."""

from collections.abc import Iterator

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.recognition import Source
from khumbu.corpora.custom.rows import Row, faulty, id_from_path
from khumbu.corpora.custom.texts_beside import TextsBeside
from khumbu.corpora.custom.transcript_files import pairs
from khumbu.corpora.files import printable


class MixedForms:
    def __init__(self, reading: Reading, sources: list[Source], is_a_folder: bool) -> None:
        self._reading, self._sources, self._is_a_folder = reading, sources, is_a_folder
        self._texts, self._used = TextsBeside(reading, for_aligning=True), {source.name for source in sources}
        found = list(pairs(reading.folder)) if is_a_folder else []
        self._transcripts = {audio: text for audio, text in found if audio}
        self._lone = [text for audio, text in found if text and not audio]

    def rows(self) -> Iterator[Row]:
        listed = set[str | None]()
        for row in (row for source in self._sources for row in source.rows()):
            is_first = row.path not in listed
            listed.add(row.path)
            self._used.add(row.segment.text_path or "")
            needs_text = row.segment.text is None and not (row.member or row.segment.text_path or row.segment.fault)
            yield from self._with_text(row) if is_first and needs_text else self._texts.filled(row)
        # A command's files cannot be told from the rest.
        for audio in self._transcripts if not self._reading.options.allow_commands else ():
            set_name = self._reading.sets.of_folders(source := printable(audio))
            if source != audio:
                yield faulty(id_from_path(source), source, "the path is not UTF-8", set_name)
            elif audio not in listed:
                yield from self._with_text(Row(Segment(""), source, audio, set_name))

    def _with_text(self, row: Row) -> list[Row]:
        if not self._is_a_folder or self._reading.options.corpus_format == "audio":
            return [row]
        return self._texts.rows(row, self._transcripts.get(row.path or "")) or [row]

    def unused(self) -> list[str]:
        """Files of text, once the rows have been read."""
        timed = self._texts.timed_files.without_audio() if self._is_a_folder else []
        return [printable(name) for name in dict.fromkeys([*self._lone, *timed]) if name not in self._used]
