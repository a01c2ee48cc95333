"""All that a reader of a corpus is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from khumbu.corpora.withdrawn import Withdrawn


@dataclass(frozen=True)
class ReadingOptions:
    """They mean what the options of these names do."""

    recipe: str = ""
    prefix: str = ""
    corpus_dir: Path | None = None
    fbank_dir: Path | None = None
    all_sets: tuple[str, ...] = ()
    seed: int = 0
    dev_fraction: float = 0.0
    test_fraction: float = 0.0
    tier: str = ""
    corpus_format: str | None = None
    path_column: str | None = None
    text_column: str | None = None
    speaker_column: str | None = None
    speaker_folder: int | None = None
    start_column: str | None = None
    end_column: str | None = None
    set_column: str | None = None
    channel_column: str | None = None
    first_channel: int | None = None
    table_quotes: str | None = None
    transcript_times: bool | None = None
    transcript_ending: str | None = None
    drop_unfit_cues: bool | None = None
    sets_by_name: bool | None = None
    text_encoding: str | None = None
    language: str | None = None
    speakers: str | None = None
    missing_text: str | None = None
    allow_commands: bool = False
    own: dict[str, Any] = field(default_factory=dict)  # of a user's reader


class PartSet(NamedTuple):
    """A set of another work directory."""

    role: str
    language: str | None  # of its utterances that name none
    cuts: Callable[[], tuple[Path, str]]  # their manifest, and a digest of them and their audio
    left_out: Callable[[], set[str]]  # the ids of those that its later steps have dropped


class Earlier(NamedTuple):
    """What earlier runs have left."""

    downloads: Path
    overview: Path  # a file in which a reader may keep what it found out
    dev_supervisions: Path
    # If the corpus has been divided: the state that its files had then, and whether any of them became dev.
    division: Callable[[], tuple[str, bool] | None]
    withdrawn: "Withdrawn"
    parts: Mapping[str, PartSet] = {}  # of a combined corpus, by its own names for them
