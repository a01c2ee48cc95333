"""The stage that `@per_cut` makes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from khumbu.cuts.shards import CutSource
from khumbu.deferred import on_first_use
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import Output
from khumbu.errors import UserError
from khumbu.features.frames import SAMPLING_RATE
from khumbu.steps.index import StoredFeatures, StoredField
from khumbu.steps.own.arguments import FunctionStage
from khumbu.steps.own.summary import Summary, join_results
from khumbu.steps.shards import ShardedSet, Shards, join_stamp, order_settings, tasks_of

with on_first_use():
    from khumbu.steps.own.calling import call_on_shard

OF_THE_AUDIO = ("id", "start", "duration", "num_samples", "sampling_rate")  # of a cut, and all in a shard's digest
ROOTS = ("cuts", "fbank")  # that it may follow, beside others of its kind


class EachCutStage(FunctionStage):
    SPECIAL = ("device",)
    extends = "cuts"
    manifest = Output("data/{name}/{prefix}_cuts_{set}.jsonl.gz", "the cuts, with its results in custom")
    archives = Output("data/{name}/{prefix}_arrays_{set}", "if those are arrays")

    rate: ClassVar[int | None]
    frame_shift: ClassVar[float | None]
    copies: ClassVar[bool]
    gigabytes: ClassVar[float]
    takes_samples: ClassVar[bool]
    reads_the_cut: ClassVar[bool]  # beyond what its audio settles

    @property
    def shown_as(self) -> str:
        return self.name

    def packages(self) -> tuple[str, ...]:
        return ("soundfile", "soxr", "h5py", *(["lhotse"] if self.reads_the_cut else []))

    def prepare(self) -> list[str]:
        if self.chain()[0] == "fbank" and self.rate not in (None, SAMPLING_RATE):
            raise UserError(f"{self.name} follows fbank, whose cuts are at {SAMPLING_RATE} Hz. Leave out its rate.")
        return super().prepare()

    def chain(self) -> list[str]:
        """The stages whose results it sees on a cut, from one of the roots on."""
        steps = [name for name in self.reads if name not in ROOTS]
        found = {*self.reads, *(each for name in steps for each in self.earlier(name).chain())}
        return [max(found & {*ROOTS}, key=self.run.place), *sorted(found - {*ROOTS}, key=self.run.place)]

    def steps(self) -> Iterator[Step]:
        yield Step([self._description(name) for name in self.sets if self.reads_the_cut], on_driver=True)
        sets = [self.shards(name) for name in self.sets]
        yield Step(tasks_of(sets), uses_model="device" in self.special, gigabytes=self.gigabytes)
        yield Step(joins := list(map(self._join, sets)), on_driver=True)
        for join in joins:
            self.note(f"{join.label}: {msgspec.convert(self.stamps.of(join).facts['summary'], Summary)}")

    def shards(self, set_name: str) -> Shards:
        """Planned once, since each step of a chain asks all before it."""
        if (key := ("shards", self.name, self.key(set_name))) not in self.run.memory:
            self.run.memory[key] = self._shards(set_name)
        shards: Shards = self.run.memory[key]
        return shards

    def _shards(self, set_name: str) -> Shards:
        cuts, (root, *steps) = ShardedSet(self, set_name, self.copies), self.chain()
        earlier = [(stage := self.earlier(name), stage.shards(set_name)) for name in steps]
        fields = [stage.field(shards) for stage, shards in earlier]
        fbank = self.earlier(root).shards(set_name) if root != "cuts" else None
        features = self.earlier(root).stored(fbank) if fbank else None
        sources = [shards for _, shards in earlier] + ([fbank] if fbank and features and features.files else [])
        described = self.stamps.of(self._description(set_name)).facts["shards"] if self.reads_the_cut else None

        def of_shard(place: int, bits: int) -> tuple[dict[str, str], dict[str, Any]]:
            inputs = {"supervisions": described[place]} if described else {}
            inputs |= {"earlier_results": digest([each.digest_of(place, bits) for each in sources])} if sources else {}
            own = [field.of_shard(place) for field in fields]
            return inputs, {"fields": own, "features": features and features.of_shard(place)}

        settings, params, archives = self.own_settings(), self.own_params(), self.archives(set_name)
        return Shards(self, cuts, call_on_shard, settings, params=params, archives=archives, of_shard=of_shard)

    def field(self, shards: Shards, left_out: str = "") -> StoredField:
        state = digest([shards.digest, self.frame_shift, self.copies])
        return StoredField(self.name, shards.files, state, left_out, self.frame_shift, not self.copies)

    def stored(self, set_name: str) -> list[StoredField]:
        return [self.field(self.shards(set_name), join_stamp(self, set_name).facts["left_out"])]

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp]:
        return self.manifest(set_name), join_stamp(self, set_name)

    def _description(self, set_name: str) -> Task:
        cuts, name = ShardedSet(self, set_name, copies=False), f"{self.key(set_name)}/descriptions"
        task = self.task(name, set_name, describe_shards, settings={}, params={"sources": cuts.sources})
        return task.replace(inputs={"cuts": cuts.digest_of_all})  # without the code

    def _join(self, shards: Shards) -> Task:
        name, features, inputs = shards.cuts.name, list[StoredFeatures](), {}
        if (root := self.chain()[0]) != "cuts":
            fbank = self.earlier(root)
            features, inputs = [fbank.stored(fbank.shards(name))], {"fbank_cuts": join_stamp(fbank, name).digest}
        cuts = ShardedSet(self, name, copies=True)
        params = {"fields": [*cuts.fields(), self.field(shards)], "features": features, "manifest": self.manifest(name)}
        return shards.join(join_results, order_settings(self, name), inputs, params, cuts)


def describe_shards(job: Job) -> None:
    """A digest of all that each shard's cuts say, but for their paths."""
    shards = (source.all_originals(job.work.root) for source in job.param("sources", list[CutSource]))
    job.facts["shards"] = [
        digest([(cut.supervisions, cut.recording.id, *filter(None, [cut.custom])) for cut in cuts]) for cuts in shards
    ]
