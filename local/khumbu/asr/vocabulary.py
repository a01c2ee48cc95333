"""A student's tokens: from text to their ids, and back."""

import itertools
from pathlib import Path

from khumbu.text.symbols import SPECIAL_TOKENS, WORD_BOUNDARY
from khumbu.text.tags import UNKNOWN_TAG

BLANK, UNKNOWN = 0, SPECIAL_TOKENS.index("<unk>")


class Vocabulary:
    """From a folder with `bpe.model`, or else with the characters' `tokens.txt`; or from a list of those."""

    def __init__(self, folder: Path | list[str]) -> None:
        self._pieces = None
        if isinstance(folder, list):
            self.tokens: list[str] = folder
        elif (folder / "bpe.model").is_file():
            import sentencepiece

            self._pieces = sentencepiece.SentencePieceProcessor(model_proto=(folder / "bpe.model").read_bytes())
            self.tokens = list(map(self._pieces.id_to_piece, range(len(self._pieces))))
        else:
            self.tokens = (folder / "tokens.txt").read_text(encoding="utf-8").split()[::2]
        self._ids = {token: number for number, token in enumerate(self.tokens)}

    @property
    def space(self) -> int | None:
        """The token between two words, which pieces do not have."""
        return None if self._pieces else self._ids[WORD_BOUNDARY]

    def encode(self, text: str) -> list[int]:
        if self._pieces:
            return [number if number > UNKNOWN else UNKNOWN for number in self._pieces.encode(text)]
        characters = UNKNOWN_TAG.sub(" ", WORD_BOUNDARY.join(text.split()))  # no token is a space
        return [self._ids.get(character, UNKNOWN) for character in characters]


def least_frames(tokens: list[int]) -> int:
    """CTC needs a blank between two equal tokens."""
    return max(1, len(tokens) + sum(a == b for a, b in itertools.pairwise(tokens)))
