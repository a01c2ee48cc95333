"""A corpus that a user's function lists. It gets the custom recipe's ids, sets and checks."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.corpus import CustomCorpus, Read
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.corpora.custom.set_names import as_set_name
from khumbu.corpora.files import printable
from khumbu.digests import path_state
from khumbu.errors import UserError


@dataclass
class Utterance:
    """`audio` is absolute, or starts at the corpus's folder. Without `start` and `end` it is the whole file."""

    audio: str | Path
    text: str | None = None
    speaker: str | None = None
    set: str | None = None  # if none has any, khumbu holds out a dev set
    start: float = 0.0
    end: float | None = None
    id: str = ""  # by default made from the path and the times
    language: str | None = None
    gender: str | None = None
    channel: int | None = None  # counted from 0; by default the average of all
    custom: dict[str, Any] | None = None  # for its supervision

    def __post_init__(self) -> None:
        """Here a mistake still has its line in the reader."""
        self.audio, self.id = os.fspath(self.audio), str(self.id)
        self.start, self.end = float(self.start), None if self.end is None else float(self.end)
        self.speaker = None if self.speaker is None else str(self.speaker)
        for name in ("text", "set", "language", "gender"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"an utterance's {name} must be a string, not {value!r}")
        if not math.isfinite(self.start + (self.end or 0)):
            raise ValueError(f"an utterance cannot last from {self.start} to {self.end}")
        self.channel = None if self.channel is None else int(self.channel)
        self.custom = msgspec.convert(msgspec.to_builtins(self.custom), dict[str, Any] | None)


class OwnCorpus(CustomCorpus):
    function: ClassVar[Callable[..., Iterable[Utterance]]]
    declared: ClassVar[dict[str, Any]]  # its options

    def reading_settings(self) -> dict[str, Any]:
        own = {name: path_state(each) if isinstance(each, Path) else each for name, each in self.options.own.items()}
        return {"dev_fraction": self.options.dev_fraction, "seed": self.options.seed} | own

    @cached_property
    def _read(self) -> Read:
        from khumbu.corpora.custom.catalogue import Catalogue

        catalogue, reading = Catalogue(self._rows()), self._reading()
        of_sets = catalogue.settle_sets(reading.unused)
        return Read(catalogue, reading, [*reading.unused.notices(), *of_sets])

    def _rows(self) -> Iterator[Row]:
        for number, each in enumerate(type(self).function(self._given, **self.options.own) or (), 1):
            if not isinstance(each, Utterance):
                raise UserError(f"the corpus reader {self.prefix} must yield khumbu.Utterance, not {each!r:.80}.")
            source, set_name = f"{self.prefix}'s utterance {number}", each.set and as_set_name(each.set)
            path = os.path.normpath(self.folder / each.audio).removeprefix(f"{self.folder}/")
            if printable(path) != path:
                yield faulty(printable(path), source, "the path is not UTF-8", set_name)
                continue
            name, text = re.sub(r"\s+", "_", each.id), each.text and each.text.strip()
            segment = Segment(name, each.start, each.end, text, each.speaker, each.language, each.gender, each.custom)
            yield Row(segment, source, path, set_name, channel=each.channel)
