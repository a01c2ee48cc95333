"""A shard's index: what became of each of its cuts. And joining indexes back onto cuts."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec

from khumbu.counts import Amount
from khumbu.cuts.shards import CutSource
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import Dropped, Rejected
from khumbu.manifests import SILENT, Cut, Features, StoredArray, TemporalArray, resampled, to_samples
from khumbu.steps.publishing import keyed, write_cuts
from khumbu.storage import jsonl

T = TypeVar("T")


class ShardFiles(msgspec.Struct):
    """What a shard's task wrote, relative to the work directory."""

    index: str
    archive: str | None = None
    others: list["ShardFiles"] = []  # of the shard's other tasks, where its cuts were selected at several times

    @staticmethod
    def of(parts: list["ShardFiles"]) -> "ShardFiles":
        return msgspec.structs.replace(parts[0], others=parts[1:]) if parts else ShardFiles("")

    @property
    def parts(self) -> list["ShardFiles"]:
        return [self, *self.others] if self.index else []

    @property
    def usage(self) -> str:
        """Written only where the arrays are codes."""
        return self.index.removesuffix(".jsonl.gz") + ".usage.npy"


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
    archive: str = ""  # stored only if it is another work directory's


def rows_in(root: Path, files: ShardFiles) -> dict[str, Row]:
    """Each with its archive's path."""
    rows: dict[str, Row] = {}
    for part in files.parts:
        archive = str(root / part.archive) if part.archive else ""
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


class ShardIndex:
    def __init__(self, job: Reader, files: ShardFiles) -> None:
        self._rows = rows_in(job.work.root, files)
        job.uses.update(part.archive for part in files.parts if part.archive)

    def row(self, cut: Cut, of_its_original: bool = False) -> Row:
        row = self._rows[cut.id.removesuffix(f"_sp{cut.speed}") if of_its_original and cut.speed != 1 else cut.id]
        if row.fault:
            raise Rejected(row.fault)
        if row.dropped:
            raise Dropped(row.dropped)
        if row.silent and cut.text:
            raise Rejected(SILENT)
        return row

    def array(self, row: Row, cut: Cut, frame_shift: float | None) -> StoredArray | TemporalArray:
        """As a custom field of lhotse's."""
        array = StoredArray(storage_type="numpy_hdf5", storage_path=row.archive, storage_key=row.key, shape=row.shape)
        # With any start but the cut's own, lhotse would skip into the array.
        return (
            TemporalArray(array=array, temporal_dim=0, frame_shift=frame_shift, start=cut.start)
            if frame_shift
            else array
        )


class StoredFeatures(msgspec.Struct):
    """A set's features, shard by shard, and what a manifest says of them."""

    type: str
    sampling_rate: int
    hop: int
    storage_type: str
    files: list[ShardFiles] | None  # None where features are left to be computed on the fly
    # lhotse rounds a cut's length to frames, and loads no more. So the cut is lengthened, and its supervision is not.
    to_whole_frames: bool = False
    ends_with_its_audio: bool = False  # but no further than its recording goes

    def of_shard(self, shard: int) -> "StoredFeatures":
        """For a task on that shard alone, in which it is number 0."""
        return msgspec.structs.replace(self, files=self.files and [self.files[shard]])

    def attacher(self, job: Reader, shard: int) -> Callable[[Cut], Cut]:
        """Gives each of the shard's cuts at the features' sampling rate, pointing at its features."""
        if self.files is None:
            return lambda cut: resampled(cut, self.sampling_rate)
        index = ShardIndex(job, self.files[shard])

        def attach(cut: Cut) -> Cut:
            row, cut = index.row(cut), resampled(cut, self.sampling_rate)
            if row.features:
                cut.id, cut.features = row.key, row.features
                return cut
            seconds = row.shape[0] * self.hop / self.sampling_rate if self.to_whole_frames else cut.duration
            if self.to_whole_frames:
                left = (cut.recording.num_samples - to_samples(cut.start, self.sampling_rate)) / self.sampling_rate
                cut = msgspec.structs.replace(cut, duration=min(seconds, left) if self.ends_with_its_audio else seconds)
            cut.features = Features(
                type=self.type,
                num_frames=row.shape[0],
                num_features=row.shape[1],
                frame_shift=self.hop / self.sampling_rate,
                sampling_rate=self.sampling_rate,
                start=cut.start,
                duration=seconds,
                storage_type=self.storage_type,
                storage_path=row.archive,
                storage_key=row.key,
                recording_id=cut.recording.id,
                channels=0,
            )
            return cut

        return attach


