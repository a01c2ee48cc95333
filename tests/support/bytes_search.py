"""Searching every byte of a work directory."""

import gzip
import io
import os
import tarfile

import pyarrow.parquet


def contents(name, data):
    """The bytes of a file, and of all that is packed in it."""
    yield name, os.fsencode(name) + data
    if name.endswith(".gz"):
        yield from contents(name[:-3], gzip.decompress(data))
    elif name.endswith(".tar"):
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield from contents(f"{name}/{member.name}", archive.extractfile(member).read())
    elif name.endswith(".parquet"):
        for row in pyarrow.parquet.read_table(io.BytesIO(data)).to_pylist():
            yield name, repr(row).encode() + row["audio"]["bytes"]
    elif data.startswith(b"\x1f\x8b"):
        yield name, gzip.decompress(data)


def files_with(work, needles):
    found = (each for path in work.rglob("*") if path.is_file() for each in contents(str(path), path.read_bytes()))
    return sorted({name for name, data in found if any(needle in data for needle in needles)})
