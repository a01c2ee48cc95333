"""The scores' names, and the one that needs no audio."""

_FIRST_SYLLABIC = "\u3040"  # from kana on, a character is about three letters long


def letters_a_second(text: str, seconds: float) -> float:
    return sum(3 if letter >= _FIRST_SYLLABIC else 1 for letter in text if letter.isalnum()) / seconds


AUDIT, MATCH, EMBEDDING = "audit", "speaker_match", "speaker_embedding"
# A stored result is known by its score's place here, so a new one comes last.
SCORES = (
    "dnsmos",
    "speech_share",
    "snr",
    "loudness",
    "clipping",
    "bandwidth",
    "speaking_rate",
    AUDIT,
    "other_voice",
    MATCH,
    EMBEDDING,
)
WORSE_IF_HIGHER = ("clipping", AUDIT, "other_voice")