class StoredField(msgspec.Struct):
    """A set's scores, or its results of a user's step."""

    name: str
    files: list[ShardFiles]
    digest: str
    left_out: str  # a digest of the cuts that it rejected or dropped, if any
    frame_shift: float | None
    of_originals: bool  # which their speed copies share
    keys: tuple[str, ...] = ()  # if so, a result is a dict, and each of these becomes a field

    def of_shard(self, shard: int) -> "StoredField":
        return msgspec.structs.replace(self, files=[self.files[shard]])


def with_fields(job: Reader, fields: list[StoredField], shard: int, join: Callable[[Cut], T]) -> Callable[[Cut], T]:
    """A cut that an earlier stage's step left out is in that one's accounts, and here it is only dropped."""
    indexes = [ShardIndex(job, field.files[shard]) for field in fields]

    def row_of(cut: Cut, field: StoredField, index: ShardIndex) -> Row:
        try:
            return index.row(cut, field.of_originals)
        except Rejected:
            if field.name == job.stage:
                raise
            raise Dropped(f"left out by {field.name}") from None

    def join_all(cut: Cut) -> T:
        rows = [row_of(cut, *pair) for pair in zip(fields, indexes, strict=True)]
        if isinstance(result := join(cut), Cut):
            for field, index, row in zip(fields, indexes, rows, strict=True):
                if field.keys:
                    found = {key: row.value[key] for key in field.keys if row.value[key] is not None}
                    result.custom = (result.custom or {}) | found
                elif (value := index.array(row, result, field.frame_shift) if row.key else row.value) is not None:
                    result.custom = (result.custom or {}) | {field.name: value}
        return result

    return join_all if fields else join


def index_output(job: Job) -> Path:
    return job.output(job.work.root / job.param("files", ShardFiles).index)


def own_index(job: Job) -> Callable[[int], ShardIndex]:
    """Opens this stage's index of a shard, by the shard's place in the set."""
    files = job.param("files", list[ShardFiles])
    return lambda shard: ShardIndex(job, files[shard])


def accounted(cuts: Iterable[Cut], accounts: Accounts, join: Callable[[Cut], T]) -> Iterator[T]:
    for cut in cuts:
        try:
            result = join(cut)
        except Dropped as rule:
            accounts.drop(cut.duration, str(rule))
        except Rejected as reason:
            accounts.reject(cut.id, cut.duration, str(reason))
        else:
            accounts.keep(cut.duration)
            yield result


def joined(job: Job, accounts: Accounts, joiner_for: Callable[[int], Callable[[Cut], Cut]]) -> Iterator[Cut]:
    """The set's cuts, each passed through its shard's joiner, and each accounted for."""
    fields = job.param("fields", list[StoredField]) if "fields" in job.task.params else []
    for shard, source in enumerate(job.param("sources", list[CutSource])):
        yield from accounted(source.read(job.work.root), accounts, with_fields(job, fields, shard, joiner_for(shard)))


def write_joined(job: Job, path: Path, joiner_for: Callable[[int], Callable[[Cut], Cut]], table: str = "") -> None:
    """`table` sets the table of rejects apart where a stage keeps several results for a set."""
    taken = job.param("taken", Amount)
    with Accounts(job, table + job.param("set", str), taken) as accounts:
        write_cuts(job, path, keyed(joined(job, accounts, joiner_for)), taken.utterances)
    counted = (
        (job.work.root / part.usage for files in job.param("files", list[ShardFiles]) for part in files.parts)
        if "files" in job.task.params
        else ()
    )
    if paths := [path for path in counted if path.exists()]:
        from khumbu.features.usage import summed

        job.facts["usage"] = summed(paths)


def join_features(job: Job) -> None:
    features = job.param("features", StoredFeatures)
    write_joined(job, job.path("manifest"), lambda shard: features.attacher(job, shard))
