"""The report's first screen: what went in, what came out, and what was lost on the way."""

import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from khumbu.counts import Amount, Counts
from khumbu.engine.work_dir import WorkDir
from khumbu.report.view import Report
from khumbu.table.table import SELECT, Table

_DU_SECONDS = 3


class Overview(NamedTuple):
    rejected: int
    is_whole: bool  # false while a stage that counts the utterances is not up to date, so that they would not add up
    taken: Amount
    given: Amount  # without speed copies
    dropped: int
    disk: int | None  # None where measuring it would hold the run up


def overview(report: Report) -> Overview:
    run, views = report.run, report.views

    def total(name: str) -> Counts:
        return sum((counts for label, counts in views[name].counts.items() if label in run.sets), Counts())

    def rejected_by(name: str) -> int:
        """A stage that failed has no stamp to count them in."""
        if views[name].failure:
            return sum(table.read_bytes().count(b"\n") for table in _rejects_of(run.work, name))
        return total(name).rejected.utterances

    # These hand each utterance on to the next. The others all take the same ones.
    chain = [name for name in views if name in ("manifests", "normalize", "cuts") or views[name].stage.changes]
    chain = [name for name in chain if views[name].counts or views[name].failure] or [
        name for name in views if name == "download"
    ]
    taken, given = (total(chain[0]).taken, total(chain[-1]).kept) if chain else (Amount(), Amount())
    if SELECT in views and not views[SELECT].problems:
        given = sum((Table(run.stage("fbank"), name, copies=False).amount for name in run.sets), Amount())
    rejected = sum(rejected_by(name) for name in chain)
    dropped = max(0, taken.utterances - given.utterances - rejected)
    rejected += max((rejected_by(name) for name in views if name not in chain), default=0)
    is_whole = not any(views[name].problems for name in chain)
    return Overview(rejected, is_whole, taken, given, dropped, _disk_use(run.work.root))


def _rejects_of(work: WorkDir, stage: str) -> Iterator[Path]:
    return work.root.glob(work.relative(work.rejects(stage, "*")))


def _disk_use(folder: Path) -> int | None:
    with suppress(subprocess.TimeoutExpired, OSError, ValueError):
        return 1024 * int(
            subprocess.run(["du", "-sk", folder], capture_output=True, timeout=_DU_SECONDS).stdout.partition(b"\t")[0]
        )
    return None
