"""When some cuts of a shard change, the results of the others are copied from its earlier files, not computed again."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import Cut
from khumbu.storage import packs
from khumbu.storage.archives import load_array, stored_checksum
from khumbu.table.columns import Row, ShardFiles, rows_in
from khumbu.table.shards import EARLIER, IDENTITIES, SUBSET


class Carrier:
    """Each row notes a digest of all that it was made from, so any earlier row with the same digest is right."""

    def __init__(self, job: Job) -> None:
        task, self._rows = job.task, dict[str, Row]()
        pack, extent = job.param(IDENTITIES, tuple[str, tuple[int, int]])
        self._identities = dict(packs.read(job.work.root / pack, extent, tuple[str, str]))
        inputs = {name: value for name, value in task.inputs.items() if name not in ("audio", SUBSET)}
        self._recipe = digest([task.version, task.settings, inputs])
        for files in job.param(EARLIER, list[ShardFiles]) if EARLIER in task.params and not job.context.force else ():
            with suppress(UserError, FileNotFoundError):
                self._rows |= {row.made_from: row for row in rows_in(job.work.root, files).values()}

    def _made_from(self, cut: Cut) -> str:
        # The file of changed audio is named after its samples.
        recording = cut.recording.id.removesuffix(f"_sp{cut.speed}") if cut.speed != 1 else cut.recording.id
        audio = self._identities.get(recording) or Path(cut.recording.sources[0].source).name
        return digest([self._recipe, cut.id, audio, cut.start, cut.duration])

    def noting(self, store: Callable[[Cut, Any], Any]) -> Callable[[Cut, Any], Any]:
        def noted(cut: Cut, result: Any) -> Any:
            if isinstance(row := store(cut, result), Row):
                row.made_from = self._made_from(cut)
            return row

        return noted

    def earlier(self, store: Callable[[Cut, Any], Any], cut: Cut) -> Callable[[], Row] | None:
        """If the cut has a sound result: a function that stores it anew, and gives its row."""
        if not (self._rows and (row := self._rows.get(self._made_from(cut)))):
            return None
        if not row.key:
            return lambda: replace(row, archive="")
        with suppress(Exception):  # h5py raises many kinds for a damaged file, and changed audio is in no archive
            if stored_checksum(Path(row.archive), row.key) == row.checksum:
                array = load_array(row.archive, row.key)
                return lambda: replace(store(cut, iter([array])), silent=row.silent)
        return None
