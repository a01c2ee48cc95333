"""Whether the report is up to date. It states what it was made from, which takes a few stats to compare."""

import os
from contextlib import suppress
from pathlib import Path

from khumbu import places
from khumbu.digests import digest, file_state
from khumbu.engine.run import Run
from khumbu.settings.files import settings_file

TEMPLATES = Path(__file__).with_name("templates")
_HEAD_BYTES = 512


def state_of(run: Run) -> str:
    """Every stage ends with a stamp that is no shard's, or else leaves word of how far it got."""
    stages, stamps = run.recipe.stages, run.stamps
    files = [stamps.path(stage, name) for stage in stages for name in stamps.names(stage, shards=False)]
    files += [
        *map(run.work.activity, stages),
        *map(run.work.failure, stages),
        settings_file(run.work.root),
        *sorted(TEMPLATES.iterdir()),
    ]
    states = [stage.code for stage in stages.values()]
    for file in (*files, *(folder / places.CONF for folder in run.recipe.folders)):
        with suppress(FileNotFoundError):
            states.append(file_state(file))
    return digest(states)


def is_current(run: Run) -> bool:
    if not os.path.isfile(run.work.report):
        return False
    with run.work.report.open("rb") as page:
        return state_of(run).encode() in page.read(_HEAD_BYTES)
