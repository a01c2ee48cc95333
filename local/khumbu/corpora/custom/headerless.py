"""What the columns of a table without a header hold, judged by their cells."""

import difflib
import itertools
import re
from collections.abc import Callable

from khumbu.corpora.custom.columns import Columns
from khumbu.corpora.custom.set_names import is_plain_set_name
from khumbu.corpora.custom.times import seconds_or_none

_LANGUAGE = re.compile(r"(zh|en|ja|jp|ko|kr|yue|de|fr|es|it|pt|ru|nl|pl|ar|hi|tr|vi|th)([-_][a-z]{2})?", re.IGNORECASE)
_LABEL = re.compile(r"[^\s,!?。，]*[_\d/][^\s,.!?。，]*(\.\w+)?")  # noqa: RUF001
_SENTENCE_MARK = re.compile(r"[!?,;。，！？、؟।]|\w\w\.(\W|$)")  # noqa: RUF001
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{5}")
_MEASURE = re.compile(r"-?\d*\.\d{2,}|-?\d+\.0")
_ALIKE, _COMPARED_CHARACTERS, _COMPARED_ROWS = 0.6, 300, 50


def are_alike(first: str, second: str) -> bool:
    """As a text and its normalised form are."""
    one, other = ("".join(filter(str.isalnum, text[:_COMPARED_CHARACTERS].casefold())) for text in (first, second))
    return difflib.SequenceMatcher(None, one, other, autojunk=False).ratio() >= _ALIKE


def _is_prose(cell: str) -> bool:
    words = cell.split()
    is_a_name = len(words) < 4 and all(word[0].isupper() for word in words)
    return bool(_SENTENCE_MARK.search(cell) or _UNSPACED.search(cell) or (len(words) > 1 and not is_a_name))


def _mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    return 2 * sum(map(bool, map(test, cells))) >= len(cells)


def columns_by_content(rows: list[list[str]], names: list[str], path: int) -> tuple[Columns, list[str]]:
    """Also the columns that may be the text, if nothing tells which of them is."""
    columns = {"path": names[path]}
    cells = {name: [row[at] for row in rows if row[at:] and row[at]] for at, name in enumerate(names) if at != path}
    for first, second in itertools.pairwise(names[path + 1 :]):
        if _is_a_span(cells[first], cells[second]):
            columns |= {"start": first, "end": second}
            break
    free = {name: own for name, own in cells.items() if own and name not in columns.values()}
    worded = [name for name, own in free.items() if any(character.isalpha() for cell in own for character in cell)]
    # Spoken digits look like a label, but for the spaces between them.
    worded = [name for name, own in free.items() if name in worded or _mostly(re.compile(r"\d \d").search, own)]
    if not worded:  # a whole number may be a label, or what is said
        return columns, [name for name, own in free.items() if not all(map(_MEASURE.fullmatch, own))]
    languages = [name for name in worded if all(map(_LANGUAGE.fullmatch, free[name]))]
    candidates = _narrowed(worded, free, languages)
    # A normalised form may pass tests that its text fails: `1455` is no prose.
    candidates = [name for name in worded if any(_are_versions(rows, names, name, other) for other in candidates)]
    if not all(_are_versions(rows, names, candidates[0], other) for other in candidates[1:]):
        return columns, candidates
    columns["text"] = candidates[0]
    if len(names) == 4 and (path, languages, candidates) == (0, names[2:3], names[3:]):
        columns |= {"speaker": names[1], "language": names[2]}  # the lists of GPT-SoVITS and Bert-VITS2
    return columns, []


def _narrowed(candidates: list[str], cells: dict[str, list[str]], languages: list[str]) -> list[str]:
    """Each test rules some out, unless it would rule out all."""
    tests: list[Callable[[str], bool]] = [
        lambda name: name not in languages and not all(map(is_plain_set_name, cells[name])),
        lambda name: not all(map(_LABEL.fullmatch, cells[name])),
        lambda name: _mostly(_is_prose, cells[name]),
        lambda name: 2 * len(set(cells[name])) > len(cells[name]),
    ]
    for test in tests:
        candidates = list(filter(test, candidates)) or candidates
    return candidates


def _are_versions(rows: list[list[str]], names: list[str], one: str, other: str) -> bool:
    first, second = sorted(map(names.index, (one, other)))
    both = [(row[first], row[second]) for row in rows if len(row) > second and row[second]][:_COMPARED_ROWS]
    return one == other or 0 < len(both) <= 2 * sum(are_alike(*pair) for pair in both)


def _is_a_span(starts: list[str], ends: list[str]) -> bool:
    if len(starts) != len(ends) or not any(re.search(r"\d[.,:]\d", cell) for cell in starts + ends):
        return False
    spans = zip(map(seconds_or_none, starts), map(seconds_or_none, ends), strict=True)
    return all(start is not None and end is not None and start < end for start, end in spans)
