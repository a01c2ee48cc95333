"""Which model hears a recording, among them the aligners. Only the corpus tells which, so tasks fetch them."""

import unicodedata
from pathlib import Path
from typing import Literal

import msgspec

from khumbu.engine.job import Job
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import Unavailable, UserError
from khumbu.longform.transcribers import convert, is_whisper, require_whisper
from khumbu.models.records import Model, fetch_model, find_model
from khumbu.teachers.config import MORE_FILES, read_wav2vec2_config

NONE = "none"
_XLSR = {
    "ar": "arabic",
    "de": "german",
    "el": "greek",
    "es": "spanish",
    "fa": "persian",
    "fi": "finnish",
    "fr": "french",
    "hu": "hungarian",
    "it": "italian",
    "ja": "japanese",
    "nl": "dutch",
    "pl": "polish",
    "pt": "portuguese",
    "ru": "russian",
    "zh": "chinese-zh-cn",
}
DEFAULT_ALIGNERS = {"en": "facebook/wav2vec2-base-960h"} | {
    code: f"jonatasgrosman/wav2vec2-large-xlsr-53-{name}" for code, name in _XLSR.items()
}


def is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" or character.isdigit()


def letters_by_id(folder: Path, name: str, flag: str = "--aligner") -> dict[int, str]:
    """Of the CTC head, in lower case. Any other token counts as a blank."""
    from khumbu.teachers.ctc import CtcVocabulary

    config = read_wav2vec2_config(folder, name)
    if not (config.has_ctc_head and (folder / "vocab.json").is_file()):
        raise UserError(f"{flag} {name} has no CTC head with a vocab.json.")
    if (config.sampling_rate, config.hop) != (16000, 320):
        raise UserError(f"{flag} {name} must take 16 kHz audio, and give a frame every 20 ms.")
    tokens = {number: token.lower() for token, number in CtcVocabulary(folder, config.pad_token_id).ids.items()}
    letters = {number: token for number, token in tokens.items() if len(token) == 1 and is_letter(token)}
    if 2 * len(letters) < len(tokens):
        raise UserError(f"{flag} {name} must write single letters, and not phonemes or pieces of words.")
    return letters


ALIGNER, TRANSCRIBER = "--aligner", "--transcriber"


class SpeechModel(msgspec.Struct, frozen=True):
    kind: Literal["ctc", "whisper", "speech"]  # the last finds speech, and no words
    name: str = ""
    identity: str = ""
    folder: str = ""
    gigabytes: float = 0.0
    precision: str = ""
    transcribes: bool = False  # of a CTC model, which otherwise only aligns


def fetch(work: WorkDir, source: str, flag: str) -> Model:
    def check(folder: Path) -> None:
        if flag == TRANSCRIBER and is_whisper(folder):
            require_whisper(folder, source)
        else:
            letters_by_id(folder, source, flag)

    try:
        return fetch_model(work, source, flag, check, MORE_FILES if flag == TRANSCRIBER else ())
    except Unavailable as error:
        raise Unavailable(error.why, f"Give {flag} another name, a folder, or {NONE}.") from None


def as_aligner(work: WorkDir, source: str, precision: str) -> SpeechModel:
    model = find_model(work, source, ALIGNER)
    return SpeechModel("ctc", source, model.identity, model.folder, model.gigabytes, precision)


def get_model(job: Job) -> None:
    """A language's usual aligner may be out of reach. The work directory then keeps to doing without it."""
    source, flag = job.settings["model"], job.param("flag", str)
    try:
        fetch(job.work, source, flag)
    except Unavailable as error:
        if not job.settings.get("may_lack"):
            raise UserError(str(error)) from None
        job.facts["lacking"] = error.why
    else:
        job.facts["fetched"] = source, flag


def convert_transcriber(job: Job) -> None:
    convert(Path(job.param("folder", str)), job.output(job.path("converted")))
