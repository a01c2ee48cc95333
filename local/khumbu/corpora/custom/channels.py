"""The channels that a table names. Some count them from 0 and some from 1, and only all the rows can tell."""

import re

from khumbu.errors import UserError

_LETTERS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_ALL = ("mix", "mixed", "both", "all", "average", "stereo", "mono")
_NUMBER = re.compile(r"(?:ch(?:an(?:nel)?)?[ _-]?)?([0-9]{1,2})(?:\.0)?")


def is_channel(label: str) -> bool:
    return label.lower() in (*_LETTERS, *_ALL) or bool(_NUMBER.fullmatch(label.lower()))


class Channels:
    def __init__(self, first: int | None) -> None:
        self._first, self._example = first, ""
        self._has_zero = self._has_last = self._has_others = False

    def number(self, label: str, count: int | None, source: str) -> int | None:
        """Still to be lessened by `first`. `count` is of the file's channels, if it can be read. Raises ValueError."""
        if not is_channel(label):
            raise ValueError(f"{label!r} is not a channel")
        if count in (None, 1) or label.lower() in _ALL:
            return None
        found = _NUMBER.fullmatch(label.lower())
        number = int(found[1]) if found else _LETTERS[label.lower()] + (self._first or 0)
        if number < (self._first or 0):
            raise ValueError(f"there is no channel {label} with --first-channel 1")
        self._has_zero |= not number or not found
        self._has_last |= number == count
        self._has_others |= 0 < number != count
        self._example = self._example or f"{source} names channel {label} of {count}"
        return number

    @property
    def first(self) -> int:
        if self._first is not None or not self._example:
            return self._first or 0
        if self._has_zero != self._has_last and (self._has_zero or self._has_others):
            return int(self._has_last)
        raise UserError(
            f"{self._example}, and the rows do not show whether they count from 0 or from 1. "
            "Give --first-channel 0 or 1, or --channel-column none for the average of all."
        )
