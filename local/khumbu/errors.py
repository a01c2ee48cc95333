"""Errors that reach the user as one message, without a traceback."""

import difflib
import errno
from collections.abc import Iterable

DISK_FULL = "disk is full or a quota is reached"


class UserError(Exception):
    """Something the user can put right. The message says what, where and how."""


class Unavailable(UserError):
    """A download that cannot be had now. The demo goes on without it; other recipes stop."""

    def __init__(self, why: str, ways_on: str = "") -> None:
        super().__init__(f"{why} {ways_on}".strip())
        self.why = why


class Unreadable(UserError):
    """A text has no phonemes. The message says what cannot be read, and what to do."""


class Incomplete(Unreadable):
    """A tag stands for speech whose words the text lacks."""


class Rejected(Exception):
    """The cut has a fault. It is left out, and named in the table of rejects with this reason."""


class Dropped(Rejected):
    """A rule leaves the cut out. Such cuts are counted by this reason, outside the reject rate."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that this may be a mistyping of."""
    bare = {each.lstrip("-"): each for each in sorted(known)}  # dashes would make any two options look alike
    word = word.lstrip("-")
    swapped = [each for each in bare if sorted(each) == sorted(word)]  # which difflib underrates in a short word
    found = difflib.get_close_matches(word, bare, n=1, cutoff=0.7) or swapped
    return bare[found[0]] if found else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that names the nearest known word or lists them."""
    choices = sorted(known)
    if (found := nearest(word, choices)) is not None:
        return f" Did you mean {found}?"
    return f" Choose from: {', '.join(choices)}." if 0 < len(choices) <= 16 else ""


def explain_os_error(error: OSError) -> str:
    where = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        way_on = "free some space and rerun. local/clean.py removes the results of other settings"
        return f"the {DISK_FULL}: {error.strerror}{where}. Finished results are whole; {way_on}."
    return f"{error.strerror or error}{where}"
