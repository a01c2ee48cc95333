"""The n-gram LM of people's training text, with which a CTC model labels where that helps on dev."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from khumbu.adapt.spelling import as_spoken
from khumbu.arrays import Array
from khumbu.asr.beam_search import BeamSearch
from khumbu.asr.vocabulary import Vocabulary
from khumbu.engine.job import Job
from khumbu.lm.kneser_ney import estimate
from khumbu.manifests import Cut, without_context
from khumbu.table.layout import CutSource
from khumbu.table.runner import extract
from khumbu.teachers.ctc import CtcVocabulary
from khumbu.text.profile import language_in
from khumbu.text.scoring import Score, scoring_words, write_lines
from khumbu.text.symbols import SPECIAL_TOKENS, WORD_BOUNDARY

_BEAM, _TOKENS_TRIED, _NEVER = 32, 12, -1e4
_LEAST_GAIN = 0.02  # of the errors


class Weighting(NamedTuple):
    alpha: float
    beta: float


def _cuts(job: Job) -> Iterable[Cut]:
    return (cut for source in job.param("sources", list[CutSource]) for cut in source.read(job.work.root))


def _spoken(job: Job, cut: Cut) -> str:
    return as_spoken(cut.supervisions[0].spoken_text or "", cut.language, language_in(job.settings))


def estimate_lm(job: Job) -> None:
    sentences = (_spoken(job, cut).split() for cut in _cuts(job))
    write_lines(job.output(job.path("lm")), estimate(sentences, job.settings["lm_order"]))


class Decoder:
    """The student's beam search, on the columns of a teacher's CTC head."""

    def __init__(self, folder: Path, blank: int, lm: Path) -> None:
        ids = {token: number for token, number in CtcVocabulary(folder, blank).ids.items() if len(token) == 1}
        self._columns = [blank, -1, -1, ids.pop(" ", -1), *ids.values()]
        self._search = BeamSearch(Vocabulary([*SPECIAL_TOKENS, WORD_BOUNDARY, *ids]), lm)

    def __call__(self, logits: Array, weighting: Weighting) -> list[str]:
        log_probs = np.pad(log_softmax(logits, 1), ((0, 0), (0, 1)), constant_values=_NEVER)
        return self._search(log_probs[:, self._columns], *weighting, _BEAM, _TOKENS_TRIED)


def best_weighting(job: Job, model: Any, decoder: Decoder) -> dict[str, Any]:
    rows = extract(map(without_context, _cuts(job)), model, _Heard.of, job.advance)
    heard = [each for each in rows if isinstance(each, _Heard)]

    def wer(weighting: Weighting | None) -> float:
        score = Score()
        for each in heard:
            words = decoder(each.logits, weighting) if weighting else model.words([each.logits])
            score.add(each.cut.id, scoring_words(_spoken(job, each.cut)), scoring_words(" ".join(words)))
        return score.wer

    rates = {each: wer(each) for each in itertools.starmap(Weighting, itertools.product((0.5, 1, 1.5, 2.5), (0, 1, 2)))}
    best, greedy = min(rates, key=rates.__getitem__), wer(None)
    return {"weighting": best if rates[best] < (1 - _LEAST_GAIN) * greedy else None, "rates": (greedy, rates[best])}


class _Heard:
    def __init__(self, cut: Cut, logits: Array) -> None:
        self.cut, self.logits = cut, logits

    @staticmethod
    def of(cut: Cut, frames: Iterable[Array]) -> "_Heard":
        return _Heard(cut, np.concatenate(list(frames)))
