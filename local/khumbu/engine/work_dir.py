"""A work directory: the engine's own files, and how a stage names its outputs."""

import re
import string
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self, overload


@dataclass(frozen=True)
class WorkDir:
    root: Path
    prefix: str = ""  # the first word of its corpus's files

    def relative(self, path: Path) -> str:
        """Stamps hold relative paths, so that they survive a move of the work directory."""
        return str(path).removeprefix(f"{self.root}/")

    def stamps(self, stage: str) -> Path:
        return self.root / "state/stamps" / stage

    def lock(self, stage: str) -> Path:
        return self.root / "state/locks" / stage

    def leases(self, stage: str) -> Path:
        return self.root / "state/unfinished" / stage

    def retired(self, stage: str) -> Path:
        return self.root / "state/retired" / f"{stage}.json"

    def result_cache(self, stage: str) -> Path:
        return self.root / "state/shelf" / stage

    def edited(self, relative: str, checksum: str) -> Path:
        return self.root / "exp/edited" / checksum[:8] / relative

    def jobs(self, stage: str) -> Path:
        return self.root / "state/jobs" / stage

    def meeting(self, stage: str, run: str) -> Path:
        """Where the nodes of a training find each other."""
        return self.jobs(stage) / f"meeting-{run}"

    def activity(self, stage: str) -> Path:
        return self.root / "state/activity" / f"{stage}.json"

    def failure(self, stage: str) -> Path:
        """Why its last run failed, if it did."""
        return self.root / "state/activity" / f"{stage}.failure"

    def model_record(self, key: str) -> Path:
        return self.root / "state/models" / f"{key}.json"

    def interim_folder(self, stage: str) -> Path:
        """What one task hands to the next."""
        return self.root / "state/interim" / stage

    def interim(self, stage: str, name: str) -> Path:
        return self.interim_folder(stage) / f"{name}.jsonl.gz"

    def lookup_table(self, stage: str, name: str) -> Path:
        return self.interim_folder(stage) / f"{name}.sqlite"

    @property
    def converted(self) -> Path:
        return self.root / "data/audio"

    def logs(self, stage: str) -> Path:
        return self.root / "exp/log" / stage

    def queue(self, stage: str) -> Path:
        """Where grid launchers keep their scripts."""
        return self.logs(stage) / "q"

    @property
    def report(self) -> Path:
        return self.root / "exp/report/index.html"

    @property
    def report_players(self) -> Path:
        return self.root / "state/report"

    @property
    def review(self) -> Path:
        return self.root / "state/review"

    def rejects(self, stage: str, name: str) -> Path:
        return self.root / "data/rejects" / f"{stage}_{name}.tsv"


class _Place(Protocol):
    def __call__(self, set: str = "", **fields: Any) -> Path: ...


class Output:
    """A file or folder that a stage writes. These names are a public contract.

    The template may name {prefix}, {set}, and on a stage any of its attributes and settings.
    """

    def __init__(self, template: str, about: str = "") -> None:
        self.template, self.about = template, about

    def __call__(self, work: WorkDir, set: str = "", **fields: Any) -> Path:
        return work.root / self.template.format(prefix=work.prefix, set=set, **fields)

    @overload
    def __get__(self, stage: None, owner: type) -> Self: ...
    @overload
    def __get__(self, stage: object, owner: type) -> _Place: ...
    def __get__(self, stage: Any, owner: type) -> Any:
        return self if stage is None else partial(self._of_stage, stage)

    def _of_stage(self, stage: Any, set: str = "", **fields: Any) -> Path:
        for _, name, *_ in string.Formatter().parse(self.template):
            if name and name not in ("prefix", "set", *fields):
                fields[name] = getattr(stage if hasattr(type(stage), name) else stage.settings, name)
        return self(stage.work, set, **fields)


def is_manifest(relative: str) -> bool:
    return relative.startswith("data/") and relative.endswith(".jsonl.gz")


def is_table_of_rejects(relative: str) -> bool:
    return relative.startswith("data/rejects/")


def place_of(relative: str) -> str | None:
    """The folder to tell a user of, for an output that is theirs."""
    found = re.match(r"data/(?!rejects/)[^/]+|exp/(asr|pretrain|vq)/[^/]+(?=/)|exp/[^/]+|download", relative)
    return found and found[0]
