"""The audio that a correction belongs to. The page writes it into the row, and for other rows khumbu remembers it."""

import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from khumbu.corrections.table import Correction
from khumbu.digests import digest, rank
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError
from khumbu.files import CORRECTED_AUDIO
from khumbu.storage.atomic import write_atomically

FORMAT_VERSION = 1
_ANCHOR = re.compile(r"(\w+):(\d+\.\d+)-(\d+\.\d+)")
_OF_A_SEGMENT = re.compile(r"(.+)-(\d{8,})-(\d{8,})")


def recording_key(identity: str) -> str:
    return digest(identity)


def anchor(identity: str, start: float, duration: float) -> str:
    """Of an utterance as stage 1 has it, before any step has changed its span."""
    return f"{recording_key(identity)}:{start:.3f}-{start + duration:.3f}"


def place_in_random_order(audio: str) -> float:
    return rank(audio) / 2**64


class Memory(msgspec.Struct):
    format: int = FORMAT_VERSION
    rows: dict[str, tuple[str, str]] = {}  # by each row's key: its audio, and the text that it confirms
    ids: dict[str, str] = {}  # by their digests: the audio that each named last

    @staticmethod
    def of(work: WorkDir) -> "Memory":
        try:
            memory = msgspec.json.decode((path := CORRECTED_AUDIO(work)).read_bytes(), type=Memory)
        except FileNotFoundError:
            return Memory()
        except msgspec.DecodeError:
            raise UserError(f"{path} is damaged. Restore it, or delete it to take corrections by their ids.") from None
        if memory.format > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer khumbu. Update this one.")
        return memory

    def audio_of(self, row: Correction) -> str:
        return row.audio or self.rows.get(row.key, ("", ""))[0]

    def write(self, work: WorkDir, rows: Iterable[Correction]) -> None:
        """Rows that are no longer there are forgotten."""
        self.rows = {key: self.rows[key] for key in (row.key for row in rows) if key in self.rows}
        write_atomically(CORRECTED_AUDIO(work), msgspec.json.encode(self))


def corrected_spans(rows: list[Correction], memory: Memory) -> dict[str, set[tuple[float, float]]]:
    """By each recording's key. A segment that has not been looked up yet goes by its id, which has its borders."""
    spans = defaultdict(set)
    for row in rows:
        if found := _ANCHOR.fullmatch(memory.audio_of(row)):
            spans[found[1]].add((float(found[2]), float(found[3])))
        elif found := _OF_A_SEGMENT.fullmatch(row.id):
            spans[found[1]].add((int(found[2]) / 1000, int(found[3]) / 1000))
    return dict(spans)
