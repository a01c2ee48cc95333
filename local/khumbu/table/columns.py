"""A column of the table: each shard's rows, and how they are put on its cuts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.stamps import Stamp
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import Dropped, Rejected
from khumbu.manifests import SILENT, Cut, Features, StoredArray, TemporalArray, resampled, to_samples
from khumbu.storage import jsonl

T = TypeVar("T")
_INDEX, _USAGE = ".jsonl.gz", ".usage.npy"


class ShardFiles(msgspec.Struct):
    """What a shard's task wrote, relative to the work directory."""

    index: str
    archive: str | None = None
    others: list["ShardFiles"] = []  # of the shard's other tasks, where its cuts were selected at several times

    @staticmethod
    def of(*stamps: Stamp) -> "ShardFiles":
        parts = [
            ShardFiles(
                next(name for name in stamp.outputs if name.endswith(_INDEX)),
                next((name for name in stamp.outputs if not name.endswith((_INDEX, _USAGE))), None),
            )
            for stamp in stamps
        ]
        return replace(parts[0], others=parts[1:]) if parts else ShardFiles("")

    @property
    def parts(self) -> list["ShardFiles"]:
        return [self, *self.others] if self.index else []

    @property
    def usage(self) -> str:
        """Written only where the arrays are codes."""
        return self.index.removesuffix(_INDEX) + _USAGE


