"""What the engine asks of an executor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from khumbu.engine.job import Context
from khumbu.engine.lease import Lease
from khumbu.engine.ledger import Ledger
from khumbu.engine.task import Step
from khumbu.engine.work_dir import WorkDir
from khumbu.settings.common import RunOptions


class Executor(Protocol):
    """All of them end in `worker.run_task`."""

    @property
    def is_remote(self) -> bool:
        """Whether its files may have been written on other machines."""

    def run(self, step: Step, ledger: Ledger) -> None:
        """Run the ledger's tasks, which come longest first, and tell it what becomes of each."""

    def close(self) -> None:
        """Stop every process and job that it started."""


@dataclass(frozen=True)
class Workplace:
    """The stage of a run that an executor serves."""

    context: Context
    state: WorkDir
    stage: str
    options: RunOptions

    @property
    def logs(self) -> Path:
        return self.state.logs(self.stage)

    def new_lease(self) -> Lease:
        return Lease.grant(self.state, self.stage)

    def retries(self, default: int) -> int:
        return default if self.options.retries is None else self.options.retries
