"""Tags in a text, such as <unk>, and GigaSpeech's own."""

import re

GARBAGE_TAG = re.compile("<(?:SIL|MUSIC|NOISE|OTHER)>")
PUNCTUATION_TAG = re.compile("<(?:COMMA|PERIOD|QUESTIONMARK|EXCLAMATIONPOINT)>")
_NOT_SCORED = frozenset(
    ("<UNK>", "UH", "UHH", "UM", "EH", "MM", "HM", "AH", "HUH", "HA", "ER", "OOF", "HEE", "ACH", "EEE", "EW")
)


def strip_tags(text: str) -> str:
    return PUNCTUATION_TAG.sub(" ", text)


def gigaspeech_words(text: str) -> list[str]:
    """By that corpus's rules for scoring."""
    words = GARBAGE_TAG.sub(" ", strip_tags(text.upper().replace("-", " "))).split()
    return [word for word in words if word not in _NOT_SCORED]


UNKNOWN_TAGS = ("<unk>", "<UNK>", "<Unk>")
_SOUNDS = "noise|music|sil|silence|pause|laugh|laughter|laughs|cough|breath|sigh|applause|vocalized-noise|ns|nsn"
_UNCLEAR = "unk|unknown|inaudible|unintelligible|unclear|crosstalk|foreign|spoken[_-]noise|spn"

UNKNOWN_TAG = re.compile("|".join(UNKNOWN_TAGS))
# A word in square brackets may be an editor's, and be read aloud, so there only the usual names count.
TAG = re.compile(rf"</?[A-Za-z][\w-]*/?>|\[(?:{_SOUNDS}|{_UNCLEAR})\]", re.I)
_OF_A_SOUND = re.compile(rf"[<\[](?:{_SOUNDS}|/?[ibus])[>\]]", re.I)


def without_sounds(text: str) -> str:
    """Without the tags of what is no speech, and of type styles. Any that is left stands for words that it lacks."""
    return _OF_A_SOUND.sub(" ", text)
