"""A set as a Kaldi data directory. Its tables are sorted in a temporary database, so memory stays flat."""

import itertools
import re
import shlex
import sqlite3
import struct
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from khumbu.arrays import Array
from khumbu.audio.files import AudioFile, BadAudio
from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.features.loading import load_features, supervised_frames
from khumbu.features.stage import HOP, SAMPLING_RATE
from khumbu.manifests import Cut, without_context
from khumbu.storage.archives import Stored
from khumbu.storage.database import database
from khumbu.table.columns import Column, Row, attacher
from khumbu.table.extractor import CutFunction
from khumbu.table.joining import visit_all
from khumbu.table.runner import write_rows

_SCHEMA = """
CREATE TABLE utterances (utt TEXT PRIMARY KEY, cut TEXT, speaker TEXT, recording TEXT, start REAL, duration REAL,
                         text TEXT, feats TEXT, frames INTEGER);
CREATE TABLE recordings (id TEXT PRIMARY KEY, wav TEXT, duration REAL);
"""
_TABLES = {
    "wav.scp": "id, wav FROM recordings",
    "reco2dur": "id, ROUND(duration, 7) FROM recordings",
    "segments": "utt, recording, PRINTF('%.7f %.7f', start, start + duration) FROM utterances",
    "text": "utt, COALESCE(text, '') FROM utterances",
    "utt2spk": "utt, speaker FROM utterances",
    "utt2dur": "utt, ROUND(duration, 7) FROM utterances",
    "utt2cut": "utt, cut FROM utterances",
    "feats.scp": "utt, feats FROM utterances",
    "utt2num_frames": "utt, frames FROM utterances",
}
_RESERVED_WORD = re.compile(r"(?<!\w)(<s>|</s>|#0)(?!\w)")


def as_key(name: str, unwanted: str = r"[\s\0-\x1f\x7f-\x9f=]") -> str:
    """A word. What a key cannot hold is written as in quoted-printable."""
    return re.sub(unwanted, lambda found: "".join(f"={byte:02X}" for byte in found[0].encode()), name)


class KaldiArchive:
    """Float matrices end to end. A key is an offset."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self.close = self._file.close

    def write(self, name: str, pieces: Iterable[Array]) -> Stored:
        (frames,) = pieces
        offset = self._file.tell() + self._file.write(f"{as_key(name)} ".encode())
        # After its tag come the rows and the columns, each after its size in bytes.
        self._file.write(struct.pack("<5sbibi", b"\0BFM ", 4, len(frames), 4, frames.shape[1]))
        self._file.write(frames.astype("<f4").tobytes())
        return Stored(str(offset), frames.shape, 0)


def write_archive(job: Job) -> None:
    attach = attacher(job, [job.param("features", Column)], 0)
    write_rows(
        job, CutFunction(lambda cut: supervised_frames(load_features(attach(replace(cut))), cut, HOP / SAMPLING_RATE))
    )


def write_folder(job: Job) -> None:
    name, with_feats = job.param("set", str), job.settings["kaldi_feats"]

    def add(cut: Cut, row: Row) -> None:
        feats = (f"{row.archive}:{row.key}", row.shape[0]) if with_feats else (None, None)
        _add(db, without_context(cut), feats, job.settings.get("sample_rate", cut.sampling_rate))

    with database() as db:
        db.executescript(_SCHEMA)
        visit_all(job, f"kaldi_{name}", add)
        _sort_by_speaker(db)
        has_text, renamed = db.execute("SELECT COUNT(text), MAX(utt != cut) FROM utterances").fetchone()
        wanted = {"text": has_text, "utt2cut": renamed, "feats.scp": with_feats, "utt2num_frames": with_feats}
        for file, columns in _TABLES.items():
            if wanted.get(file, True):
                _write(job, file, db.execute(f"SELECT {columns} ORDER BY 1"))
        pairs = itertools.groupby(db.execute("SELECT speaker, utt FROM utterances ORDER BY 1, 2"), lambda p: p[0])
        _write(job, "spk2utt", ((speaker, *(utt for _, utt in own)) for speaker, own in pairs))
        job.facts["renamed"] = bool(renamed)


def _add(db: sqlite3.Connection, cut: Cut, feats: tuple[str | None, int | None], rate: int) -> None:
    recording, text = cut.recording, cut.text
    if text and (reserved := _RESERVED_WORD.search(text)):
        raise Rejected(f"its text has the word {reserved[0]}, which Kaldi reserves")
    if text and re.search(r"[\0-\x1f\x7f-\x9f]", text):
        raise Rejected("its text has a control character, which Kaldi refuses; the text rule unicode removes them")
    wav = _wav_source(recording.sources[0].source, recording.sampling_rate, cut.speed, rate)
    speaker = cut.supervisions[0].speaker
    # Without the characters up to the hyphen, speakers sort as they do at the front of an id.
    speaker = None if speaker in (None, "", "N/A") else as_key(str(speaker), r"[\s\0-\x2d\x7f-\x9f=]")
    values = as_key(cut.id), cut.id, speaker, as_key(recording.id), cut.start, cut.duration, text, *feats
    if not db.execute("INSERT OR IGNORE INTO utterances VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values).rowcount:
        raise Rejected("another cut of the set has the same id")
    db.execute("INSERT OR IGNORE INTO recordings VALUES (?, ?, ?)", (as_key(recording.id), wav, recording.duration))


@lru_cache(maxsize=4)
def _wav_source(path: str, rate: int, speed: float, wanted_rate: int) -> str:
    """Kaldi itself reads 16-bit WAV and nothing else."""
    if "\n" in path or "\r" in path:
        raise Rejected("its file's name has a line break")
    if (speed, rate) == (1, wanted_rate) and path.lower().endswith(".wav") and _is_plain_wav(path):
        return path if shlex.quote(path) == path else f"cat {shlex.quote(path)} |"
    change = f" -af aresample={rate},asetrate={round(rate * speed)}" if speed != 1 else ""
    return f"ffmpeg -v error -nostdin -i {shlex.quote(path)}{change} -ar {wanted_rate} -c:a pcm_s16le -f wav - |"


def _is_plain_wav(path: str) -> bool:
    try:
        with AudioFile(path) as file:
            return bool(file.format == "WAV" and file.subtype == "PCM_16")
    except (BadAudio, FileNotFoundError) as fault:
        raise Rejected(f"{path}: {fault}") from None


def _sort_by_speaker(db: sqlite3.Connection) -> None:
    """Kaldi needs the ids' order to be the speakers' too. Where it is not, each id gets its speaker in front."""
    if not db.execute("SELECT COUNT(speaker) FROM utterances").fetchone()[0]:
        db.execute("UPDATE utterances SET speaker = utt")
        return
    db.execute("UPDATE utterances SET speaker = 'unknown' WHERE speaker IS NULL")
    if any(a > b for a, b in itertools.pairwise(db.execute("SELECT speaker FROM utterances ORDER BY utt"))):
        db.execute("ALTER TABLE utterances RENAME TO unsorted")
        columns = "cut, speaker, recording, start, duration, text, feats, frames"
        db.execute(f"CREATE TABLE utterances AS SELECT speaker || '-' || utt AS utt, {columns} FROM unsorted")


def _write(job: Job, name: str, rows: Iterable[tuple[object, ...]]) -> None:
    with job.output(job.path("folder") / name).open("w", encoding="utf-8") as file:
        file.writelines(" ".join(map(str, row)).rstrip(" ") + "\n" for row in rows)
