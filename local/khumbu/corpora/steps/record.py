"""What a work directory remembers of a corpus that it divides: the set of every utterance, also of those now gone."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.corpus import SETS
from khumbu.corpora.listed import Listed
from khumbu.corpora.sets.copies import PRINT
from khumbu.corpora.sets.utterances import UTTERANCE
from khumbu.corpora.steps.reader import division_key
from khumbu.digests import rank
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.files import DIVISION_RECORD, LISTING
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing
from khumbu.storage.disk_table import DiskTable

FORMAT_VERSION = 2
_KINDS, _ROWS_A_READ = {"rows": UTTERANCE, "prints": PRINT}, 1 << 15


def read_record(path: Path) -> tuple[DiskTable, DiskTable]:
    """The rows, and their fingerprints."""
    try:
        with np.load(path) as stored:
            if stored["format"] > FORMAT_VERSION:
                raise UserError(f"{path} was written by a newer khumbu. Update this one, or use another --work-dir.")
            rows, prints = (DiskTable(kind, _chunks(stored.zip, name, kind)) for name, kind in _KINDS.items())
            return rows, prints
    except FileNotFoundError:
        return DiskTable(UTTERANCE), DiskTable(PRINT)
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise UserError(
            f"{path}, which says what set each utterance is in, is damaged ({error}). "
            "Restore it, or delete it to divide the corpus afresh."
        ) from None


def _chunks(archive: zipfile.ZipFile, name: str, kind: np.dtype[Any]) -> Iterator[Array]:
    with archive.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        stored = np.lib.format.read_array_header_1_0(file)[2]
        while len(earlier := np.frombuffer(file.read(_ROWS_A_READ * stored.itemsize), stored)):
            chunk = np.zeros(len(earlier), kind)
            for field in stored.names or ():  # format 1 has fewer
                chunk[field] = earlier[field]
            yield chunk


def write_record(path: Path, rows: DiskTable, prints: DiskTable, chosen: Array) -> None:
    """As numpy's savez would, a chunk at a time."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        with archive.open("format.npy", "w") as file:
            np.save(file, FORMAT_VERSION)
        for name, table in zip(_KINDS, (rows, prints), strict=True):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                header = {"descr": table.dtype.descr, "fortran_order": False, "shape": (int(chosen.sum()),)}
                np.lib.format.write_array_header_1_0(file, header)
                file.writelines(chunk.tobytes() for chunk in table.chunks(chosen))


def record_listed_sets(job: Job) -> None:
    """Of a corpus that was listed set by set until now, because it named them or version 0.1.0 divided it."""
    stamps = {name: job.stamps.find(job.task.stage, f"{job.work.prefix}_{name}/listing") for name in SETS}
    if not (train := stamps["train"]):
        return
    if (path := DIVISION_RECORD(job.work, key=division_key(train.settings))).exists():
        return
    listed = (
        (rank(segment.id), 0, 0, 0, 0, False, min(number, job.param("held_out_sets", int)), 0)
        for number, (name, stamp) in enumerate(stamps.items())
        if stamp and stamp.settings == train.settings and LISTING(job.work, name).is_file()
        for entry in jsonl.read(LISTING(job.work, name), Listed)
        for segment in (entry.segments if entry.size or entry.command else ())
    )
    rows = DiskTable(UTTERANCE, [np.fromiter(listed, UTTERANCE)])
    write_record(path, rows, DiskTable(PRINT, [np.zeros(len(rows), PRINT)]), np.ones(len(rows), bool))
