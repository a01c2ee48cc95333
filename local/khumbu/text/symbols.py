"""Symbol tables in k2's text form."""

from collections.abc import Iterable
from pathlib import Path

SPECIAL_TOKENS = ("<blk>", "<sos/eos>", "<unk>")  # icefall's
WORD_BOUNDARY = "\u2581"


def write_symbols(path: Path, symbols: Iterable[str]) -> None:
    path.write_text("".join(f"{symbol} {number}\n" for number, symbol in enumerate(symbols)), encoding="utf-8")
