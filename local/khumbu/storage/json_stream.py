"""JSON from outside: a huge array item by item, and a limit on nesting.

This reads GigaSpeech's JSON about twice as fast as ijson with its C backend, which builds every value in Python first.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from khumbu.arrays import Array
from khumbu.errors import UserError
from khumbu.storage.text_files import TextFiles

MAX_DEPTH = 64
MAX_ITEM_BYTES = 64 << 20
_BLOCK_BYTES = 4 << 20
_STRUCTURE = bytes(byte in b'"[]{}' for byte in range(256))


def _brackets(data: bytes) -> tuple[Array, Array]:
    """The positions of the brackets outside strings, and +1 or -1 for each. `data` starts outside a string."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    positions = np.flatnonzero(np.frombuffer(data.translate(_STRUCTURE), np.bool_))
    marks = np.frombuffer(data, np.uint8)[positions]
    is_quote = marks == ord('"')
    outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
    return positions[outside], np.where(marks[outside] & 2, 1, -1)  # bit 1 is set in [ and {


def require_shallow(data: bytes, where: str) -> None:
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH and _brackets(data)[1].cumsum().max(initial=0) > MAX_DEPTH:
        raise _too_deep(where)


def _too_deep(where: object) -> UserError:
    return UserError(f"{where}: the JSON is nested deeper than the limit of {MAX_DEPTH} levels.")


def array_items(path: Path, key: str | None, texts: TextFiles | None = None) -> Iterator[bytes]:
    """The text of each object in the top object's array `key`, or with None in the top array.

    Only the borders are found here, so that the caller can parse each item whole, into typed
    records. What lies around the items is parsed at the end, so a cut-short file is an error.
    Without `texts` the file is UTF-8, as a published one is.
    """
    item_depth = 3 if key else 2
    opening = re.compile(rb'"%b"\s*:\s*\[\Z' % key.encode() if key else rb"\A\s*\[\Z")
    around, held = bytearray(), b""
    depth, in_array, seen = 0, False, False  # at the start of `held`
    for block in _utf8_blocks(path, texts):
        held += block
        positions, steps = _brackets(held)
        depths = depth + steps.cumsum()
        if depths.max(initial=0) > MAX_DEPTH:
            raise _too_deep(path)
        # The brackets of the items themselves, and of what holds them.
        outer = np.flatnonzero(depths + (steps < 0) <= item_depth)
        used = 0
        for position, step, level in zip(
            positions[outer].tolist(), steps[outer].tolist(), depths[outer].tolist(), strict=True
        ):
            if in_array and (step, level) == (1, item_depth):
                around += held[used:position]
                used, depth = position, level - 1
                continue
            if in_array and (step, level) == (-1, item_depth - 1):
                yield held[used : position + 1]
                around += b"0"
            else:
                around += held[used : position + 1]
                in_array = level == item_depth - 1 and bool(opening.search(around[-4096:]))
                seen |= in_array
            used, depth = position + 1, level
        held = held[used:]
        if len(held) > MAX_ITEM_BYTES:
            raise UserError(f"{path} has an entry over the limit of {MAX_ITEM_BYTES >> 20} MiB, or an unclosed quote.")
    try:
        msgspec.json.decode(around + held, type=msgspec.Raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        fault = "it is cut short" if "truncated" in str(error) else "its outer structure is malformed"
        raise UserError(f"{path} is not valid JSON: {fault}. Get the file again.") from None
    if not seen:
        raise UserError(f"{path} has no list{f' named {key}' if key else ''}.")


def _utf8_blocks(path: Path, texts: TextFiles | None) -> Iterator[bytes]:
    if texts:
        with texts.open(path) as text:
            yield from (block.encode() for block in iter(lambda: text.read(_BLOCK_BYTES), ""))
    else:
        with path.open("rb") as file:
            yield file.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
            yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
