"""A process's right to write in a stage, which can be taken back without its help.

A lease is a folder. Each temporary name is noted in it before use, and each stamp is renamed out of
it. Once the folder is gone, its holder can finish nothing, wherever and however late it runs.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from khumbu.engine.work_dir import WorkDir

_JOURNAL, _REVOKED = ".journal", ".revoked"


@dataclass(frozen=True)
class Lease:
    state: WorkDir
    stage: str
    name: str

    @classmethod
    def grant(cls, state: WorkDir, stage: str) -> "Lease":
        """Needs the stage's lock."""
        lease = cls(state, stage, os.urandom(6).hex())
        lease.folder.mkdir(parents=True)
        return lease

    @classmethod
    def outstanding(cls, state: WorkDir, stage: str) -> list["Lease"]:
        names = os.listdir(state.leases(stage)) if state.leases(stage).is_dir() else []
        return [cls(state, stage, name.removesuffix(_REVOKED)) for name in names]

    @property
    def folder(self) -> Path:
        return self.state.leases(self.stage) / self.name

    def new_file(self, suffix: str = _JOURNAL) -> Path:
        return self.folder / f"{os.urandom(8).hex()}{suffix}"

    def note(self, journal: Path, temporary: Path) -> None:
        with journal.open("ab") as file:
            file.write(os.fsencode(self.state.relative(temporary)) + b"\0")

    @contextlib.contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        """Gather libraries' temporary files in one place on this machine, which goes with the lease."""
        import tempfile  # only now, as a run with nothing to do has no use for it

        before = tempfile.gettempdir()
        folder = Path(before, f"khumbu.{self.name}.tmp")
        self.note(self.new_file(), folder)
        folder.mkdir(mode=0o700, exist_ok=True)
        tempfile.tempdir = str(folder)
        try:
            yield folder
        finally:
            tempfile.tempdir = before
            remove(folder)

    def revoke(self) -> None:
        revoked = self.folder.with_name(self.name + _REVOKED)
        with contextlib.suppress(FileNotFoundError):
            self.folder.rename(revoked)
        for journal in revoked.glob(f"*{_JOURNAL}"):
            with contextlib.suppress(FileNotFoundError):  # its holder is still clearing up
                for name in journal.read_bytes().split(b"\0")[:-1]:
                    remove(self.state.root / os.fsdecode(name))
        remove(revoked)


def remove(path: Path) -> None:
    """Remove a file or a folder of ours, if it is there."""
    if path.is_dir() and not path.is_symlink():
        import shutil

        # NFS keeps a folder while a dying job has a file in it open. The next run removes it.
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
