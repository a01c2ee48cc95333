"""Work on each cut of a set, as tasks: one for each shard, then one that joins them into a manifest.

A shard's task depends on its audio alone. Text, order and paths enter only at the join, so changing
them recomputes nothing.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from khumbu.code.reference import Reference
from khumbu.counts import Amount
from khumbu.cuts.shards import CHOSEN, Chosen, CutShard, CutSource
from khumbu.deferred import on_first_use
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import SHARDS, Task
from khumbu.manifests import Cut
from khumbu.models.device import Device
from khumbu.settings.values import show
from khumbu.steps.devices import TakesAGpu
from khumbu.steps.files import PACKED_CUTS
from khumbu.steps.index import ShardFiles, StoredField
from khumbu.steps.subsets import MARK, SUBSET, Subsets

with on_first_use():
    from khumbu.storage.archives import Hdf5Archive, LilcomChunkyArchive, LilcomHdf5Archive

Function = Callable[[Job], None]
SELECT, SELECTED = "select", "selected"  # a stage, and the group of its manifests


class Storage(NamedTuple):
    suffix: str
    archive: Any


# By lhotse's names.
STORAGES = {
    "lilcom_chunky": Storage(".lca", LilcomChunkyArchive),
    "lilcom_hdf5": Storage(".h5", LilcomHdf5Archive),
    "numpy_hdf5": Storage(".h5", Hdf5Archive),
}


class Extraction(msgspec.Struct):
    """How a worker makes a task's extractor, and stores its frames."""

    extractor: Reference
    arguments: dict[str, Any]
    paths: dict[str, str]  # more arguments
    archive: Reference
    takes_a_gpu: TakesAGpu
    without_context: bool

    def make(self, device: Device) -> Any:
        paths = {name: Path(path) for name, path in self.paths.items()}
        return self.extractor.load()(**self.arguments, **paths, device=device)


def extraction(
    extractor: Callable[..., object],
    storage: str = "numpy_hdf5",
    takes_a_gpu: TakesAGpu = "if there is one",
    without_context: bool = False,
    **arguments: Any,
) -> dict[str, Extraction]:
    """The params of a task that runs `extractor(**arguments, device=...)`."""
    paths = {name: str(arguments.pop(name)) for name in list(arguments) if isinstance(arguments[name], Path)}
    maker, archive = Reference.to(extractor), Reference.to(STORAGES[storage].archive)
    return {"extraction": Extraction(maker, arguments, paths, archive, takes_a_gpu, without_context)}


class ShardedSet:
    """A set's cuts as stage 3 last wrote them, with or without the speed copies, as far as they are selected."""

    def __init__(self, stage: Stage, name: str, copies: bool, made_by: str = "cuts") -> None:
        stamp = stage.stamps.get(made_by, stage.key(name))
        self.name, self.copies = name, copies and stamp.settings["perturb_speed"]
        self._stage, self._made_by = stage, made_by
        self._pack = stage.work.relative(PACKED_CUTS(stage.work, name, stage=made_by))
        self.shards = msgspec.convert(stamp.facts["shards"], list[CutShard])
        self.digest_of_all = stamp.outputs[self._pack].checksum + " and copies" * self.copies
        if made_by == "cuts" and SELECT in stage.run.recipe.stages and stage.follows(SELECT):
            stamp = join_stamp(stage.earlier(SELECT), name, SELECTED)
        self.chosen = msgspec.convert(stamp.facts.get(CHOSEN, {}), dict[str, Chosen])
        self.selection = digest({name: each.bits for name, each in self.chosen.items()}) if self.chosen else ""
        self.digest = self.digest_of_all + self.selection

    @property
    def amount(self) -> Amount:
        return sum(map(self.amount_of, self.shards), Amount())

    def amount_of(self, shard: CutShard) -> Amount:
        if chosen := self.chosen.get(shard.name):
            return chosen.everything if self.copies else chosen.originals
        return shard.selection(self.copies).amount

    def bits(self, shard: CutShard) -> int:
        return int(self.chosen[shard.name].bits, 16) if shard.name in self.chosen else shard.all_bits

    def source(self, shard: CutShard, bits: int | None = None) -> CutSource:
        bits = self.bits(shard) if bits is None else bits
        chosen = None if bits == shard.all_bits else f"{bits:x}"
        return CutSource(self._pack, shard.extent, self.copies, chosen, shard.stored_copies)

    @property
    def sources(self) -> list[CutSource]:
        return [self.source(shard) for shard in self.shards]

    def fields(self) -> list[StoredField]:
        """What the scores and the recipe's own steps before this stage have found of each cut."""
        steps = self._stage.extensions(self._made_by, (self.name,))
        return [field for step in steps for field in step.stored(self.name)]


