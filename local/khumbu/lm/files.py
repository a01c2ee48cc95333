"""The two forms of an n-gram LM's file: ARPA text, and KenLM's binary."""

import itertools
import mmap
from collections.abc import Iterator
from pathlib import Path

from khumbu.errors import UserError
from khumbu.storage.text_files import TextFiles

MARKERS = UNKNOWN, START, END = "<unk>", "<s>", "</s>"
_BINARY_MAGIC = b"mmap lm http://kheafield.com/code"
_BINARY_ORDER_OFFSET = 88


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_BINARY_MAGIC)) == _BINARY_MAGIC


def arpa_lines(path: Path) -> Iterator[str]:
    """As KenLM insists on them, from a file that may be gzipped, have a preface, or have spaces for its tabs."""
    lines = (line.strip() for line in TextFiles().lines(path))
    if "\\data\\" not in itertools.islice(lines, 1000):
        raise UserError(f"{path} is neither an ARPA file, which starts with \\data\\, nor a KenLM binary.")
    yield "\\data\\\n"
    order = 0
    for line in filter(None, lines):
        if line.startswith("\\"):
            yield f"\n{line}\n"
            order += 1
            if line == "\\end\\":
                return
        elif order:
            probability, *rest = line.split()
            yield "\t".join([probability, " ".join(rest[:order]), *rest[order:]]) + "\n"
        else:
            yield f"{line}\n"
    raise UserError(f"{path} is cut short: it does not end with \\end\\.")


def order_of(path: Path) -> int:
    if not is_binary(path):
        header = itertools.takewhile(lambda line: not line.startswith("\n"), arpa_lines(path))
        return sum(line.startswith("ngram ") for line in header)
    with path.open("rb") as file:
        return file.read(_BINARY_ORDER_OFFSET + 1)[-1]


def words_of(path: Path) -> list[str]:
    if not is_binary(path):
        lines = itertools.dropwhile(lambda line: "\t" not in line, arpa_lines(path))
        return [line.split()[1] for line in itertools.takewhile(lambda line: "\t" in line, lines)]
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (start := data.rfind(f"{UNKNOWN}\0".encode())) < 0:
            raise UserError(f"{path} was built without its words. Give the ARPA file, or build it again without -v.")
        return data[start:-1].decode(errors="replace").split("\0")
