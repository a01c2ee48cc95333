"""The page's index of the corpus, kept on the disk: columns to filter and sort by, and each cut in a pack."""

import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from khumbu import stages
from khumbu.audio.mp3 import Excerpt, FrameIndex
from khumbu.corpora.checked import Checked
from khumbu.corrections.anchors import anchor, place_in_random_order
from khumbu.cuts.conditions import fields_of, getter
from khumbu.digests import digest, file_state
from khumbu.engine.run import Run
from khumbu.engine.task import SHARDS
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError
from khumbu.files import CUTS, SUPERVISIONS, identified_recordings
from khumbu.manifests import Cut, Recording, Supervision, apart_from_copies, as_written
from khumbu.review.excerpts import RUN_IN_SECONDS
from khumbu.storage import jsonl, packs
from khumbu.storage.atomic import temporary_name
from khumbu.table.held_out import origin_of
from khumbu.table.table import table_stages

_CONTEXT_SECONDS, _LONGEST_PLAYED = 2, 120
_VERSION, _CUTS_A_BLOCK, _BLOCKS_A_BATCH, _MOST_FIELDS = 2, 16, 1024, 200
NUMBER = "#"  # starts the name of the column that has a field's numbers
_UNLISTED = {"original_text", "normalized_text", "original_audio", "replaced_text", "speaker_embedding"}


class Source(NamedTuple):
    """An utterance as stage 1 has it."""

    id: str
    audio: str
    start: float
    end: float
    recording: Recording
    excerpt: Excerpt | None  # of a long MP3


def played(start: float, end: float, recording: Recording) -> tuple[float, float]:
    """The seconds that the page has of an utterance."""
    start = max(0.0, start - _CONTEXT_SECONDS)
    return start, min(recording.duration, end + _CONTEXT_SECONDS, start + _LONGEST_PLAYED)


class Index:
    """Both tables are mapped, so only the columns that are used take memory."""

    def __init__(self, run: Run) -> None:
        manifests = {name: _latest_manifest(run, name) for name in run.settings.all_sets}
        audit = run.stage(stages.AUDIT).table()
        states = [file_state(path) for path in (*manifests.values(), audit) if path.exists()]
        folder = run.work.review / digest([_VERSION, list(manifests), states])
        if not folder.is_dir():
            print("review: indexing the cuts, which is done once after each run ...", flush=True)
            shutil.rmtree(folder.parent, ignore_errors=True)
            with ProcessPoolExecutor(1) as process:  # which takes its memory with it
                process.submit(_build, run.work, manifests, audit, folder).result()
        self.cuts, self.sources = (
            pa.ipc.open_file(pa.memory_map(str(folder / f"{name}.arrow"))).read_all() for name in ("cuts", "sources")
        )
        self._pack = os.open(folder / "pack", os.O_RDONLY)  # another page may build a newer index meanwhile

    def _block(self, table: pa.Table, row: int, kind: type) -> Any:
        offset, length, place = (table[name][row].as_py() for name in (" offset", " length", " place"))
        return jsonl.decode(jsonl.decompress(os.pread(self._pack, length, offset), Path()), kind, "the index")[place]

    def cut(self, row: int) -> Cut:
        cut: Cut = self._block(self.cuts, row, Cut)
        return cut

    def source(self, place: int) -> Source:
        source: Source = self._block(self.sources, place, Source)
        return source

    def place_of(self, row: int) -> int:
        """Among the sources, which are in the order of the recordings."""
        return int(self.cuts[" source"][row].as_py())


def _latest_manifest(run: Run, name: str) -> Path:
    """With the most scores and labels, and from before the corrections that the page lays over it, if there is one."""
    if not (first := CUTS(run.work, name)).is_file():
        raise UserError(f"{run.work.root} has no cuts of {name} yet. First run --stop-stage 3.")
    later = (
        each
        for each in table_stages(run.stage("fbank").extensions("cuts", (name,)))
        if not each.info.after.startswith("corr") and hasattr(each, "manifest")
    )
    paths = (each.manifest(name) for each in later if each.has_results(name) and each.manifest(name).is_file())
    return [first, *(path for path in paths if path.stat().st_mtime >= first.stat().st_mtime)][-1]


