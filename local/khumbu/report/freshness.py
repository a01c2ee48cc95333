"""Whether the report is up to date. It states what it was made from, which takes a few stats to compare."""

import os
from contextlib import suppress
from pathlib import Path

from khumbu import paths
from khumbu.digests import digest, file_state
from khumbu.engine.stamps import Stamps
from khumbu.settings.stages import STAMPED

_HEAD_BYTES = 512


def state_of(state: paths.StateDir) -> str:
    """Every stage ends with a stamp that is no shard's, or else leaves word of how far it got."""
    stamps = Stamps(state)
    files = [stamps.path(stage, name) for stage in STAMPED for name in stamps.names(stage, shards=False)]
    files += [*map(state.activity, STAMPED), paths.settings_file(state.root), paths.recipe_conf(state.root)]
    states = []
    for file in (*files, Path(__file__).with_name("page.html")):
        with suppress(FileNotFoundError):
            states.append(file_state(file))
    return digest(states)


def is_current(state: paths.StateDir) -> bool:
    if not os.path.isfile(state.report):
        return False
    with state.report.open("rb") as page:
        return state_of(state).encode() in page.read(_HEAD_BYTES)
