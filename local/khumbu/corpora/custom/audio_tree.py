"""Audio files at any depth, each with a same-named transcript, or with no text at all."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from khumbu.corpora.corpus import Segment, is_audio, printable, walk
from khumbu.corpora.custom.rows import Row, faulty, id_from_path, set_of_folders
from khumbu.storage.text_files import TextFiles

# In order of preference.
TRANSCRIPT_ENDINGS = (".txt", ".lab", ".trn", ".text", ".original.txt", ".normalized.txt")
MAX_TRANSCRIPT_BYTES = 16 << 20
_NOT_A_TRANSCRIPT = re.compile(
    r"(read_?me|licen[cs]e|copying|notes?|changelog|citation|speakers|synthetic)\b", re.IGNORECASE
)


def stem_of(name: str) -> str:
    """What an audio file and its transcript have in common, be that `a.txt`, `A.TXT` or `a.wav.txt`."""
    name = unicodedata.normalize("NFC", name).casefold()
    for ending in sorted(TRANSCRIPT_ENDINGS, key=len, reverse=True):
        name = name.removesuffix(ending)
    return name.rpartition(".")[0] if is_audio(name) else name


def is_transcript(name: str) -> bool:
    return name.lower().endswith(TRANSCRIPT_ENDINGS)


def _preference(name: str) -> int:
    return max(place for place, ending in enumerate(TRANSCRIPT_ENDINGS) if name.lower().endswith(ending))


def pairs(folder: Path) -> Iterator[tuple[str | None, str | None]]:
    """(audio, transcript), either of which may be None.

    A transcript is beside its audio, or else the only one of that name anywhere, as with `wav/` and `txt/`.
    """
    lone_audio: list[str] = []
    lone_transcripts: dict[str, list[str]] = {}
    for _, files in itertools.groupby((name for name, _ in walk(folder)), key=os.path.dirname):
        names = list(files)
        transcripts = {
            stem_of(name): name for name in sorted(filter(is_transcript, names), key=_preference, reverse=True)
        }
        audio, present = list(filter(is_audio, names)), set(names)
        for name in audio:
            if stem_of(name) in transcripts:
                exact = name.rpartition(".")[0] + ".txt"  # a.wav and A.wav may each have their own
                yield (
                    name,
                    exact
                    if exact in present and _preference(transcripts[stem_of(name)]) == 0
                    else transcripts[stem_of(name)],
                )
            else:
                lone_audio.append(name)
        for stem in sorted(transcripts.keys() - set(map(stem_of, audio))):
            lone_transcripts.setdefault(os.path.basename(stem), []).append(transcripts[stem])
    for name in lone_audio:
        candidates = lone_transcripts.get(os.path.basename(stem_of(name)), [])
        fitting = [other for other in candidates if _in_parallel_folders(name, other)]
        yield name, fitting[0] if len(fitting) == 1 else None
        if len(fitting) == 1:
            candidates.remove(fitting[0])
    for name in itertools.chain(*lone_transcripts.values()):
        if not _NOT_A_TRANSCRIPT.match(os.path.basename(name)):
            yield None, name


def _in_parallel_folders(audio: str, transcript: str) -> bool:
    """Their paths differ only in a folder that is named for text, and the audio's folder in its place."""
    heard, written = audio.split("/")[:-1], transcript.split("/")[:-1]
    extra = [part for part in written if part not in heard]
    is_for_text = all(re.match("txt|text|trans|lab", part, re.IGNORECASE) for part in extra)
    return is_for_text and len([part for part in heard if part not in written]) <= 1 and (bool(extra) or not written)


class AudioTree:
    name = "."

    def __init__(self, folder: Path, texts: TextFiles, with_text: bool) -> None:
        self._folder, self._texts, self._with_text = folder, texts, with_text

    def describe(self) -> str:
        return "audio files " + ("with same-named transcripts" if self._with_text else "without any text")

    def rows(self) -> Iterator[Row]:
        unpaired = ((name, None) for name, _ in walk(self._folder) if is_audio(name))
        for audio, transcript in pairs(self._folder) if self._with_text else unpaired:
            source = printable(audio or transcript or "")
            set_name = set_of_folders(source)
            if audio is None:
                yield faulty(id_from_path(source.rpartition(".")[0]), source, "its audio file is missing", set_name)
            elif source != audio:
                yield faulty(id_from_path(source), source, "the path is not UTF-8", set_name)
            else:
                yield Row(self._segment(audio, transcript), source, audio, set_name)

    def _segment(self, audio: str, transcript: str | None) -> Segment:
        if transcript is None:
            return Segment("", fault=f"{audio} has no transcript" if self._with_text else None)
        text = " ".join(self._texts.text(self._folder / transcript, MAX_TRANSCRIPT_BYTES).split())
        return Segment("", text=text, fault=None if text else f"{transcript} is empty")
