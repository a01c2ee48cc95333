"""What another tool's cuts hold, found by the stretch of audio that they cover: their ids are not ours."""

import math
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from khumbu.corpora.cut_manifests import cut_records, locate
from khumbu.digests import digest, file_digest, file_state
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import Task
from khumbu.errors import UserError
from khumbu.manifests import Cut, Features, TemporalArray, Transform
from khumbu.storage.database import database

_TOLERANCE_SECONDS = 0.005  # tools round a speed copy's times differently
_SCHEMA = """
CREATE TABLE cuts (recording TEXT, speed REAL, start REAL, duration REAL, id TEXT, held BLOB,
                   PRIMARY KEY (recording, speed, start, duration)) WITHOUT ROWID;
"""


class _Recording(msgspec.Struct):
    id: str
    transforms: list[Transform] | None = None


class _Cut(msgspec.Struct):
    id: str
    start: float
    duration: float
    recording: _Recording


def _audio(recording_id: str, transforms: list[Transform] | None) -> tuple[str, float]:
    speed = math.prod(each.kwargs.get("factor", 1) for each in transforms or () if each.name == "Speed")
    return re.sub(r"_sp[0-9.]+$", "", recording_id) if speed != 1 else recording_id, round(speed, 6)


def table_task(stage: Stage, name: str, label: str, field: str, manifests: list[Path], others: list[Path]) -> Task:
    """`field` is features or codebook_indexes. `others` are more files whose change should be noticed."""
    files = digest([file_state(path) for path in (*manifests, *others)])
    return stage.task(
        f"{name}/table",
        label,
        write_table,
        inputs={"imported_files": files},
        params={
            "field": field,
            "manifests": list(map(str, manifests)),
            "table": stage.work.lookup_table(stage.info.name, name),
        },
    )


def write_table(job: Job) -> None:
    field, manifests, shapes = job.param("field", str), job.param("manifests", list[str]), set()
    archives: set[Path] = set()

    def rows() -> Iterator[tuple[Any, ...]]:
        for manifest in map(Path, manifests):
            for source, record in cut_records(manifest):
                try:
                    if (held := _held(record, field, manifest)) is None:
                        continue
                    cut = msgspec.convert(record, _Cut)
                except msgspec.ValidationError as error:
                    raise UserError(f"{source} is not a cut as lhotse writes it: {error}.") from None
                if isinstance(held, TemporalArray):
                    archives.add(Path(held.array.storage_path))
                shapes.add((held.num_features, held.frame_shift))
                audio = _audio(cut.recording.id, cut.recording.transforms)
                yield *audio, cut.start, cut.duration, cut.id, msgspec.json.encode(held)

    with database(job.output(job.path("table"))) as db:
        db.executescript(_SCHEMA)
        db.executemany("INSERT OR IGNORE INTO cuts VALUES (?, ?, ?, ?, ?, ?)", rows())
        (job.facts["cuts"],) = db.execute("SELECT COUNT(*) FROM cuts").fetchone()
    # The same wherever the files are moved to.
    job.facts["content"] = digest(
        sorted(file_digest(path) for path in {*map(Path, manifests), *archives} if path.is_file())
    )
    if len(shapes) != 1:
        found = f"{field} of several widths or frame shifts, {sorted(shapes)}" if shapes else f"no cut with {field}"
        raise UserError(f"{manifests[0]}{' and the manifests beside it' if manifests[1:] else ''}: there is {found}.")
    job.facts["width"], job.facts["frame_shift"] = shapes.pop()


def _held(record: dict[str, Any], field: str, manifest: Path) -> Features | TemporalArray | None:
    if field == "features" and record.get("features"):
        features = msgspec.convert({"recording_id": "", "channels": 0} | record["features"], Features)
        features.storage_path = locate(features.storage_path, manifest)
        return features
    if isinstance(record.get("custom"), dict) and record["custom"].get(field):
        stored = msgspec.convert(record["custom"][field], TemporalArray)
        stored.array.storage_path = locate(stored.array.storage_path, manifest)
        return stored
    return None


class Lookup:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def find(self, cut: Cut) -> tuple[str, bytes] | None:
        """The id of their cut of the same audio, and what it holds, as JSON."""
        times = (t + side * _TOLERANCE_SECONDS for t in (cut.start, cut.duration) for side in (-1, 1))
        found: tuple[str, bytes] | None = self._db.execute(
            "SELECT id, held FROM cuts WHERE recording = ? AND speed = ? "
            "AND start BETWEEN ? AND ? AND duration BETWEEN ? AND ?",
            (*_audio(cut.recording.id, cut.recording.transforms), *times),
        ).fetchone()
        return found


@contextmanager
def table_of(job: Job) -> Iterator[Lookup]:
    """Opened without locks, which network file systems lack."""
    with closing(sqlite3.connect(f"{job.path('table').as_uri()}?immutable=1", uri=True)) as db:
        yield Lookup(db)
