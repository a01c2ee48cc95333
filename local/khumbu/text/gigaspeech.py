"""GigaSpeech's tags, and its rules for scoring."""

import re

GARBAGE_TAG = re.compile("<(?:SIL|MUSIC|NOISE|OTHER)>")
PUNCTUATION_TAG = re.compile("<(?:COMMA|PERIOD|QUESTIONMARK|EXCLAMATIONPOINT)>")
_NOT_SCORED = frozenset(
    ("<UNK>", "UH", "UHH", "UM", "EH", "MM", "HM", "AH", "HUH", "HA", "ER", "OOF", "HEE", "ACH", "EEE", "EW")
)


def strip_tags(text: str) -> str:
    return PUNCTUATION_TAG.sub(" ", text)


def scoring_words(text: str) -> list[str]:
    words = GARBAGE_TAG.sub(" ", strip_tags(text.upper().replace("-", " "))).split()
    return [word for word in words if word not in _NOT_SCORED]
