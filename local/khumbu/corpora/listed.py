"""A corpus's recordings with what the file system says of them."""

import os

import msgspec

from khumbu.corpora.corpus import Entry, Segment
from khumbu.corpora.files import file_status
from khumbu.corpora.members import Member
from khumbu.digests import digest

Span = tuple[float, float | None]


class ListedAudio(msgspec.Struct, omit_defaults=True, gc=False):
    """Where a recording's samples come from, and what the file system says of that."""

    id: str
    path: str | None
    size: int | None = None  # None if the file is missing
    modified: int = 0
    channel: int | None = None
    command: str | None = None
    inode: int = 0
    changed: int = 0
    member: Member | None = None
    language: str | None = None

    @property
    def state(self) -> str:
        """While it stays the same, so do the samples."""
        later = [name for name in ("member", "language") if getattr(self, name) is None]  # than the first stamps
        return digest([getattr(self, name) for name in ListedAudio.__struct_fields__ if name not in later])

    def files(self, folder: str) -> list[str]:
        return Entry(self.id, self.path, [], command=self.command).files(folder)


class Listed(ListedAudio, omit_defaults=True, gc=False):
    segments: list[Segment] = []
    declared_seconds: float | None = None

    @property
    def spans(self) -> list[Span]:
        """Of its segments; none if each is the whole recording."""
        spans = [(segment.start, segment.end) for segment in self.segments]
        return spans if any(start or end is not None for start, end in spans) else []


def with_status(entry: Entry, folder: str) -> Listed:
    item = Listed(entry.id, entry.path, channel=entry.channel, command=entry.command, member=entry.member)
    item.segments, item.declared_seconds, item.language = entry.segments, entry.declared_seconds, entry.language
    for path in entry.files(folder):
        if status := file_status(os.path.join(folder, path)):
            item.size, item.inode = (item.size or 0) + status.st_size, item.inode ^ status.st_ino
            item.modified, item.changed = max(item.modified, status.st_mtime_ns), max(item.changed, status.st_ctime_ns)
    return item