class Shards:
    """One set's shard tasks in one stage."""

    def __init__(
        self,
        stage: Stage,
        cuts: ShardedSet,
        function: Function,
        settings: dict[str, Any],
        *,
        variant: str = "",  # results of different variants are kept side by side
        inputs: dict[str, str] | None = None,
        params: dict[str, Any] | None = None,
        archives: Path | None = None,
        suffix: str = ".h5",
        of_text: bool = False,
        # More inputs and params, given a shard's place and the bits of the task's cuts.
        of_shard: Callable[[int, int], tuple[dict[str, str], dict[str, Any]]] | None = None,
        revise: Callable[[Task], Task] = lambda task: task,  # such as to give it a version
        layers: tuple[int, ...] = (),  # if a cut has several results, of which these are wanted; each has its own bits
        reused: tuple[dict[str, str], dict[str, str]] = ({}, {}),  # inputs and params, where a part has results
        is_summed: bool = False,  # a task's result is of all its cuts together, so it must have just the selected ones
    ) -> None:
        self._stage, self.cuts = stage, cuts
        self.group = f"{variant}/{stage.key(cuts.name)}".lstrip("/")
        chosen, reference, subsets = (
            choice(stage, settings, inputs),
            Reference.to(function),
            Subsets(stage, self.group),
        )

        def task_for(place: int, shard: CutShard, subset: int) -> Task:
            bits, selection = shard.in_any_layer(subset), shard.selection(cuts.copies)
            more_inputs, more_params = of_shard(place, bits) if of_shard else ({}, {})
            own, name = {"text": shard.text} if of_text else {"audio": selection.audio}, shard.name
            if layers or subset != shard.all_bits:
                own[SUBSET] = f"{subset:x}"
                name += MARK + digest(own[SUBSET])[:8]
            task = stage.task(
                f"{self.group}/{SHARDS}/{name}",
                cuts.name,
                reference,
                settings=settings,
                inputs=own | (inputs or {}) | more_inputs | reused[0],
                params={"cuts": cuts.source(shard, bits)} | (params or {}) | more_params | reused[1],
                seconds=selection.seconds * (bits.bit_count() / shard.originals.utterances),
                choice=chosen,
            )
            return with_files(stage, revise(task), archives, suffix)

        self._subsets: list[dict[int, Task]] = []
        for place, shard in enumerate(cuts.shards):
            wanted = sum(cuts.bits(shard) << layer * shard.originals.utterances for layer in layers or (0,))
            own = partial(task_for, place, shard)
            exact = {wanted: own(wanted)} if is_summed and wanted else {}
            self._subsets.append(exact if is_summed else subsets.cover(shard.name, wanted, shard.all_bits, own))
        self.tasks = [task for each in self._subsets for task in each.values()]

    @cached_property
    def files(self) -> list[ShardFiles]:
        return [ShardFiles.of([task.params["files"] for task in each.values()]) for each in self._subsets]

    @property
    def digest(self) -> str:
        return digest([self._stage.stamps.of(task).outputs for task in self.tasks])

    def digest_of(self, place: int, bits: int) -> str:
        """Of those cuts' results, so that it stays as other cuts of the shard are computed."""
        shard, subsets = self.cuts.shards[place], self._subsets[place].items()
        return "".join(self._stage.stamps.of(task).digest for own, task in subsets if shard.in_any_layer(own) & bits)

    def join(
        self,
        function: Function,
        settings: dict[str, Any],
        inputs: dict[str, str] | None = None,
        params: dict[str, Any] | None = None,
        cuts: ShardedSet | None = None,  # if not the shards' own
    ) -> Task:
        inputs, params = {"shards": self.digest} | (inputs or {}), {"files": self.files} | (params or {})
        return join_task(self._stage, self.group, cuts or self.cuts, function, settings, inputs, params)


def tasks_of(sets: Iterable[Shards]) -> list[Task]:
    return [task for shards in sets for task in shards.tasks]


def cuts_of(job: Job) -> list[Cut]:
    return job.param("cuts", CutSource).read(job.work.root)


def choice(stage: Stage, *own: object) -> str:
    """For a shard: what the user chose for it, and for the stages that made its cuts."""
    earlier = (name for each in ("manifests", "cuts") for name in stage.run.recipe.stages[each].options())
    chosen = stage.pick("train_sets", "dev_sets", "test_sets", "seed", "max_reject_rate", *earlier)
    return digest([[show(value) for value in chosen.values()], own])


def with_files(stage: Stage, task: Task, archives: Path | None, suffix: str = ".h5") -> Task:
    """Name a shard's index and archive after what they hold."""
    stem = task.file_stem
    index = stage.work.relative(stage.work.interim(task.stage, f"{task.group}/{stem}"))
    task.params["files"] = ShardFiles(index, f"{stage.work.relative(archives)}/{stem}{suffix}" if archives else None)
    return task


def join_task(
    stage: Stage,
    group: str,
    cuts: ShardedSet,
    function: Function,
    settings: dict[str, Any],
    inputs: dict[str, str],
    params: dict[str, Any],
) -> Task:
    fields = cuts.fields()
    return stage.task(
        f"{group}/manifest",
        cuts.name,
        function,
        settings=settings,
        inputs={"cuts": cuts.digest, "work_dir": str(stage.work.root)} | fields_input(fields) | inputs,
        params={"set": cuts.name, "taken": cuts.amount, "sources": cuts.sources, "fields": fields} | params,
    )


def fields_input(fields: list[StoredField]) -> dict[str, str]:
    return {"fields": digest([(field.name, field.digest) for field in fields])} if fields else {}


def join_stamp(stage: Stage, set_name: str, variant: str = "") -> Stamp:
    return stage.stamps.get(stage.info.name, f"{variant}/{stage.key(set_name)}/manifest".lstrip("/"))


def has_joined(stage: Stage, set_name: str, variant: str = "") -> bool:
    return bool(stage.stamps.find(stage.info.name, f"{variant}/{stage.key(set_name)}/manifest".lstrip("/")))


def order_settings(stage: Stage, set_name: str) -> dict[str, Any]:
    """What decides the order of a set's manifest, for `write_cuts`."""
    shuffle = stage.settings.shuffle and set_name in stage.settings.train_sets
    return {"shuffle": shuffle} | (stage.pick("seed") if shuffle else {})


def latest_cuts(stage: Stage, source: str, set_name: str) -> tuple[Path, Stamp] | None:
    """The manifest of `source`, or of the last of the recipe's own steps that follow it and precede this stage."""
    steps = [step for step in stage.extensions("cuts", (set_name,)) if step.chain()[0] == source]
    found: tuple[Path, Stamp] | None = (steps or [stage.earlier(source, [set_name])])[-1].cuts_manifest(set_name)
    return found
