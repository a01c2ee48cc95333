"""WenetSpeech4TTS: a list of files in three tiers of quality, each with a text file and a DNSMOS score."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from khumbu.corpora.corpus import Entry, Segment
from khumbu.corpora.files import File, walk
from khumbu.corpora.undivided import UndividedCorpus
from khumbu.errors import UserError
from khumbu.storage.database import database

TIERS = "Premium", "Standard", "Basic"  # each holds those before it
_LIST = "filelists/Basic_filelist.lst"
_MAX_TEXT_BYTES = 1 << 20


class WenetSpeech4Tts(UndividedCorpus):
    prefix = "wenetspeech4tts"

    @property
    def folder(self) -> Path:
        if self.options.corpus_dir is None:
            raise UserError(
                "WenetSpeech4TTS cannot be downloaded without accepting its terms. Get it as "
                "https://wenetspeech4tts.github.io/wenetspeech4tts describes, then give --corpus-dir its folder."
            )
        return self._folder_named("WenetSpeech4TTS")

    @property
    def _tiers(self) -> tuple[str, ...]:
        return TIERS[: TIERS.index(self.options.tier.capitalize()) + 1]

    @property
    def _scores(self) -> str:
        return f"DNSMOS_P808Scores/{self._tiers[-1]}_DNSMOS.lst"

    def archives(self, sets: tuple[str, ...]) -> dict[str, Any]:
        self.check_layout()  # raises, saying how to get it
        return {}

    def check_layout(self) -> None:
        self.require(_LIST)

    def division_settings(self) -> dict[str, Any]:
        return super().division_settings() | {"tier": self.options.tier}

    def files(self, set_name: str) -> Iterator[File]:
        for name in (_LIST, self._scores, *self._tiers):
            if (self.folder / name).is_dir():
                yield from walk(self.folder, name)
            elif (self.folder / name).is_file():
                yield name, (self.folder / name).stat()

    def _pairs(self, name: str) -> Iterator[tuple[str, str, str]]:
        """(id, value, where it is stated)."""
        for number, line in enumerate(self.texts.lines(self.folder / name), 1):
            if len(words := line.strip().split(maxsplit=1)) == 1:
                raise UserError(f"{self.folder / name}:{number}: expected an id, a space and a value.")
            if words:
                yield words[0], words[1], f"{name}:{number}"

    def _listed(self) -> Iterator[tuple[str, str, str]]:
        for name, path, source in self._pairs(_LIST):
            path = path.removeprefix("../")
            if (tier := path.partition("/")[0]) not in TIERS:
                raise UserError(f"{self.folder}/{source}: the path should start with one of ../{', ../'.join(TIERS)}.")
            if tier in self._tiers:
                yield name, path, source

    def entries(self, set_name: str) -> Iterator[Entry]:
        """Through a temporary database, as the lists have millions of lines."""
        with database() as db:
            db.execute("CREATE TABLE scores (id TEXT PRIMARY KEY, score REAL)")
            db.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, source TEXT)")
            if (self.folder / self._scores).is_file():
                scores = (row[:2] for row in self._pairs(self._scores))
                db.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", scores)
            for name, path, source in self._listed():
                if db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (name, source)).rowcount:
                    score = db.execute("SELECT score FROM scores WHERE id = ?", (name,)).fetchone()
                    yield Entry(name, path, [self._segment(name, PurePosixPath(path), score and score[0])])
                else:
                    (first,) = db.execute("SELECT source FROM seen WHERE id = ?", (name,)).fetchone()
                    yield Entry(source, None, [Segment(name, fault=f"duplicate id: {source} repeats {first}")])

    def _segment(self, name: str, audio: PurePosixPath, score: float | None) -> Segment:
        file = audio.parent.parent / "txts" / f"{audio.stem}.txt"
        if not (self.folder / file).is_file():
            return Segment(name, fault=f"{file} is missing")
        first, _, rest = self.texts.text(self.folder / file, _MAX_TEXT_BYTES).strip().partition("\n")
        if len(words := first.split(maxsplit=1)) < 2:
            return Segment(name, fault=f"{file} has no text")
        custom = {"timestamp": rest.strip().partition("\n")[0], "dns_mos": score}
        return Segment(name, text=words[1].strip(), language="Chinese", custom=custom)
