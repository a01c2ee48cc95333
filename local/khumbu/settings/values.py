"""Turning what a user typed into a typed value. Nothing is ever evaluated."""

import math
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from khumbu import places
from khumbu.errors import UserError, did_you_mean

TRUE_WORDS = ("true", "yes", "on", "1")
FALSE_WORDS = ("false", "no", "off", "0")


def boolean(text: str) -> bool:
    if text.lower() not in TRUE_WORDS + FALSE_WORDS:
        raise UserError(f"expected true or false, not {text!r}.")
    return text.lower() in TRUE_WORDS


def integer(low: int, high: int = 10**9) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
            raise UserError(f"expected a whole number, in digits alone, not {text!r}.")
        if not low <= int(text) <= high:
            raise UserError(f"{text} is outside the range {low} to {high}.")
        return int(text)

    return parse


def number(low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if math.isnan(value):
            raise UserError(f"expected a number such as 0.5, not {text!r}.")
        if not low <= value <= high:
            raise UserError(f"{text} is outside the range {low:g} to {high:g}.")
        return value

    return parse


class Choice:
    """One of a few words or numbers."""

    def __init__(self, *choices: str | float) -> None:
        self.by_word = {f"{each:g}" if isinstance(each, float) else str(each).lower(): each for each in choices}

    def __call__(self, text: str) -> str | float:
        word = re.sub(r"\.0+$", "", text.lower())
        if word not in self.by_word:
            raise UserError(f"{text!r} is not a choice.{did_you_mean(word, self.by_word)}")
        return self.by_word[word]


class ListOf:
    """Items parted by spaces or commas; maybe none. A repeated item counts once."""

    def __init__(self, item: Callable[[str], object]) -> None:
        self.item = item

    def __call__(self, text: str) -> tuple[object, ...]:
        return tuple(dict.fromkeys(self.item(word) for word in text.replace(",", " ").split()))


class Series(ListOf):
    """Items whose order and repeats count. Brackets and quotes around them, as in fairseq's files, are passed over."""

    def __init__(self, item: Callable[[str], object], length: int | None = None) -> None:
        self.item, self._length = item, length

    def __call__(self, text: str) -> tuple[object, ...]:
        words = text.removeprefix("[").removesuffix("]").replace(",", " ").split()
        items = tuple(self.item(word.strip("'\"")) for word in words)
        if self._length not in (None, len(items)):
            raise UserError(f"expected {self._length} values, not {text!r}.")
        return items


def one_or_more(item: Callable[[str], object]) -> Callable[[str], object]:
    def parse(text: str) -> object:
        items = Series(item)(text)
        return items if len(items) > 1 else item(text.strip("[]"))

    return parse


def name(text: str) -> str:
    """A word that is safe as part of a file name."""
    if not re.fullmatch(r"\w[\w.+-]{0,99}", text):
        raise UserError(f"{text!r} is not a valid name: use up to 100 letters, digits and . _ + -")
    return text


def text(typed: str) -> str:
    return typed


def encoding(text: str) -> str:
    try:
        b"\0\0\0\0".decode(text)
    except (LookupError, ValueError):
        raise UserError(f"{text!r} is not a text encoding; some are cp1251, big5 and shift_jis.") from None
    return text


def address(text: str) -> str:
    """A port alone is on this machine's loopback."""
    found = re.fullmatch(r"(?:([\w.-]*):)?([0-9]{1,5})", text)
    if not found or int(found[2]) > 65535:
        raise UserError(f"expected a port such as 8787, or HOST:PORT, not {text!r}.")
    return f"{found[1] or '127.0.0.1'}:{found[2]}"


def path(text: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(text)))


def paths(text: str) -> str:
    """Made absolute. One with a space in it has quotes of its own."""
    return shlex.join(str(path(word.rstrip(","))) for word in shlex.split(text))


def recipe(text: str) -> str:
    """A name in egs/, or else a folder, made absolute."""
    is_path = "/" in text or text.startswith((".", "~")) or (os.path.isdir(text) and text not in places.recipe_names())
    if not is_path:
        return name(text)
    folder = path(text).resolve()
    return folder.name if folder.parent == places.RECIPES else str(folder)


def stage(word: str) -> int | str:
    """Any number is taken: `--stop-stage 100` is a habit. Only the recipe can check a name."""
    return int(word) if re.fullmatch(r"-?[0-9]{1,9}", word) else word


def show(value: object) -> str:
    """A value as it would be typed."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return " ".join(map(show, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
