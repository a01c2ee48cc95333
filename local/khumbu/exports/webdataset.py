"""WebDataset: a tar with each utterance's FLAC, JSON, text and arrays side by side."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import msgspec
import webdataset

from khumbu.exports.contents import Contents
from khumbu.exports.utterance import Utterance, as_kind


def write_webdataset(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    with (folder / "shard.tar").open("wb") as file, webdataset.TarWriter(file, user="", group="", mtime=1) as tar:
        for each in utterances:
            key = quote(each.cut.id, safe="").replace(".", "%2E")  # a key ends at its first dot
            record = {name: as_kind(value, contents.columns[name]) for name, value in each.record().items()}
            record |= {"speed": float(each.cut.speed)} if "speed" in contents.columns and "speed" not in record else {}
            sample = {"__key__": key, "json": msgspec.json.encode(record)} | (
                {"flac": each.audio} if each.audio else {}
            )
            sample |= {"txt": each.cut.text} if each.cut.text else {}
            tar.write(sample | {f"{name}.npy": frames.array for name, frames in each.arrays.items()})
