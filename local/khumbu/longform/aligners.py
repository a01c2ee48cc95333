"""The CTC models that text is found with. Light enough for planning."""

import unicodedata
from pathlib import Path

from khumbu.errors import UserError
from khumbu.teachers.config import read_wav2vec2_config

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


def letters_by_id(folder: Path, name: str) -> dict[int, str]:
    """Of the CTC head, in lower case. Any other token counts as a blank."""
    from khumbu.teachers.ctc import CtcVocabulary

    config = read_wav2vec2_config(folder, name)
    if not (config.has_ctc_head and (folder / "vocab.json").is_file()):
        raise UserError(f"--aligner {name} has no CTC head with a vocab.json.")
    if (config.sampling_rate, config.hop) != (16000, 320):
        raise UserError(f"--aligner {name} must take 16 kHz audio, and give a frame every 20 ms.")
    tokens = {number: token.lower() for token, number in CtcVocabulary(folder, config.pad_token_id).ids.items()}
    letters = {number: token for number, token in tokens.items() if len(token) == 1 and is_letter(token)}
    if 2 * len(letters) < len(tokens):
        raise UserError(f"--aligner {name} must write single letters, and not phonemes or pieces of words.")
    return letters
