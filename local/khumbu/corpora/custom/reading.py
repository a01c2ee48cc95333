"""What the readers of all forms share while one corpus is read."""

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from khumbu.corpora.custom.channels import Channels
from khumbu.corpora.custom.locating import Locator
from khumbu.corpora.custom.set_names import SetNames
from khumbu.corpora.custom.unused import Unused
from khumbu.corpora.files import is_audio, walk
from khumbu.corpora.options import ReadingOptions
from khumbu.storage.text_files import TextFiles
from khumbu.text.languages import language_named

if TYPE_CHECKING:
    from khumbu.audio.intake import Header


class Reading:
    def __init__(self, folder: Path, options: ReadingOptions, texts: TextFiles, known_sets: Iterable[str] = ()) -> None:
        self.folder, self.options, self.texts = folder, options, texts
        self.only = options.corpus_dir.name if options.corpus_dir and options.corpus_dir.is_file() else None  # to read
        self.locator, self.sets = Locator(folder), SetNames(folder, known_sets, options.sets_by_name, bool(self.only))
        self.channels, self.unused = Channels(options.first_channel), Unused()
        self.language = language_named(options.language).code if options.language else ""
        self.header = functools.lru_cache(4096)(self._header)

    def audio_files(self) -> Iterator[str]:
        return (name for name, _ in (() if self.only else walk(self.folder)) if is_audio(name))

    def _header(self, path: str) -> "Header | None":
        """What an audio file says of itself, as evidence for what a text means."""
        from khumbu.audio.intake import header_of

        return header_of(os.path.join(self.folder, path))
