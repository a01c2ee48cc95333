"""The tasks of a per-utterance feature: one for each shard, then one that joins them into a manifest.

A shard's task depends on its audio alone. Text, order and paths enter only at the join, so changing
them recomputes nothing.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from khumbu.cuts.shards import ShardedSet
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import SHARDS, Step, Task

ALL_SHUFFLED = "train-all-shuf"
_TRAINING_PARTS = ("train-clean-100", "train-clean-360", "train-other-500")


class ShardFiles(msgspec.Struct):
    """What a shard's task wrote, relative to the work directory."""

    index: str
    archive: str | None = None

    @property
    def usage(self) -> str:
        """Written only where the arrays are codes."""
        return self.index.removesuffix(".jsonl.gz") + ".usage.npy"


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
        of_shard: Callable[[int], tuple[dict[str, str], dict[str, Any]]] | None = None,  # more inputs and params
        revise: Callable[[Task], Task] = lambda task: task,  # such as to give it a version
    ) -> None:
        self._stage, self.cuts = stage, cuts
        self.group = f"{variant}/{stage.key(cuts.name)}".lstrip("/")
        self.tasks, choice = [], stage.choice(settings, inputs)
        for place, shard in enumerate(cuts.shards):
            more_inputs, more_params = of_shard(place) if of_shard else ({}, {})
            selection = shard.selection(cuts.copies)
            own = {"the text": shard.text} if of_text else {"the audio or its cuts": selection.audio}
            task = stage.task(
                f"{self.group}/{SHARDS}/{shard.name}",
                cuts.name,
                function,
                settings=settings,
                inputs=own | (inputs or {}) | more_inputs,
                params={"cuts": cuts.source(shard)} | (params or {}) | more_params,
                seconds=selection.seconds,
                choice=choice,
            )
            self.tasks.append(with_files(stage, revise(task), archives))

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


def combining_task(stage: Stage, name: str, parts: dict[Path, Stamp], manifest: Path, settings: dict[str, Any]) -> Task:
    """Manifests, each with its stamp, as one. It is shuffled unless `settings` has shuffle false."""
    return stage.task(
        name,
        manifest.name.partition(".")[0],
        "khumbu.cuts.publish:combine_manifests",
        settings={"shuffle": True} | settings | stage.pick("seed"),
        inputs={"its parts": digest([stamp.digest for stamp in parts.values()])},
        params={
            "parts": [stage.work.relative(path) for path in parts],
            "manifest": stage.work.relative(manifest),
            "expected": sum(stamp.given.utterances for stamp in parts.values()),
            "uses": [file for stamp in parts.values() for file in stamp.uses],
        },
    )


def all_shuffled_step(stage: Stage, variant: str, manifest_of: Callable[[str], Path]) -> Step:
    """With all of LibriSpeech's training parts, their union as icefall's `train-all-shuf`."""
    name, *part_names = (
        f"{variant}/{stage.key(part)}/manifest".lstrip("/") for part in (ALL_SHUFFLED, *_TRAINING_PARTS)
    )
    found = (stage.stamps.find(stage.info.name, part) for part in part_names)
    parts = {manifest_of(part): stamp for part, stamp in zip(_TRAINING_PARTS, found, strict=True) if stamp}
    settings = next((stamp.settings for stamp in parts.values()), {})
    task = combining_task(stage, name, parts, manifest_of(ALL_SHUFFLED), settings | {"shuffle": True})
    return derived_step(stage, [(task, set(_TRAINING_PARTS) <= set(stage.train_sets))])


def derived_step(stage: Stage, tasks: list[tuple[Task, bool]]) -> Step:
    """Each with whether it is asked for. One that is not may stay only while it matches its sources."""
    unasked = ((task, stage.stamps.find(task.stage, task.name)) for task, asked in tasks if not asked)
    withdrawn = tuple(task.name for task, stamp in unasked if stamp and stamp.inputs != task.inputs)
    return Step([task for task, asked in tasks if asked], on_driver=True, withdrawn=withdrawn)


def pieces_step(stage: Stage, joins: list[Task], manifest_of: Callable[[str], Path]) -> Step:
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
                "manifest": stage.work.relative(manifest_of(join.label)),
                "uses": stage.stamps.of(join).uses,
            },
        )
        for join in joins
    ]
    asked = set(stage.settings.split_sets) & set(stage.train_sets)
    return derived_step(stage, [(task, task.label in asked) for task in tasks])
