"""Greedy decoding with the teacher's CTC head."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from khumbu.arrays import Array
from khumbu.errors import UserError
from khumbu.models.folder import read_description


class CtcVocabulary:
    def __init__(self, folder: Path, blank: int | None) -> None:
        tokenizer, ids = read_description(folder, "tokenizer_config.json"), read_description(folder, "vocab.json")
        ids = ids.get(tokenizer.get("target_lang") or "", ids)  # MMS has one for each language
        if not ids or not all(isinstance(number, int) for number in ids.values()):
            raise UserError(f"{folder}/vocab.json should map each of the CTC head's tokens to its id.")
        delimiter = tokenizer.get("word_delimiter_token") or "|"
        delimiter = delimiter["content"] if isinstance(delimiter, dict) else delimiter
        self._text = {
            number: " " if token == delimiter else token
            for token, number in ids.items()
            if number != blank and token not in ("<s>", "</s>", "<pad>", "[PAD]")
        }

    @property
    def ids(self) -> dict[str, int]:
        """Of the tokens that are text. A space stands for the one between words."""
        return {token: number for number, token in self._text.items()}

    def words(self, logits: Iterable[Array]) -> list[str]:
        best = itertools.chain.from_iterable(piece.argmax(1).tolist() for piece in logits)
        return "".join(self._text.get(number, "") for number, _ in itertools.groupby(best)).split()
