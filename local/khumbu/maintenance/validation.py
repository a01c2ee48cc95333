"""Checking all that a work directory's stamps vouch for, byte by byte."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from khumbu.corpora.checked import contents_of
from khumbu.corpora.steps.checking import checked_entries
from khumbu.corpora.steps.listing import Part
from khumbu.engine.stamps import VOID_VERSIONS, Stamp, Stamps, Written
from khumbu.engine.work_dir import WorkDir, is_manifest, is_table_of_rejects
from khumbu.errors import UserError
from khumbu.manifests import Cut, Recording, num_frames
from khumbu.storage import jsonl
from khumbu.storage.archives import stored_checksum
from khumbu.storage.packs import Extent
from khumbu.table.columns import Row
from khumbu.table.whole_sets import FREE_FORM


@dataclass(frozen=True)
class Fault:
    file: str
    problem: str
    is_output: bool = True  # if not, redoing the task would not mend it


def faults_of(state: WorkDir, stamp: Stamp) -> list[Fault]:
    runs = (found[0] for name in stamp.outputs if (found := re.match(r"exp/(asr|pretrain)/[^/]+(?=/)", name)))
    if any(not (state.root / run).exists() for run in runs):
        return []  # deleting an old experiment is no fault
    if stamp.version in VOID_VERSIONS:
        return [
            Fault(next(iter(stamp.outputs), "a result"), f"waits to be redone: {VOID_VERSIONS[stamp.version]}", False)
        ]
    faults = [fault for name in stamp.outputs for fault in _changed_bytes(state, stamp, name)]
    faults += [Fault(name, "the link is missing or broken") for name in stamp.links if not (state.root / name).exists()]
    if faults or FREE_FORM in stamp.facts:
        return faults
    for name in filter(is_manifest, stamp.outputs):
        faults += _manifest_faults(state, stamp, name)
    return faults + list(_accounts_faults(state, stamp))


def _changed_bytes(state: WorkDir, stamp: Stamp, name: str) -> Iterator[Fault]:
    path, expected = state.root / name, stamp.outputs[name]
    if not path.exists():
        yield Fault(name, "it is missing")
    elif expected.checksum and (found := Written.of(path)) != expected:
        size = found.size
        change = "its checksum is wrong" if size == expected.size else f"it has {size} bytes instead of {expected.size}"
        cuts = list(_damaged_cuts(state, stamp, path)) if path.suffix in (".lca", ".h5") else []
        yield Fault(name, change + (f"; damaged cuts: {', '.join(cuts)}" if cuts else ""))


def _damaged_cuts(state: WorkDir, stamp: Stamp, archive: Path) -> Iterator[str]:
    index = next((state.root / name for name in stamp.outputs if name.endswith(".jsonl.gz")), None)
    try:
        rows = [row for row in jsonl.read(index, Row) if row.key] if index else []
    except (UserError, OSError):
        return  # the index has a fault of its own
    for row in rows:
        try:
            if stored_checksum(archive, row.key) != row.checksum:
                yield row.id
        except Exception:  # h5py raises many kinds for a damaged file
            yield row.id


def _manifest_faults(state: WorkDir, stamp: Stamp, name: str) -> Iterator[Fault]:
    """Its length against the accounts, and what each record points to."""
    path, count = state.root / name, 0
    missing: dict[str, tuple[str, int]] = {}  # a file -> the first record that needs it, and how many do
    exists: dict[str, bool] = {}
    kind = (
        Cut
        if "cuts" in path.name.partition(".")[0].split("_")
        else Recording
        if "_recordings_" in path.name
        else msgspec.Raw
    )
    for record in jsonl.read(path, kind):
        count += 1
        if not isinstance(record, Cut | Recording):
            continue
        if isinstance(record, Cut) and (problem := _shape_problem(record)):
            yield Fault(name, f"cut {record.id}: {problem}")
        for file in _files_of(record):
            if len(exists) > 100_000:
                exists.clear()
            if not exists.get(file) and not exists.setdefault(file, Path(file).exists()):
                first, times = missing.get(file, (record.id, 0))
                missing[file] = first, times + 1
    for file, (first, times) in missing.items():
        others = f" and {times - 1:,} more" if times > 1 else ""
        yield Fault(name, f"{file} is missing, for {first}{others}", is_output=False)
    if stamp.counts and kind is not Recording and count != stamp.given.utterances:
        yield Fault(name, f"it has {count:,} records, but its stage gave out {stamp.given.utterances:,}")


def _files_of(record: Cut | Recording) -> Iterator[str]:
    recording = record.recording if isinstance(record, Cut) else record
    yield from (source.source for source in recording.sources)
    if isinstance(record, Cut) and record.features:
        yield record.features.storage_path
    for field in record.custom.values() if isinstance(record, Cut) and record.custom else ():
        if isinstance(field, dict) and isinstance(array := field.get("array", field), dict) and "storage_key" in array:
            yield array["storage_path"]


def _shape_problem(cut: Cut) -> str | None:
    if (features := cut.features) and features.are_of(cut):
        expected = num_frames(cut.num_samples, round(features.frame_shift * features.sampling_rate))
        # A codec's last frame may be mostly padding, and then reaches past the cut.
        has_last_frame = (
            features.num_frames == expected + 1 and 0 < features.duration - cut.duration < features.frame_shift
        )
        if features.num_frames != expected and not has_last_frame:
            return f"it has {features.num_frames} frames, where its length makes {expected}"
    return None


def _accounts_faults(state: WorkDir, stamp: Stamp) -> Iterator[Fault]:
    if not (counts := stamp.counts):
        return
    tables = [name for name in stamp.outputs if is_table_of_rejects(name)]
    named = sum((state.root / name).read_bytes().count(b"\n") for name in tables)
    if not counts.balanced or named != counts.rejected.utterances:
        yield Fault(
            next(iter(tables or stamp.outputs), "a stamp"), f"in is not out + rejects: {counts}; {named:,} are named"
        )


def changed_audio(state: WorkDir, stamps: Stamps) -> Iterator[Callable[[], list[Fault]]]:
    """For each of stage 1's shards, a check of its files against the contents that they had then."""
    parts = {
        msgspec.json.encode(stamp.facts["part"]): stamp.facts["folder"]
        for name in stamps.names("manifests", shards=False)
        if (stamp := stamps.find("manifests", name)) and "part" in stamp.facts
    }
    for part, folder in ((msgspec.json.decode(text, type=Part), folder) for text, folder in parts.items()):
        for shard in part.shards:
            yield partial(_changed_in_shard, state, part.listing, shard, folder)


def _changed_in_shard(state: WorkDir, listing: str, shard: tuple[Extent, str], folder: str) -> list[Fault]:
    faults = []
    with suppress(UserError, FileNotFoundError, ValueError):  # the listing has a fault of its own, or is newer
        for item, audio in checked_entries(state.root, listing, [shard]):
            with suppress(FileNotFoundError):  # which the manifests' check names
                if audio.contents and contents_of(item, folder) != audio.contents:
                    problem = f"it is not the audio that the results for {item.id} were made from; run.sh redoes them"
                    faults.append(
                        Fault(item.command or os.path.join(folder, item.path or ""), problem, is_output=False)
                    )
    return faults
