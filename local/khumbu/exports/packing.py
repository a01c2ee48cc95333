"""The tasks of the exports that are written in shards: a set's survey, each shard, and the folder of them all."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
import numpy as np

from khumbu.audio.clips import as_flac, as_wav, clips
from khumbu.audio.files import BadAudio
from khumbu.code.reference import Reference
from khumbu.counts import Amount
from khumbu.digests import Digest, file_digest, rank
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.errors import Dropped, Rejected
from khumbu.exports.contents import FBANK, Contents, data_card
from khumbu.exports.shard_results import Gathered, ShardResults, Stored
from khumbu.exports.utterance import Frames, Utterance, kind_of
from khumbu.features.loading import load_features
from khumbu.manifests import Cut, Features, StoredArray
from khumbu.storage import jsonl
from khumbu.storage.archives import OpenArchives
from khumbu.table.columns import Row, ShardFiles, index_output
from khumbu.table.layout import SPEEDS, TURNS
from khumbu.table.shards import STORAGES

_SPEAKERS_LISTED = 50


def survey_set(job: Job) -> None:
    contents, digests, rates = Contents(), [], set[int]()
    speakers, shapes = Counter[str](), dict[str, tuple[int, float | None]]()
    for shard in job.param("shards", list[ShardResults]):
        gather, seen = shard.gatherer(job, job.settings.get("sample_rate")), Digest()
        seen.add([file_digest(job.work.root / part.index) for files in shard.of_arrays() for part in files.parts])
        for cut in shard.cuts.read(job.work.root):
            seen.add(
                [
                    cut.id,
                    cut.start,
                    cut.duration,
                    cut.recording.id,
                    cut.recording.sources[0].source if job.settings["has_paths"] else "",
                ]
            )
            with suppress(Rejected):
                own = gather(cut)
                seen.add([cut.supervisions, record := Utterance(own.cut, own.phonemes).record()])
                rates.add(own.cut.sampling_rate)
                if (speaker := record.get("speaker")) and cut.speed == 1 and speaker != "N/A":
                    speakers[speaker] += cut.duration  # type: ignore[assignment]
                for name, value in record.items():
                    contents.add_column(name, kind_of(name, value))
                for name in own.arrays.keys() - contents.arrays.keys():
                    with OpenArchives() as archives:
                        array = np.zeros((1, 1), np.float32) if name == FBANK else _loaded(own, name, archives).array
                    contents.arrays[name] = array.dtype.name, array.ndim
                    shapes[name] = _width_and_shift(own.arrays[name])
        digests.append(seen.hex())
    contents.arrays, contents.rates = dict(sorted(contents.arrays.items())), sorted(rates)
    job.facts |= {"contents": contents, "shards": digests, "arrays": shapes}
    job.facts["speakers"] = [len(speakers), speakers.most_common(_SPEAKERS_LISTED)]
    job.uses.clear()  # they were read, not pointed to


def _width_and_shift(stored: Stored) -> tuple[int, float | None]:
    if isinstance(stored, StoredArray):
        return stored.shape[-1], None
    return stored.num_features if isinstance(stored, Features) else stored.array.shape[-1], stored.frame_shift


def _loaded(own: Gathered, name: str, archives: OpenArchives) -> Frames:
    if isinstance(stored := own.arrays[name], StoredArray):
        return Frames(archives.load(stored.storage_path, stored.storage_key), None)
    if isinstance(stored, Features) and name == FBANK and not _is_like_ours(stored, own.cut):
        return Frames(load_features(msgspec.structs.replace(own.cut, features=stored)), stored.frame_shift)
    place = stored if isinstance(stored, Features) else stored.array
    return Frames(archives.load(place.storage_path, place.storage_key), stored.frame_shift)


def _is_like_ours(features: Features, cut: Cut) -> bool:
    """Those from elsewhere may need lhotse, which takes seconds to import."""
    storage = STORAGES.get(features.storage_type)
    return storage is not None and features.storage_path.endswith(storage[0]) and features.are_of(cut)


def write_shard(job: Job) -> None:
    holds_arrays, files = job.param("holds_arrays", bool), job.param("files", ShardFiles)
    holds_audio, turn = holds_arrays and job.settings.get("export_audio", True), job.task.params["turn"]
    encode, stack = as_wav if job.task.params["in_wav"] else as_flac, ExitStack()

    def utterances() -> Iterator[Utterance]:
        for shard in job.param("shards", list[ShardResults]):
            gather, cuts = shard.gatherer(job, job.settings.get("sample_rate")), shard.cuts.read(job.work.root)
            cuts = [cut for cut in cuts if turn in (None, turn_of(cut))]
            rate = job.settings.get("sample_rate")
            archives = stack.enter_context(OpenArchives())
            for cut, _, audio in clips(cuts, rate) if holds_audio else ((cut, 0, None) for cut in cuts):
                row = Row(cut.id, value=cut.duration)
                try:
                    own = gather(cut)
                    if job.task.params.get("needs_text") and not cut.text:
                        raise Dropped("utterances without text")
                    arrays = {name: _loaded(own, name, archives) for name in own.arrays if holds_arrays}
                    yield Utterance(own.cut, own.phonemes, encode(own.cut, audio) if audio else b"", arrays)
                except Dropped as rule:
                    row.dropped = str(rule)
                except (Rejected, BadAudio) as fault:
                    row.fault = str(fault)
                rows.write(row)
                job.advance(cut.duration)
            stack.close()

    (folder := job.output(job.work.root / str(files.archive))).mkdir()
    with stack, jsonl.Writer(index_output(job)) as rows, closing(utterances()) as each:  # type: ignore[type-var]
        job.param("writer", Reference).load()(folder, each, job.param("contents", Contents))
    if not any(folder.iterdir()):
        job.withdraw(job.work.root / str(files.archive))
    job.uses.clear()  # they were copied, not pointed to


def turn_of(cut: Cut) -> int:
    """An utterance's three speeds go to three shards, each of which has all speeds."""
    place = (1, *SPEEDS).index(cut.speed)
    return (rank(cut.original_id) + place) % TURNS


