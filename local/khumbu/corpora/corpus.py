"""What stages 0 and 1 ask of a corpus. A new corpus is one subclass, and a line in `table`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from khumbu.corpora.archives import Archive
from khumbu.corpora.files import File, FilesState, is_audio, state_of
from khumbu.corpora.lengths import declared_seconds
from khumbu.corpora.members import Member
from khumbu.corpora.options import Earlier, ReadingOptions
from khumbu.errors import UserError, did_you_mean
from khumbu.manifests import Alignment
from khumbu.storage.text_files import TextFiles
from khumbu.timed_text.cues import Cue

SETS = "train", "dev", "test"  # of a corpus that khumbu divides
POOL = ""  # in place of a set's name: all of such a corpus


class Voiced(msgspec.Struct, gc=False):
    """Who is heard in a segment, as stage 1 has found."""

    names: list[str | None]  # by the voices' numbers
    seconds: list[float]  # for which each speaks
    turns: tuple[str, int, int] | None = None  # of a long recording: the file that has them, and their extent in it
    group: str = ""  # the same for long recordings that should be in one set
    changes: list[int] | None = None  # if no speaker model has checked the turns: the ticks of further likely changes


class Segment(msgspec.Struct, omit_defaults=True, gc=False):
    """An utterance, as the corpus states it. With a `fault` it is rejected for that reason."""

    id: str
    start: float = 0.0
    end: float | None = None  # None for the recording's end
    text: str | None = None
    speaker: str | None = None
    language: str | None = None
    gender: str | None = None
    custom: dict[str, Any] | None = None
    alignment: Alignment | None = None
    fault: str | None = None
    dropped: str | None = None  # why it is left out by rule, if it is
    # Of a long recording: the file with its text, or else its timed text.
    text_path: str | None = None
    cues: list[Cue] | None = None
    turns: list[Cue] | None = None  # of a long recording, if the corpus says who speaks when
    voiced: Voiced | None = None
    withdrawn: list[tuple[float, float]] | None = None  # of a long recording: spans that must be in no segment


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A recording and its utterances. Without a path it holds faulty segments only."""

    id: str
    path: str | None  # relative to the corpus's folder, or absolute
    segments: list[Segment]
    declared_seconds: float | None = None  # where the corpus states the recording's length
    channel: int | None = None  # to take one channel of several, not their average
    command: str | None = None  # writes the audio to its output; `path` is then the folder it runs in
    member: Member | None = None  # where `path` holds many recordings
    language: str | None = None  # of a video, which may have a track for each; empty if it is not known

    def files(self, folder: str) -> list[str]:
        """What its audio is read from. For a command, those of its words that name files."""
        if self.path is None or not self.command:
            return [self.path] if self.path is not None else []
        words = (os.path.normpath(os.path.join(self.path, word.strip("'\"<"))) for word in self.command.split())
        return [word for word in words if os.path.isfile(os.path.join(folder, word))]


class Quota(msgspec.Struct, frozen=True):
    """A share to hold out, from one end of a seeded order."""

    fraction: float
    from_the_end: bool = False
    at_least: int = 0

    def size(self, total: int) -> float:
        return (
            max(self.at_least, round(self.fraction * total))
            if self.at_least and self.fraction
            else self.fraction * total
        )


class Division(msgspec.Struct, frozen=True):
    """How to divide a corpus that names no sets."""

    quotas: tuple[Quota, ...]  # for dev, and maybe test
    by_utterance: bool  # or else by speaker or folder


