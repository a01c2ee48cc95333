"""Telling which form a corpus has, and which of its files to read."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from khumbu.corpora.corpus import is_audio, walk
from khumbu.corpora.custom.audio_tree import AudioTree, pairs
from khumbu.corpora.custom.json_records import JsonTable, first_keys
from khumbu.corpora.custom.kaldi import KaldiDir
from khumbu.corpora.custom.lhotse_manifests import LhotseManifest, kind_of, part_of
from khumbu.corpora.custom.locating import Locator
from khumbu.corpora.custom.rows import Row, as_set_name, role_word, set_of_file
from khumbu.corpora.custom.tables import Table
from khumbu.errors import UserError
from khumbu.settings.schema import Settings
from khumbu.storage.text_files import TextFiles

_JSON = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_TABLE = re.compile(r"\.(csv|tsv|psv|tab)(\.gz)?$", re.IGNORECASE)
_MAYBE_TABLE = re.compile(r"\.(txt|lst|list)$", re.IGNORECASE)
_SPREADSHEET = re.compile(r"\.(xlsx?|ods|numbers|parquet)$", re.IGNORECASE)
# Common Voice's other lists: of clips that failed review or have had none, and of their lengths.
_NOT_FOR_USE = ("invalidated.tsv", "other.tsv", "clip_durations.tsv")
_MOST_TEXT_FILES_TRIED = 50


class Source(Protocol):
    name: str

    def describe(self) -> str: ...

    def rows(self) -> Iterator[Row]: ...


@dataclass
class Recognised:
    sources: list[Source]
    left_out: list[str] = field(default_factory=list)


class Recogniser:
    def __init__(self, folder: Path, only: str | None, settings: Settings, texts: TextFiles) -> None:
        """`only` is the one file to read, where --corpus-dir names a file."""
        self._folder, self._settings, self._texts = folder, settings, texts
        self._locator = Locator(folder)
        self._has_audio, self._only = False, only
        self._names = [only] if only else []
        for name, _ in () if only else walk(folder):
            if is_audio(name):
                self._has_audio = True
            else:
                self._names.append(name)

    def recognise(self) -> Recognised:
        forms = {"kaldi": self._kaldi, "lhotse": self._lhotse, "table": self._tables, "transcripts": self._transcripts}
        wanted = self._settings.corpus_format
        for form, attempt in forms.items():
            if wanted in (None, form) and (found := attempt()).sources:
                return found
        if wanted not in (None, "audio"):
            raise UserError(f"--corpus-format {wanted}: {self._folder} holds nothing of that form.")
        if not wanted:
            self._refuse_unread_text()
        if not self._has_audio:
            raise UserError(f"{self._folder} holds no audio files, tables, wav.scp or lhotse manifests.")
        return Recognised([AudioTree(self._folder, self._texts, with_text=False)])

    def _refuse_unread_text(self) -> None:
        """Taking such a corpus for untranscribed audio would lose its text without a word."""
        otherwise = " To take the audio without text, give --corpus-format audio."
        for name in self._names:
            path = self._folder / name
            if _SPREADSHEET.search(name):
                raise UserError(f"{path} is not a text file. Export it as CSV.{otherwise}")
            if name.endswith(".trans.txt"):
                raise UserError(
                    f"{self._folder} has LibriSpeech's layout. Use --recipe librispeech, and name its sets."
                )
            if _TABLE.search(name) or name == self._only or (_JSON.search(name) and not name.endswith(".json")):
                first = next((line.strip() for line in self._texts.lines(path) if line.strip()), "")
                if not first:
                    raise UserError(f"{path} is empty.{otherwise}")
                raise UserError(
                    f"{path} has no column that names audio files; it starts {first[:100]!r}. "
                    f"Give --path-column and --text-column.{otherwise}"
                )
        if self._has_audio and (stray := next((text for audio, text in pairs(self._folder) if not audio), None)):
            raise UserError(f"{self._folder / stray} is neither a table nor named like an audio file.{otherwise}")

    def _kaldi(self) -> Recognised:
        scps = [name for name in self._names if os.path.basename(name) == "wav.scp"]
        # Kaldi leaves copies of a data directory in split*/, and working files in local/.
        scps = [name for name in scps if not re.search(r"(^|/)split\d+\w*/", name)]
        named = [name for name in scps if role_word(os.path.basename(os.path.dirname(name))) and "local/" not in name]
        sources: list[Source] = [
            KaldiDir(
                self._folder,
                name,
                as_set_name(os.path.basename(os.path.dirname(name))) if named else None,
                self._settings,
                self._texts,
                self._locator,
            )
            for name in named or scps
        ]
        return Recognised(sources, [name for name in scps if named and name not in named])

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
        sources: list[Source] = []
        for name in of_kind["recordings"]:
            own = [other for other in of_kind["supervisions"] if part_of(other) == part_of(name)]
            alone = of_kind["supervisions"] if len(of_kind["recordings"]) == 1 else []
            sources.append(LhotseManifest(self._folder, name, own or alone, self._texts, self._locator))
        if sources:
            parts = set(map(part_of, of_kind["recordings"]))
            unpaired = [name for name in of_kind["supervisions"] if len(sources) > 1 and part_of(name) not in parts]
            return Recognised(sources, of_kind["cuts"] + unpaired)
        return Recognised(
            [LhotseManifest(self._folder, name, None, self._texts, self._locator) for name in of_kind["cuts"]]
        )

    def _tables(self) -> Recognised:
        shared = self._settings, self._texts, self._locator
        names = [name for name in self._names if os.path.basename(name) not in _NOT_FOR_USE or name == self._only]
        tables: list[Table | JsonTable] = [JsonTable(self._folder, name, *shared) for name in self._json_kinds]
        tables += [Table(self._folder, name, *shared) for name in names if _TABLE.search(name)]
        if not any(table.is_recognised for table in tables) and not self._has_transcripts:
            others = [name for name in names if _MAYBE_TABLE.search(name) or name == self._only]
            tables += [Table(self._folder, name, *shared) for name in others[:_MOST_TEXT_FILES_TRIED]]
        usable = [table for table in tables if table.is_recognised]
        if self._has_transcripts and not self._settings.corpus_format:
            usable = [table for table in usable if "text from" in table.describe()]
        named = [table for table in usable if set_of_file(table.name)]
        # Beside tables named for all three roles' sets, one without a name repeats them, as validated.tsv does.
        sources: list[Source] = list(
            named if any(role_word(set_of_file(t.name) or "") in ("train", "training") for t in named) else usable
        )
        read = {source.name for source in sources}
        candidates = (name for name in self._names if _TABLE.search(name) or name in {table.name for table in usable})
        return Recognised(sources, [name for name in candidates if name not in read])

    @cached_property
    def _has_transcripts(self) -> bool:
        return not self._only and any(audio and transcript for audio, transcript in pairs(self._folder))

    def _transcripts(self) -> Recognised:
        sources: list[Source] = [AudioTree(self._folder, self._texts, with_text=True)] if self._has_transcripts else []
        return Recognised(sources, list(filter(_TABLE.search, self._names)))
