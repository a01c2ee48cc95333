"""Telling which of a corpus's files list utterances, and reading them all."""

import itertools
import math
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.json_records import JsonTable, first_keys
from khumbu.corpora.custom.kaldi import KaldiDir
from khumbu.corpora.custom.lhotse_manifests import LhotseManifests, kind_of, part_of
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.records import Records
from khumbu.corpora.custom.rows import Row, faulty, id_from_path, is_a_turn
from khumbu.corpora.custom.set_names import as_set_name, role_word
from khumbu.corpora.custom.spreadsheets import sheets_of
from khumbu.corpora.custom.tables import Table
from khumbu.corpora.custom.texts_beside import TextsBeside
from khumbu.corpora.custom.timed_files import is_timed
from khumbu.corpora.custom.transcript_files import is_transcript, stem_of
from khumbu.corpora.custom.turn_files import turns_by_audio
from khumbu.corpora.files import is_audio, is_video, printable, walk
from khumbu.errors import UserError

_JSON = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.I)
_TABLE = re.compile(r"\.(csv|tsv|psv|tab)(\.gz)?$", re.I)
_MAYBE_TABLE = re.compile(r"\.(txt|lst|list)$|(^|/)text$", re.I)
_SPREADSHEET = re.compile(r"(^|/)(?!~\$)[^/]*\.(xls[xm]?|ods)$", re.I)  # ~$ starts Excel's lock file
_PARQUET, _TAR = re.compile(r"\.parquet$", re.I), re.compile(r"\.tar$", re.I)
_LOSSLESS = re.compile(r"\.(wav|flac|aiff?)$", re.I)
_ANNOTATION = re.compile(r"\.(json|srt|vtt|ass|ssa|textgrid|eaf|stm|ctm|trs|cha|xml|[ct]sv)$", re.I)
_ABOUT = re.compile(r"(^|/)(read_?me|licen[cs]e|copying|notes?|changelog|citation|speakers|synthetic)\b[^/]*$", re.I)
_NO_PATHS, _OF_NO_RECORDING = "tables in which no column names audio files", "files of text that belong to no recording"
_OF_ANOTHER_FORM = "files that --corpus-format passes over"
_OTHERWISE, _MOST_TEXT_FILES_TRIED = " To take the audio without text, give --corpus-format audio.", 50


class Source(Protocol):
    name: str

    @property
    def has_text(self) -> bool: ...

    def describe(self) -> str: ...

    def rows(self) -> Iterator[Row]: ...


def _why_unread(name: str, form: str | None) -> str:
    if _TABLE.search(name) or _PARQUET.search(name) or _SPREADSHEET.search(name):
        return _NO_PATHS if form in (None, "parquet" if _PARQUET.search(name) else "table") else _OF_ANOTHER_FORM
    if (is_transcript(name) or is_timed(name)) and not _ABOUT.search(name) and not _JSON.search(name):
        return _OF_NO_RECORDING if form in (None, "transcripts") else _OF_ANOTHER_FORM
    return "files of other kinds"


