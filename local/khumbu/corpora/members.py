"""Recordings that lie inside a tar or a Parquet file."""

import io
import os
import tarfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from khumbu.errors import UserError


class Member(msgspec.Struct, frozen=True, array_like=True, gc=False):
    place: int  # a tar's byte, or a Parquet file's row
    size: int  # in bytes; of a row, about
    ending: str
    column: str = ""  # of a Parquet file


def tar_members(path: Path) -> Iterator[tuple[str, Member]]:
    """Each file, by its name. Only the headers are read."""
    try:
        with tarfile.open(path, "r:") as tar:
            while info := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                if info.isreg():
                    yield info.name, Member(info.offset_data, info.size, os.path.splitext(info.name)[1].lower())
            if path.stat().st_size < tar.offset + tarfile.BLOCKSIZE or any(_read(path, tar.offset, tarfile.BLOCKSIZE)):
                raise tarfile.ReadError("it has no proper end")
    except tarfile.TarError as error:
        raise UserError(f"{path} is cut short or damaged, or is not a plain tar file: {error}.") from None


def bytes_of(path: str | Path, member: Member) -> bytes:
    if not member.column:
        return _read(path, member.place, member.size)
    starts = _row_group_starts(str(path), stamp := os.stat(path).st_ctime_ns)
    group = sum(start <= member.place for start in starts) - 1
    value = _row_group(str(path), stamp, member.column, group)[member.place - starts[group]].as_py()
    if isinstance(value, dict) and value.get("array"):
        import soundfile

        soundfile.write(encoded := io.BytesIO(), value["array"], value["sampling_rate"], "FLOAT", format="WAV")
        return encoded.getvalue()
    return (value.get("bytes") if isinstance(value, dict) else value) or b""


def _read(path: str | Path, place: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(place)
        return file.read(size)


@lru_cache(maxsize=1)
def _row_group_starts(path: str, stamp: int) -> list[int]:
    import pyarrow.parquet

    metadata, starts = pyarrow.parquet.read_metadata(path), [0]
    for group in range(metadata.num_row_groups - 1):
        starts.append(starts[-1] + metadata.row_group(group).num_rows)
    return starts


@lru_cache(maxsize=1)
def _row_group(path: str, stamp: int, column: str, group: int) -> Any:
    import pyarrow.parquet

    try:
        return pyarrow.parquet.ParquetFile(path).read_row_group(group, [column], use_threads=False)[column]
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is damaged: {error}") from None
