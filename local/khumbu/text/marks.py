"""What the phoneme back ends share: VALL-E's tokens, one for each phone and each mark, with `_` between words."""

import re
from abc import ABC, abstractmethod

from khumbu.text.normalize import straighten_quotes

WORD_SEPARATOR = "_"
STRESS = "ˈ"
_ALWAYS_MARKS = ';!?¡¿—–…"«»‹›(){}\\[\\]。，、；：！？（）《》〈〉「」『』【】،؛؟।॥'
# Marks, and the spaces around them, except between digits, where they belong to a number.
_MARKS = re.compile(rf"(\s*(?:(?:[{_ALWAYS_MARKS}]|(?<!\d)[.,:]|[.,:](?!\d))\s*)+)")
_DASH = re.compile(r"--+|(?<= )-(?= )")


class PhraseTokenizer(ABC):
    """A text's tokens depend on that text alone. Marks are handled here, as back ends lose them."""

    def __init__(self, keep_punctuation: bool) -> None:
        self._keep_punctuation = keep_punctuation

    def __call__(self, text: str) -> list[str]:
        tokens: list[str] = []
        for place, part in enumerate(_MARKS.split(_DASH.sub("—", " ".join(straighten_quotes(text).split())))):
            if place % 2:
                tokens += part.replace(" ", WORD_SEPARATOR) if self._keep_punctuation else ()
            elif part:
                for number, word in enumerate(filter(None, self.words(part))):
                    is_parted = number or (tokens and not self._keep_punctuation)
                    tokens += [WORD_SEPARATOR, *word] if is_parted else word
        return tokens

    @abstractmethod
    def words(self, phrase: str) -> list[list[str]]:
        """The phones of each word of a text without marks."""
