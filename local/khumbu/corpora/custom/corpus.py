"""The reader of --recipe custom."""

import itertools
import os
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from khumbu.corpora.corpus import POOL, Corpus, Division, Entry, Quota
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import lies_outside
from khumbu.corpora.custom.set_names import ROLE_WORDS, is_plain_set_name, role_of
from khumbu.corpora.files import File, FilesState, has_tracks, printable, state_of, walk
from khumbu.corpora.lengths import declared_seconds
from khumbu.digests import digest
from khumbu.errors import UserError
from khumbu.manifests import Supervision
from khumbu.startup import RUN_SH
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing, write_atomically
from khumbu.text.languages import tagged_language

if TYPE_CHECKING:
    from khumbu.corpora.custom.catalogue import Catalogue

_SETTINGS = (
    *("corpus_format", "text_encoding", "allow_commands", "dev_fraction", "seed"),
    *("path_column", "text_column", "speaker_column", "start_column", "end_column"),
)
# These enter a stamp only once they are given, so that the stamps of a version without them stay valid.
_IF_GIVEN = (
    *("set_column", "channel_column", "first_channel", "table_quotes", "transcript_times", "sets_by_name"),
    *("transcript_ending", "drop_unfit_cues", "speaker_folder"),
)
_FORMAT, _SOURCES_SHOWN = 3, 5


class _Overview(msgspec.Struct):
    """What every run must know of the corpus. It is kept, so that an unchanged corpus is not read again."""

    key: str
    sizes: dict[str, int]
    outside: list[str]  # audio that a walk of the folder does not come to
    awaited: list[str]  # places where a missing file may turn up, which is then read
    notices: list[str]
    format: int = 1  # 2 has the fields below, and 3 is of today's readers
    inodes: str = ""
    released_sets: list[str] = []  # that format 1 gave for these files


class Read(NamedTuple):
    catalogue: "Catalogue"
    reading: Reading
    notices: list[str]


