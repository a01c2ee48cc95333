"""The two sides that are matched: a text's words as they are written, and what is heard in a recording."""

import math
import re
from dataclasses import dataclass

from khumbu.text.scripts import UNSPACED, bare, compiled


@dataclass(slots=True)
class Sound:
    start: int
    end: int
    text: str = ""
    fault: str = ""  # why it is no word to keep
    spoken: str = ""  # if not as it is written
    is_spaced: bool = True  # from the word before it
    follows: bool = True  # whether it may be in one segment with that one
    weight: int = 1
    cost: float = 0.0  # in nats, over all of its weight
    place: int = -1  # in the script
    speaker: str | None = None
    language: str | None = None

    @property
    def confidence(self) -> float:
        return math.exp(-self.cost / self.weight)


_OPENS = r"[\p{Ps}\p{Pi}¿¡\p{Sc}]"
_WORD = (
    # Marks that stand alone go with their neighbour, and a dash parts two words as a space does.
    rf"(?:{_OPENS}+[^\S\n]?|[^\w\s]|_)*"
    rf"(?:[[{UNSPACED}]&&\p{{L}}]\p{{M}}*|[\w--[_{UNSPACED}]](?:(?!--|\.\.\.)[^\s{UNSPACED}—\u2013…\u3000-\u303f\uff0c\uff1a\uff1b\uff01\uff1f\uff08\uff09])*)"
    rf"(?:(?!{_OPENS})[^\w\s]|_)*?(?:(?<=[-—\u2013…])(?=[\"']?\w)|(?=[\w\s]|{_OPENS}|$))"
    r"(?:[^\S\n](?:(?!\p{Ps}|\p{Pi})[^\w\s])+(?=\s|$))*"
)
_ENDS_SENTENCE = re.compile(r"[.!?…。\uff01\uff1f؟।\u0589][\W_]*$")


def word_spans(text: str) -> list[tuple[int, int]]:
    """In a script without spaces, each character is a word."""
    return [found.span() for found in compiled(_WORD).finditer(text)]


def words_of(text: str) -> list[str]:
    return [text[start:end] for start, end in word_spans(text)]


def ends_sentence(word: str) -> bool:
    return bool(_ENDS_SENTENCE.search(word))


def ends_clause(word: str) -> bool:
    return not word.endswith(bare(word))
