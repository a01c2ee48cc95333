"""The tasks of a per-utterance feature: one for each shard, then one that joins them into a manifest.

A shard's task depends on its audio alone. Text, order and paths enter only at the join, so changing
them recomputes nothing.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from khumbu.cuts.shards import ShardedSet
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import SHARDS, Step, Task

ALL_SHUFFLED = "train-all-shuf"
_ALL_TRAINING_PARTS = ("train-clean-100", "train-clean-360", "train-other-500")


class ShardFiles(msgspec.Struct):
    """What a shard's task wrote, relative to the work directory."""

    index: str
    archive: str | None = None


class SetPlan:
    """One set's shard tasks in one stage."""

    def __init__(
        self,
        stage: Stage,
        cuts: ShardedSet,
        function: str,
        settings: dict[str, Any],
        *,
        variant: str = "",  # results of different variants are kept side by side
        inputs: dict[str, str] | None = None,
        params: dict[str, Any] | None = None,
        archives: tuple[Path, str] | None = None,  # a folder and a suffix
        of_text: bool = False,
    ) -> None:
        self._stage, self.cuts = stage, cuts
        self.group = f"{variant}/{stage.key(cuts.name)}".lstrip("/")
        self.tasks = []
        for shard in cuts.shards:
            selection = shard.selection(cuts.copies)
            own = {"the text": shard.text} if of_text else {"the audio or its cuts": selection.audio}
            task = stage.task(
                f"{self.group}/{SHARDS}/{shard.name}",
                cuts.name,
                function,
                settings=settings,
                inputs=own | (inputs or {}),
                params={"cuts": cuts.source(shard)} | (params or {}),
                seconds=selection.seconds,
            )
            self.tasks.append(with_files(stage, task, archives))

    @property
    def files(self) -> list[ShardFiles]:
        return [task.params["files"] for task in self.tasks]

    @property
    def digest(self) -> str:
        return digest([self._stage.stamps.of(task).outputs for task in self.tasks])

    def join_task(
        self,
        function: str,
        settings: dict[str, Any],
        inputs: dict[str, str] | None = None,
        params: dict[str, Any] | None = None,
    ) -> Task:
        own = {"the shards": self.digest} | (inputs or {})
        return join_task(
            self._stage, self.group, self.cuts, function, settings, own, {"files": self.files} | (params or {})
        )


def with_files(stage: Stage, task: Task, archives: tuple[Path, str] | None) -> Task:
    """Name a shard's index and archive after what they hold."""
    stem = task.file_stem
    index = stage.work.relative(stage.work.interim(task.stage, f"{task.group}/{stem}"))
    task.params["files"] = ShardFiles(index, archives and f"{stage.work.relative(archives[0])}/{stem}{archives[1]}")
    return task


def join_task(
    stage: Stage,
    group: str,
    cuts: ShardedSet,
    function: str,
    settings: dict[str, Any],
    inputs: dict[str, str],
    params: dict[str, Any],
) -> Task:
    return stage.task(
        f"{group}/manifest",
        cuts.name,
        function,
        settings=settings,
        inputs={"the cuts": cuts.digest, "the work directory's path": str(stage.work.root)} | inputs,
        params={"set": cuts.name, "taken": cuts.amount, "sources": cuts.sources} | params,
    )


def all_shuffled_step(stage: Stage, joins: list[Task], name: str, manifests: dict[str, Path]) -> Iterator[Step]:
    """With all of LibriSpeech's training parts, their union as icefall's `train-all-shuf`."""
    parts = [join for part in _ALL_TRAINING_PARTS for join in joins if join.label == part and part in stage.train_sets]
    if len(parts) == len(_ALL_TRAINING_PARTS):
        stamps = [stage.stamps.of(part) for part in parts]
        task = stage.task(
            name,
            ALL_SHUFFLED,
            "khumbu.cuts.publish:combine_manifests",
            settings=parts[0].settings | {"shuffle": True} | stage.pick("seed"),
            inputs={"its parts": digest([stamp.digest for stamp in stamps])},
            params={
                "parts": [stage.work.relative(manifests[part.label]) for part in parts],
                "manifest": stage.work.relative(manifests[ALL_SHUFFLED]),
                "expected": sum(stamp.given.utterances for stamp in stamps),
                "uses": [file for stamp in stamps for file in stamp.uses],
            },
        )
        yield Step([task], on_driver=True)


def pieces_step(stage: Stage, joins: list[Task], manifests: dict[str, Path]) -> Step:
    """The manifests of --split-sets again, in numbered pieces."""
    tasks = [
        stage.task(
            f"{join.group}/pieces",
            join.label,
            "khumbu.cuts.publish:split_manifest",
            settings=join.settings,
            inputs={"the manifest": stage.stamps.of(join).digest},
            params={
                "set": join.label,
                "manifest": stage.work.relative(manifests[join.label]),
                "uses": stage.stamps.of(join).uses,
            },
        )
        for join in joins
        if join.label in stage.settings.split_sets and join.label in stage.train_sets
    ]
    return Step(tasks, on_driver=True)
