"""CTC beam search with an n-gram LM, by flashlight-text.

A hypothesis scores ln P(CTC) + alpha log10 P(LM) + beta words.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from flashlight.lib.text import decoder as flashlight
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

from khumbu.arrays import Array
from khumbu.asr.runtime import greedy_words
from khumbu.asr.vocabulary import BLANK, UNKNOWN, Vocabulary
from khumbu.errors import UserError
from khumbu.lm.files import MARKERS, words_of

BEAM_THRESHOLD = 30.0  # below the best hypothesis
_IMPOSSIBLE = -1e4


class BeamSearch:
    """A word LM allows only its own words. A character LM, or none, allows any tokens, and beta plays no part."""

    def __init__(self, vocabulary: Vocabulary, lm: Path | None, lm_unit: str = "word") -> None:
        self._tokens = vocabulary.tokens
        self._trie: Any = None
        # flashlight wants a token for the gaps between words. Pieces have none, so they get one that never occurs.
        self._has_spaces = vocabulary.space is not None
        self._gap = len(self._tokens) if vocabulary.space is None else vocabulary.space
        if lm is None:
            self._lm = flashlight.ZeroLM()
        elif lm_unit == "char":
            self._lm = _kenlm(lm, [*self._tokens, "<gap>"])
        else:
            self._use_words(vocabulary, lm)

    def _use_words(self, vocabulary: Vocabulary, lm: Path) -> None:
        spellings = {word: found for word in words_of(lm) if (found := _spelt(word, vocabulary))}
        if not spellings:
            raise UserError(f"the student's tokens can spell none of the words of {lm}.")
        self._words = [written for written, _ in spellings.values()]
        self._lm, self._trie = _kenlm(lm, [*spellings, "<unk>"]), flashlight.Trie(len(self._tokens) + 1, self._gap)
        start = self._lm.start(False)
        for number, (_, tokens) in enumerate(spellings.values()):
            self._trie.insert(tokens + [self._gap] * self._has_spaces, number, self._lm.score(start, number)[1])
        self._trie.smear(flashlight.SmearingMode.MAX)

    def __call__(
        self, log_probs: Array, alpha: float, beta: float, beam_size: int, cutoff_top_n: int, cutoff_prob: float = 1.0
    ) -> list[str]:
        scores = self._emissions(log_probs, cutoff_prob)
        tried = min(cutoff_top_n, scores.shape[1])
        decoder = self._decoder(alpha, beta, beam_size, tried)
        if not (results := decoder.decode(scores.ctypes.data, *scores.shape)):
            return []
        best = max(results, key=lambda result: result.score)
        if self._trie:
            return [self._words[number] for number in best.words if number >= 0]
        return greedy_words(best.tokens[1:-1], [*self._tokens, ""])

    def _decoder(self, alpha: float, beta: float, beam_size: int, tried: int) -> Any:
        common = {
            "beam_size": beam_size,
            "beam_size_token": tried,
            "beam_threshold": BEAM_THRESHOLD,
            "lm_weight": alpha,
        }
        common |= {"sil_score": 0.0, "log_add": True, "criterion_type": flashlight.CriterionType.CTC}
        if not self._trie:
            options = flashlight.LexiconFreeDecoderOptions(**common)
            return flashlight.LexiconFreeDecoder(options, self._lm, self._gap, BLANK, [])
        options = flashlight.LexiconDecoderOptions(**common, word_score=beta, unk_score=-np.inf)
        return flashlight.LexiconDecoder(options, self._trie, self._lm, self._gap, BLANK, len(self._words), [], False)

    def _emissions(self, log_probs: Array, cutoff_prob: float) -> Array:
        """With a column for the gap, and a certain space after the end, which closes the last word."""
        closes = bool(self._trie and self._has_spaces)
        scores = np.full((len(log_probs) + closes, len(self._tokens) + 1), _IMPOSSIBLE, np.float32)
        own = scores[: len(log_probs), :-1]
        own[:] = log_probs
        if cutoff_prob < 1:
            falling = np.sort(own, 1)[:, ::-1]
            kept = np.minimum((np.exp(falling).cumsum(1) < cutoff_prob).sum(1), own.shape[1] - 1)
            own[own < np.take_along_axis(falling, kept[:, None], 1)] = _IMPOSSIBLE
        scores[len(log_probs) :, self._gap] = 0
        return scores


def _spelt(word: str, vocabulary: Vocabulary) -> tuple[str, list[int]] | None:
    """In the student's case, whatever the LM's is."""
    for written in () if word.lower() in MARKERS else (word, word.upper(), word.lower()):
        if (tokens := vocabulary.encode(written)) and UNKNOWN not in tokens:
            return written, tokens
    return None


def _kenlm(path: Path, words: Iterable[str]) -> Any:
    try:
        return KenLM(str(path), Dictionary(list(words)))
    except (RuntimeError, ValueError) as error:
        raise UserError(f"KenLM cannot load {path}: {' '.join(str(error).split())[-300:]}") from None
