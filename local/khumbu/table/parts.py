"""Features, codes and indexes that a part already has. They stay in its archives, and our indexes point there."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, Generic, TypeVar

import msgspec

from khumbu.digests import Digest
from khumbu.engine.info import StageName
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.manifests import Cut, TemporalArray
from khumbu.settings.values import show
from khumbu.storage import jsonl
from khumbu.storage.database import database
from khumbu.table.columns import Row
from khumbu.table.shards import REUSED
from khumbu.table.table import Table, TableStage

JOINT = "-"  # between a part's name, which has none, and its own name for a set, an utterance or a speaker
_SAME_SECONDS = 0.001
S = TypeVar("S", bound=TableStage)


class PartResults(Generic[S]):
    def __init__(self, stage: S, field: str = "") -> None:
        """`field` is the custom one that holds the array, if that is not the cut's features."""
        self._stage, self._field = stage, field

    def finished_parts(self, sets: tuple[str, ...]) -> dict[str, S]:
        """By set, the same stage in the work directory that the set comes from, if it has run there."""
        parts, stage = self._stage.run.parts, StageName[S](self._stage.info.name)
        pairs = {name: name.split(JOINT, 1) for name in sets if parts and not self._stage.code}
        found = {
            name: parts[part].stage(stage, (own,)) for name, (part, own) in pairs.items() if not self._stage.extends
        }
        return {name: theirs for name, theirs in found.items() if theirs.has_results(theirs.sets[0])}

    def check(self, sets: tuple[str, ...]) -> None:
        """Before anything is run."""
        try:
            self.step(sets)
        except NotReady as why:
            raise UserError(f"{self._stage.info}: {why}") from None

    def step(self, sets: tuple[str, ...]) -> Step:
        return Step([table for name in sets if (table := self._table(name))], on_driver=True)

    def of_shard(self, cuts: Table) -> Callable[[int, int], tuple[dict[str, str], dict[str, Any]]]:
        """More inputs and params. What a part has is of no use where this work directory has changed the audio."""
        if not (table := self._table(cuts.name)):
            return lambda place, bits: ({}, {})
        reused = {REUSED: self._stage.stamps.of(table).facts[REUSED]}, {REUSED: table.params["table"]}
        return lambda place, bits: ({}, {}) if cuts.shards[place].changes else reused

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
        manifest, stamp = theirs.manifest(theirs.sets[0]), theirs.join_stamp(theirs.sets[0])
        is_padded = getattr(theirs.columns(theirs.sets[0])[0].frames, "to_whole_frames", False)
        task_name = f"{stage.key(name)}/{self._field or REUSED}"
        table, part = stage.work.lookup_table(stage.info.name, task_name), name.partition(JOINT)[0]
        params = {"manifest": str(manifest), "table": table, "field": self._field, "part": part, "is_padded": is_padded}
        return stage.task(task_name, name, write_table, inputs={REUSED: stamp.digest}, params=params)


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
            yield (
                name,
                cut.start,
                _own_duration(cut) if job.task.params["is_padded"] else cut.duration,
                jsonl.encode(row),
            )

    with database(job.output(job.path("table"))) as db:
        db.execute("CREATE TABLE cuts (id TEXT PRIMARY KEY, start REAL, duration REAL, row BLOB) WITHOUT ROWID")
        db.executemany("INSERT INTO cuts VALUES (?, ?, ?, ?)", rows())
        reused = Digest()  # without the part's text, scores and order
        for row in db.execute("SELECT * FROM cuts ORDER BY id"):
            reused.add(row)
    job.facts[REUSED] = reused.hex()


def _own_duration(cut: Cut) -> float:
    """Before a codec lengthened it to whole frames. With a context window that is lost, and it is computed again."""
    assert cut.features
    spoken = cut.supervisions[0]
    return spoken.duration if not spoken.start and cut.duration - spoken.duration < cut.features.frame_shift else -1


def reused_rows(job: Job, cuts: list[Cut]) -> dict[str, Row]:
    """Of those that the part has with the same span."""
    if REUSED not in job.task.params:
        return {}
    query = "SELECT row FROM cuts WHERE id = ? AND ABS(start - ?) + ABS(duration - ?) < ?"
    # Opened without locks, which network file systems lack.
    with closing(sqlite3.connect(f"{job.path(REUSED).as_uri()}?immutable=1", uri=True)) as db:
        found = (db.execute(query, (cut.id, cut.start, cut.duration, _SAME_SECONDS)).fetchone() for cut in cuts)
        return {row.id: row for row in (msgspec.json.decode(each[0], type=Row) for each in found if each)}


def require_finished(stages: list[Stage]) -> None:
    for stage in stages[:1]:
        work, word = stage.work.root, stage.info.word
        raise NotReady(
            f"in the part {work}, {stage.info} is not up to date. Run --work-dir {work} --stage {word} first."
        )


def weights_of(stage: Stage, sets: tuple[str, ...] | list[str]) -> list[float]:
    """Those of training sets are their parts'."""
    given = dict(zip(stage.run.parts, stage.settings.weights, strict=False))
    return [given.get(name.partition(JOINT)[0], 1.0) if name in stage.settings.train_sets else 1.0 for name in sets]


def weights_setting(weights: list[float]) -> dict[str, list[float]]:
    return {"weights": weights} if set(weights) - {1} else {}