def _build(work: WorkDir, manifests: dict[str, Path], audit: Path, folder: Path) -> None:
    (draft := temporary_name(folder)).mkdir(parents=True)
    with (draft / "pack").open("wb") as pack:
        indexes = cache(partial(_frame_indexes, work))
        sources = _table(pack, (each for name in manifests for each in _sources(work, name, indexes)))
        cuts = _table(
            pack,
            (
                (cut, _fields(cut, name))
                for name, path in manifests.items()
                for cut in jsonl.read(path, Cut)
                if cut.speed == 1
            ),
        )
    places = pc.index_in(_keys(cuts), _keys(sources).combine_chunks())
    if places.null_count:
        raise UserError("the corpus has changed since its cuts were made. First run --stop-stage 3.")
    cuts = cuts.append_column(" source", places).append_column(" random", sources[" random"].take(places))
    sources = sources.append_column(
        " row", pc.index_in(pa.array(range(len(sources)), pa.int32()), places.combine_chunks())
    )
    if audit.is_file():
        cuts = _with_audit(cuts, audit)
    for name, table in (("cuts", cuts), ("sources", sources)):
        with pa.ipc.new_file(str(draft / f"{name}.arrow"), table.schema) as file:
            file.write_table(table)
    draft.rename(folder)


def _keys(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["set"], table["id"], "/")


def _frame_indexes(work: WorkDir) -> dict[str, FrameIndex]:
    """By the identities of the recordings. Stage 1 has noted them while it checked the files."""
    shards = work.interim_folder("manifests").glob(f"{work.prefix}_*/{SHARDS}/*.jsonl.gz")
    return {
        each.identity: each.frame_index for path in shards for each in jsonl.read(path, Checked) if each.frame_index
    }


def _sources(
    work: WorkDir, name: str, indexes: Callable[[], dict[str, FrameIndex]]
) -> Iterator[tuple[Source, dict[str, Any]]]:
    groups = itertools.groupby(jsonl.read(SUPERVISIONS(work, name), Supervision), lambda each: each.recording_id)
    for (_, own), (recording, identity) in zip(groups, identified_recordings(work, name), strict=True):
        index = indexes().get(identity) if recording.sources[0].source.lower().endswith(".mp3") else None
        for each in sorted(own, key=lambda each: each.start):
            audio, cut_id = anchor(identity, each.start, each.duration), apart_from_copies(each.id)
            fields = {"set": name, "id": cut_id, "audio": audio, " random": place_in_random_order(audio)}
            start, last = played(each.start, end := each.start + each.duration, recording)
            rate = recording.sampling_rate
            excerpt = index and index.excerpt(round((start - RUN_IN_SECONDS) * rate), round((last + 1) * rate))
            yield Source(cut_id, audio, each.start, end, recording, excerpt or None), fields


def _fields(cut: Cut, set_name: str) -> dict[str, Any]:
    found: dict[str, Any] = {"set": set_name}
    for name in sorted(fields_of(cut))[:_MOST_FIELDS]:
        if name.partition(".")[0] not in _UNLISTED and isinstance(value := getter(name)(cut), str | int | float):
            is_a_number = not isinstance(value, str | bool)
            found.setdefault(
                NUMBER * is_a_number + name,
                float(value) if is_a_number else value if isinstance(value, str) else str(value).lower(),
            )
    return found | {"recording": origin_of(cut).recording, "text": as_written(cut.supervisions[0]).text or ""}


def _table(pack: Any, items: Iterable[tuple[Any, dict[str, Any]]]) -> pa.Table:
    items, tables, rows = iter(items), list[pa.Table](), list[dict[str, Any]]()
    while block := list(itertools.islice(items, _CUTS_A_BLOCK)):
        offset, length = packs.append(pack, jsonl.encode_all(item for item, _ in block))
        rows += (own | {" offset": offset, " length": length, " place": place} for place, (_, own) in enumerate(block))
        if len(rows) >= _CUTS_A_BLOCK * _BLOCKS_A_BATCH:
            tables, rows = [*tables, _as_table(rows)], []
    return pa.concat_tables([*tables, _as_table(rows)], promote_options="default")


def _as_table(rows: list[dict[str, Any]]) -> pa.Table:
    return pa.table({name: [row.get(name) for row in rows] for name in sorted(set[str]().union(*rows))})


def _with_audit(cuts: pa.Table, path: Path) -> pa.Table:
    kinds = {"set": pa.string(), "id": pa.string(), "score": pa.float64(), "heard": pa.string()}
    found = pyarrow.csv.read_csv(
        path,
        parse_options=pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types=kinds, include_columns=list(kinds)),
    )
    places = pc.index_in(_keys(cuts), _keys(found).combine_chunks())
    cuts = cuts.drop_columns([name for name in (f"{NUMBER}audit", "heard") if name in cuts.column_names])
    return cuts.append_column(f"{NUMBER}audit", found["score"].take(places)).append_column(
        "heard", found["heard"].take(places)
    )
