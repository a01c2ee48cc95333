"""How fast a text is spoken."""

_FIRST_SYLLABIC = "\u3040"  # from kana on, a character is about three letters long


def letters_a_second(text: str, seconds: float) -> float:
    return sum(3 if letter >= _FIRST_SYLLABIC else 1 for letter in text if letter.isalnum()) / seconds
