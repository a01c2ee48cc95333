"""Outputs that someone has corrected by hand. Each is copied aside before it is replaced or removed."""

import shutil
from collections.abc import Iterator

from khumbu.engine.stamps import INTERRUPTED, Stamp, Written
from khumbu.engine.work_dir import WorkDir, is_table_of_rejects
from khumbu.storage.atomic import replacing

_WHERE_IT_BELONGS = (
    "A lasting change belongs in the corpus's own files, in --text-rules, or for leaving out, in --exclude-ids."
)


def may_be_edited(relative: str) -> bool:
    """Manifests, tables and other text, as against arrays, models and audio."""
    is_binary = relative.endswith((".lca", ".h5", ".ark", ".npy", ".npz", ".pt", ".model", ".onnx", ".flac", ".wav"))
    return relative.startswith(("data/", "exp/")) and not is_binary and not is_table_of_rejects(relative)


def keep_edits(state: WorkDir, stamp: Stamp) -> Iterator[str]:
    """Gives a line for the user about each."""
    for name in filter(may_be_edited, stamp.outputs if stamp.version != INTERRUPTED else ()):
        path = state.root / name
        if (
            path.is_file()
            and not path.is_symlink()
            and (found := Written.of(path)).size
            and found != stamp.outputs[name]
        ):
            if not (copy := state.edited(name, found.checksum)).exists():
                with replacing(copy) as temporary:
                    shutil.copyfile(path, temporary)
            yield f"{name} is not as khumbu wrote it, and is kept as {copy}. {_WHERE_IT_BELONGS}"
