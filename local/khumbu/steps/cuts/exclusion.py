"""The utterances that the user asks to leave out: by a list of ids, or by the audit's score."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import Supervision
from khumbu.steps.files import AUDIT_SCORES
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


class Exclusion:
    def __init__(self, job: Job, set_name: str) -> None:
        self._job, self._matched = job, dict[int, str]()
        self._listed, lines = listed_ids(job.path("exclude_ids")) if "exclude_ids" in job.task.params else ({}, 0)
        self._suspects = set[str]()
        if (most := job.settings.get("max_audit_score")) is not None:
            scores = jsonl.read(AUDIT_SCORES(job.work, set_name), tuple[str, float])
            self._suspects = {name for name, score in scores if score > most}
        job.facts |= {"listed": lines, "matched": 0}

    def kept(self, supervisions: list[Supervision], accounts: Accounts) -> list[Supervision]:
        if not (self._listed or self._suspects):
            return supervisions
        kept = []
        for each in supervisions:
            if each.id in self._listed:
                if (other := self._matched.setdefault(self._listed[each.id], each.id)) != each.id:
                    raise UserError(
                        f"a line of --exclude-ids may mean {other} or {each.id}. Put the id in double quotes."
                    )
                accounts.drop(each.duration, "named in --exclude-ids")
            elif each.id in self._suspects:
                accounts.drop(each.duration, "over --max-audit-score")
            else:
                kept.append(each)
        self._job.facts["matched"] = len(self._matched)
        return kept