class Row(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    key: str = ""  # in the shard's archive
    shape: tuple[int, ...] = (0, 0)
    checksum: int = 0
    tokens: list[str] = []
    fault: str | None = None
    dropped: str | None = None  # the rule that leaves it out
    silent: bool = False
    features: Features | None = None  # made elsewhere; `key` is then their id for the cut
    value: Any = None  # of a user's step
    score: float | None = None  # the audit's value
    made_from: str = ""  # a digest of the cut and the computation
    archive: str = ""  # stored only if it is another work directory's


def rows_in(root: Path, files: ShardFiles, uses: set[str] | None = None) -> dict[str, Row]:
    """Each with its archive's path. The archives are added to `uses`."""
    rows: dict[str, Row] = {}
    for part in files.parts:
        archive = str(root / part.archive) if part.archive else ""
        if part.archive and uses is not None:
            uses.add(part.archive)
        for row in jsonl.read(root / part.index, Row):
            row.archive = row.archive or archive
            if (earlier := rows.setdefault(row.id, row)) is not row:  # other scores of the same cut
                earlier.value, earlier.fault = (earlier.value or {}) | (row.value or {}), earlier.fault or row.fault
    return rows


class Reader(Protocol):
    """A task's job, or a user's program, which reads results."""

    work: WorkDir
    uses: set[str]  # the archives that it has been pointed into

    @property
    def stage(self) -> str: ...


class Framing(msgspec.Struct):
    """What a manifest says of a column that is its cuts' features."""

    type: str
    sampling_rate: int
    hop: int
    storage_type: str = "numpy_hdf5"
    # lhotse rounds a cut's length to frames, and loads no more. So the cut is lengthened, and its supervision is not.
    to_whole_frames: bool = False
    ends_with_its_audio: bool = False  # but no further than its recording goes

    def attach(self, cut: Cut, row: Row) -> Cut:
        """Gives the cut at the features' sampling rate, pointing at its features."""
        cut = resampled(cut, rate := self.sampling_rate)
        if row.features:
            cut.id, cut.features = row.key, row.features
            return cut
        seconds = row.shape[0] * self.hop / rate if self.to_whole_frames else cut.duration
        if self.to_whole_frames:
            left = (cut.recording.num_samples - to_samples(cut.start, rate)) / rate
            cut = replace(cut, duration=min(seconds, left) if self.ends_with_its_audio else seconds)
        cut.features = Features(
            type=self.type,
            num_frames=row.shape[0],
            num_features=row.shape[1],
            frame_shift=self.hop / rate,
            sampling_rate=rate,
            start=cut.start,
            duration=seconds,
            storage_type=self.storage_type,
            storage_path=row.archive,
            storage_key=row.key,
            recording_id=cut.recording.id,
            channels=0,
        )
        return cut


class Column(msgspec.Struct):
    """One stage's results for a set, shard by shard."""

    name: str
    files: list[ShardFiles] | None  # None where features are left to be computed on the fly
    digest: str = ""
    frames: Framing | float | None = None  # of features; or the seconds between the rows of an array in `custom`
    # The cuts that it has rows for. Where they are "shared", a speed copy takes its original's.
    speeds: Literal["all", "shared", "originals", "copies"] = "all"
    keys: tuple[str, ...] = ()  # if so, a result is a dict, and each of these becomes a field
    left_out: str = ""  # a digest of the cuts that it rejected or dropped, if any

    def of_shard(self, shard: int) -> "Column":
        """For a task on that shard alone, in which it is number 0."""
        return self.of_shards(slice(shard, shard + 1))

    def of_shards(self, shards: slice) -> "Column":
        return replace(self, files=self.files and self.files[shards])

    @property
    def state(self) -> str:
        """Changes whenever the cuts would get other fields from it."""
        return (
            self.digest + " ".join(self.keys) if self.keys else digest([self.digest, self.frames, self.speeds == "all"])
        )

    def covers(self, cut: Cut) -> bool:
        return self.speeds != ("copies" if cut.speed == 1 else "originals")

    def reader(self, job: Reader, shard: int) -> Callable[[Cut], Row]:
        """It raises Rejected or Dropped for a cut that the column's stage left out."""
        if self.files is None:
            return lambda cut: Row(cut.id)
        return partial(_row_of, rows_in(job.work.root, self.files[shard], job.uses), self.speeds == "shared")

    def attach(self, cut: Cut, row: Row) -> Cut:
        if isinstance(self.frames, Framing):
            return resampled(cut, self.frames.sampling_rate) if self.files is None else self.frames.attach(cut, row)
        found = {key: row.value[key] for key in self.keys} if self.keys else {self.name: self.value(cut, row)}
        if found := {name: value for name, value in found.items() if value is not None}:
            cut.custom = (cut.custom or {}) | found
        return cut

    def value(self, cut: Cut, row: Row) -> Any:
        """As a custom field of lhotse's, or as its features."""
        if isinstance(self.frames, Framing):
            return self.attach(replace(cut), row).features
        if not row.key:
            return row.score if row.value is None else row.value
        array = StoredArray(storage_type="numpy_hdf5", storage_path=row.archive, storage_key=row.key, shape=row.shape)
        # With any start but the cut's own, lhotse would skip into the array.
        return (
            TemporalArray(array=array, temporal_dim=0, frame_shift=self.frames, start=cut.start)
            if self.frames
            else array
        )


def _row_of(rows: dict[str, Row], is_shared: bool, cut: Cut) -> Row:
    row = rows[cut.original_id if is_shared else cut.id]
    if row.fault:
        raise Rejected(row.fault)
    if row.dropped:
        raise Dropped(row.dropped)
    if row.silent and cut.text:
        raise Rejected(SILENT)
    return row


def rows_of(job: Reader, files: ShardFiles) -> Callable[[Cut], Row]:
    return Column("", [files]).reader(job, 0)


def attacher(job: Reader, columns: list[Column], shard: int) -> Callable[[Cut], Cut]:
    readers = [(column, column.reader(job, shard)) for column in columns]

    def attach(cut: Cut) -> Cut:
        for column, row in [(column, read(cut)) for column, read in readers]:  # before features change its id
            cut = column.attach(cut, row)
        return cut

    return attach


def with_fields(job: Reader, fields: list[Column], shard: int, join: Callable[[Cut], T]) -> Callable[[Cut], T]:
    """A cut that an earlier stage's step left out is in that one's accounts, and here it is only dropped."""
    readers = [field.reader(job, shard) for field in fields]

    def row_of(cut: Cut, field: Column, read: Callable[[Cut], Row]) -> Row:
        try:
            return read(cut)
        except Rejected:
            if field.name == job.stage:
                raise
            raise Dropped(f"left out by {field.name}") from None

    def join_all(cut: Cut) -> T:
        rows = [row_of(cut, *pair) for pair in zip(fields, readers, strict=True)]
        if isinstance(result := join(cut), Cut):
            for field, row in zip(fields, rows, strict=True):
                field.attach(result, row)
        return result

    return join_all if fields else join


def fields_input(fields: list[Column]) -> dict[str, str]:
    return {"fields": digest([(field.name, field.state) for field in fields])} if fields else {}


def index_output(job: Job) -> Path:
    return job.output(job.work.root / job.param("files", ShardFiles).index)


def numbered(name: str, place: int) -> str:
    """Of several columns of one kind, the first has the plain name."""
    return f"{name}_{place + 1}" if place else name
