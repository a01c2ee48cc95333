"""What a model made of a recording. It is stored, and all that follows works from it without the audio."""

import itertools
import re
from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.corpora.withdrawn import WITHDRAWN

RATE = 16000
TICKS = 100  # a second; of levels, and of all times here
TICKS_A_FRAME = 2  # of letters
BLANK, _FIRST_HAN = 0, 0x3400
CHOICES = 7  # kept of each frame: the blank, and the likeliest letters
MOST_COST = 10.0  # in nats. A model is often surer than it should be, so no letter costs more.
_COST_STEPS, _WHISPERS_LEAD = 16, 9
_LAST_MARKS = re.compile(r"\W*$")
SKIPPED = "speech that the transcriber skipped"
_A_DRAWN_OUT_WORD, _A_SLOW_LETTER, _A_DIGIT, _VOICED_DECIBELS = 60, 10, 5, 30  # in ticks, ticks, letters and decibels


class RecognizedWord(msgspec.Struct, array_like=True, gc=False):
    text: str  # with the space before it, if there is one
    start: int
    end: int
    probability: float = 1.0
    fault: str = ""  # why it must be in no segment
    language: str = ""


class Recognition(msgspec.Struct):
    """Of a stretch, or of a whole recording. A CTC model gives letters, and Whisper words."""

    levels: bytes = b""
    letters: bytes = b""
    costs: bytes = b""
    words: list[RecognizedWord] = []

    @staticmethod
    def joined(stretches: Iterable["Recognition"]) -> "Recognition":
        parts = list(stretches)
        levels, letters, costs = (
            b"".join(getattr(each, name) for each in parts) for name in Recognition.__struct_fields__[:3]
        )
        return Recognition(levels, letters, costs, [word for each in parts for word in each.words])

    def without(self, spans: list[tuple[float, float]]) -> "Recognition":
        """The words in these seconds lose their letters. Their times and last marks stay, so other segments do."""
        for word in self.words:
            if any(start <= (word.start + word.end) / 2 / TICKS < end for start, end in spans):
                word.text, word.fault = word.text and " _" + _LAST_MARKS.findall(word.text)[0], WITHDRAWN
        return self

    def words_in_time(self) -> list[RecognizedWord]:
        """In fluent speech, Whisper turns to a word before the last one has ended."""
        words = [msgspec.structs.replace(word) for word in self.words]
        for before, word in itertools.pairwise(words):
            if before.text and word.text and before.end == word.start:
                before.end = word.start = word.start + min(_WHISPERS_LEAD, (word.end - word.start) // 2)
        for word in words:
            word.fault = SKIPPED if word.text and not word.fault and self._sounds_for_too_long(word) else word.fault
        return words

    def _sounds_for_too_long(self, word: RecognizedWord) -> bool:
        """Where Whisper skips speech, as it does when voices overlap, a word beside the gap takes all of its time."""
        letters = sum(_A_DIGIT if each.isdigit() else 1 + 2 * (each > "\u3000") for each in word.text if each.isalnum())
        if word.end - word.start <= (longest := _A_DRAWN_OUT_WORD + _A_SLOW_LETTER * letters):
            return False
        levels = np.frombuffer(self.levels[word.start : word.end], np.uint8)
        return bool((levels > int(levels.max(initial=0)) - 2 * _VOICED_DECIBELS).sum() > longest)

    @property
    def decibels(self) -> Floats:
        decibels: Floats = np.frombuffer(self.levels, np.uint8).astype(np.float32) / np.float32(2)
        return decibels


class Frames:
    """For each 20 ms, some letters' code points, each with how much less likely it is than the best."""

    def __init__(self, letters: Array, costs: Array, most_cost: float = MOST_COST) -> None:
        self.letters, self.costs, self.most_cost = letters, costs, most_cost
        self.best: Array = letters[np.arange(len(letters)), costs.argmin(1)]

    @staticmethod
    def of(recognition: Recognition, folded: Callable[[str], str]) -> "Frames":
        costs = np.frombuffer(recognition.costs, np.uint8).reshape(-1, CHOICES) / np.float32(_COST_STEPS)
        letters = np.frombuffer(recognition.letters, np.uint32).reshape(-1, CHOICES)
        codes = np.arange(letters.max(initial=0) + 1, dtype=np.uint32)
        codes[_FIRST_HAN:] = [ord(folded(chr(code))) for code in codes[_FIRST_HAN:].tolist()]
        return Frames(codes[letters] if len(codes) > _FIRST_HAN else letters, costs)

    def spelling(self, first: int, end: int) -> Array:
        """What the model would write."""
        best = self.best[first:end]
        letters: Array = best[(best != BLANK) & (best != np.r_[BLANK, best[:-1]])]
        return letters

    def table(self, first: int, end: int, alphabet: Array) -> Floats:
        """[frames, alphabet], for an alphabet in rising order."""
        letters = self.letters[first:end]
        places = np.searchsorted(alphabet, letters).clip(max=len(alphabet) - 1)
        rows, choices = np.nonzero(alphabet[places] == letters)
        table = np.full((len(letters), len(alphabet)), self.most_cost, np.float32)
        np.minimum.at(table, (rows, places[rows, choices]), self.costs[first:end][rows, choices])
        return table


def packed_costs(costs: Floats) -> bytes:
    return bytes(np.round(costs.clip(0, MOST_COST) * _COST_STEPS).astype(np.uint8))


def levels_of(samples: Floats) -> bytes:
    """In half decibels. The high notes are stressed, so that hum hides no pause and a final s is none."""
    step = RATE // TICKS
    stressed = np.pad(samples[1:] - np.float32(0.9) * samples[:-1], (min(1, len(samples)), -len(samples) % step))
    power = np.square(stressed).reshape(-1, step).mean(1)
    return bytes((240 + 20 * np.log10(power + 1e-12)).round().clip(0, 255).astype(np.uint8))
