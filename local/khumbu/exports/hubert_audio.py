"""A shard's cuts as whole files, which is all that fairseq reads. Those that already are stay where they lie."""

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from khumbu.arrays import Floats, in_pieces
from khumbu.audio.clips import Clip
from khumbu.audio.files import BadAudio
from khumbu.engine.job import Job
from khumbu.storage.archives import DeferringFile
from khumbu.table.extractor import CutFunction
from khumbu.table.runner import write_rows

_READ_BY_FAIRSEQ = (".wav", ".flac", ".ogg")


class Piece(msgspec.Struct, array_like=True, gc=False):
    file: str | None  # relative to the work directory; None for the recording's own
    first: int  # in its cut
    length: int


class Pieces(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    pieces: list[Piece] = []
    fault: str | None = None


def fits_a_row(path: str) -> bool:
    return path.isprintable() and all(part == part.strip() for part in path.split("/"))


def spans(length: int, rate: int, window: int) -> list[tuple[int, int]]:
    """Windows start on whole seconds, and so on a label. A remainder of under a second joins the last."""
    if not window or length <= 2 * window * rate:
        return [(0, length)]
    firsts = range(0, length - rate + 1, window * rate)
    return [(first, window * rate if first != firsts[-1] else length - first) for first in firsts]


def write_audio(job: Job) -> None:
    folder, places = job.path("audio") / job.task.file_stem, itertools.count()
    (staging := job.output(folder)).mkdir()
    step = CutFunction(
        lambda _, clip: _pieces_of(job, clip, next(places), folder, staging), "clip", job.settings["sample_rate"]
    )
    write_rows(job, step)
    if not any(staging.iterdir()):
        job.withdraw(folder)


def _pieces_of(job: Job, clip: Clip, place: int, folder: Path, staging: Path) -> Pieces:
    cut, rate = clip.cut, job.settings["sample_rate"]
    source, wanted = cut.recording.sources[0].source, spans(clip.num_samples, rate, job.settings["export_window"])
    is_whole = cut.recording.sampling_rate == rate and wanted == [(0, cut.recording.num_samples)]
    written: list[Piece] = []
    try:
        if is_whole and source.endswith(_READ_BY_FAIRSEQ) and fits_a_row(source):
            for _ in clip.blocks:
                pass  # damage shows only in decoding
            return Pieces(cut.id, [Piece(None, 0, clip.num_samples)])
        stem, seconds = re.sub(r"[^A-Za-z0-9_-]", "_", cut.id)[-100:], in_pieces(clip.blocks, rate)
        for number, (first, length) in enumerate(wanted):
            path = folder / f"{stem}-{place}-{number}.flac"
            written.append(Piece(job.work.relative(path), first, length))
            _write_flac(staging / path.name, (next(seconds) for _ in range(0, length, rate)), rate)
        return Pieces(cut.id, written)
    except BadAudio:
        for piece in written:
            (staging / os.path.basename(str(piece.file))).unlink(missing_ok=True)
        raise


def _write_flac(path: Path, blocks: Iterable[Floats], rate: int) -> None:
    with DeferringFile(path, "w+") as file:
        with soundfile.SoundFile(file, "w", rate, 1, "PCM_16", format="FLAC") as flac:
            for block in blocks:
                flac.write(np.clip(np.rint(block * 32768), -32768, 32767).astype(np.int16))
        file.check()
