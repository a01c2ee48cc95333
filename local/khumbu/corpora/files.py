"""A corpus's files: walking over them, telling audio by its name, and noticing that any has changed."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from khumbu.digests import Digest

_SOUND = """.flac .wav .wave .bwf .rf64 .w64 .aif .aiff .aifc .au .snd .caf .sph .nist .wv1 .wv2 .shn .wv .ape .tta
    .mp3 .mp2 .ogg .oga .opus .spx .m4a .m4b .m4r .aac .ac3 .eac3 .wma .amr .awb .3ga .mka .weba .mpc .dss"""
_VIDEO = ".mp4 .m4v .mov .mkv .webm .3gp .3g2 .avi .flv .wmv .asf .mpg .mpeg .mts .m2ts .ogv"
AUDIO_SUFFIXES = frozenset(f"{_SOUND} {_VIDEO}".split())

File = tuple[str, os.stat_result | None]


class FilesState(NamedTuple):
    """Digests of what the file system says of some files."""

    times: str  # their names, sizes and times
    inodes: str  # changes also when one is swapped for another of its size and time, or edited and set back


def state_of(files: Iterable[File]) -> FilesState:
    times, inodes = Digest(), hashlib.sha256()
    for name, status in files:
        times.add((os.fsencode(name), status and (status.st_size, status.st_mtime_ns)))
        if status:
            inodes.update(b"%d %d," % (status.st_ino, status.st_ctime_ns))
    return FilesState(times.hex(), inodes.hexdigest()[:16])


def file_status(path: str) -> os.stat_result | None:
    """Of a plain file."""
    try:
        status = os.stat(path)
    except PermissionError:
        raise
    except (OSError, ValueError):  # missing, or a name that no file can have
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def walk(folder: Path, below: str = "", with_hidden: bool = False) -> Iterator[File]:
    """Files under `folder/below` by relative path, in order; a broken link has no status.

    Links are followed, but not in circles. Hidden files, such as macOS's `._x`, are passed over by default.
    """
    pending: list[tuple[str, frozenset[tuple[int, int]]]] = [(below, frozenset())]
    passed_over = (".git", ".DS_Store", "._") if with_hidden else (".", "__MACOSX")
    while pending:
        current, above = pending.pop()
        status = os.stat(folder / current)
        if (identity := (status.st_dev, status.st_ino)) in above:
            continue
        with os.scandir(folder / current) as scan:
            found = sorted((entry for entry in scan if not entry.name.startswith(passed_over)), key=_name)
        subfolders = []
        for entry in found:
            name = f"{current}/{entry.name}" if current else entry.name
            if entry.is_dir():
                subfolders.append((name, above | {identity}))
            elif entry.is_file():
                yield name, entry.stat()
            elif entry.is_symlink():
                yield name, None
        pending += reversed(subfolders)


def _name(entry: os.DirEntry[str]) -> str:
    return entry.name


def is_audio(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES


def is_video(name: str) -> bool:
    return name.lower().endswith(tuple(_VIDEO.split()))


def has_tracks(name: str) -> bool:
    return is_video(name) or name.lower().endswith((".mka", ".weba", ".m4a", ".m4b"))


def printable(name: str) -> str:
    """A file name that can go into JSON, whatever its bytes."""
    return os.fsencode(name).decode(errors="backslashreplace")
