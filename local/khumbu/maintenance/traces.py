"""Finding the files that mention some utterances, and removing the results that those files belong to."""

import gzip
import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from khumbu.engine.cleanup import Cleanup, mark_for_redo
from khumbu.engine.lease import remove
from khumbu.engine.run import Run
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import is_shard
from khumbu.errors import UserError
from khumbu.storage.atomic import replacing
from khumbu.storage.text_files import TextFiles

_TOKEN = re.compile(r"[^\s\"',;|/:<>()\[\]{}\x00-\x1f]+")
_CELL = re.compile(r'"((?:[^"\\]|\\.)*+)"|^([^\s",|]+)')
_ENDINGS = re.compile(r"(_sp[01]\.\d|_rep\d+|_orig|\.[a-z]\w*|\.)+$")
# These hold no names. A table or an index of the same result says whose they are.
_NAMELESS = (
    ".lca",
    ".ark",
    ".npy",
    ".npz",
    ".pt",
    ".onnx",
    ".safetensors",
    ".bin",
    ".flac",
    ".wav",
    ".model",
    ".sketches",
)
_OF_A_RUN = re.compile(r"exp/(asr|pretrain|adapt)/[^/]+/[^/]+")
_LEAST_DISTINCT = 6  # characters. A shorter id counts only as a whole cell, since a number or a word may be the same.


class Traces(msgspec.Struct):
    ids: set[str] = set()
    texts: set[str] = set()
    identities: set[str] = set()  # of recordings, by which stage 1's models know them

    def is_in_line(self, line: str) -> bool:
        tokens = {_ENDINGS.sub("", each) for each in set(_TOKEN.findall(line)) if len(each) >= _LEAST_DISTINCT} | {
            line.strip()
        }
        cells = {each for pair in _CELL.findall(line) for each in pair}
        cells |= {_ENDINGS.sub("", each) for each in cells}
        return not (self.ids.isdisjoint(tokens | cells) and self.texts.isdisjoint(cells | {line.strip()}))

    def is_in(self, path: Path) -> bool:
        if path.is_dir():
            return any(self.is_in(each) for each in path.iterdir())
        with suppress(FileNotFoundError):
            return self.is_in_line(f"/{path.name}") or any(map(self.is_in_line, _lines(path)))
        return False

    def scrub(self, path: Path) -> None:
        """Of a text file: the lines that mention them go."""
        with replacing(path) as temporary, (gzip.open if path.suffix == ".gz" else open)(temporary, "wb") as file:
            file.writelines(line.encode(errors="surrogateescape") for line in _lines(path) if not self.is_in_line(line))


def _lines(path: Path) -> Iterator[str]:
    """Of a container, the names or the ids in it."""
    if path.suffix in _NAMELESS or path.is_symlink():
        return
    with suppress(UserError, tarfile.TarError):  # a damaged file is judged by what can be read of it
        if path.suffix == ".tar":
            with tarfile.open(path) as archive:
                yield from (f'"{each.name}"' for each in archive)
        elif path.suffix == ".parquet":
            import pyarrow.parquet

            yield from (f'"{each}"' for each in pyarrow.parquet.read_table(path, columns=["id"])["id"].to_pylist())
        elif path.suffix == ".h5":
            import h5py

            with suppress(OSError), h5py.File(path, locking=False) as arrays:
                yield from (f'"{each}"' for each in arrays)
        else:
            yield from TextFiles().lines(path, strict=False)


def purge(run: Run, traces: Traces, current: set[tuple[str, str]]) -> None:
    """Removes each result that mentions them, with all its files. One that is `current` is marked to be made again.

    It needs every stage's lock.
    """
    work, stamps, gone = run.work, run.stamps, set[str]()
    of_audio = Traces(traces.ids | traces.identities, traces.texts)

    def is_tainted(stage: str, stamp: Stamp, root: Path) -> bool:
        own = of_audio if stage == "manifests" else traces
        return own.is_in_line(msgspec.json.encode(stamp.facts).decode()) or any(
            own.is_in(root / name) for name in stamp.outputs
        )

    results = [
        (stage, name, stamp)
        for stage in stamps.stages()
        for name in stamps.names(stage)
        if (stamp := stamps.find(stage, name))
    ]
    tainted = {(stage, name) for stage, name, stamp in results if is_tainted(stage, stamp, work.root)}
    for stage in stamps.stages():
        cleanup = Cleanup(work, stamps, stage)
        for folder, kept in list(cleanup.result_cache.entries()):
            if is_tainted(stage, kept.stamp, work.root if is_shard(kept.name) else folder / "files"):
                cleanup.retire([(kept.name, kept.stamp)] if is_shard(kept.name) else [])
                remove(folder)
    gone.update(file for stage, name, stamp in results if (stage, name) in tainted - current for file in stamp.outputs)
    gone.update(
        name
        for stage in stamps.stages()
        for name in Cleanup(work, stamps, stage).retired()
        if traces.is_in(work.root / name)
    )
    # An archive is named as its index is. A manifest that points into one would keep it, even for other cuts.
    stems = {Path(name).name.partition(".")[0] for name in gone if is_shard(name)}
    tainted |= {(stage, name) for stage, name, stamp in results if any(Path(each).stem in stems for each in stamp.uses)}
    for stage, name, stamp in (each for each in results if each[:2] in tainted):
        if (stage, name) in current:
            mark_for_redo(work, stamps, stage, name)
        elif any(map(_OF_A_RUN.fullmatch, stamp.outputs)):  # a trained model needs its record
            for path in filter(traces.is_in, (work.root / file for file in stamp.outputs)):
                traces.scrub(path)
        else:
            Cleanup(work, stamps, stage).discard([name])
    stamps.forget()
    for stage in stamps.stages():
        Cleanup(work, stamps, stage).sweep()
    # Files whose stamps were lost belong to no result.
    owned = {file for stage, name, stamp in results if (stage, name) in current for file in stamp.outputs}
    for path in list(work.interim_folder("").rglob("*.jsonl.gz")):
        if work.relative(path) not in owned and traces.is_in(path):
            path.unlink()
    for folder in (work.logs(""), work.root / "exp/edited", work.activity("").parent):
        for path in [path for path in folder.rglob("*") if path.is_file() and traces.is_in(path)]:
            traces.scrub(path)
    for folder in (work.review, work.root / "state/corpus_as_read"):
        remove(folder)
    if traces.is_in(work.report):
        remove(work.report)
        remove(work.report_players)


def remove_lexicons(run: Run, words: set[str]) -> None:
    """Those of earlier BPE models, which no stage writes again. The models stay, since students need them."""
    for listed in list(filter(Traces(words).is_in, run.work.root.glob("data/lang_bpe_*/words.txt"))):
        for name in run.stamps.names("tokens"):
            if run.work.relative(listed) in run.stamps.get("tokens", name).outputs:
                run.stamps.path("tokens", name).unlink()
        for path in (*listed.parent.glob("L*.pt"), *listed.parent.glob("lexicon*.txt"), listed):
            path.unlink()


def search(root: Path, traces: Traces, passed_over: list[Path]) -> tuple[int, list[Path]]:
    """The number of files that were read, and those that still mention them."""
    paths = [Path(folder, name) for folder, _, names in os.walk(root) for name in names]
    paths = [path for path in paths if not any(map(path.is_relative_to, passed_over))]
    return len(paths), sorted(filter(traces.is_in, paths))
