"""What all readers of a user's corpus share: its folder, its options, and the list of what is not used."""

import functools
import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from khumbu.corpora.custom.channels import Channels
from khumbu.corpora.custom.locating import Locator
from khumbu.corpora.custom.set_names import SetNames
from khumbu.corpora.files import is_audio, printable, walk
from khumbu.corpora.options import ReadingOptions
from khumbu.storage.text_files import TextFiles
from khumbu.text.languages import language_named

_SHOWN, _LONGEST_EXAMPLE = 3, 60


class Unused:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}  # those that are not audio and are not taken yet, each with why
        self._lines = tempfile.SpooledTemporaryFile(1 << 20, "w+")  # noqa: SIM115
        self._counts, self._examples = Counter[str](), dict[str, list[str]]()

    def take(self, name: str) -> None:
        self.files.pop(name, None)

    def explain(self, name: str, why: str) -> None:
        self.files |= {name: why} if name in self.files else {}

    def add(self, source: str, why: str, text: str = "") -> None:
        source, text = printable(source), printable(" ".join(text.split()))
        self._lines.write(json.dumps([source, why, text]) + "\n")
        self._counts[why] += 1
        if self._counts[why] <= _SHOWN:
            self._examples.setdefault(why, []).append(f"{source} {text[:_LONGEST_EXAMPLE]!r}" if text else source)

    def notices(self) -> Iterator[str]:
        for why, count in self._counts.items():
            more = f" and {count - _SHOWN:,} more" if count > _SHOWN else ""
            yield f"not used, {why}: {', '.join(self._examples[why])}{more}"

    def __iter__(self) -> Iterator[tuple[str, str, str]]:
        self._lines.seek(0)
        return (tuple(json.loads(line)) for line in self._lines)


if TYPE_CHECKING:
    from khumbu.audio.intake import Header


class Reading:
    def __init__(self, folder: Path, options: ReadingOptions, texts: TextFiles, known_sets: Iterable[str] = ()) -> None:
        self.folder, self.options, self.texts = folder, options, texts
        self.only = options.corpus_dir.name if options.corpus_dir and options.corpus_dir.is_file() else None  # to read
        self.locator, self.sets = Locator(folder), SetNames(folder, known_sets, options.sets_by_name, bool(self.only))
        self.channels, self.unused = Channels(options.first_channel), Unused()
        self.language = language_named(options.language).code if options.language else ""
        self.keeps_untranscribed, self.untranscribed = options.missing_text in ("keep", "label"), 0
        self.header = functools.lru_cache(4096)(self._header)

    def audio_files(self) -> Iterator[str]:
        return (name for name, _ in (() if self.only else walk(self.folder)) if is_audio(name))

    def without_text(self, fault: str) -> str | None:
        """The fault of an utterance that has no text, unless --missing-text keeps it."""
        self.untranscribed += 1
        return None if self.keeps_untranscribed else fault

    def _header(self, path: str) -> "Header | None":
        """What an audio file says of itself, as evidence for what a text means."""
        from khumbu.audio.intake import header_of

        return header_of(os.path.join(self.folder, path))
