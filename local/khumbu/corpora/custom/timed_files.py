"""Files of timed text, and the audio that each belongs to."""

import os
import re
from collections import Counter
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
_TAGS = re.compile(r"\.([a-z]{2,3})(?:[-_][\w-]{2,12})?(?:\.(?:sdh|cc|hi|default))?$")  # as in talk.en-US.vtt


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
    path, words = reading.folder / name, Words(for_aligning, bool(reading.options.drop_unfit_cues))
    text, reader = reading.texts.text(path, 16 * MAX_TRANSCRIPT_BYTES, strict=False), _READERS[path.suffix.lower()]
    if "\0" in text:
        reading.texts.text(path, 16 * MAX_TRANSCRIPT_BYTES)  # for its message
    try:
        cues = reader(text, words) if reader is not json_cues or re.search('"(text|lines|word)"', text) else None
        for cue in (cue for cue in cues or () if is_damaged(f"{cue.text}{cue.speaker}{cue.recording}")):
            lines = enumerate(text.split("\n"), 1)
            raise reading.texts.not_text(
                path, next((n for n, line in lines if n >= cue.line and is_damaged(line)), cue.line)
            )
        return (
            None
            if cues is None
            else Timed(name, words.segments(cues, reader in (subtitle_cues, json_cues)), words.omitted)
        )
    except Faulty as fault:
        raise UserError(f"{reading.folder}/{Timed(name, [], []).where(fault.args[0])}: {fault.args[1]}.") from None


class TimedFiles:
    """A file is beside its audio or, if no other audio has that name, anywhere."""

    def __init__(self, reading: Reading, names: list[str], for_aligning: bool) -> None:
        self._reading, self._for_aligning = reading, for_aligning
        self._names = sorted(
            filter(is_timed, names), key=lambda name: [*_READERS].index(f".{name.rpartition('.')[2].lower()}")
        )

    @cached_property
    def _audio_stems(self) -> Counter[str]:
        return Counter(stem_of(os.path.basename(name)) for name in self._reading.audio_files())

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
            if len(parts) > 1 or (parts and stem not in self._audio_stems):
                for recording, part in parts.items():
                    found.setdefault(recording, []).append(part)
                    lost = () if recording in self._audio_stems else part.segments
                    whole.omitted.extend((cue.line, "text of recordings that are missing", cue.text) for cue, _ in lost)
            else:
                tag = None if stem in self._audio_stems else _TAGS.search(stem)
                own = Timed(name, [], [], tagged_language(tag[1]) if tag else "")
                found.setdefault(stem_of(stem[: tag.start()]) if tag else stem, []).append(own)
        return found

    def of(self, audio: str) -> Iterator[Timed]:
        """The times of all but the first do not matter."""
        stem, spoken, is_first = stem_of(os.path.basename(audio)), self._reading.language, True
        fits = self._by_stem.get(stem, [])
        fits = [
            fit for fit in fits if self._audio_stems[stem] < 2 or os.path.dirname(fit.name) == os.path.dirname(audio)
        ]
        tags = {fit.language for fit in fits if not fit.name.lower().endswith(".json")}
        if not spoken and len(tags) > 1 and "" not in tags:
            raise UserError(f"{audio} has subtitles in {', '.join(sorted(tags))}. Give --language the spoken one.")
        for fit in sorted(fits, key=lambda fit: fit.language != spoken):
            if fit.language and fit.language != spoken and (spoken or "" in tags):
                self._reading.unused.explain(fit.name, "subtitles in another language than the spoken one")
            elif (
                found := fit
                if fit.segments
                else read_timed(self._reading, fit.name, self._for_aligning or not is_first)
            ):
                is_first = False
                yield found._replace(language=fit.language)
