"""In = out + rejects: every utterance that a stage takes is kept, or named in a table with its reason."""

from types import TracebackType
from typing import Protocol, Self

from khumbu.counts import Amount, Counts
from khumbu.engine.job import Job
from khumbu.errors import UserError

_ESCAPES = {code: f"\\x{code:02x}" for code in range(32)} | {9: "\\t", 10: "\\n", 13: "\\r"}


class Tally(Protocol):
    """What is told the outcome of each utterance."""

    def keep(self, seconds: float) -> None: ...
    def reject(self, name: str, seconds: float, reason: str) -> None: ...
    def drop(self, seconds: float, why: str) -> None: ...


class Accounts:
    """The accounts of one set. Leaving the block checks them, and fails the task past the reject rate."""

    def __init__(self, job: Job, name: str, taken: Amount) -> None:
        self._job = job
        self.counts = Counts(taken=Amount(taken.utterances, taken.seconds))
        self._path = job.work.rejects(job.task.stage, f"{job.work.prefix}_{name}")
        self._temporary = job.output(self._path)
        self._table = self._temporary.open("w", encoding="utf-8", errors="backslashreplace")
        self._first_reject = ""

    def keep(self, seconds: float) -> None:
        self.counts.kept.add(seconds)

    def reject(self, name: str, seconds: float, reason: str) -> None:
        self.counts.rejected.add(seconds)
        self._first_reject = self._first_reject or f"{table_cell(name)}: {table_cell(reason)}"
        self._table.write("\t".join(map(table_cell, (name, self._job.task.stage, reason))) + "\n")

    def drop(self, seconds: float, why: str) -> None:
        self.counts.drop(seconds, why)

    def note(self, what: str, times: int = 1) -> None:
        self.counts.note(what, times)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._table.close()
        if error:
            return
        job, counts = self._job, self.counts
        if not counts.balanced:
            raise RuntimeError(f"{job.task} lost count of its utterances: {counts}")
        if not counts.rejected.utterances:
            job.withdraw(self._path)
            self._path.unlink(missing_ok=True)
        elif counts.reject_rate > job.context.max_reject_rate:
            self._temporary.replace(self._path)
            raise UserError(
                f"{job.task}: {counts.rejected.utterances:,} of {counts.taken.utterances:,} utterances were rejected "
                f"({counts.reject_rate:.1%}), past --max-reject-rate {job.context.max_reject_rate:g}. "
                f"The first is {self._first_reject}. All are in {self._path}; mend them or raise the limit."
            )
        job.counts = counts


def table_cell(text: str) -> str:
    """Text that stays one cell, and that no spreadsheet takes for a formula or a quotation."""
    text = text.translate(_ESCAPES)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", '"')) else text
