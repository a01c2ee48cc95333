"""What the readers of all forms share while one corpus is read."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from khumbu.corpora.custom.channels import Channels
from khumbu.corpora.custom.locating import Locator
from khumbu.corpora.custom.set_names import SetNames
from khumbu.corpora.options import ReadingOptions
from khumbu.storage.text_files import TextFiles

if TYPE_CHECKING:
    from khumbu.audio.intake import Header


class Reading:
    def __init__(self, folder: Path, options: ReadingOptions, texts: TextFiles, known_sets: Iterable[str] = ()) -> None:
        self.folder, self.options, self.texts = folder, options, texts
        self.locator, self.sets = Locator(folder), SetNames(folder, known_sets, options.sets_by_name)
        self.channels = Channels(options.first_channel)
        self.header = functools.lru_cache(4096)(self._header)

    def _header(self, path: str) -> "Header | None":
        """What an audio file says of itself, as evidence for what a text means."""
        from khumbu.audio.intake import header_of

        return header_of(os.path.join(self.folder, path))
