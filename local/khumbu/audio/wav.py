"""WAV files whose header states less than they hold, as a recorder leaves them when it is stopped short."""

import os
import re
import shutil
import struct
from pathlib import Path

_HEAD_BYTES = 1 << 16
_MOST_PADDING_BYTES = 512
_CHUNK_OR_TAG = re.compile(rb"\0?([\w ]{4}|ID3|TAG|APETAGEX)")


def understated_size_at(path: str) -> int | None:
    """Where the size of the data stands, if samples follow its stated end."""
    with open(path, "rb") as file:
        head, position, total = file.read(_HEAD_BYTES), 12, os.fstat(file.fileno()).st_size
        while head[:4] == b"RIFF" and position + 8 < len(head):
            name, size = struct.unpack_from("<4sI", head, position)
            if name == b"data":
                file.seek(end := position + 8 + size)
                rest = file.read(_HEAD_BYTES)
                if len(rest) <= (_MOST_PADDING_BYTES if size else 0) or (size and not rest.strip(b"\0")):
                    return None
                found = _CHUNK_OR_TAG.match(rest)
                stated = int.from_bytes(rest[found.end() : found.end() + 4], "little") if found else total
                is_tag = rest.lstrip(b"\0")[:3] in (b"ID3", b"TAG", b"APE")
                return None if is_tag or end + stated <= total else position + 4
            position += 8 + size + size % 2
    return None


def open_ended_copy(source: str, size_at: int, target: Path) -> None:
    """Its header says "to the end" instead."""
    shutil.copyfile(source, target)
    with target.open("r+b") as copy:
        for offset in (4, size_at):
            copy.seek(offset)
            copy.write(b"\xff" * 4)
