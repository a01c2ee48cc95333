"""Files of timed text, and the audio that each belongs to."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES, stem_of
from khumbu.errors import UserError
from khumbu.storage.text_files import is_damaged
from khumbu.text.languages import tagged_language
from khumbu.timed_text.annotations import ctm_cues, json_cues, stm_cues
from khumbu.timed_text.cues import Cue, Faulty
from khumbu.timed_text.spoken import Words
from khumbu.timed_text.subtitles import subtitle_cues
from khumbu.timed_text.textgrids import textgrid_cues

# In order of preference.
_READERS: dict[str, Callable[[str, Words], list[Cue] | None]] = {".textgrid": textgrid_cues, ".stm": stm_cues}
_READERS |= dict.fromkeys((".vtt", ".ass", ".ssa", ".srt"), subtitle_cues) | {".json": json_cues, ".ctm": ctm_cues}
# As in talk.en-US.vtt and Zoom's talk.transcript.vtt.
_TAG = re.compile(r"\.(?:sdh|cc|default|transcript|captions|([a-z]{2,3})(?:[-_][\w-]{2,12})?)$")


class Timed(NamedTuple):
    name: str
    segments: list[tuple[Cue, str | None]]  # each with why it is left out, if it is
    omitted: list[tuple[int, str, str]]
    language: str = ""

    def where(self, line: int) -> str:
        return f"{self.name}{', segment ' if self.name.lower().endswith('.json') else ':'}{line}" if line else self.name


def is_timed(name: str) -> bool:
    return name.lower().endswith(tuple(_READERS))


def read_timed(reading: Reading, name: str, for_aligning: bool) -> Timed | None:
    """None for JSON of another kind. Damaged bytes matter only in a text or a speaker's name."""
    path = reading.folder / name
    text, reader = reading.texts.text(path, 16 * MAX_TRANSCRIPT_BYTES, strict=False), _READERS[path.suffix.lower()]
    if "\0" in text:
        reading.texts.text(path, 16 * MAX_TRANSCRIPT_BYTES)  # for its message
    if reader is json_cues and not re.search('"(text|lines|word)"', text):
        return None

    def undamaged(words: Words) -> list[Cue] | None:
        for cue in (cues := reader(text, words)) or ():
            if is_damaged(f"{cue.text}{cue.speaker}{cue.recording}"):
                damaged = (number for number, line in enumerate(text.split("\n"), 1) if is_damaged(line))
                raise reading.texts.not_text(path, next((n for n in damaged if n >= cue.line), cue.line))
        return cues

    return accounted(reading, name, for_aligning, undamaged)


def accounted(
    reading: Reading, name: str, for_aligning: bool, read: Callable[[Words], list[Cue] | None]
) -> Timed | None:
    words = Words(for_aligning, bool(reading.options.drop_unfit_cues))
    try:
        return None if (cues := read(words)) is None else Timed(name, words.segments(cues), words.omitted)
    except Faulty as fault:
        raise UserError(f"{reading.folder}/{Timed(name, [], []).where(fault.args[0])}: {fault.args[1]}.") from None


class TimedFiles:
    """A file is beside its audio or in a parallel folder. If no other audio has that name, it may be anywhere."""

    def __init__(self, reading: Reading, names: list[str], for_aligning: bool) -> None:
        self._reading, self._for_aligning = reading, for_aligning
        self._names = [name for ending in _READERS for name in names if name.lower().endswith(ending)]

    @cached_property
    def _folders(self) -> dict[str, set[str]]:
        """Of the audio files with each stem."""
        found: dict[str, set[str]] = {}
        for folder, name in map(os.path.split, self._reading.audio_files()):
            found.setdefault(stem_of(name), set()).add(folder)
        return found

    @cached_property
    def _by_stem(self) -> dict[str, list[Timed]]:
        """Only those that name their recordings themselves are read yet."""
        found: dict[str, list[Timed]] = {}
        for name in self._names:
            stem, parts = stem_of(os.path.basename(name).rpartition(".")[0]), dict[str, Timed]()
            has_many = name.lower().endswith((".stm", ".ctm"))
            whole = (has_many and read_timed(self._reading, name, self._for_aligning)) or Timed(name, [], [])
            for cue, why in whole.segments:
                recording = stem_of(os.path.basename(cue.recording))
                parts.setdefault(recording, Timed(name, [], whole.omitted)).segments.append((cue, why))
            if len(parts) > 1 or (parts and stem not in self._folders):
                for recording, part in parts.items():
                    found.setdefault(recording, []).append(part)
                    lost = () if recording in self._folders else part.segments
                    whole.omitted.extend((cue.line, "text of recordings that are missing", cue.text) for cue, _ in lost)
                continue
            language = ""
            while stem not in self._folders and (tag := _TAG.search(stem)):
                stem, language = stem_of(stem[: tag.start()]), tagged_language(tag[1] or "") or language
            found.setdefault(stem, []).append(Timed(name, [], [], language))
        return found

    def of(self, audio: str) -> Iterator[Timed]:
        folder, stem, spoken = os.path.dirname(audio), stem_of(os.path.basename(audio)), self._reading.language
        fits = [
            fit
            for fit in self._by_stem.get(stem, [])
            if is_for(os.path.dirname(fit.name), folder, self._folders.get(stem, set()))
        ]
        tags = {fit.language for fit in fits if not fit.name.lower().endswith(".json")}
        if not spoken and len(tags) > 1 and "" not in tags:
            raise UserError(f"{audio} has subtitles in {', '.join(sorted(tags))}. Give --language the spoken one.")
        for fit in sorted(fits, key=lambda fit: fit.language != spoken):
            if fit.language and fit.language != spoken and (spoken or "" in tags):
                self._reading.unused.explain(fit.name, "subtitles in another language than the spoken one")
            elif found := fit if fit.segments else read_timed(self._reading, fit.name, self._for_aligning):
                yield found._replace(language=fit.language)


def is_for(own: str, audio: str, with_such_audio: set[str]) -> bool:
    """Of folders. `out/anna` is parallel to `wav/anna` and to `anna`."""
    if len(with_such_audio) < 2 or own in with_such_audio:
        return len(with_such_audio) < 2 or own == audio
    return bool(below := own.partition("/")[2]) and below in (audio, audio.partition("/")[2])