class Recogniser:
    """For aligning, all audio is taken, whether or not anything lists it or has its text."""

    def __init__(self, reading: Reading, for_aligning: bool) -> None:
        self._reading, self._folder, self._for_aligning = reading, reading.folder, for_aligning
        self._form, self._unused = reading.options.corpus_format, reading.unused
        self._has_audio = any(reading.audio_files())
        self._names = [reading.only] if reading.only else [name for name, _ in walk(self._folder) if not is_audio(name)]
        self._unused.files = {name: _why_unread(name, self._form) for name in self._names}
        self._beside = TextsBeside(reading, for_aligning)
        self.sources = self._sources()
        if self._form not in (None, "audio") and not (
            self.sources or (self._form == "transcripts" and self._has_texts_beside)
        ):
            raise UserError(f"--corpus-format {self._form}: {self._folder} holds nothing of that form.")
        if not (self._form or self.sources or (self._has_texts_beside and not for_aligning)):
            self._refuse_unread_text()
        if not (self.sources or self._has_audio):
            for name in (name for name in self._names if re.search(r"\.(tar\.(gz|bz2|xz)|tgz)$", name, re.I)):
                raise UserError(f"{self._folder / name} is compressed. Unpack it; of a WebDataset, keep the plain tar.")
            raise UserError(f"{self._folder} holds no audio files, tables, wav.scp or lhotse manifests.")

    def found(self) -> list[str]:
        kind = "with their texts in files of the same names" if self._has_texts_beside else "without any text"
        return [f"found {each.describe()} ({each.name})" for each in self.sources] or [f"found audio files {kind}"]

    def rows(self) -> Iterator[Row]:
        turns = turns_by_audio(self._reading) if self._reads_turns else {}
        for row in self._rows():
            if row.segment.text == "" and self._reading.keeps_untranscribed:
                row.segment.text = None
            row.segment.turns = turns.pop(row.path, None) if row.path and not row.segment.fault else None
            yield row

    @property
    def _reads_turns(self) -> bool:
        return self._for_aligning and bool(self._reading.options.speakers)

    def _rows(self) -> Iterator[Row]:
        listed, real = set[str | None](), self._reading.locator.without_links
        takes_all = self._for_aligning or self._reading.keeps_untranscribed
        for number, source in enumerate(self.sources):
            self._unused.take(source.name)
            for row in source.rows():
                segment, row.origin = row.segment, f"{source.name} {number}"
                row.real_path = real(row.path) if row.path and not row.command else ""
                needs_text = self._for_aligning and row.path not in listed and segment.text is None
                needs_text &= self._has_texts_beside and not (row.member or segment.text_path or segment.fault)
                if takes_all:
                    listed.update((row.path, row.real_path))
                if needs_text and self._reads_turns and is_a_turn(segment):
                    whole = Segment("", language=segment.language)
                    yield from (row, *(self._beside.rows(replace(row, segment=whole, origin="")) or ()))
                    continue
                yield from (needs_text and self._beside.rows(row)) or self._beside.filled(row)
        # A command's files cannot be told from the rest.
        if not self.sources or (takes_all and not self._reading.options.allow_commands):
            yield from (row for name in self._recordings(listed) for row in self._rows_of(name))
        if not (self.sources or self._for_aligning):
            lone = [name for name, why in self._unused.files.items() if why == _OF_NO_RECORDING and is_transcript(name)]
            for name in lone:
                self._unused.take(name)
                own_id, own_set = id_from_path(printable(name).rpartition(".")[0]), self._reading.sets.of_folders(name)
                yield faulty(own_id, printable(name), "its audio file is missing", own_set)

    def _recordings(self, listed: set[str | None]) -> Iterator[str]:
        """A video and its extracted audio are one recording. The best is lossless, or else has the subtitles' clock."""
        for _, group in itertools.groupby(self._reading.audio_files(), lambda name: name.rpartition(".")[0]):
            names = list(group)
            best = min(names, key=lambda name: (name not in listed, not _LOSSLESS.search(name), not is_video(name)))
            for name in (name for name in names if name not in listed):
                own, other = map(self._reading.header, (name, best)) if name != best else (None, None)
                if own and other and not 0.25 < abs(own.seconds - other.seconds) < math.inf:  # some state no length
                    self._unused.add(name, "copies of a recording in another format", f"as {best}")
                else:
                    yield name

    def _rows_of(self, audio: str) -> list[Row]:
        set_name = self._reading.sets.of_folders(source := printable(audio))
        if source != audio:
            return [faulty(id_from_path(source), source, "the path is not UTF-8", set_name)]
        row = Row(
            Segment(""), source, audio, set_name, origin=audio, real_path=self._reading.locator.without_links(audio)
        )
        if self._has_texts_beside and (found := self._beside.rows(row)):
            return found
        if self._has_texts_beside and not self._for_aligning:
            row.segment.fault = self._reading.without_text(f"{audio} has no transcript")
        return [row]

    @cached_property
    def _has_texts_beside(self) -> bool:
        timed = (each for name in self._reading.audio_files() for each in self._beside.timed_files.of(name))
        return self._form != "audio" and bool(self._beside.plain or (any(map(is_timed, self._names)) and any(timed)))

    def _sources(self) -> list[Source]:
        """Of all forms, with text first. Audio inside files comes last, as an unpacked copy may lie beside it."""
        forms = {"kaldi": self._kaldi, "lhotse": self._lhotse, "table": self._tables, "parquet": self._parquet}
        found: list[Source] = []
        for form, attempt in forms.items():
            if self._form in (None, form) and not (found and self._reading.options.allow_commands):
                found += attempt(bool(found))
        if not found and (self._form == "webdataset" or not (self._form or self._has_audio)):
            from khumbu.corpora.custom.webdataset import WebDatasetShard

            found += [WebDatasetShard(self._reading, name) for name in filter(_TAR.search, self._names)]
        if (
            not (self._form or self._for_aligning)
            and any(isinstance(each, Records) and not _states_its_text(each) for each in found)
            and self._has_texts_beside
        ):
            for each in (sides := [each for each in found if isinstance(each, Records) and not _states_its_text(each)]):
                self._unused.explain(each.name, "tables without a column that is named for text, beside transcripts")
            found = [each for each in found if each not in sides]
        return sorted(
            found, key=lambda each: (not each.has_text, self._reading.locator.without_links(each.name) != each.name)
        )

    def _refuse_unread_text(self) -> None:
        """Taking such a corpus for untranscribed audio would lose its text."""
        stems = {stem_of(name) for name in self._reading.audio_files()}
        for name, why in self._unused.files.items():
            path, is_beside = self._folder / name, stem_of(name.rpartition(".")[0]) in stems
            if name.lower().endswith(".numbers"):
                raise UserError(f"{path} is in a form that only Numbers reads. Export it as CSV.{_OTHERWISE}")
            is_a_table = (
                why == _NO_PATHS or name == self._reading.only or (_JSON.search(name) and not name.endswith(".json"))
            )
            if is_a_table and not is_beside:  # Whisper writes one beside each recording
                lines = () if _SPREADSHEET.search(name) or _PARQUET.search(name) else self._reading.texts.lines(path)
                start = next((f"; it starts {line.strip()[:100]!r}" for line in lines if line.strip()), "")
                if lines and not start:
                    raise UserError(f"{path} is empty.{_OTHERWISE}")
                way_on = f"Give --path-column and --text-column.{_OTHERWISE}"
                raise UserError(f"{path} has no column that names audio files{start}. {way_on}")
            if self._for_aligning:
                continue
            if why.startswith("subtitles in another"):
                raise UserError(f"{path} is in another language than --language, so it is a translation.{_OTHERWISE}")
            if _ANNOTATION.search(name) and (is_beside or role_word(os.path.basename(name))):
                raise UserError(
                    f"{path} may hold text in a form that khumbu does not read; make a table of it.{_OTHERWISE}"
                )
            if why == _OF_NO_RECORDING and self._has_audio:
                self._reading.texts.text(path, 1 << 40)  # another encoding may be why
                raise UserError(f"{path} is neither a table nor named like an audio file.{_OTHERWISE}")

    def _kaldi(self, _: bool) -> list[Source]:
        scps = [name for name in self._names if os.path.basename(name) == "wav.scp"]
        # Kaldi leaves copies of a data directory in split*/, and working files in local/.
        scps = [name for name in scps if not re.search(r"(^|/)split\d+\w*/", name)]
        folders = {
            name: os.path.basename(os.path.dirname(name)) for name in [n for n in scps if "local/" not in n] or scps
        }
        has_sets = any(map(role_word, folders.values()))
        return [
            KaldiDir(self._reading, name, as_set_name(folder) or None if has_sets else None)
            for name, folder in folders.items()
        ]

    @cached_property
    def _json_kinds(self) -> dict[str, str | None]:
        """A .json file may be anything, and is only read if it may hold one object for each utterance."""
        kinds, texts = {}, self._reading.texts
        stems = {stem_of(name) for name in self._reading.audio_files()} if any(map(_JSON.search, self._names)) else ()
        for name in filter(_JSON.search, self._names):
            with texts.open(self._folder / name, strict=False) as file:
                is_like_records = re.match(r'[\ufeff\s]*(\[\s*\{|\{ *")', file.read(4096))
            if not name.endswith(".json") or (is_like_records and stem_of(name[:-5]) not in stems):
                kinds[name] = kind_of(first_keys(self._folder, name, texts))
        return kinds

    def _lhotse(self, _: bool) -> list[Source]:
        cuts, recordings, supervisions = (
            [name for name, its in self._json_kinds.items() if its == kind]
            for kind in ("cuts", "recordings", "supervisions")
        )
        for name in cuts + recordings + supervisions:
            self._unused.explain(name, "lhotse manifests of another kind than those that are read")
        if not recordings or (cuts and not supervisions):
            return [LhotseManifests(self._reading, [name], None) for name in cuts]
        if not set(map(part_of, supervisions)) <= set(map(part_of, recordings)):
            return [LhotseManifests(self._reading, recordings, supervisions)]
        own = {name: [other for other in supervisions if part_of(other) == part_of(name)] for name in recordings}
        return [LhotseManifests(self._reading, [name], own[name]) for name in recordings]

    def _tables(self, has_others: bool) -> list[Source]:
        reading, names = self._reading, [name for name in self._names if not self._is_common_voice_extra(name)]
        tables: list[Records] = [
            JsonTable(reading, name) for name, kind in self._json_kinds.items() if not (kind and has_others)
        ]
        tables += [Table(reading, name) for name in filter(_TABLE.search, names)]
        tables += [sheet for name in filter(_SPREADSHEET.search, names) for sheet in sheets_of(reading, name)]
        if not (has_others or self._beside.plain):
            is_binary = any(each.search(reading.only or "") for each in (_SPREADSHEET, _PARQUET, _TAR, _TABLE, _JSON))
            others = [name for name in names if _MAYBE_TABLE.search(name) or (name == reading.only and not is_binary)]
            tried = (Table(reading, name, strict=False).columns for name in others[:_MOST_TEXT_FILES_TRIED])
            if not any(table.columns for table in tables) and any(tried):
                tables += [Table(reading, name, strict=False) for name in others]
        return [table for table in tables if table.columns]

    def _parquet(self, has_others: bool) -> list[Source]:
        if not (
            names := [name for name in filter(_PARQUET.search, self._names) if not self._is_common_voice_extra(name)]
        ):
            return []
        from khumbu.corpora.custom.parquet import parquet_source

        found = [each for name in names if (each := parquet_source(self._reading, name)).columns]
        has_others = not self._form and (has_others or self._has_texts_beside)
        for each in (inside := [each for each in found if has_others and not isinstance(each, JsonTable)]):
            self._unused.explain(
                each.name, "Parquet with audio beside another corpus; --corpus-format parquet reads it"
            )
        return [each for each in found if each not in inside]

    def _is_common_voice_extra(self, name: str) -> bool:
        """validated.tsv repeats the three sets, unless the language has too few clips for them."""
        train, own = self._folder / os.path.dirname(name) / "train.tsv", os.path.basename(name)
        is_extra = own in ("invalidated.tsv", "other.tsv", "clip_durations.tsv")
        if re.fullmatch(r"(invalidated|other|validated)-\d.*\.parquet", own):
            is_extra = any(train.parent.glob("train-*.parquet"))
        if own == "validated.tsv" and train.is_file():
            is_extra = len(list(itertools.islice(filter(str.strip, self._reading.texts.lines(train)), 2))) == 2
        if is_extra := is_extra and name != self._reading.only:
            self._unused.explain(name, "Common Voice's lists besides train, dev and test")
        return is_extra


def _states_its_text(table: Records) -> bool:
    return table.has_text and getattr(table, "has_header", True)
