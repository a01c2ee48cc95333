"""Resumable, checksummed downloads, and unpacking that stays inside its folder."""

import hashlib
import http.client
import lzma
import os
import shutil
import sys
import tarfile
import time
import urllib.error
import urllib.request
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from tqdm import tqdm

from khumbu.errors import Unavailable, UserError

ATTEMPTS = 5  # in a row that bring nothing
_TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 1 << 20
# Audio barely compresses, so an archive that grows this much is not a corpus.
MAX_EXPANSION = 100
_NETWORK_ERRORS = (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError, ValueError)


def check_url(url: str) -> None:
    try:
        _open(url, {"Range": "bytes=0-0"}).close()
    except _NETWORK_ERRORS as error:
        raise _unavailable(url, error) from None


def download(url: str, path: Path, checksum: str) -> None:
    """`path` appears only once it is whole and right. A file that is already there is checked and kept."""
    kind = "md5" if len(checksum) == 32 else "sha256"
    if path.exists():
        if (found := checksum_of(path, kind)) != checksum:
            raise UserError(f"{path} has {kind} {found}, not {checksum}. Delete it, and it will be downloaded again.")
        return
    partial = path.with_name(f"{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    failures = 0
    while True:
        before = partial.stat().st_size
        try:
            _fetch_rest(url, partial)
            break
        except _NETWORK_ERRORS as error:
            failures = 0 if partial.stat().st_size > before else failures + 1
            if failures == ATTEMPTS or (isinstance(error, urllib.error.HTTPError) and error.code < 429):
                raise _unavailable(url, error) from None
            time.sleep(0.1 * 3**failures)
    if (found := checksum_of(partial, kind)) != checksum:
        partial.unlink()
        raise UserError(f"{url} has {kind} {found}, not {checksum}; it was discarded. Rerun, or try another --mirror.")
    partial.replace(path)


def _open(url: str, headers: dict[str, str]) -> Any:
    if not url.startswith(("http://", "https://", "file://")):
        raise ValueError("a mirror starts with https://, http:// or file://")
    return urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=_TIMEOUT_SECONDS)


def _fetch_rest(url: str, partial: Path) -> None:
    have = partial.stat().st_size
    try:
        response = _open(url, {"Range": f"bytes={have}-"} if have else {})
    except urllib.error.HTTPError as error:
        if error.code == 416:  # nothing is left to send
            return
        raise
    with response:
        if not response.headers.get("Content-Range", "").startswith(f"bytes {have}-"):
            have = 0  # this server starts again
        length = response.headers.get("Content-Length")
        total = have + int(length) if length else None
        print(f"download {url}" + (f", resuming at {have:,} bytes" if have else ""), flush=True)
        bar = tqdm(total=total, initial=have, unit="B", unit_scale=True, leave=False, disable=not sys.stderr.isatty())
        with partial.open("ab" if have else "wb") as file, bar:
            while block := _read(response):
                bar.update(file.write(block))
    if total is not None and partial.stat().st_size < total:
        raise ConnectionError("the connection broke off")


def _read(response: Any) -> bytes:
    try:
        block: bytes = response.read(_BLOCK_BYTES)
    except OSError as error:  # TLS errors too; only a failing write is the disk's
        raise ConnectionError(str(error)) from error
    return block


def checksum_of(path: Path, kind: str = "md5") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(kind, usedforsecurity=False)).hexdigest()


def _unavailable(url: str, error: Exception) -> Unavailable:
    cause = error if isinstance(error, urllib.error.HTTPError) else getattr(error, "reason", error)
    return Unavailable(
        f"cannot download {url}: {cause}.", "Give --corpus-dir if you have the corpus, or another --mirror."
    )


def unpack(archive: Path, folder: Path) -> None:
    """Only plain files and folders, and only inside `folder`. Files keep their times."""
    room = max(MAX_EXPANSION * archive.stat().st_size, 1 << 30)
    try:
        with tarfile.open(archive) as tar:  # read as a stream, it would end with pbzip2's or pigz's first block
            for member in tar:
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts or not (member.isfile() or member.isdir()):
                    raise UserError(f"{archive} is refused: its member {member.name!r} is not a plain file inside it.")
                if (room := room - member.size) < 0:
                    raise UserError(f"{archive} is refused: it unpacks to over {MAX_EXPANSION} times its size.")
                if source := tar.extractfile(member):
                    target = folder / name
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(source, file)
                    os.utime(target, (member.mtime, member.mtime))
    except (tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, and not gzip's or bzip2's
            raise
        raise UserError(f"{archive} cannot be unpacked: {error}. Delete it and rerun.") from None