class CustomCorpus(Corpus):
    prefix = "custom"
    may_hold_copies = has_fields = True

    @property
    def _given(self) -> Path:
        if self.options.corpus_dir is None:
            raise UserError(
                f"the {self.options.recipe} recipe needs --corpus-dir: your corpus's folder, or its one table."
            )
        if not self.options.corpus_dir.exists():
            raise UserError(f"--corpus-dir {self.options.corpus_dir} is not a folder or a file.")
        return self.options.corpus_dir

    @cached_property
    def folder(self) -> Path:
        return self._given if self._given.is_dir() else self._given.parent

    def reading_settings(self) -> dict[str, Any]:
        given = {name: value for name in _IF_GIVEN if (value := getattr(self.options, name)) is not None}
        if self.options.language and self._may_depend_on_language:
            given["language"] = self.options.language
        if self.is_unsegmented and self.options.speakers:
            given["reads_turns"] = True
        if self.options.missing_text in ("keep", "label"):
            given["keeps_untranscribed"] = True
        return {name: getattr(self.options, name) for name in _SETTINGS} | given

    @cached_property
    def _may_depend_on_language(self) -> bool:
        """It chooses among subtitles such as talk.en.vtt, and among a video's tracks."""
        names = (os.path.basename(name) for name, _ in walk(self.folder))
        return not self._given.is_dir() or any(has_tracks(name) or name.count(".") > 1 for name in names)

    def division_settings(self) -> dict[str, Any]:
        return {"dev_fraction": self.options.dev_fraction, "seed": self.options.seed} if self.division() else {}

    def division(self) -> Division | None:
        return (
            Division((Quota(self.options.dev_fraction),), by_utterance=False) if POOL in self._overview.sizes else None
        )

    def remember(self) -> None:
        if self._overview != self._stored:
            write_atomically(self.earlier.overview, msgspec.json.encode(self._overview))

    def hand_over(self) -> None:
        shutil.rmtree(self._handed_over.parent, ignore_errors=True)
        if "_read" in vars(self):
            for name in self._overview.sizes:
                with replacing(self._handed_over / f"set {name}") as temporary:
                    jsonl.write(temporary, self._entries_as_read(name))
            with replacing(self._handed_over / "not used") as temporary:
                jsonl.write(temporary, self._read.reading.unused)

    @property
    def _handed_over(self) -> Path:
        """It serves one run alone, since a user's reader may draw on more than the corpus's files."""
        return self.earlier.overview.with_name("corpus_as_read") / digest([self.state(POOL), os.environ.get(RUN_SH)])

    def found_sets(self) -> dict[str, tuple[str, ...]]:
        return {role: tuple(name for name in self.sets_on_disk() if role_of(name) == role) for role in ROLE_WORDS}

    def sets_on_disk(self) -> list[str]:
        return ["train", *(["dev"] if self._has_dev() else [])] if self.division() else list(self._overview.sizes)

    def _has_dev(self) -> bool:
        """Until stage 1 has divided these very files, whether it may find anything to hold out."""
        files, had_dev = self.earlier.division() or ("", False)
        if files == self.state(POOL).times:
            return had_dev
        had_dev |= self.earlier.dev_supervisions.exists()
        if self._overview.released_sets:
            return "dev" in self._overview.released_sets
        fraction = self.options.dev_fraction
        return bool(fraction) and (had_dev or fraction * self._overview.sizes[POOL] >= 0.5)

    def check_on_disk(self, sets: tuple[str, ...]) -> None:
        if self.division() and "dev" in sets and not self._has_dev():
            raise UserError(
                f'nothing in {self._given} can be held out as dev. Raise --dev-fraction, or give --dev-sets "".'
            )
        super().check_on_disk(sets)

    def notices(self) -> list[str]:
        return self._overview.notices

    def not_used(self) -> Iterator[tuple[str, str, str]]:
        if (path := self._handed_over / "not used").exists():
            return jsonl.read(path, tuple[str, str, str])
        return iter(self._read.reading.unused)

    def files(self, set_name: str) -> Iterator[File]:
        """Those that `_files` does not already stand for."""
        for name in self._overview.outside:
            path = os.path.join(self.folder, name)
            yield name, os.stat(path) if os.path.isfile(path) else None

    def state(self, set_name: str) -> FilesState:
        outside = super().state(POOL)
        inodes = digest([self._files.inodes, outside.inodes, self._overview.sizes])
        return FilesState(digest([self._key, outside.times]), inodes)

    def utterance_seconds(self, set_name: str) -> Iterator[float]:
        whole_files = []
        for entry in self.entries(set_name):
            for segment in entry.segments:
                if segment.end is not None or entry.path is None or entry.command or entry.member:
                    yield max(0.0, (segment.end or 0.0) - segment.start)
                else:
                    whole_files.append(os.path.join(self.folder, entry.path))
        yield from declared_seconds(iter(whole_files))

    def entries(self, set_name: str) -> Iterator[Entry]:
        path = self._handed_over / f"set {set_name}"
        return jsonl.read(path, Entry) if path.exists() else self._entries_as_read(set_name)

    def kept_entries(self, set_name: str) -> Iterator[Entry]:
        return self.entries(set_name)

    def _entries_as_read(self, set_name: str) -> Iterator[Entry]:
        """What has been withdrawn goes here already, so that it is not handed over in a file."""
        return self.earlier.withdrawn.kept(self._all_entries(set_name), str(self.folder), self.is_unsegmented)

    def _all_entries(self, set_name: str) -> Iterator[Entry]:
        first_channel, language = self._read.reading.channels.first, self._read.reading.language
        for entry in self._read.catalogue.entries(set_name):
            entry.channel = entry.channel and entry.channel - first_channel
            stated = language or entry.language or tagged_language(entry.segments[0].language or "")
            entry.language = stated if has_tracks(entry.path or "") else None
            if self.options.speaker_folder and entry.path and not entry.command:
                self._take_speaker_from_folder(entry, self.options.speaker_folder)
            yield entry

    def _take_speaker_from_folder(self, entry: Entry, level: int) -> None:
        """A speaker that the corpus states is kept."""
        folders = os.path.normpath(entry.path or "").split(os.sep)[:-1]
        for segment in (each for each in entry.segments if not each.speaker):
            if level <= len(folders):
                segment.speaker = folders[-level]
            else:
                segment.fault = (
                    segment.fault or f"{entry.path} lies in no folder that --speaker-folder {level} could name"
                )

    @cached_property
    def _files(self) -> FilesState:
        """A table that is named directly may lie anywhere, so its folder is not looked over."""
        if not self._given.is_dir():
            return state_of([(self._given.name, self._given.stat())])
        return state_of(walk(self.folder, with_hidden=bool(self.code)))  # a user's reader may open any file

    @property
    def _key(self) -> str:
        return digest(
            [
                self._files.times,
                self.reading_settings(),
                str(self.folder),
                *filter(None, [self.code, self.earlier.withdrawn.state]),
            ]
        )

    @cached_property
    def _stored(self) -> _Overview | None:
        try:
            return msgspec.json.decode(self.earlier.overview.read_bytes(), type=_Overview)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    @cached_property
    def _overview(self) -> _Overview:
        stored, released_sets = self._stored, []
        if stored and stored.key == self._key and not any(map(os.path.isfile, stored.awaited)):
            asked = {name for name in self.options.all_sets if role_of(name) and not is_plain_set_name(name)}
            if (stored.format, stored.inodes) == (_FORMAT, self._files.inodes) and asked <= stored.sizes.keys():
                return stored
            released_sets = list(stored.sizes) if stored.format == 1 else stored.released_sets
        catalogue, reading, notices = self._read
        awaited = sorted(reading.locator.awaited)
        if not (sizes := catalogue.sizes()):
            raise UserError(f"{self._given} lists no utterances.")
        self._require_dev_stays(catalogue)
        is_walked = self._given.is_dir()
        entries = (e for name in sizes if catalogue.may_name_outside or not is_walked for e in catalogue.entries(name))
        kept = self.earlier.withdrawn.kept(entries, str(self.folder), self.is_unsegmented)
        files = itertools.chain((path for each in kept for path in each.files(str(self.folder))), reading.locator.texts)
        outside = sorted({path for path in files if not is_walked or lies_outside(path)})
        if spare := [name for name in sizes if name != POOL and not role_of(name)]:
            notices = [*notices, f"used only if --train-sets, --dev-sets or --test-sets names them: {' '.join(spare)}"]
        if POOL not in sizes:
            found = ", ".join(f"{name} ({size:,})" for name, size in sizes.items())
            notices = [*notices, f"the sets and their utterances: {found}"]
        return _Overview(self._key, sizes, outside, awaited, notices, _FORMAT, self._files.inodes, released_sets)

    def _require_dev_stays(self, catalogue: "Catalogue") -> None:
        """A corpus that begins to name sets is divided no more."""
        if (
            self.options.dev_fraction
            and any(catalogue.merged_into_train())
            and (path := self.earlier.dev_supervisions).exists()
        ):
            held_out = {each.id for each in jsonl.read(path, Supervision)}
            if count := sum(name in held_out for name in catalogue.merged_into_train()):
                raise UserError(
                    f"{self._given} now names sets, so {count:,} utterances that were held out would go to train. "
                    f"Put those of {path} in a dev set too, or allow it with --dev-fraction 0."
                )

    @cached_property
    def _read(self) -> Read:
        from khumbu.corpora.custom.catalogue import Catalogue
        from khumbu.corpora.custom.recognition import Recogniser

        recogniser = Recogniser(reading := self._reading(), self.is_unsegmented)
        catalogue, unused, found = Catalogue(recogniser.rows()), reading.unused, recogniser.found()
        _ = reading.channels.first  # which stops the run if it is in doubt
        if len(found) > 2 * _SOURCES_SHOWN:
            found[_SOURCES_SHOWN:] = [f"and {len(found) - _SOURCES_SHOWN:,} more of the kind"]
        # A command's files cannot be told from the rest.
        for name in reading.audio_files() if recogniser.sources and not self.options.allow_commands else ():
            if not (
                catalogue.names(printable(name)) or catalogue.names(printable(reading.locator.without_links(name)))
            ):
                unused.add(name, "audio files that no usable row names")
                reading.untranscribed += 1
        if reading.untranscribed and not (reading.keeps_untranscribed or self.is_unsegmented):
            found.append(f"utterances without text: {reading.untranscribed:,}; --missing-text keep or label takes them")
        for name, why in unused.files.items():
            unused.add(name, why)
        of_sets = catalogue.settle_sets(unused)
        return Read(catalogue, reading, [*found, *unused.notices(), *of_sets])

    def _reading(self) -> Reading:
        known_sets = *self.options.all_sets, *(self._stored.sizes if self._stored else ())
        return Reading(self.folder, self.options, self.texts, known_sets)
