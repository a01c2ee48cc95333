"""Auditing a shard, one utterance at a time."""

import os
from collections.abc import Callable
from contextlib import closing

import numpy as np
import soxr

from khumbu.arrays import Floats, in_pieces
from khumbu.audio.clips import Clip, clips
from khumbu.audio.files import BadAudio
from khumbu.audit.findings import Finding
from khumbu.audit.signal import PIECE, RATE, Signal
from khumbu.engine.job import Job
from khumbu.manifests import Supervision
from khumbu.scores.pace import letters_a_second
from khumbu.steps.index import index_output
from khumbu.steps.shards import cuts_of
from khumbu.steps.text.profile import language_in
from khumbu.storage import jsonl
from khumbu.text.languages import language_or_unknown

LONGEST_SCORED_SECONDS = 120  # aligning takes memory in proportion to its square
_LETTERS_A_SECOND = 2, 30
_LEAST_SECONDS_TO_BE_SLOW = 3

_Scorer = Callable[[Finding, Floats, Supervision], None]


def audit_shard(job: Job) -> None:
    score = _scorer(job) if "teacher" in job.settings else None
    index = index_output(job)
    with jsonl.Writer(index) as findings, closing(clips(cuts_of(job), RATE)) as decoded:
        for clip in decoded:
            try:
                findings.write(_audit(clip, score))
            except BadAudio as fault:
                findings.write(
                    Finding(clip.cut.id, fault=f"{os.path.basename(clip.cut.recording.sources[0].source)}: {fault}")
                )
            job.advance(clip.cut.duration)


def _audit(clip: Clip, score: _Scorer | None) -> Finding:
    cut, signal, pieces = clip.cut, Signal(clip.num_samples), []
    for piece in in_pieces(clip.blocks, PIECE):
        signal.add(piece)
        pieces += [piece] if cut.duration <= LONGEST_SCORED_SECONDS else []
    finding = Finding(cut.id, flags=signal.flags, fingerprint=signal.fingerprint)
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
    from khumbu.steps.extraction import extractor_of
    from khumbu.teachers.ctc import CtcVocabulary

    teacher = extractor_of(job)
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
