"""How much less likely a CTC model finds a transcript than what it hears."""

import math
import unicodedata

import torch
import torch.nn.functional as F

from khumbu.arrays import Array
from khumbu.text.languages import ENGLISH, Language
from khumbu.text.normalize import normalizer

IMPOSSIBLE = 1000.0  # the text has more letters than the audio has frames


class Speller:
    """Text as a teacher's tokens, whatever its case, punctuation, accents and numbers."""

    def __init__(self, ids: dict[str, int]) -> None:
        self._ids = ids
        needs_numbers_spelt = "0" not in ids and ("E" in ids or "e" in ids)
        self._rules = ["unicode", "quotes", "punctuation", *(["numbers"] if needs_numbers_spelt else [])]

    def __call__(self, text: str, language: Language = ENGLISH) -> list[int] | None:
        """None if the teacher lacks most of its letters."""
        words = normalizer(self._rules, language)(text).split()
        spelt = [[number for letter in word if (number := self._id(letter)) is not None] for word in words]
        if 2 * sum(map(len, spelt)) < sum(map(len, words)):
            return None
        space = [self._ids[" "]] if " " in self._ids else []
        return [number for word in spelt if word for number in (*word, *space)]

    def _id(self, letter: str) -> int | None:
        forms = (
            form
            for each in (letter, unicodedata.normalize("NFKD", letter)[0])
            for form in (each, each.upper(), each.lower())
        )
        return next((self._ids[form] for form in forms if form in self._ids), None)


def mismatch(logits: Array, tokens: list[int], blank: int, space: int | None) -> float:
    """In nats, over the root of the length, since even a right transcript gathers small losses as it goes on."""
    log_probs = torch.from_numpy(logits).double().log_softmax(1)
    heard = [number for number in log_probs.argmax(1).unique_consecutive().tolist() if number != blank]

    def loss(labels: list[int]) -> float:
        target = torch.tensor(labels, dtype=torch.long)
        return float(
            F.ctc_loss(log_probs, target, torch.tensor(len(log_probs)), torch.tensor(len(labels)), blank, "sum")
        )

    # Some models end the last word with a space, and some do not.
    forms = [tokens, tokens[:-1]] if tokens[-1:] == [space] else [tokens]
    return min(IMPOSSIBLE, max(0.0, min(map(loss, forms)) - loss(heard)) / math.sqrt(max(1, len(tokens))))
