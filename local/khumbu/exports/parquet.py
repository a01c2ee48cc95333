"""Parquet with the audio inside, as Hugging Face's datasets reads it."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from khumbu.arrays import Array
from khumbu.exports.contents import WORDS, Contents
from khumbu.exports.utterance import Utterance, as_kind

_ROWS_A_GROUP, _BYTES_A_GROUP = 100, 32 << 20
_WORD = pa.struct({"word": pa.string(), "start": pa.float64(), "end": pa.float64(), "confidence": pa.float64()})
_TYPES = {
    "str": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "strings": pa.list_(pa.string()),
    WORDS: pa.list_(_WORD),
}
_AUDIO = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def write_parquet(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    columns = {name: kind for name, kind in contents.columns.items() if name not in contents.arrays}
    types = ({"audio": _AUDIO} if contents.rates else {}) | {name: _TYPES[kind] for name, kind in columns.items()}
    types |= {
        name: _nested(pa.from_numpy_dtype(np.dtype(kind)), depth) for name, (kind, depth) in contents.arrays.items()
    }
    # datasets tells the other columns' features from their types.
    features = {"audio": {"_type": "Audio"}} if contents.rates else {}
    schema = pa.schema(types, {"huggingface": json.dumps({"info": {"features": features}})})
    with pyarrow.parquet.ParquetWriter(folder / "shard.parquet", schema, compression="zstd") as writer:
        for group in _groups(utterances):
            records = [each.record() for each in group]
            audio = [{"bytes": each.audio, "path": f"{each.name}.flac"} for each in group]
            table = {"audio": audio} if contents.rates else {}
            table |= {name: [as_kind(each.get(name), kind) for each in records] for name, kind in columns.items()}
            for name in contents.arrays:
                rows = (_row(each.arrays[name].array) if name in each.arrays else pa.nulls(1) for each in group)
                table[name] = pa.concat_arrays([row.cast(types[name]) for row in rows])
            writer.write_table(pa.table(table, schema))


def _groups(utterances: Iterable[Utterance]) -> Iterator[list[Utterance]]:
    utterances = iter(utterances)
    while True:
        group, size = [], 0
        for each in itertools.islice(utterances, _ROWS_A_GROUP):
            group.append(each)
            if (size := size + len(each.audio)) > _BYTES_A_GROUP:
                break
        if not group:
            return
        yield group


def _nested(kind: Any, depth: int) -> Any:
    return pa.list_(_nested(kind, depth - 1)) if depth else kind


def _row(array: Array) -> Any:
    """Without a Python object for each value."""
    values = pa.array(array.ravel())
    for depth in reversed(range(array.ndim)):
        offsets = np.arange(np.prod(array.shape[:depth], dtype=int) + 1, dtype=np.int32) * array.shape[depth]
        values = pa.ListArray.from_arrays(offsets, values)
    return values
