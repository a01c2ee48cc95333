"""Japanese phonemes from Open JTalk, which reads kanji in context. They are in IPA, to share a table with espeak's."""

import textwrap

from khumbu.errors import Unreadable
from khumbu.text.marks import STRESS, PhraseTokenizer

_IPA = {"u": "ɯ", "I": "i\u0325", "U": "ɯ\u0325", "A": "a\u0325", "E": "e\u0325", "O": "o\u0325", "N": "ɴ", "cl": "ʔ"}
_IPA |= {"g": "ɡ", "r": "ɾ", "f": "ɸ", "y": "j", "sh": "ɕ", "ch": "tɕ", "j": "dʑ", "hy": "ç", "ny": "ɲ"}
_BREAKS = ("#", "_", "sp", "pau", "unk")  # between accent phrases
_MOST_CHARACTERS = 1000  # Open JTalk refuses a few thousand
_FALL = "]"  # of the pitch, after the accented mora


class JapaneseTokenizer(PhraseTokenizer):
    """The accented mora bears the mark of stress, which tells 箸 from 橋."""

    def __init__(self, with_stress: bool | None = None, keep_punctuation: bool = True) -> None:
        super().__init__(keep_punctuation)
        self._with_accent = with_stress is not False

    def words(self, phrase: str) -> list[list[str]]:
        return [word for piece in textwrap.wrap(phrase, _MOST_CHARACTERS) for word in self._words(piece)]

    def _words(self, phrase: str) -> list[list[str]]:
        import pyopenjtalk

        labels = pyopenjtalk.g2p_prosody(phrase)
        for part in pyopenjtalk.g2p_mapping(phrase) if "unk" in labels else ():
            if "unk" in part["phonemes"] and any(map(str.isalnum, part["surface"])):  # ♪ and ～ have no sound
                raise Unreadable(f"Open JTalk has no reading for {part['surface'][:40]!r}; write it in kana")
        words: list[list[str]] = [[]]
        for label in labels:
            if label in _BREAKS:
                words.append([])
            elif label == _FALL and self._with_accent and words[-1]:
                words[-1][-1] = STRESS + words[-1][-1]
            elif label.isalpha():
                words[-1].append(_in_ipa(label))
        return words


def _in_ipa(label: str) -> str:
    if label in _IPA or len(label) == 1 or label[-1] not in "yw":
        return _IPA.get(label, label)
    return _in_ipa(label[:-1]) + ("ʲ" if label[-1] == "y" else "ʷ")
