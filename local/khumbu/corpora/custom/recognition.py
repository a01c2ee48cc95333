"""Telling which form a corpus has, and which of its files to read."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

from khumbu.corpora.custom.audio_tree import AudioTree
from khumbu.corpora.custom.json_records import JsonTable, first_keys
from khumbu.corpora.custom.kaldi import KaldiDir
from khumbu.corpora.custom.lhotse_manifests import LhotseManifests, kind_of, part_of
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row
from khumbu.corpora.custom.set_names import as_set_name, role_word
from khumbu.corpora.custom.tables import Table
from khumbu.corpora.custom.texts_beside import TextsBeside
from khumbu.corpora.custom.timed_files import is_timed
from khumbu.corpora.custom.transcript_files import is_transcript, pairs, stem_of
from khumbu.corpora.custom.webdataset import WebDatasetShard
from khumbu.corpora.files import is_audio, walk
from khumbu.errors import UserError

_JSON = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_TABLE = re.compile(r"\.(csv|tsv|psv|tab)(\.gz)?$", re.IGNORECASE)
_MAYBE_TABLE = re.compile(r"\.(txt|lst|list)$|(^|/)text$", re.IGNORECASE)
_SPREADSHEET = re.compile(r"(^|/)(?!~\$)[^/]*\.(xls[xm]?|ods)$", re.IGNORECASE)  # ~$ starts Excel's lock file
_PARQUET = re.compile(r"\.parquet$", re.IGNORECASE)
_TAR, _PACKED_TAR = re.compile(r"\.tar$", re.IGNORECASE), re.compile(r"\.(tar\.(gz|bz2|xz)|tgz)$", re.IGNORECASE)
_ANNOTATION = re.compile(r"\.(json|srt|vtt|textgrid|eaf|stm|ctm|trs|cha|xml)$", re.IGNORECASE)
# Common Voice's other lists: of clips that failed review or have had none, and of their lengths.
_NOT_FOR_USE = ("invalidated.tsv", "other.tsv", "clip_durations.tsv")
_MOST_TEXT_FILES_TRIED = 50
_OTHERWISE = " To take the audio without text, give --corpus-format audio."


class Source(Protocol):
    name: str

    def describe(self) -> str: ...

    def rows(self) -> Iterator[Row]: ...


@dataclass
class Recognised:
    sources: list[Source]
    left_out: list[str] = field(default_factory=list)


class Recogniser:
    def __init__(self, reading: Reading, only: str | None) -> None:
        """`only` is the one file to read, where --corpus-dir names a file."""
        self._reading, self._folder, self._options, self._texts = (
            reading,
            reading.folder,
            reading.options,
            reading.texts,
        )
        self._has_audio, self._only, self.beside = False, only, TextsBeside(reading)
        self._names = [only] if only else []
        for name, _ in () if only else walk(self._folder):
            if is_audio(name):
                self._has_audio = True
            else:
                self._names.append(name)

    def recognise(self) -> Recognised:
        forms = {"kaldi": self._kaldi, "lhotse": self._lhotse, "table": self._tables, "transcripts": self._transcripts}
        wanted = self._options.corpus_format
        for form, attempt in (*forms.items(), *self._binary_forms()):
            if wanted in (None, form) and (found := attempt()).sources:
                return found
        if wanted not in (None, "audio"):
            raise UserError(f"--corpus-format {wanted}: {self._folder} holds nothing of that form.")
        if not wanted:
            self._refuse_unread_text()
        if not self._has_audio:
            for name in filter(_PACKED_TAR.search, self._names):
                raise UserError(f"{self._folder / name} is compressed. Unpack it; of a WebDataset, keep the plain tar.")
            raise UserError(f"{self._folder} holds no audio files, tables, wav.scp or lhotse manifests.")
        return Recognised([AudioTree(self._reading, None)])

    def _binary_forms(self) -> list[tuple[str, Callable[[], Recognised]]]:
        """They come last, since what has been exported or unpacked from them may lie beside them."""
        return [("table", self._spreadsheets), ("parquet", self._parquet), ("webdataset", self._webdataset)]

    def _spreadsheets(self) -> Recognised:
        if not (names := list(filter(_SPREADSHEET.search, self._names))):
            return Recognised([])
        from khumbu.corpora.custom.spreadsheets import sheets_of

        sheets = [sheet for name in names for sheet in sheets_of(self._reading, name) if sheet.is_recognised]
        return Recognised(list(sheets), [name for name in names if name not in {sheet.name for sheet in sheets}])

    def _parquet(self) -> Recognised:
        if not (names := list(filter(_PARQUET.search, self._names))):
            return Recognised([])
        from khumbu.corpora.custom.parquet import parquet_source

        found = {name: parquet_source(self._reading, name) for name in names}
        return Recognised([each for each in found.values() if each], [name for name in names if not found[name]])

    def _webdataset(self) -> Recognised:
        names = filter(_TAR.search, self._names) if self._options.corpus_format or not self._has_audio else ()
        return Recognised([WebDatasetShard(self._reading, name) for name in names])

    def all_listings(self) -> Recognised:
        """Of every form that lists recordings."""
        forms: dict[str, Callable[[], Recognised]] = {
            "kaldi": self._kaldi,
            "lhotse": self._lhotse,
            "table": partial(self._tables, needs_text=False),
        }
        found = [attempt() for form, attempt in forms.items() if self._options.corpus_format in (None, form)]
        taken = {name for name, kind in self._json_kinds.items() if kind} if found[1:] else set()
        sources = [
            source
            for each in found
            for source in each.sources
            if not (isinstance(source, JsonTable) and source.name in taken)
        ]
        stems = {stem_of(name) for name, _ in walk(self._folder) if is_audio(name)} if not self._only else set()
        # Whisper writes a table beside each recording too.
        others = [name for name in self._names if stem_of(name.rpartition(".")[0]) not in stems]
        for form, attempt in self._binary_forms():
            sources = sources or (attempt().sources if self._options.corpus_format in (None, form) else [])
        if not sources and not self._options.corpus_format:
            self._refuse_unread_tables(others)
        if not (sources or self._has_audio):
            raise UserError(f"{self._folder} holds no audio files, tables, wav.scp or lhotse manifests.")
        return Recognised(sources, [name for each in found for name in each.left_out if name in others])

    def other_files(self) -> Iterator[str]:
        """Those that are neither audio nor of a kind that is read as text."""
        patterns = _JSON, _TABLE, _MAYBE_TABLE, _SPREADSHEET, _PARQUET, _TAR
        kaldi = {os.path.dirname(name) for name in self._names if os.path.basename(name) == "wav.scp"}
        names = (name for name in self._names if os.path.dirname(name) not in kaldi)
        names = (name for name in names if not (is_transcript(name) or is_timed(name)))
        return (name for name in names if not any(pattern.search(name) for pattern in patterns))

    def _refuse_unread_text(self) -> None:
        """Taking such a corpus for untranscribed audio would lose its text without a word."""
        has_annotations = not self._only and any(map(_ANNOTATION.search, self._names))
        stems = {stem_of(name) for name, _ in walk(self._folder) if is_audio(name)} if has_annotations else set()
        for name in self._names:
            path = self._folder / name
            is_for_audio = role_word(os.path.basename(name)) or stem_of(name.rpartition(".")[0]) in stems
            if _ANNOTATION.search(name) and is_for_audio and name != self._only:
                raise UserError(
                    f"{path} may hold text in a form that khumbu does not read; make a table of it.{_OTHERWISE}"
                )
        self._refuse_unread_tables(self._names)
        if self._has_audio and (stray := next((text for audio, text in pairs(self._folder) if not audio), None)):
            raise UserError(f"{self._folder / stray} is neither a table nor named like an audio file.{_OTHERWISE}")

    def _refuse_unread_tables(self, names: list[str]) -> None:
        for name in names:
            path = self._folder / name
            if name.lower().endswith(".numbers"):
                raise UserError(f"{path} is in a form that only Numbers reads. Export it as CSV.{_OTHERWISE}")
            if _SPREADSHEET.search(name) or _PARQUET.search(name):
                raise UserError(f"{path} has no column that names audio files. Give --path-column.{_OTHERWISE}")
            if _TABLE.search(name) or name == self._only or (_JSON.search(name) and not name.endswith(".json")):
                first = next((line.strip() for line in self._texts.lines(path) if line.strip()), "")
                if not first:
                    raise UserError(f"{path} is empty.{_OTHERWISE}")
                raise UserError(
                    f"{path} has no column that names audio files; it starts {first[:100]!r}. "
                    f"Give --path-column and --text-column.{_OTHERWISE}"
                )

    def _kaldi(self) -> Recognised:
        scps = [name for name in self._names if os.path.basename(name) == "wav.scp"]
        # Kaldi leaves copies of a data directory in split*/, and working files in local/.
        scps = [name for name in scps if not re.search(r"(^|/)split\d+\w*/", name)]
        used = [name for name in scps if "local/" not in name] or scps
        folders = {name: os.path.basename(os.path.dirname(name)) for name in used}
        has_sets = any(map(role_word, folders.values()))
        sources: list[Source] = [
            KaldiDir(self._reading, name, as_set_name(folder) or None if has_sets else None)
            for name, folder in folders.items()
        ]
        return Recognised(sources, [name for name in scps if name not in folders])

    @cached_property
    def _json_kinds(self) -> dict[str, str | None]:
        kinds = {}
        for name in filter(_JSON.search, self._names):
            if name.endswith(".json") and not self._starts_like_records(name):
                continue
            kinds[name] = kind_of(first_keys(self._folder, name, self._texts))
        return kinds

    def _starts_like_records(self, name: str) -> bool:
        """A .json file may be anything, and is only read if it may hold one object for each utterance."""
        with self._texts.open(self._folder / name) as file:
            return bool(re.match(r'[\ufeff\s]*(\[\s*\{|\{ *")', file.read(4096)))

    def _lhotse(self) -> Recognised:
        of_kind = {
            kind: [name for name, its in self._json_kinds.items() if its == kind]
            for kind in ("cuts", "recordings", "supervisions")
        }
        cuts, recordings, supervisions = of_kind.values()
        groups: list[tuple[list[str], list[str] | None]]
        if not recordings or (cuts and not supervisions):
            groups, left_out = [([name], None) for name in cuts], recordings + supervisions
        elif set(map(part_of, supervisions)) <= set(map(part_of, recordings)):
            groups = [
                ([name], [other for other in supervisions if part_of(other) == part_of(name)]) for name in recordings
            ]
            left_out = cuts
        else:
            groups, left_out = [(recordings, supervisions)], cuts
        return Recognised([LhotseManifests(self._reading, *group) for group in groups], left_out)

    def _tables(self, needs_text: bool = True) -> Recognised:
        names = [name for name in self._names if name == self._only or not self._is_common_voice_extra(name)]
        tables: list[Table | JsonTable] = [JsonTable(self._reading, name) for name in self._json_kinds]
        tables += [Table(self._reading, name) for name in names if _TABLE.search(name)]
        if not any(table.is_recognised for table in tables) and not self._has_transcripts:
            is_binary = any(each.search(self._only or "") for each in (_SPREADSHEET, _PARQUET, _TAR))
            others = [name for name in names if _MAYBE_TABLE.search(name) or (name == self._only and not is_binary)]
            if any(Table(self._reading, name).is_recognised for name in others[:_MOST_TEXT_FILES_TRIED]):
                tables += [Table(self._reading, name) for name in others]
        usable = [table for table in tables if table.is_recognised]
        if needs_text and self._has_transcripts and not self._options.corpus_format:
            usable = [table for table in usable if table.names_its_text]
        read = {table.name for table in usable}
        left_out = [name for name in self._names if _TABLE.search(name) and name not in read]
        return Recognised(list(usable), ["the transcripts beside the audio"] * self._has_transcripts + left_out)

    def _is_common_voice_extra(self, name: str) -> bool:
        """validated.tsv repeats the three sets, unless the language has too few clips for them."""
        train = self._folder / os.path.dirname(name) / "train.tsv"
        if os.path.basename(name) == "validated.tsv" and train.is_file():
            return len(list(itertools.islice(filter(str.strip, self._texts.lines(train)), 2))) == 2
        return os.path.basename(name) in _NOT_FOR_USE

    @cached_property
    def _has_transcripts(self) -> bool:
        return not self._only and any(audio and transcript for audio, transcript in pairs(self._folder))

    def _transcripts(self) -> Recognised:
        audio = (name for name, _ in walk(self._folder) if is_audio(name))
        may_be_timed = not self._only and any(map(is_timed, self._names))
        has_text = self._has_transcripts or (may_be_timed and any(map(self.beside.timed_files.of, audio)))
        sources: list[Source] = [AudioTree(self._reading, self.beside)] if has_text else []
        return Recognised(sources, list(filter(_TABLE.search, self._names)))
