"""Text files as people save them."""

import codecs
import re
from pathlib import Path

from khumbu.errors import UserError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8 or UTF-16 file, with every kind of line end as a newline."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise UserError(f"{path} is larger than the limit of {max_bytes >> 20} MiB for a file of its kind.")
    try:
        text = data.decode(_unicode_form(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: the text is neither UTF-8 nor UTF-16; save the file as UTF-8.") from None
    # Joined files carry byte order marks in the middle, and DOS ended files with Ctrl-Z.
    return re.sub(r"\r+\n?", "\n", text.replace("\ufeff", "").rstrip("\x1a\0"))


def _unicode_form(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Unmarked UTF-16 shows as the zero halves of its ASCII characters.
    sample = head[:4096].rstrip(b"\0")
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) // 16:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"
