"""One set's tasks in a stage: one for each shard, which depends on that shard's audio alone.

A shard's cuts are bits. What has been computed stays, whether or not it is selected now, and one more task takes the
selected cuts that none before it has.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from khumbu.code.reference import Function
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.result_cache import ResultCache
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp, changed_inputs, changed_settings
from khumbu.engine.task import SHARDS, Task
from khumbu.manifests import Cut
from khumbu.models.placement import TakesAGpu
from khumbu.settings.values import show
from khumbu.table.calls import Call
from khumbu.table.columns import Column, Framing, ShardFiles
from khumbu.table.layout import CutShard, CutSource
from khumbu.table.table import Table, changes_chosen

SUBSET = "portion"  # among the inputs of a task that has only some of a shard: their bits
IDENTITIES, EARLIER = "identities", "earlier_files"  # params, by which a task carries results over
_MOST_FORMER_SHARDS = 50
MARK = "+"  # in such a task's name, after the shard's


class Subsets:
    def __init__(self, stage: Stage, group: str) -> None:
        self._stage, self._group = stage, f"{group}/{SHARDS}"

    def cover(self, shard: str, wanted: int, whole: int, task_for: Callable[[int], Task]) -> dict[int, Task]:
        """No two share a bit. `whole` is all that there can be, and its task has the shard's plain name."""
        task = task_for(whole)
        if SUBSET not in task.inputs and _is_for(self._stage.stamps.find(task.stage, task.name), task):
            return {whole: task}
        found, covered = {}, 0

        def take(stamps: list[Stamp]) -> None:
            nonlocal covered
            for stamp in stamps:
                bits = int(stamp.inputs[SUBSET], 16) if SUBSET in stamp.inputs else whole
                if not bits & covered and _is_for(stamp, task := task_for(bits)):
                    found[bits], covered = task, covered | bits

        take([stamp for stamp in self._stamped.get(shard, ()) if SUBSET in stamp.inputs])
        if wanted & ~covered:
            take(self._cached.get(f"{self._group}/{shard}", []))
        if missing := wanted & ~covered:
            found[missing] = task_for(missing)
        return dict(sorted(found.items()))

    def offer_earlier_files(self, shards: list[str], tasks: list[dict[int, Task]]) -> None:
        """A task may find its cuts in its shard's earlier files, in its neighbours', or in a former shard's."""
        former = cache(lambda: sorted(self._stamped.keys() - set(shards))[:_MOST_FORMER_SHARDS])
        for place, task in ((place, task) for place, own in enumerate(tasks) for task in own.values()):
            if IDENTITIES in task.params and not _is_for(self._stage.stamps.find(task.stage, task.name), task):
                near = *shards[max(0, place - 1) : place + 2], *former()
                stamps = (stamp for name in near for stamp in self._stamped.get(name, ()))
                task.params[EARLIER] = [ShardFiles.of(each) for each in stamps if each.version == task.version]

    @cached_property
    def _stamped(self) -> dict[str, list[Stamp]]:
        stamps, name, found = self._stage.stamps, self._stage.info.name, dict[str, list[Stamp]]()
        for each in stamps.names(name, self._group):
            if stamp := stamps.find(name, each):
                found.setdefault(each.rpartition("/")[2].partition(MARK)[0], []).append(stamp)
        return found

    @property
    def _cached(self) -> dict[str, list[Stamp]]:
        stage, key = self._stage, ("cached", self._stage.info.name)
        if key not in stage.run.memory:
            stage.run.memory[key] = {}
            for kept in ResultCache(stage.work, stage.stamps, stage.info.name):
                group, _, name = kept.name.rpartition("/")
                stage.run.memory[key].setdefault(f"{group}/{name.partition(MARK)[0]}", []).append(kept.stamp)
        found: dict[str, list[Stamp]] = stage.run.memory[key]
        return found


def _is_for(stamp: Stamp | None, task: Task) -> bool:
    """Whether the stamp is of the same settings and inputs as the task. Its files may still be damaged."""
    return stamp is not None and not changed_settings(stamp, task) and not changed_inputs(stamp, task)


# By lhotse's names: an archive's ending, and its writer.
STORAGES = {
    "lilcom_chunky": (".lca", "khumbu.storage.archives:LilcomChunkyArchive"),
    "lilcom_hdf5": (".h5", "khumbu.storage.archives:LilcomHdf5Archive"),
    "numpy_hdf5": (".h5", "khumbu.storage.archives:Hdf5Archive"),
}
REUSED = "lent"  # among the inputs and params of a shard whose results a part of a combined corpus may have