class Corpus(ABC):
    prefix: ClassVar[str]
    may_hold_copies: ClassVar[bool] = False  # a published corpus is taken to have been checked for them
    has_fields: ClassVar[bool] = False  # its segments' custom values are the user's, and go on the cuts
    # To make cuts of windows without supervisions: their length, and the length that a kept one exceeds.
    windows: ClassVar[tuple[float, float] | None] = None

    is_unsegmented: ClassVar[bool] = False  # its items are whole recordings, in which stage 1 finds the utterances
    is_synthesised: ClassVar[bool] = False  # stage 0 makes it, unless there is a --corpus-dir
    code: ClassVar[str] = ""  # the fingerprint of a user's reader
    imports: ClassVar[tuple[str, ...]] = ()  # the packages that such a reader imports
    takes: ClassVar[tuple[str, ...]] = ()  # the options that it is given as its own

    def __init__(self, options: ReadingOptions, earlier: Earlier) -> None:
        self.options, self.earlier = options, earlier
        self.texts = TextFiles(options.text_encoding, "--text-encoding")
        self._states: dict[str, FilesState] = {}

    @property
    @abstractmethod
    def folder(self) -> Path:
        """Where the corpus is, or will be once stage 0 has run."""

    @abstractmethod
    def sets_on_disk(self) -> list[str]: ...

    @abstractmethod
    def files(self, set_name: str) -> Iterator[File]:
        """Every file that bears on the set, in a stable order. Each run asks, so it must be quick."""

    @abstractmethod
    def entries(self, set_name: str) -> Iterator[Entry]:
        """The set's recordings in a stable order, each id once."""

    def kept_entries(self, set_name: str) -> Iterator[Entry]:
        """Without what has been withdrawn."""
        return self.earlier.withdrawn.kept(self.entries(set_name), str(self.folder), self.is_unsegmented)

    def reading_settings(self) -> dict[str, Any]:
        """The settings that change what `entries` gives."""
        return {"text_encoding": self.options.text_encoding} | self.division_settings()

    def division_settings(self) -> dict[str, Any]:
        """Those of them that decide which set an utterance is in."""
        return {}

    def division(self) -> Division | None:
        """If there is one, `files` and `entries` are asked for the `POOL`, and stage 1 divides that."""
        return None

    def parts(self, sets: tuple[str, ...]) -> tuple[str, ...]:
        return (POOL,) if sets and self.division() else sets

    def remember(self) -> None:
        """Keep what the next run need not find out again."""
        return

    def hand_over(self) -> None:
        """Keep what run.sh has read while planning, so that the scripts that it starts need not read it again."""
        return

    def found_sets(self) -> dict[str, tuple[str, ...]]:
        """Values for train_sets, dev_sets and test_sets, where only the corpus itself can tell them."""
        return {}

    def utterance_seconds(self, set_name: str) -> Iterator[float]:
        """For stage 0's account: how long the corpus says that each utterance is."""
        return declared_seconds(os.path.join(self.folder, name) for name, _ in self.files(set_name) if is_audio(name))

    def checksums(self, set_name: str) -> Iterator[tuple[str, str]]:
        """(path, md5) of each file, if the corpus states them."""
        raise UserError(f"--check-md5: {self.prefix} states no checksums for its files.")

    def not_used(self) -> Iterator[tuple[str, str, str]]:
        """Of a user's own corpus: each file, row and word that no utterance has, with why, and any text."""
        return iter(())

    def _folder_named(self, name: str) -> Path:
        """For a corpus that unpacks to one folder: --corpus-dir may be that, or the one above."""
        given = self.options.corpus_dir
        if given is None:
            return self.earlier.downloads / name
        return given / name if (given / name).is_dir() else given

    def _subfolders(self, below: str = "") -> list[str]:
        return [p.name for p in (self.folder / below).iterdir() if p.is_dir() and not p.name.startswith(".")]

    def require(self, *names: str) -> None:
        for name in names:
            if not (self.folder / name).exists():
                raise UserError(f"{self.folder} has no {name}. Is --corpus-dir the corpus's top folder?")

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        """What to download for these sets, by label, when there is no --corpus-dir."""
        raise UserError(f"{self.prefix} cannot be downloaded. Name its folder with --corpus-dir.")

    def notices(self) -> list[str]:
        """What stage 0 says of the corpus."""
        return []

    def check_on_disk(self, sets: tuple[str, ...]) -> None:
        if not self.folder.is_dir():
            raise UserError(f"--corpus-dir {self.options.corpus_dir} is not a folder.")
        found = self.sets_on_disk()
        for name in sets:
            if name not in found:
                hint = did_you_mean(name, found) or " Is --corpus-dir the corpus's top folder?"
                raise UserError(f"there is no set {name} in {self.folder}.{hint}{_how_to_name_sets(found)}")

    def state(self, set_name: str) -> FilesState:
        if set_name not in self._states:
            self._states[set_name] = state_of(self.files(set_name))
        return self._states[set_name]


def _how_to_name_sets(found: list[str]) -> str:
    return ' Sets are named by --train-sets, --dev-sets and --test-sets, any of which may be "".' if found else ""
