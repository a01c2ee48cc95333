"""Features, codes and indexes that a part already has. They stay in its archives, and our indexes point there."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import msgspec

from khumbu.codecs.table import CODECS
from khumbu.corpora.combined import JOINT
from khumbu.digests import Digest
from khumbu.engine.job import Job
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.manifests import Cut, TemporalArray
from khumbu.settings.values import show
from khumbu.steps.index import Row
from khumbu.steps.parts.sets import in_its_part, require_finished
from khumbu.storage import jsonl
from khumbu.storage.database import database

REUSED = "lent"  # among a shard's inputs and params
_SAME_SECONDS = 0.001


class PartResults:
    """For a stage with `has_results(set)`, and `result_settings()`, which must agree for results to be mixed."""

    def __init__(self, stage: Any, field: str = "") -> None:
        """`field` is the custom one that holds the array, if that is not the cut's features."""
        self._stage, self._field = stage, field

    def finished_parts(self, sets: tuple[str, ...]) -> dict[str, Any]:
        """The parts' stages that have been run, whatever their settings."""
        found = {name: in_its_part(self._stage, name) for name in sets if self._stage.run.parts}
        return {name: theirs for name, theirs in found.items() if theirs.has_results(theirs.sets[0])}

    def check(self, sets: tuple[str, ...]) -> None:
        """Before anything is run."""
        try:
            self.step(sets)
        except NotReady as why:
            raise UserError(f"{self._stage.info}: {why}") from None

    def step(self, sets: tuple[str, ...]) -> Step:
        return Step([table for name in sets if (table := self._table(name))], on_driver=True)

    def for_shards(self, set_name: str) -> tuple[dict[str, str], dict[str, str]]:
        """More inputs, and more params."""
        if table := self._table(set_name):
            return {REUSED: self._stage.stamps.of(table).facts[REUSED]}, {REUSED: table.params["table"]}
        return {}, {}

    def _table(self, name: str) -> Task | None:
        stage, theirs = self._stage, self.finished_parts((name,)).get(name)
        if theirs is None:
            return None
        require_finished(theirs.unfinished_upstream() or ([] if theirs.verdict().done else [theirs]))
        ours, own = stage.result_settings(), theirs.result_settings()
        if unlike := [
            f"{key} {show(own.get(key))}, not {show(ours[key])}" for key in ours if own.get(key) != ours[key]
        ]:
            if stage.settings.recompute:
                return None
            raise NotReady(
                f"the part {theirs.work.root} has {'; '.join(unlike)}. Such results cannot be mixed. "
                f"--recompute makes them again here, and --skip-stages {stage.info.word} does without."
            )
        manifest, stamp = theirs.cuts_manifest(theirs.sets[0])
        task_name = f"{stage.key(name)}/{self._field or REUSED}"
        table, part = stage.work.lookup_table(stage.info.name, task_name), name.partition(JOINT)[0]
        params = {"manifest": str(manifest), "table": table, "field": self._field, "part": part}
        task: Task = stage.task(task_name, name, write_table, inputs={REUSED: stamp.digest}, params=params)
        return task


def write_table(job: Job) -> None:
    field, part = job.param("field", str), job.param("part", str)

    def rows() -> Iterator[tuple[str, float, float, bytes]]:
        for cut in jsonl.read(job.path("manifest"), Cut):
            name = f"{part}{JOINT}{cut.id}"
            if field:
                array = msgspec.convert((cut.custom or {})[field], TemporalArray).array
                row = Row(name, array.storage_key, array.shape, archive=array.storage_path)
            else:
                own = cut.features
                assert own
                row = Row(name, own.storage_key, (own.num_frames, own.num_features), archive=own.storage_path)
            yield name, cut.start, _own_duration(cut), jsonl.encode(row)

    with database(job.output(job.path("table"))) as db:
        db.execute("CREATE TABLE cuts (id TEXT PRIMARY KEY, start REAL, duration REAL, row BLOB) WITHOUT ROWID")
        db.executemany("INSERT INTO cuts VALUES (?, ?, ?, ?)", rows())
        reused = Digest()  # without the part's text, scores and order
        for row in db.execute("SELECT * FROM cuts ORDER BY id"):
            reused.add(row)
    job.facts[REUSED] = reused.hex()


def _own_duration(cut: Cut) -> float:
    """Before a codec lengthened it to whole frames. With a context window that is lost, and it is computed again."""
    if not (cut.features and cut.features.type in CODECS and CODECS[cut.features.type].keeps_the_tail):
        return cut.duration
    spoken = cut.supervisions[0]
    return spoken.duration if not spoken.start and cut.duration - spoken.duration < cut.features.frame_shift else -1


def lent_rows(job: Job, cuts: list[Cut]) -> dict[str, Row]:
    """Of those that the part has with the same span."""
    if REUSED not in job.task.params:
        return {}
    query = "SELECT row FROM cuts WHERE id = ? AND ABS(start - ?) + ABS(duration - ?) < ?"
    # Opened without locks, which network file systems lack.
    with closing(sqlite3.connect(f"{job.path(REUSED).as_uri()}?immutable=1", uri=True)) as db:
        found = (db.execute(query, (cut.id, cut.start, cut.duration, _SAME_SECONDS)).fetchone() for cut in cuts)
        return {row.id: row for row in (msgspec.json.decode(each[0], type=Row) for each in found if each)}