@dataclass
class Computation:
    """What a stage computes of each shard. `function` is a call for the runner, or a task's function of its own."""

    function: Call | Function
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    frames: Framing | float | None = None  # as for a `Column`
    storage: tuple[str, str] = STORAGES["numpy_hdf5"]
    takes_a_gpu: TakesAGpu = "if there is one"
    gigabytes: float = 0.5
    is_codes: bool = False  # so the report shows how often each is used
    stretches_copies: bool = False  # so speed copies take their originals' frames; `frames` must be the frame shift

    def task(self, stage: Stage, name: str, label: str, archives: Path | None, **more: Any) -> Task:
        """`more` has the task's other fields. Its files are named after what they hold."""
        function, params = self.function, dict[str, Any](takes_a_gpu=self.takes_a_gpu, archive=self.storage[1])
        if isinstance(function, Call):
            params |= {"call": function, "is_codes": self.is_codes, "stretched": self.stretches_copies and self.frames}
            function = "khumbu.table.runner:extract_shard"
        more |= {"inputs": self.inputs | more.get("inputs", {}), "params": params | self.params | more["params"]}
        task = stage.task(name, label, function, settings=self.settings, **more)
        index, stem = stage.work.interim(task.stage, f"{task.group}/{task.file_stem}"), task.file_stem
        archive = f"{stage.work.relative(archives)}/{stem}{self.storage[0]}" if archives else None
        task.params["files"] = ShardFiles(stage.work.relative(index), archive)
        return task


class Shards:
    def __init__(
        self,
        stage: Stage,
        cuts: Table,
        computation: Computation,
        *,
        variant: str = "",  # results of different variants are kept side by side
        archives: Path | None = None,
        of_text: bool = False,
        # More inputs and params, given a shard's place and the bits of the task's cuts.
        of_shard: Callable[[int, int], tuple[dict[str, str], dict[str, Any]]] | None = None,
        layers: tuple[int, ...] = (),  # if a cut has several results, of which these are wanted; each has its own bits
        is_summed: bool = False,  # a task's result is of all its cuts together, so it must have just the selected ones
        **fields: Any,  # of each task
    ) -> None:
        self._stage, self.cuts, self.computation = stage, cuts, computation
        self.group = f"{variant}/{stage.key(cuts.name)}".lstrip("/")
        chosen, subsets = choice(stage, computation.settings, computation.inputs or None), Subsets(stage, self.group)

        def task_for(place: int, shard: CutShard, subset: int) -> Task:
            bits, name = shard.in_any_layer(subset), shard.name
            inputs, params = of_shard(place, bits) if of_shard else ({}, {})
            if shard.identities and not (layers or is_summed or of_text):
                params = params | {IDENTITIES: (cuts.identities, shard.identities)}
            own = {"text": shard.text} if of_text else {"audio": shard.audio(cuts.copies, bits)}
            if layers or subset != shard.all_bits:
                own[SUBSET] = f"{subset:x}"
                name += MARK + digest(own[SUBSET])[:8]
            return computation.task(
                stage,
                f"{self.group}/{SHARDS}/{name}",
                cuts.name,
                archives,
                inputs=own | inputs,
                params={"cuts": cuts.source(shard, bits)} | params,
                seconds=shard.selection(cuts.copies).seconds * (bits.bit_count() / shard.originals.utterances),
                **{"choice": chosen} | fields,
            )

        self.subsets: list[dict[int, Task]] = []
        for place, shard in enumerate(cuts.shards):
            wanted = sum(cuts.bits(shard) << layer * shard.originals.utterances for layer in layers or (0,))
            own = partial(task_for, place, shard)
            exact = {wanted: own(wanted)} if is_summed and wanted else {}
            self.subsets.append(exact if is_summed else subsets.cover(shard.name, wanted, shard.all_bits, own))
        subsets.offer_earlier_files([shard.name for shard in cuts.shards], self.subsets)
        self.tasks = [task for each in self.subsets for task in each.values()]

    @property
    def files(self) -> list[ShardFiles]:
        return [ShardFiles.of(*map(self._stage.stamps.of, each.values())) for each in self.subsets]

    def column(self, name: str, speeds: Any = "all", **more: Any) -> Column:
        return Column(name, self.files, self.digest, self.computation.frames, speeds, **more)

    @property
    def digest(self) -> str:
        return digest([self._stage.stamps.of(task).outputs for task in self.tasks])

    def digest_of(self, place: int, bits: int) -> str:
        """Of those cuts' results, so that it stays as other cuts of the shard are computed."""
        shard, subsets = self.cuts.shards[place], self.subsets[place].items()
        return "".join(self._stage.stamps.of(task).digest for own, task in subsets if shard.in_any_layer(own) & bits)

    def join(
        self,
        function: Function,
        settings: dict[str, Any],
        inputs: dict[str, str] | None = None,
        params: dict[str, Any] | None = None,
    ) -> Task:
        inputs, params = {"shards": self.digest} | (inputs or {}), {"files": self.files} | (params or {})
        return self.cuts.join(self.group, function, settings, inputs, params)


def tasks_of(sets: Iterable[Shards]) -> list[Task]:
    return [task for shards in sets for task in shards.tasks]


def cuts_of(job: Job) -> list[Cut]:
    return job.param("cuts", CutSource).read(job.work.root)


def choice(stage: Stage, *own: object) -> str:
    """For a shard: what the user chose for it, and for the stages that made its cuts."""
    earlier = (name for each in ("manifests", "cuts") for name in stage.run.recipe.stages[each].options())
    chosen = stage.pick("train_sets", "dev_sets", "test_sets", "seed", "max_reject_rate", *earlier)
    return digest([[show(value) for value in chosen.values()], own, *changes_chosen(stage)])
