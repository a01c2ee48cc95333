"""Reading a split's tsv file and a dictionary, as strictly as fairseq needs them."""

import os
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from khumbu.arrays import Array
from khumbu.audio.files import AudioFile, BadAudio
from khumbu.errors import UserError

SPECIAL_SYMBOLS = ("<s>", "<pad>", "</s>", "<unk>")
PAD, FIRST_ID = 1, len(SPECIAL_SYMBOLS)
MAX_LINE_BYTES = 64 << 20


def plain_lines(path: Path) -> Iterator[bytes]:
    """With their ends. Any other form is refused, since fairseq would take it for labels that it does not know."""
    if not path.is_file():
        raise UserError(f"{path} is missing.")
    with path.open("rb") as file:
        head = file.peek(4096)[:4096]
        if b"\0" in head or head.startswith(b"\xef\xbb\xbf"):
            form = "is UTF-16 or not text" if b"\0" in head else "starts with a byte order mark"
            raise UserError(f"{path} {form}, which fairseq misreads. Save it as plain UTF-8.")
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise UserError(f"{path}:{number}: the line is over the limit of {MAX_LINE_BYTES >> 20} MiB.")
            if b"\r" in line.rstrip():
                raise UserError(f"{path}:{number}: lines end in a carriage return alone. Save it with newlines.")
            yield line


def shown(text: bytes) -> str:
    return repr(text.strip()[:80].decode(errors="replace"))


def read_dictionary(path: Path) -> dict[bytes, int]:
    """Each symbol's id."""
    ids: dict[bytes, int] = {}
    for number, line in enumerate(plain_lines(path), 1):
        symbol, _, count = line.rstrip().rpartition(b" ")
        if symbol.split() != [symbol] or not count.isdigit():
            raise UserError(f"{path}:{number}: expected a label, one space and a count, not {shown(line)}.")
        if symbol in ids or symbol.decode(errors="replace") in SPECIAL_SYMBOLS:
            raise UserError(f"{path}:{number}: {shown(symbol)} is there twice, or is one of fairseq's own symbols.")
        ids[symbol] = FIRST_ID + len(ids)
    if not ids:
        raise UserError(f"{path} is empty.")
    return ids


class Table:
    """A split's audio files, and their lengths at their own rates. A relative root starts at the tsv's folder."""

    def __init__(self, path: Path) -> None:
        self.path, lines = path, plain_lines(path)
        if b"\t" in (root := next(lines, b"").strip()):
            raise UserError(f"{path}:1: expected the audio's folder, not {shown(root)}.")
        self._root = os.path.join(os.fsencode(path.parent), root)
        # Millions of strings would take several times the memory.
        self._names, self._ends, lengths = bytearray(), array("q", [0]), array("q")
        for number, line in enumerate(lines, 2):
            name, _, length = line.strip().partition(b"\t")
            if not length.isdigit() or len(length) > 18:
                raise UserError(f"{path}:{number}: expected a path, a tab and a number of samples, not {shown(line)}.")
            self._names += name
            self._ends.append(len(self._names))
            lengths.append(int(length))
        if not lengths:
            raise UserError(f"{path} lists no audio.")
        self.lengths: Array = np.array(lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def file(self, row: int) -> str:
        return os.fsdecode(os.path.join(self._root, bytes(self._names[self._ends[row] : self._ends[row + 1]])))

    def where(self, row: int) -> str:
        return f"{self.path}:{row + 2}: {self.file(row)}"

    def open(self, row: int) -> AudioFile:
        """Never one of another length, which its labels would not fit."""
        try:
            file = AudioFile(self.file(row))
        except (BadAudio, OSError, ValueError) as fault:
            raise UserError(f"{self.where(row)}: {getattr(fault, 'strerror', fault)}.") from None
        if (frames := file.frames) != self.lengths[row]:
            file.close()
            raise UserError(f"{self.where(row)} has {frames} samples, not {self.lengths[row]}.")
        return file

    def rate(self, row: int) -> int:
        with self.open(row) as file:
            return int(file.samplerate)
