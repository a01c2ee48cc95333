"""What a writer is given."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from khumbu.arrays import Array
from khumbu.corpora.fields import SPOKEN, plain_values
from khumbu.exports.contents import PHONEMES, WORDS
from khumbu.manifests import Cut

_ROOT = r"(?<![\w/.:])(?:file://)?(?:~?/|[A-Za-z]:[\\/]+|\\\\+)"
# Only a value that is one path can have spaces in it.
_FOLDERS = re.compile(
    rf"\A{_ROOT}(?:[^\s/\\](?:[^\n/\\]*[^\s/\\])?[/\\])+(?=[^\s/\\][^/\\]*\Z)"
    rf"""|{_ROOT}(?:[^\s"'/\\]+[/\\]+)+(?=[^\s"'/\\])"""
)
_TEXTS = ("text", SPOKEN, "original_text", PHONEMES, WORDS)


class Frames(NamedTuple):
    array: Array
    frame_shift: float | None


class Utterance(NamedTuple):
    cut: Cut
    phonemes: list[str] | None
    audio: bytes = b""  # a whole file
    arrays: dict[str, Frames] = {}  # noqa: RUF012

    @property
    def name(self) -> str:
        """Its id, escaped if a file of that name would lie outside the folder that it is unpacked in."""
        parts = re.split(r"[/\\]", name := self.cut.id)
        return quote(name, safe="") if len(parts) > 1 and ({"", ".", ".."} & set(parts) or ":" in name) else name

    @property
    def words(self) -> list[dict[str, Any]]:
        """In seconds from the cut's start."""
        items, origin = (self.cut.supervisions[0].alignment or {}).get("word", ()), self.cut.start
        return [
            {"word": word, "start": round(at - origin, 6), "end": round(at + length - origin, 6), "confidence": score}
            for word, at, length, score in items
        ]

    def record(self) -> dict[str, Any]:
        """All but its audio and arrays."""
        cut, own = self.cut, self.cut.supervisions[0]
        stated = {
            "id": cut.id,
            "text": own.text,
            "speaker": own.speaker,
            "language": own.language,
            "gender": own.gender,
        }
        stated |= {"duration": cut.duration, "speed": cut.speed if cut.speed != 1 else None}  # type: ignore[dict-item]
        stated |= {PHONEMES: self.phonemes, WORDS: self.words or None}  # type: ignore[dict-item]
        custom = fields_of(own.custom) | fields_of(cut.custom)
        custom[SPOKEN] = custom.pop("normalized_text", None)
        others = {name: value for name, value in custom.items() if stated.get(name) is None and name != "audio"}
        return {name: value for name, value in (stated | others).items() if value is not None}


def fields_of(custom: dict[str, Any] | None) -> dict[str, Any]:
    """A path, which may tell who the user is, becomes its last name."""
    return {
        name: value if name in (*_TEXTS, "normalized_text") else _without_paths(value)
        for name, value in plain_values(custom).items()
        if not isinstance(value, msgspec.Struct)
    }


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_paths, value))
    return _FOLDERS.sub("", value) if isinstance(value, str) else value


def as_kind(value: Any, kind: str) -> Any:
    """A column of several kinds of value holds them all as text."""
    return json.dumps(value, ensure_ascii=False) if kind == "str" and not isinstance(value, str | None) else value


def kind_of(name: str, value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "strings"
    if name == WORDS and isinstance(value, list) and isinstance(value[0], dict) and "word" in value[0]:
        return WORDS
    return type(value).__name__ if isinstance(value, bool | int | float) else "str"
