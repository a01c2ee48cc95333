"""The archives in which public corpora come."""

from collections.abc import Mapping
from typing import NamedTuple

from khumbu.errors import UserError, did_you_mean

OPENSLR = "https://www.openslr.org/resources"


class Archive(NamedTuple):
    site: int | str  # a resource's number on OpenSLR, or the address of a folder elsewhere
    file: str
    checksum: str  # md5 or sha256
    folder: str  # what it unpacks to
    inner: str = ""  # a pattern for archives inside that folder

    def url(self, mirror: str) -> str:
        """For a corpus that is not on OpenSLR, a mirror holds the archive directly."""
        if isinstance(self.site, int):
            return f"{mirror.rstrip('/')}/{self.site}/{self.file}"
        return f"{self.site if mirror == OPENSLR else mirror.rstrip('/')}/{self.file}"


def chosen(archives: Mapping[str, Archive], sets: tuple[str, ...], corpus: str) -> dict[str, Archive]:
    for name in sets:
        if name not in archives:
            raise UserError(f"{corpus} has no set {name}.{did_you_mean(name, archives)}")
    return {name: archives[name] for name in sets}
