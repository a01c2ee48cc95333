"""One training process. Under torchrun it is a program, and reports to its node's task on its output."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec
import torch

from khumbu.errors import UserError, explain_os_error
from khumbu.processes import end_with, skip_last_collection
from khumbu.training.folder import RunFolder
from khumbu.training.loop import Trainer
from khumbu.training.plan import Session
from khumbu.training.team import Team

ADVANCED, FAILED = "advanced: ", "failed: "


def run_session(
    session: Session, root: Path, cards: list[int], threads: int, advance: Callable[[float], None], under_torchrun: bool
) -> None:
    # oneDNN would keep a kernel and its buffers for each of a thousand batch lengths, which takes gigabytes.
    os.environ.update(ONEDNN_PRIMITIVE_CACHE_CAPACITY="64", LRU_CACHE_CAPACITY="64")
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # which slow a CPU many times over
    team = Team(cards, under_torchrun)
    torch.manual_seed(session.plan.seed)
    course = session.experiment(root, session)
    try:
        Trainer(course, session.plan, RunFolder(root / session.folder), team, advance).run()
    except torch.OutOfMemoryError:
        raise UserError(
            f"the GPU's memory ran out. Make batches smaller, and raise {session.plan.flags}accum-grad."
        ) from None
    team.close()  # not after a failure, when the others may be waiting for this one


def _main() -> None:
    session, root, cards, threads, worker = msgspec.json.decode(
        sys.argv[1], type=tuple[Session, str, list[int], int, int]
    )
    end_with(worker)
    skip_last_collection()

    def advance(seconds: float) -> None:
        if os.environ["RANK"] == "0":
            print(f"{ADVANCED}{seconds}", flush=True)

    try:
        run_session(session, Path(root), cards, threads, advance, under_torchrun=True)
    except (UserError, OSError) as error:
        print(f"{FAILED}{explain_os_error(error) if isinstance(error, OSError) else error}", flush=True)
        os._exit(1)


if __name__ == "__main__":
    _main()
