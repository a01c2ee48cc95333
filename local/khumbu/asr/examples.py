"""The utterances that a student can learn from, packed so that any one of them is read at once."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from khumbu.manifests import Cut
from khumbu.storage import jsonl, packs

_CUTS_A_BLOCK = 16
_PLACE = np.dtype([("seconds", "<f4"), ("offset", "<i8"), ("length", "<i4")])  # the last two are its block's


def write_examples(cuts: Iterator[Cut], path: Path, output: Callable[[Path], Path]) -> float:
    """`output` gives the name under which to write a file. Gives their seconds."""
    blocks = [np.zeros(0, _PLACE)]
    with output(path).open("wb") as pack:
        while block := list(itertools.islice(cuts, _CUTS_A_BLOCK)):
            extent = packs.append(pack, jsonl.encode_all(block))
            blocks.append(np.array([(cut.supervisions[0].duration, *extent) for cut in block], _PLACE))
    with output(_places_file(path)).open("wb") as file:
        np.save(file, places := np.concatenate(blocks))
    return float(places["seconds"].sum(dtype=np.float64))


def _places_file(path: Path) -> Path:
    return path.with_name(path.name.replace(".jsonl.gz", ".npy"))


class Examples:
    def __init__(self, path: Path) -> None:
        self._path, self._places = path, np.load(_places_file(path), mmap_mode="r")
        self.seconds = self._places["seconds"]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: int) -> Cut:
        _, offset, length = self._places[place].tolist()
        return packs.read(self._path, (offset, length), Cut)[place % _CUTS_A_BLOCK]