def link_folder(job: Job) -> None:
    """The shards' files get second names, so the folder changes all at once, and takes no more of the disk."""
    (folder := job.output(job.path("folder"))).mkdir()
    for number, file in _accounted_files(job):
        stem, _, ending = file.name.partition(".")
        name = job.param("pattern", str).format(stem=stem, number=number, ending=ending) or file.name
        _put(file, folder / name, job.param("joins", bool))


def link_ljspeech(job: Job) -> None:
    (audio := job.output(job.path("folder") / "wavs")).mkdir()
    tables = {name: job.output(job.path("folder") / name) for name in ("metadata.csv", "metadata_coqui.csv")}
    for table, header in zip(tables.values(), ("", "audio_file|text|speaker_name\n"), strict=True):
        table.write_text(header)
    for _, file in _accounted_files(job):
        _put(file, tables.get(file.name, audio / file.name), joins=file.name in tables)


def _accounted_files(job: Job) -> Iterator[tuple[int, Path]]:
    """Those of each shard that holds any utterance, with its number."""
    number = 0
    with Accounts(job, job.param("table", str), job.param("taken", Amount)) as accounts:
        for files in job.param("files", list[ShardFiles]):
            before = accounts.counts.kept.utterances
            for row in jsonl.read(job.work.root / files.index, Row):
                if row.fault:
                    accounts.reject(row.id, row.value, row.fault)
                else:
                    accounts.drop(row.value, row.dropped) if row.dropped else accounts.keep(row.value)
            if accounts.counts.kept.utterances > before:
                yield from ((number, file) for file in sorted((job.work.root / str(files.archive)).glob("*")))
                number += 1


def _put(file: Path, target: Path, joins: bool) -> None:
    if not joins:
        with suppress(OSError):  # some file systems have no hard links
            return os.link(file, target)
    with file.open("rb") as source, target.open("ab" if joins else "xb") as copy:
        return shutil.copyfileobj(source, copy)


def write_card(job: Job) -> None:
    card = data_card(
        job.work.prefix,
        job.param("sets", dict[str, Amount]),
        job.param("contents", Contents),
        job.param("notes", dict[str, str]),
        job.path("card").parent.name,
        job.param("arrays", dict[str, tuple[int, float | None]]),
        job.param("speakers", dict[str, tuple[int, list[tuple[str, float]]]]),
    )
    job.output(job.path("card")).write_text(card, encoding="utf-8")
