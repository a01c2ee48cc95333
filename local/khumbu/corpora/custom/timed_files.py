"""Files of timed text, and the audio that each belongs to."""

import os
import re
from collections import Counter
from functools import cached_property
from pathlib import Path

from khumbu.corpora.corpus import Cue
from khumbu.corpora.custom.annotations import ctm_cues, stm_cues, textgrid_cues, whisper_cues
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.subtitles import subtitle_cues
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES, stem_of
from khumbu.corpora.files import is_audio, walk
from khumbu.errors import UserError
from khumbu.text.languages import language_named

# In order of preference.
ENDINGS = (".textgrid", ".stm", ".vtt", ".ass", ".ssa", ".srt", ".json", ".ctm")
_OF_MANY_RECORDINGS = (".stm", ".ctm")
_LANGUAGE_TAG = re.compile(r"\.([a-z]{2,3})(?:[-_][\w-]{2,12})?$")  # as in talk.en-US.vtt
_MAX_BYTES = 16 * MAX_TRANSCRIPT_BYTES


def is_timed(name: str) -> bool:
    return name.lower().endswith(ENDINGS)


def cues_in(path: Path, reading: Reading) -> list[Cue] | None:
    """None for JSON that is not Whisper's."""
    text, ending = reading.texts.text(path, _MAX_BYTES), path.suffix.lower()
    readers = {".textgrid": textgrid_cues, ".stm": stm_cues, ".ctm": ctm_cues}
    try:
        if ending == ".json":
            return whisper_cues(text, str(path)) if '"text"' in text else None
        cues = readers[ending](text) if ending in readers else subtitle_cues(text, ending[1:].replace("ssa", "ass"))
    except ValueError as error:
        raise UserError(f"{path} is not a valid {ending[1:].upper()} file: {error}.") from None
    if (
        not cues
        and re.search(r"\w{3}", text.removeprefix("WEBVTT"))
        and not re.search(r"-->|Dialogue:|xmin|\d\.\d", text)
    ):
        raise UserError(f"{path} has text, but no times. If it is plain text, name it {path.stem}.txt.")
    return cues


class TimedFiles:
    """A file is beside its audio or, if no other audio has that name, anywhere."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        names = [name for name, _ in walk(reading.folder) if is_timed(name)]
        self._names = sorted(names, key=lambda name: ENDINGS.index(os.path.splitext(name)[1].lower()))

    @cached_property
    def _audio_stems(self) -> Counter[str]:
        return Counter(stem_of(os.path.basename(name)) for name, _ in walk(self._reading.folder) if is_audio(name))

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[str, str, list[Cue] | None]]]:
        """Each file with the language in its name, and its cues if it names its recordings itself."""
        found: dict[str, list[tuple[str, str, list[Cue] | None]]] = {}
        for name in self._names:
            stem, parts = stem_of(os.path.basename(name).rpartition(".")[0]), dict[str, list[Cue]]()
            for cue in (
                cues_in(self._reading.folder / name, self._reading) or ()
                if name.lower().endswith(_OF_MANY_RECORDINGS)
                else ()
            ):
                parts.setdefault(stem_of(os.path.basename(cue.recording)), []).append(cue)
            if len(parts) > 1 or (parts and stem not in self._audio_stems):
                for recording, cues in parts.items():
                    found.setdefault(recording, []).append((name, "", cues))
            else:
                tag = None if stem in self._audio_stems else _LANGUAGE_TAG.search(stem)
                found.setdefault(stem_of(stem[: tag.start()]) if tag else stem, []).append(
                    (name, tag[1] if tag else "", None)
                )
        return found

    def of(self, audio: str) -> tuple[str, list[Cue]] | None:
        stem = stem_of(os.path.basename(audio))
        fits = self._by_stem.get(stem, [])
        fits = [fit for fit in fits if self._audio_stems[stem] < 2 or os.path.dirname(fit[0]) == os.path.dirname(audio)]
        if len(tags := {tag for _, tag, _ in fits}) > 1:
            spoken = self._reading.options.language and language_named(self._reading.options.language).code
            wanted = spoken if spoken in tags else ""
            if not (fits := [fit for fit in fits if fit[1] == wanted]):
                raise UserError(f"{audio} has subtitles in {', '.join(sorted(tags))}. Give --language the spoken one.")
        for name, _, cues in fits:
            if (cues := cues or cues_in(self._reading.folder / name, self._reading)) is not None:
                return name, cues
        return None

    def without_audio(self) -> list[str]:
        named = ((stem, name) for stem, fits in self._by_stem.items() for name, _, _ in fits)
        return [name for stem, name in named if stem not in self._audio_stems and not name.lower().endswith(".json")]
