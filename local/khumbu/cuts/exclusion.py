"""The utterances that the user asks to leave out: by a list of ids, the audit's score, or what the corpus says."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unicodedata import normalize

import msgspec

from khumbu.cuts.conditions import OVER_THE_AUDIT_SCORE, Condition, Sieve
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.files import AUDIT_SCORES
from khumbu.manifests import Cut, Recording, Supervision
from khumbu.scores.names import AUDIT
from khumbu.storage import jsonl
from khumbu.storage.text_files import TextFiles

_FIRST_CELL = re.compile(r'"((?:[^"]|"")*)"|([^\t,;|]*)')
_COPY = re.compile(r"(?<=_sp[01]\.[19])_orig(_sp(0\.9|1\.1))?$|_sp(0\.9|1\.1)$")


def _from_the_id_on(lines: Iterator[str]) -> Iterator[str]:
    """Below a header that has `id` in a later column, each line is that cell."""
    for line in lines:
        for separator in "\t,;":
            if "id" in (header := [cell.strip('" ').lower() for cell in line.split(separator)])[1:]:
                rows, place = csv.reader(lines, delimiter=separator), header.index("id")
                yield from (f'"{row[place]}"' for row in rows if len(row) > place)
                return
        yield line
        break
    yield from lines


def listed_ids(path: Path) -> tuple[dict[str, int], int]:
    """Each id that a line may start with, as a word or a table's cell, with that line; and the count of lines."""
    ids: dict[str, int] = {}
    count = 0
    for line in _from_the_id_on(map(str.strip, TextFiles().lines(path))):
        found = _FIRST_CELL.match(line)
        words = (found[1] or found[2] or "").split() if found else []
        # Stage 1 makes an id's spaces underscores. Outside a table, a space ends the id.
        cell = "_".join(words if line.startswith('"') or "\t" in line else words[:1])
        if cell and not line.startswith("# ") and cell.lower() != "id" and cell not in ids:
            # The audit's table puts ' before what a spreadsheet would take for a formula.
            for name in (cell, line.split()[0]):
                bare = _COPY.sub("", name.removeprefix("'"))
                ids |= dict.fromkeys((name, bare, normalize("NFC", bare), normalize("NFD", bare)), count)
            count += 1
    return ids, count


class Excluded(msgspec.Struct):
    """What a set, or a section of it, shows of the user's list and conditions."""

    listed: int = 0  # lines of --exclude-ids
    matched: dict[int, str] = {}  # by its number, the utterance that a line names
    fields: set[str] = set()  # that its cuts have

    def match(self, line: int, name: str) -> None:
        if (other := self.matched.setdefault(line, name)) != name:
            raise UserError(f"a line of --exclude-ids may mean {other} or {name}. Put the id in double quotes.")

    def merge(self, other: "Excluded") -> None:
        self.listed = max(self.listed, other.listed)
        self.fields |= other.fields
        for pair in other.matched.items():
            self.match(*pair)


class Exclusion:
    """Takes a set's supervisions in their order."""

    def __init__(self, job: Job, set_name: str) -> None:
        self._listed, lines = listed_ids(job.path("exclude_ids")) if "exclude_ids" in job.task.params else ({}, 0)
        self._most_suspect, self._fields = job.settings.get("max_audit_score"), job.settings.get("fields", ())
        self._sieve = Sieve(job.param("conditions", list[Condition]) if "keep" in job.settings else ())
        is_audited = "audit" in job.task.inputs
        self._scores = jsonl.read(AUDIT_SCORES(job.work, set_name), tuple[str, float]) if is_audited else iter(())
        self._next_score = next(self._scores, None)
        self.has_work = bool(self._listed or self._sieve or self._fields or is_audited)
        self._found = Excluded(lines)

    def judge(self, supervision: Supervision, recording: Recording) -> tuple[str | None, dict[str, Any] | None]:
        """Why it is left out, if it is; and its cut's custom fields."""
        own, score, name = supervision.custom or {}, None, supervision.id
        custom = {field: own[field] for field in self._fields if field in own}
        if self._next_score and self._next_score[0] == name:
            score, self._next_score = self._next_score[1], next(self._scores, None)
            custom |= {AUDIT: score} if AUDIT in self._fields else {}
        if name in self._listed:
            self._found.match(self._listed[name], name)
            return "named in --exclude-ids", custom
        if score is not None and self._most_suspect is not None and score > self._most_suspect:
            return OVER_THE_AUDIT_SCORE, custom
        if not self._sieve:
            return None, custom
        span = {"start": supervision.start, "duration": supervision.duration}
        cut = Cut(id=name, **span, channel=0, supervisions=[supervision], recording=recording, custom=custom)  # type: ignore[arg-type]
        return self._sieve.why_not(cut), custom

    def found(self) -> Excluded:
        return msgspec.structs.replace(self._found, fields=self._sieve.fields)
