"""Outputs that someone has corrected by hand. Each is copied aside before it is replaced or removed."""

import shutil
from collections.abc import Iterator

from khumbu.engine.stamps import INTERRUPTED, Output, Stamp
from khumbu.paths import StateDir, may_be_edited
from khumbu.storage.atomic import replacing

_WHERE_IT_BELONGS = (
    "A lasting change belongs in the corpus's own files, in --text-rules, or for leaving out, in --exclude-ids."
)


def keep_edits(state: StateDir, stamp: Stamp) -> Iterator[str]:
    """Gives a line for the user about each."""
    for name in filter(may_be_edited, stamp.outputs if stamp.version != INTERRUPTED else ()):
        path = state.root / name
        if (
            path.is_file()
            and not path.is_symlink()
            and (found := Output.of(path)).size
            and found != stamp.outputs[name]
        ):
            if not (copy := state.edited(name, found.checksum)).exists():
                with replacing(copy) as temporary:
                    shutil.copyfile(path, temporary)
            yield f"{name} is not as khumbu wrote it, and is kept as {copy}. {_WHERE_IT_BELONGS}"
