"""Pairing audio files with the transcripts that have their names."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

from khumbu.corpora.files import is_audio

MAX_TRANSCRIPT_BYTES = 16 << 20
# In order of preference.
TRANSCRIPT_ENDINGS = (".txt", ".lab", ".trn", ".text", ".original.txt", ".normalized.txt")
_LONGEST_FIRST = sorted(TRANSCRIPT_ENDINGS, key=len, reverse=True)
_FOR_TEXT = re.compile("txt|text|trans|lab", re.IGNORECASE)
_FOR_AUDIO = re.compile("wav|audio|flac|mp3|ogg|opus|clips", re.IGNORECASE)
_MOST_FOLDERS_FOR_TEXT = 3

_Place = tuple[str, ...]  # folders, and then a stem


def stem_of(name: str) -> str:
    """What an audio file and its transcript have in common, be that `a.txt`, `A.TXT` or `a.wav.txt`."""
    name = unicodedata.normalize("NFC", name).casefold()
    for ending in _LONGEST_FIRST:
        name = name.removesuffix(ending)
    return name.rpartition(".")[0] if is_audio(name) else name


def is_transcript(name: str) -> bool:
    return name.lower().endswith(TRANSCRIPT_ENDINGS)


def _preference(name: str) -> int:
    return max(place for place, ending in enumerate(TRANSCRIPT_ENDINGS) if name.lower().endswith(ending))


def pairs(audio: Iterable[str], transcripts: list[str]) -> dict[str, str]:
    """A transcript is beside its audio, or else in a parallel folder, as with `wav/` and `txt/`."""
    by_stem = {stem_of(name): name for name in sorted(transcripts, key=_preference, reverse=True)}
    found, lone_audio, present = {}, [], set(transcripts)
    for name in audio:
        if transcript := by_stem.get(stem_of(name)):
            # a.wav and A.wav may each have their own, and so may a.wav and a.mp3.
            own = (each for each in (f"{name}.txt", name.rpartition(".")[0] + ".txt") if each in present)
            found[name] = next(own, transcript)
        else:
            lone_audio.append(name)
    taken = set(map(stem_of, found))
    return found | _in_parallel_folders(lone_audio, [name for stem, name in by_stem.items() if stem not in taken])


def _in_parallel_folders(audio: list[str], transcripts: list[str]) -> dict[str, str]:
    """Their paths differ only in folders that are named for text, and one of the audio's in their place."""
    by_place: dict[_Place, list[str]] = {}
    for name in transcripts:
        for place in _without_text_folders(tuple(stem_of(name).split("/"))):
            by_place.setdefault(place, []).append(name)
    claims: dict[str, list[tuple[str, str]]] = {}  # a transcript -> audio, with the folder that was passed over
    for name in audio:
        parts = tuple(stem_of(name).split("/"))
        fits = [(text, "") for text in by_place.get(parts, ())[:2]] or [
            (text, folder)
            for at, folder in enumerate(parts[:-1])
            for text in by_place.get(parts[:at] + parts[at + 1 :], ())[:2]
        ]
        if len({text for text, _ in fits}) == 1:
            claims.setdefault(fits[0][0], []).append((name, fits[0][1]))
    # One text cannot be that of both anna/1.wav and ben/1.wav, but it can be that of wav/1.wav and mp3/1.mp3.
    return {
        name: text
        for text, claimants in claims.items()
        if len(folders := {folder for _, folder in claimants}) == 1 or all(map(_FOR_AUDIO.match, folders))
        for name, _ in claimants
    }


def _without_text_folders(parts: _Place) -> set[_Place]:
    places = [at for at, folder in enumerate(parts[:-1]) if _FOR_TEXT.match(folder)][:_MOST_FOLDERS_FOR_TEXT]
    choices = (chosen for count in range(len(places)) for chosen in itertools.combinations(places, count + 1))
    shorter = {tuple(part for at, part in enumerate(parts) if at not in chosen) for chosen in choices}
    return shorter if len(parts) > 1 else {parts}
