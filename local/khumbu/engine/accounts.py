"""In = out + rejects: every utterance that a stage takes is kept, or named in a table with its reason."""

from pathlib import Path
from types import TracebackType
from typing import Self

from khumbu.counts import Amount, Counts
from khumbu.engine.job import Job
from khumbu.errors import UserError

_ESCAPES = {code: f"\\x{code:02x}" for code in range(32)} | {9: "\\t", 10: "\\n", 13: "\\r"}


class Accounts:
    """The accounts of one set. Leaving the block checks them, and fails the task past the reject rate."""

    def __init__(self, job: Job, name: str, taken: Amount) -> None:
        self._job = job
        # Sections are checked once they are added up.
        self.counts = Counts(taken=Amount() + taken) if job.section_outputs is None else Counts()
        self._path = job.work.rejects(job.task.stage, f"{job.work.prefix}_{name}")
        self._table = job.output(self._path).open("w", encoding="utf-8", errors="backslashreplace")

    def keep(self, seconds: float) -> None:
        self.counts.kept.add(seconds)

    def reject(self, name: str, seconds: float, reason: str) -> None:
        self.counts.rejected.add(seconds)
        self._table.write("\t".join(map(table_cell, (name, self._job.task.stage, reason))) + "\n")

    def drop(self, seconds: float, why: str) -> None:
        self.counts.drop(seconds, why)

    def note(self, what: str, times: int = 1) -> None:
        self.counts.note(what, times)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._table.close()
        if self._job.section_outputs is not None:
            self._job.counts = self.counts
        elif not error:
            settle_accounts(self._job, self.counts, self._path)


def settle_accounts(job: Job, counts: Counts, table: Path) -> None:
    """Checks a whole set's counts, and gives them to the job. `table` is its output that names the rejects."""
    if not counts.balanced:
        raise RuntimeError(f"{job.task} lost count of its utterances: {counts}")
    if not counts.rejected.utterances:
        job.withdraw(table)
        table.unlink(missing_ok=True)
    elif counts.reject_rate > job.context.max_reject_rate:
        with job.temporary_of(table).replace(table).open(encoding="utf-8", newline="\n") as lines:
            name, _, reason = next(lines).rstrip("\n").split("\t")
        raise UserError(
            f"{job.task}: {counts.rejected.utterances:,} of {counts.taken.utterances:,} utterances were rejected "
            f"({counts.reject_rate:.1%}), past --max-reject-rate {job.context.max_reject_rate:g}. "
            f"The first is {name}: {reason}. All are in {table}; mend them or raise the limit."
        )
    job.counts = counts


def table_cell(text: str) -> str:
    """Text that stays one cell, and that no spreadsheet takes for a formula or a quotation."""
    text = text.translate(_ESCAPES)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", '"')) else text
