"""Auditing a shard, one utterance at a time."""

from collections.abc import Callable

import numpy as np
import soxr

from khumbu.arrays import Floats, in_pieces
from khumbu.audio.clips import Clip
from khumbu.audit.ranking import Finding
from khumbu.engine.job import Job
from khumbu.manifests import Supervision
from khumbu.scores.names import letters_a_second
from khumbu.scores.signal import PIECE_SECONDS, SILENT_POWER, samples_at_peak
from khumbu.table.calls import made_for
from khumbu.table.extractor import CutFunction
from khumbu.table.runner import write_rows
from khumbu.text.languages import language_or_unknown
from khumbu.text.profile import language_in

RATE = 16000
PIECE = PIECE_SECONDS * RATE
_FRAME = RATE // 50
_MOSTLY, _CLIPPED_SHARE = 0.9, 0.005


class Signal:
    """Takes a clip in pieces of `PIECE` samples."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._silent = self._at_peak = 0

    def add(self, piece: Floats) -> None:
        powers, starts = np.square(piece), np.arange(0, len(piece), _FRAME)
        sizes = np.diff(starts, append=len(piece))
        self._silent += int(sizes[np.add.reduceat(powers, starts) < SILENT_POWER * sizes].sum())
        self._at_peak += samples_at_peak(piece)

    @property
    def flags(self) -> list[str]:
        if self._silent > _MOSTLY * self._length:
            return ["silence"]
        return ["clipping"] if self._at_peak > _CLIPPED_SHARE * self._length else []


LONGEST_SCORED_SECONDS = 120  # aligning takes memory in proportion to its square
_LETTERS_A_SECOND = 2, 30
_LEAST_SECONDS_TO_BE_SLOW = 3

_Scorer = Callable[[Finding, Floats, Supervision], None]


def audit_shard(job: Job) -> None:
    score = _scorer(job) if "teacher" in job.settings else None
    write_rows(job, CutFunction(lambda cut, clip: _audit(clip, score), "clip", RATE))


def _audit(clip: Clip, score: _Scorer | None) -> Finding:
    cut, signal, pieces = clip.cut, Signal(clip.num_samples), []
    for piece in in_pieces(clip.blocks, PIECE):
        signal.add(piece)
        pieces += [piece] if cut.duration <= LONGEST_SCORED_SECONDS else []
    finding = Finding(cut.id, flags=signal.flags)
    if not (text := cut.supervisions[0].spoken_text):
        return finding
    pace = letters_a_second(text, cut.duration)
    if pace > _LETTERS_A_SECOND[1] or (pace < _LETTERS_A_SECOND[0] and cut.duration > _LEAST_SECONDS_TO_BE_SLOW):
        finding.flags.append("speaking rate")
    if not pieces:
        finding.flags.append("too long to score")
    elif score:
        score(finding, np.concatenate(pieces), cut.supervisions[0])
    return finding


def _scorer(job: Job) -> _Scorer:
    from khumbu.audit.mismatch import Speller, mismatch
    from khumbu.teachers.ctc import CtcVocabulary

    teacher = made_for(job)
    vocabulary = CtcVocabulary(teacher.folder, blank := teacher.config.pad_token_id or 0)
    spell, space = Speller(vocabulary.ids), vocabulary.ids.get(" ")

    def score(finding: Finding, samples: Floats, supervision: Supervision) -> None:
        language = language_or_unknown(supervision.language, language_in(job.settings))
        if (tokens := spell(supervision.spoken_text or "", language)) is None:
            finding.flags.append("not in the teacher's alphabet")
            return
        if teacher.sampling_rate != RATE:
            samples = soxr.resample(samples, RATE, teacher.sampling_rate)
        logits = teacher(np.pad(samples, (0, max(0, teacher.min_samples - len(samples)))))
        finding.score, finding.heard = (
            round(mismatch(logits, tokens, blank, space), 2),
            " ".join(vocabulary.words([logits])),
        )

    return score
