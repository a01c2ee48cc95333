"""Tags in a transcript, which are not words to be spelt or spoken."""

import re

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
