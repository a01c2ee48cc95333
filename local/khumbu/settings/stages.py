"""The stages' numbers and names, which mean the same in every recipe."""

import re
from typing import NamedTuple

from khumbu.errors import UserError, did_you_mean


class StageInfo(NamedTuple):
    number: int
    name: str
    summary: str

    def __str__(self) -> str:
        return f"stage {self.number} ({self.name})" if self.number >= 0 else f"the {self.name}"


STAGES = {
    info.name: info
    for info in (
        StageInfo(0, "download", "get the corpus, or check --corpus-dir"),
        StageInfo(1, "manifests", "check the audio; write recordings and supervisions"),
        StageInfo(2, "normalize", "normalise the text"),
        StageInfo(3, "cuts", "cuts, with context windows and speed copies"),
        StageInfo(4, "fbank", "log-mel filterbank features"),
        StageInfo(5, "codec", "EnCodec or mel_vq tokens"),
        StageInfo(6, "tokens", "BPE and character vocabularies; phonemes"),
        StageInfo(7, "teacher", "score the teacher; save a sample of its embeddings"),
        StageInfo(8, "quantizer", "train the multi-codebook quantizer"),
        StageInfo(9, "codebooks", "codebook indexes for every training cut"),
        StageInfo(10, "export", "Kaldi data directories; tsv, labels and dictionaries for HuBERT"),
        StageInfo(11, "train", "train a DeepSpeech2 student, with or without the indexes"),
        StageInfo(12, "decode", "decode and score the dev and test sets"),
        StageInfo(13, "pack", "pack the student as an ONNX model"),
        StageInfo(14, "pretrain", "pre-train a HuBERT/MERT model on those labels"),
    )
}
LAST_STAGE = max(info.number for info in STAGES.values())
# The engine runs it like a stage, but run.sh never does.
AUDIT = StageInfo(-1, "audit", "score the transcripts against their audio")
STAMPED = STAGES | {AUDIT.name: AUDIT}


def stage_number(word: str) -> int:
    """A stage given by number or by name. Any number is taken: `--stop-stage 100` is a habit."""
    if re.fullmatch(r"-?[0-9]{1,9}", word):
        return int(word)
    if word not in STAGES:
        raise UserError(f"{word!r} is not a stage.{did_you_mean(word, STAGES)}")
    return STAGES[word].number
