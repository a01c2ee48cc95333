"""An n-gram LM for flashlight in which histories that end alike are one state.

flashlight's own keeps a state for each whole history. In a long utterance its beam then fills with hypotheses that
differ only in words long past, and needs to be about ten times as wide for the same errors. The search adds up the
hypotheses that it merges, which is an approximation, so the first few words, for which any beam has room, are kept
apart.
"""

import functools
from typing import Any

from flashlight.lib.text.decoder import LM

_EXACT_WORDS = 4
_START = -1


class RecombiningLM(LM):
    def __init__(self, lm: Any, order: int) -> None:
        LM.__init__(self)
        self._lm, self._remembered = lm, order - 1

    def start(self, without_sentence_start: bool) -> Any:
        state = self._lm.start(without_sentence_start)
        self._states: dict[tuple[int, ...], Any] = {}
        self._histories: dict[Any, tuple[int, ...]] = {state: (_START,)}
        # The search asks the same on frame after frame.
        self.score = functools.cache(self._score)
        return state

    def _score(self, state: Any, word: int) -> tuple[Any, float]:
        following, score = self._lm.score(state, word)
        history = (*self._histories[state], word)
        if history[0] != _START or len(history) > 1 + _EXACT_WORDS:
            history = history[-self._remembered :]
        following = self._states.setdefault(history, following)
        self._histories[following] = history
        return following, score

    def finish(self, state: Any) -> Any:
        return self._lm.finish(state)
