"""CTC beam search with an n-gram LM, by flashlight-text.

A hypothesis scores ln P(CTC) + alpha log10 P(LM) + beta words.

flashlight's search with a word LM allows only the words in its trie. So that a name which was heard clearly survives,
an utterance's greedy words that the LM lacks join the trie for that utterance, as the LM's unknown word at a further
cost.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
from khumbu.lm.files import MARKERS, order_of, words_of
from khumbu.lm.recombining import RecombiningLM

BEAM_THRESHOLD = 30.0  # below the best hypothesis
UNKNOWN_COST = 6.0  # in log10, for the spelling, which P(<unk>) leaves out
_MOST_UNKNOWN_WORDS = 1000  # in an utterance
_IMPOSSIBLE = -1e4


class BeamSearch:
    """A character LM, or none, allows any tokens, and beta plays no part."""

    def __init__(self, vocabulary: Vocabulary, lm: Path | None, lm_unit: str = "word") -> None:
        self._vocabulary, self._tokens = vocabulary, vocabulary.tokens
        self._trie: Any = None
        # flashlight wants a token for the gaps between words. Pieces have none, so they get one that never occurs.
        self._has_spaces = vocabulary.space is not None
        self._gap = len(self._tokens) if vocabulary.space is None else vocabulary.space
        # flashlight has no cost for a single word, so an unknown one ends in a token of its own, which carries it.
        self._unknown_end = len(self._tokens) + 1
        if lm is None:
            self._lm = flashlight.ZeroLM()
        elif lm_unit == "char":
            self._lm = _kenlm(lm, [*self._tokens, "<gap>", "<unknown end>"])
        else:
            self._use_words(vocabulary, lm)

    def _use_words(self, vocabulary: Vocabulary, lm: Path) -> None:
        spellings = {word: found for word in words_of(lm) if (found := _spelt(word, vocabulary))}
        if not spellings:
            raise UserError(f"the student's tokens can spell none of the words of {lm}. Is it for another language?")
        self._words = [written for written, _ in spellings.values()]
        self._known = set(self._words)
        # With their spaces, no LM has these.
        kenlm = _kenlm(lm, [*spellings, *(f"unknown {number}" for number in range(_MOST_UNKNOWN_WORDS))])
        self._lm, self._trie = RecombiningLM(kenlm, order_of(lm)), flashlight.Trie(self._unknown_end + 1, self._gap)
        no_history = kenlm.start(True)  # a word under way is judged by its unigram
        self._unknown_score = kenlm.score(no_history, len(self._words))[1] - UNKNOWN_COST
        for number, (_, tokens) in enumerate(spellings.values()):
            self._trie.insert(
                tokens + ([self._gap] if self._has_spaces else []), number, kenlm.score(no_history, number)[1]
            )
        self._trie.smear(flashlight.SmearingMode.MAX)

    def __call__(
        self, log_probs: Array, alpha: float, beta: float, beam_size: int, cutoff_top_n: int, cutoff_prob: float = 1.0
    ) -> list[str]:
        scores = self._emissions(log_probs, cutoff_prob, alpha)
        decoder = self._decoder(alpha, beta, beam_size, min(cutoff_top_n, scores.shape[1]))
        if not self._trie:
            best = _best(decoder, scores)
            return greedy_words(best.tokens[1:-1], [*self._tokens, "", ""]) if best else []
        with self._unknown_words_of(log_probs) as unknown:
            best = _best(decoder, scores)
        known = len(self._words)
        numbers = (number for number in (best.words if best else ()) if number >= 0)
        return [self._words[number] if number < known else unknown[number - known] for number in numbers]

    @contextmanager
    def _unknown_words_of(self, log_probs: Array) -> Iterator[list[str]]:
        heard = dict.fromkeys(greedy_words(log_probs.argmax(1).tolist(), self._tokens))
        spelt = (_spelt(word, self._vocabulary) for word in heard if word not in self._known)
        spellings, branches = list(filter(None, spelt))[:_MOST_UNKNOWN_WORDS], []
        try:
            for number, (_, tokens) in enumerate(spellings, len(self._words)):
                path = [*tokens, self._unknown_end]
                shared = next(length for length in range(len(path)) if not self._trie.search(path[: length + 1]))
                branches.append((self._trie.search(path[:shared]), path[shared]))
                self._trie.insert(path, number, self._unknown_score)
                for length in range(shared, len(path)):
                    self._trie.search(path[: length + 1]).max_score = self._unknown_score
            yield [word for word, _ in spellings]
        finally:
            for node, token in branches:
                node.children = {other: child for other, child in node.children.items() if other != token}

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

    def _emissions(self, log_probs: Array, cutoff_prob: float, alpha: float) -> Array:
        """With columns for our own two tokens, and a certain space or blank after the end, to close the last word."""
        scores = np.full((len(log_probs) + bool(self._trie), self._unknown_end + 1), _IMPOSSIBLE, np.float32)
        own = scores[: len(log_probs), : len(self._tokens)]
        own[:] = log_probs
        if cutoff_prob < 1:
            falling = np.sort(own, 1)[:, ::-1]
            kept = np.minimum((np.exp(falling).cumsum(1) < cutoff_prob).sum(1), own.shape[1] - 1)
            own[own < np.take_along_axis(falling, kept[:, None], 1)] = _IMPOSSIBLE
        if self._trie:
            after_words = self._gap if self._has_spaces else BLANK
            scores[-1, after_words] = 0
            scores[:, self._unknown_end] = scores[:, after_words] - alpha * UNKNOWN_COST
        return scores


def _best(decoder: Any, scores: Array) -> Any:
    return max(decoder.decode(scores.ctypes.data, *scores.shape), key=lambda result: result.score, default=None)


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
