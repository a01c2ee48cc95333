"""What the columns of a table without a header hold, judged by their cells."""

import difflib
import itertools
import re
from collections.abc import Callable

from khumbu.corpora.custom.columns import Columns
from khumbu.corpora.custom.set_names import is_plain_set_name
from khumbu.timed_text.cues import seconds_or_none

_LANGUAGE = re.compile(r"(zh|en|ja|jp|ko|kr|yue|de|fr|es|it|pt|ru|nl|pl|ar|hi|tr|vi|th)([-_][a-z]{2})?", re.IGNORECASE)
_LABEL = re.compile(r"[\w.-]*[_/][\w./-]*|[A-Za-z]+-?\d[\w-]*")
_SENTENCE_MARK = re.compile(r"[!?,;。，！？、؟।]|\w\w\.(\W|$)")  # noqa: RUF001
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{5}")
_ENDS_A_SENTENCE = re.compile(r"(\w\w\.|[!?。！？؟।])\W*$")  # noqa: RUF001
_LONG = re.compile(r"\S\s+\S+\s+\S|[\u0e00-\u9fff]{8}")
_MEASURE = re.compile(r"-?\d*\.\d{2,}|-?\d+\.0")
_ALIKE, _COMPARED_CHARACTERS, _COMPARED_ROWS = 0.6, 300, 50


def are_alike(first: str, second: str) -> bool:
    """As a text and its normalised form are."""
    one, other = ("".join(filter(str.isalnum, text[:_COMPARED_CHARACTERS].casefold())) for text in (first, second))
    return not _LABEL.fullmatch(first) and difflib.SequenceMatcher(None, one, other, autojunk=False).ratio() >= _ALIKE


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
    free = {
        name: own
        for name, own in cells.items()
        if own and name not in columns.values() and not all(map(_MEASURE.fullmatch, own))
    }
    languages = [name for name, own in free.items() if all(map(_LANGUAGE.fullmatch, own))]
    is_sovits_list = (len(names), path, languages) == (4, 0, ["3"]) and {"2", "4"} <= free.keys()
    if is_sovits_list and not _mostly(_LONG.search, free["2"]) and not _mostly(_ENDS_A_SENTENCE.search, free["2"]):
        return columns | {"text": "4", "speaker": "2", "language": "3"}, []
    candidates = _candidates(free, languages)
    # A normalised form may pass tests that its text fails: `1455` is no prose.
    candidates = [name for name in free if any(_are_versions(rows, names, name, other) for other in candidates)]
    if not candidates or not all(_are_versions(rows, names, candidates[0], other) for other in candidates[1:]):
        return columns, candidates
    if all(map(str.isdecimal, free[candidates[0]])):  # a number may be a label, or what is said
        return columns, candidates
    return columns | {"text": candidates[0]}, []


def speaker_column(rows: list[list[str]], names: list[str], columns: Columns) -> Columns:
    """As in Piper's and VITS's `path|speaker|text`. A label that never comes again is an id."""
    at = names.index(columns.get("text", names[0])) - 1
    if at < 1 or names[at] in columns.values() or names[at - 1] not in columns.values():
        return {}
    cells = [row[at] for row in rows if row[at:]]
    is_other = (
        _mostly(_MEASURE.fullmatch, cells)
        or _mostly(is_plain_set_name, cells)
        or _are_versions(rows, names, names[at], columns["text"])
    )
    if is_other or _mostly(_ENDS_A_SENTENCE.search, cells) or len(set(cells)) == len(cells) > 20:
        return {}
    return {"language" if all(map(_LANGUAGE.fullmatch, cells)) else "speaker": names[at]}


def _candidates(cells: dict[str, list[str]], languages: list[str]) -> list[str]:
    """Sentences, that differ from row to row if any do. Without those, all but what is plainly something else."""
    varying = [name for name, own in cells.items() if 2 * len(set(own)) > len(own)]
    prose = [name for name, own in cells.items() if _mostly(_is_prose, own)]
    sentences = [
        name
        for name in prose
        if _mostly(_ENDS_A_SENTENCE.search, cells[name]) or (name in varying and _mostly(_LONG.search, cells[name]))
    ]
    if sentences:
        return [name for name in sentences if name in varying] or sentences
    found = [name for name, own in cells.items() if name not in languages and not all(map(_LABEL.fullmatch, own))]
    found = [
        name for name in found if name in prose or not set(cells[name]) <= {"train", "dev", "val", "test"}
    ] or found
    # Two words may be a name, but a speaker stands in front of the text, and so does a speaker's number.
    worded = [name for name in found if not all(map(str.isdecimal, cells[name]))]
    if worded and worded[-1] in prose and worded[-1] in varying:
        return worded[-1:]
    return list(itertools.dropwhile(lambda name: name not in worded, found)) or list(cells)


def _are_versions(rows: list[list[str]], names: list[str], one: str, other: str) -> bool:
    first, second = sorted(map(names.index, (one, other)))
    both = [(row[first], row[second]) for row in rows if len(row) > second and row[second]][:_COMPARED_ROWS]
    return one == other or len(both) < 2 * sum(are_alike(*pair) for pair in both)


def _is_a_span(starts: list[str], ends: list[str]) -> bool:
    if len(starts) != len(ends) or not any(re.search(r"\d[.,:]\d", cell) for cell in starts + ends):
        return False
    spans = zip(map(seconds_or_none, starts), map(seconds_or_none, ends), strict=True)
    return all(start is not None and end is not None and start < end for start, end in spans)
