"""What reading a listed recording showed."""

import os

import msgspec
import xxhash

from khumbu.audio.fingerprint import Fingerprints
from khumbu.audio.layout import contents_digest
from khumbu.audio.mp3 import FrameIndex
from khumbu.corpora.listed import ListedAudio
from khumbu.corpora.members import bytes_of
from khumbu.digests import digest


class Checked(msgspec.Struct, omit_defaults=True, gc=False):
    """A line for each listed recording, in the same order."""

    id: str = ""
    state: str = ""  # of its files when they were read
    contents: str = ""  # a digest of their bytes
    identity: str = ""  # changes when the samples do, and only then; later stages' stamps rest on it
    sampling_rate: int = 0
    num_samples: int = 0
    converted: str | None = None  # relative to the work directory
    note: str | None = None
    is_repaired: bool = False
    is_silent: bool = False
    fault: str | None = None
    fingerprints: Fingerprints | None = msgspec.field(default=None, name="heard")
    spans_digest: str = msgspec.field(default="", name="heard_spans")  # of the spans that have fingerprints
    language: str | None = None  # that a video's track was chosen by
    frame_index: FrameIndex | None = None  # of a long MP3


def contents_of(item: ListedAudio, folder: str) -> str:
    if item.member:
        return xxhash.xxh3_128_hexdigest(bytes_of(os.path.join(folder, item.path or ""), item.member))
    digests = [contents_digest(os.path.join(folder, path)) for path in item.files(folder)]
    return digest(digests) if item.command else digests[0]
