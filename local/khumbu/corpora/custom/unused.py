"""The account of a corpus. Every file counts as unused until a reader takes it, and readers add what they pass over."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator

from khumbu.corpora.files import printable

_SHOWN, _LONGEST_EXAMPLE = 3, 60


class Unused:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}  # those that are not audio and are not taken yet, each with why
        self._lines = tempfile.SpooledTemporaryFile(1 << 20, "w+")  # noqa: SIM115
        self._counts, self._examples = Counter[str](), dict[str, list[str]]()

    def take(self, name: str) -> None:
        self.files.pop(name, None)

    def explain(self, name: str, why: str) -> None:
        self.files |= {name: why} if name in self.files else {}

    def add(self, source: str, why: str, text: str = "") -> None:
        source, text = printable(source), printable(" ".join(text.split()))
        self._lines.write(json.dumps([source, why, text]) + "\n")
        self._counts[why] += 1
        if self._counts[why] <= _SHOWN:
            self._examples.setdefault(why, []).append(f"{source} {text[:_LONGEST_EXAMPLE]!r}" if text else source)

    def notices(self) -> Iterator[str]:
        for why, count in self._counts.items():
            more = f" and {count - _SHOWN:,} more" if count > _SHOWN else ""
            yield f"not used, {why}: {', '.join(self._examples[why])}{more}"

    def __iter__(self) -> Iterator[tuple[str, str, str]]:
        self._lines.seek(0)
        return (tuple(json.loads(line)) for line in self._lines)
