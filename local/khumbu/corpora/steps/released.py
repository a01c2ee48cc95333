"""Work directories of version 0.1.0, which knew audio by its size and time and kept no record of its division.

Stage 1 reads their audio once. A recording that is as it was keeps the identity that later stages know it by.
"""

import filecmp
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from khumbu.corpora.corpus import Corpus
from khumbu.corpora.files import file_status
from khumbu.corpora.listed import ListedAudio
from khumbu.corpora.steps.listing import list_part
from khumbu.corpora.steps.reader import FILES
from khumbu.digests import digest, file_digest
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp, Stamps
from khumbu.engine.task import Step
from khumbu.engine.work_dir import Output, WorkDir
from khumbu.files import LISTING, listings
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing

if TYPE_CHECKING:
    from khumbu.corpora.checked import Checked

BY_CONTENTS = "by_contents"  # a fact in every later version's stamps
_STAGE = "manifests"
_FEW_FILES = 100
# For audio files that were copied to a new place, the times by which that version's stamps know them.
_FORMER_TIMES = Output("state/interim/manifests/{prefix}_{set}/former_times.jsonl.gz")
_IDENTITIES = Output("state/interim/manifests/{prefix}_{set}/released_identities.sqlite")

# path -> its size and time now, and the time by which the stamps know it
_FormerTimes = dict[str, tuple[int, int, int]]


def released_stamp(work: WorkDir, stamps: Stamps, set_name: str) -> Stamp | None:
    stamp = stamps.find(_STAGE, f"{work.prefix}_{set_name}/manifests")
    return stamp if stamp and BY_CONTENTS not in stamp.facts else None


def step_as_released(stage: Stage, corpus: Corpus) -> Step | None:
    """The stage's tasks as that version planned them, if they are all done."""
    tasks = []
    for name in stage.sets:
        if not (stamp := released_stamp(stage.work, stage.stamps, name)):
            return None
        former = _FORMER_TIMES(stage.work, name)
        files = digest([corpus.state(name).times, file_digest(former) if former.exists() else ""])
        places = {"paths": digest([str(corpus.folder), str(stage.work.root)])}
        listing = {"settings": corpus.reading_settings(), "inputs": {FILES: files}}
        tasks += [
            stage.task(f"{stage.key(name)}/listing", name, list_part, **listing),
            stage.task(f"{stage.key(name)}/manifests", name, list_part, inputs=stamp.inputs | places),
        ]
    return Step(tasks) if tasks and not stage.stale_tasks(Step(tasks)) else None


@contextmanager
def identities(job: Job, set_name: str) -> Iterator[Callable[[ListedAudio, "Checked"], str]]:
    """Gives the identity by which later stages know a recording of this set."""
    from khumbu.storage.database import database

    path = _IDENTITIES(job.work, set_name)
    if released_stamp(job.work, job.stamps, set_name):
        former, may_be_swapped = _former_times(job.work, set_name), _test_for_swaps(job)

        def adopt(item: ListedAudio, audio: "Checked") -> str:
            if audio.is_repaired or may_be_swapped(item):
                return audio.identity
            old = _identity_as_released(item, job.param("folder", str), former)
            db.execute("INSERT OR REPLACE INTO known VALUES (?, ?, ?)", (item.id, audio.identity, old))
            return old

        with replacing(path) as temporary, database(temporary) as db:
            db.execute("CREATE TABLE known (id TEXT PRIMARY KEY, identity TEXT, released TEXT)")
            yield adopt
    elif path.exists():
        query = "SELECT COALESCE((SELECT released FROM known WHERE id = ?1 AND identity = ?2), ?2)"
        with database(path) as db:
            yield lambda item, audio: db.execute(query, (item.id, audio.identity)).fetchone()[0]
    else:
        yield lambda _, audio: audio.identity


def _identity_as_released(item: ListedAudio, folder: str, former: _FormerTimes) -> str:
    modified = item.modified
    for path in item.files(folder) if former else ():
        status = file_status(os.path.join(folder, path))
        if status and path in former and former[path][:2] == (status.st_size, status.st_mtime_ns):
            modified = former[path][2]
    return digest(ListedAudio(item.id, item.path, item.size, modified, item.channel, item.command))


def _test_for_swaps(job: Job) -> Callable[[ListedAudio], bool]:
    """Suspect are files that were renamed or written to since, though they have their sizes and times.

    Where there are many, as after a chmod, only those that are alike in both. Where all are, it is a copy.
    """
    written = job.stamps.path(_STAGE, job.task.name).stat().st_mtime_ns
    files = (item for path in listings(job.work) for item in jsonl.read(path, ListedAudio) if item.changed)
    changed, others = Counter[tuple[int | None, int]](), 0
    for item in files:
        if item.changed > written:
            changed[item.size, item.modified] += 1
        else:
            others += 1
    least_alike = 1 if changed.total() <= _FEW_FILES else 2
    return lambda item: bool(others) and item.changed > written and changed[item.size, item.modified] >= least_alike


def _former_times(work: WorkDir, set_name: str) -> _FormerTimes:
    path = _FORMER_TIMES(work, set_name)
    return dict(jsonl.read(path, tuple[str, tuple[int, int, int]])) if path.exists() else {}


def carry_times_over(work: WorkDir, stamp: Stamp, folder: Path, set_name: str) -> int:
    """A copy gives every file a new time. Note which are still the audio that the stamps know.

    Gives how many had to be taken by their size, since their originals are gone.
    """
    times, unproven, kept_their_times = _FormerTimes(), 0, False
    for item in jsonl.read(LISTING(work, set_name), ListedAudio):
        found = {path: status for path in item.files(str(folder)) if (status := file_status(str(folder / path)))}
        if not found or sum(status.st_size for status in found.values()) != item.size:
            continue
        if max(status.st_mtime_ns for status in found.values()) == item.modified:
            kept_their_times = True
            continue
        originals = {path: file_status(os.path.join(stamp.facts["folder"], path)) for path in found}
        if max(status.st_mtime_ns if status else 0 for status in originals.values()) != item.modified:
            unproven += 1
        elif not all(filecmp.cmp(folder / path, Path(stamp.facts["folder"], path), shallow=False) for path in found):
            continue
        times |= {path: (status.st_size, status.st_mtime_ns, item.modified) for path, status in found.items()}
    if kept_their_times and unproven:  # it was moved, so a file with a new time has been written to
        earlier = _former_times(work, set_name)
        times, unproven = {path: each for path, each in times.items() if earlier.get(path) == each}, 0
    if times or _FORMER_TIMES(work, set_name).exists():
        with replacing(_FORMER_TIMES(work, set_name)) as temporary:
            jsonl.write(temporary, times.items())
    return unproven
