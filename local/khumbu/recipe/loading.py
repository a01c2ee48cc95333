"""Reading a work directory from a program: `khumbu.load` and `khumbu.teacher_indexes`."""

import random
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lhotse
import msgspec
from lhotse.cut.set import deserialize_cut
from lhotse.lazy import Dillable

from khumbu import stages
from khumbu.engine.run import Run
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import Rejected, UserError, did_you_mean
from khumbu.exports.contents import FBANK, PHONEMES
from khumbu.exports.shard_results import Gathered, ShardResults, makers_before, results_by_shard
from khumbu.manifests import Cut, Features, StoredArray, TemporalArray, resampled
from khumbu.models.device import Device
from khumbu.recipe.configuring import configure
from khumbu.recipe.running import start_run
from khumbu.settings import values
from khumbu.storage import jsonl
from khumbu.table.calls import Call
from khumbu.table.extractor import Extractor
from khumbu.table.parts import weights_of
from khumbu.table.table import Table
from khumbu.table.weighting import weighted


def teacher_indexes(work_dir: str | Path, device: str = "cpu") -> Extractor:
    """A function from samples, at its `sampling_rate`, to the indexes that stage 9 gives in that work directory."""
    stage = Run(configure({"work_dir": values.path(str(work_dir))})).stage(stages.CODEBOOKS, ())
    try:
        teacher = stage.computed.teacher() if stage.computed.is_settled else stage.chosen.in_use()
        call = stage.through(teacher, stage.computed.quantizer()).function
    except NotReady:
        raise UserError(f"{work_dir} has no teacher and quantizer yet. Run stages 7 and 8 there first.") from None
    assert isinstance(call, Call)
    extractor: Extractor = call.make(Device.cpu() if device == "cpu" else Device(device))
    return extractor


@dataclass
class _Program:
    work: WorkDir
    uses: set[str] = field(default_factory=set)
    stage: str = ""


@dataclass
class ShardedCuts(Dillable):
    """Only one shard is in memory at a time. With a `shuffle_seed` the shards come in a random order."""

    work: WorkDir
    shards: list[tuple[ShardResults, float]]  # each with its set's weight
    seed: int
    shuffle_seed: str = ""

    def __iter__(self) -> Iterator[lhotse.MonoCut]:
        shards = (
            random.Random(self.shuffle_seed).sample(self.shards, len(self.shards)) if self.shuffle_seed else self.shards
        )
        for shard, weight in shards:
            for cut in weighted(self._cuts_of(shard), weight, self.seed):
                yield deserialize_cut(msgspec.json.decode(jsonl.encode(cut)))

    def _cuts_of(self, shard: ShardResults) -> Iterator[Cut]:
        gather = shard.gatherer(_Program(self.work), None)
        for cut in shard.cuts.read(self.work.root):
            with suppress(Rejected):  # the stage that left it out has accounted for it
                yield _with_results(gather(cut))


def _with_results(gathered: Gathered) -> Cut:
    cut, arrays = gathered.cut, dict(gathered.arrays)
    if isinstance(fbank := arrays.pop(FBANK, None), Features):
        cut = msgspec.structs.replace(resampled(cut, fbank.sampling_rate), features=fbank)
    custom: dict[str, Any] = dict(cut.custom or {})
    for name, stored in arrays.items():
        if isinstance(stored, Features):
            place = {name: getattr(stored, name) for name in ("storage_type", "storage_path", "storage_key")}
            array = StoredArray(shape=(stored.num_frames, stored.num_features), **place)
            stored = TemporalArray(array=array, temporal_dim=0, frame_shift=stored.frame_shift, start=cut.start)
        # lhotse skips into an array by the difference of its start from the cut's.
        custom[name] = msgspec.structs.replace(stored, start=cut.start) if isinstance(stored, TemporalArray) else stored
    if gathered.phonemes:
        custom |= {PHONEMES: gathered.phonemes, "tokens": gathered.phonemes}  # the second is lhotse's name
    return msgspec.structs.replace(cut, custom=custom or None)


def open_work_dir(work_dir: str | Path) -> Run:
    """It is only read."""
    if not ((folder := values.path(str(work_dir))) / "settings.yaml").is_file():
        raise UserError(f"{work_dir} is not a work directory of khumbu.")
    return start_run({"work_dir": folder, "dry_run": True})


def sets_named(run: Run, name: str) -> tuple[str, ...]:
    """A set's own name comes before the name of a role."""
    known = run.settings.all_sets
    if sets := (name,) if name in known else getattr(run.settings, f"{name}_sets", ()):
        return tuple(sets)
    raise UserError(f"{run.work.root} has no set {name}.{did_you_mean(name, known)}")


def _shards_of(run: Run, name: str) -> list[ShardResults]:
    stage: Stage = run.stage("export", (name,))
    makers = [maker for maker in makers_before(stage, (name,)) if maker.has_results(name, any_variant=True)]
    waiting = [each for each in (stage.earlier("cuts"), *stage.extensions("cuts", (name,))) if not each.is_current()]
    for stale in (*waiting, *(maker for maker in makers if not maker.stands(name))):
        reasons = (reason for each in (*stale.unfinished_upstream(), stale) for reason in each.verdict().reasons)
        raise UserError(
            f"{stale.info} is not up to date for {name} ({next(reasons, 'an earlier stage has changed')}). "
            f"First run: ./run.sh --work-dir {shlex.quote(str(run.work.root))} --stop-stage {stale.info.word}"
        )
    return results_by_shard(Table(stage, name, copies=True), makers, None)[0]


def sharded_cuts(run: Run, set_name: str) -> ShardedCuts:
    sets = sets_named(run, set_name)
    weights = weights_of(run.stage("export", sets), sets) if set_name not in sets else [1.0]
    shards = [(shard, weight) for name, weight in zip(sets, weights, strict=True) for shard in _shards_of(run, name)]
    return ShardedCuts(run.work, shards, run.settings.seed)


def load(work_dir: str | Path, set_name: str = "train") -> lhotse.CutSet:
    """A lazy CutSet. fbank is each cut's features, and codes, indexes, phonemes and scores are its custom fields.

    `set_name` may also be train, dev or test, for all the sets of that role.
    """
    return lhotse.CutSet(sharded_cuts(open_work_dir(work_dir), set_name))
