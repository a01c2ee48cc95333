"""What every form of corpus is read into."""

import re
from pathlib import PurePosixPath

import msgspec

from khumbu.corpora.corpus import Segment, is_audio

ROLE_WORDS = {
    "train_sets": ("train", "training"),
    "dev_sets": ("dev", "devel", "development", "val", "valid", "validation"),
    "test_sets": ("test", "testing", "eval", "evaluation"),
}
_ROLE_OF_WORD = {word: role for role, words in ROLE_WORDS.items() for word in words}


class Row(msgspec.Struct, omit_defaults=True, gc=False):
    """An utterance and its audio. Ids that are left empty are made from the path."""

    segment: Segment
    source: str  # the file and line that state it
    path: str | None  # relative to the corpus's folder, or absolute
    set: str | None = None  # None where the corpus names no set for it
    recording: str = ""
    declared_seconds: float | None = None
    channel: int | None = None
    command: str | None = None


def faulty(name: str, source: str, fault: str, set_name: str | None = None) -> Row:
    return Row(Segment(name or source, fault=f"{source}: {fault}" if name else fault), source, None, set_name)


def role_word(name: str) -> str | None:
    """The last word of a name that is like train, dev, valid or test."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((word for word in reversed(words) if word in _ROLE_OF_WORD), None)


def role_of(set_name: str) -> str | None:
    return _ROLE_OF_WORD.get(role_word(set_name) or "")


def as_set_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text).strip("_.+-")[:100]


def set_of_folders(path: str) -> str | None:
    """The first folder of a path within the corpus that is named like a set."""
    folders = () if path.startswith("/") else path.split("/")[:-1]
    return next((as_set_name(folder) for folder in folders if role_word(folder)), None)


def set_of_file(path: str) -> str | None:
    """A table is named by its folders, or else by its own name: `train_manifest.json` is train."""
    return set_of_folders(path) or role_word(PurePosixPath(path).name)


def id_from_path(path: str) -> str:
    """Of a path outside the corpus, only the last folder counts: the rest may move."""
    parts = path.split("/")[-2:] if path.startswith("/") else path.split("/")
    joined = "-".join(filter(None, parts))
    return re.sub(r"\s+", "_", joined.rpartition(".")[0] if is_audio(joined) else joined)
