"""The stage that `@per_cut` makes."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import Output
from khumbu.errors import UserError
from khumbu.manifests import Cut
from khumbu.models.placement import TakesAGpu
from khumbu.table.calls import Call, FunctionStage, taken_by
from khumbu.table.columns import Column, Framing
from khumbu.table.layout import CutSource
from khumbu.table.sample import Sample, fitting_steps
from khumbu.table.shards import Computation, Shards
from khumbu.table.stage import ColumnStage
from khumbu.table.summary import Summary, join_results
from khumbu.table.table import Table, order_settings

OF_THE_AUDIO = ("id", "start", "duration", "num_samples", "sampling_rate")  # of a cut, and all in a shard's digest
OF_THE_SUPERVISION = ("text", "speaker", "language", "gender", "alignment")
_FITTED_UTTERANCES = 1000


class PerCutStage(FunctionStage, ColumnStage):
    SPECIAL = ("device", "fitted")
    extends = "cuts"
    manifest = Output("data/{name}/{prefix}_cuts_{set}.jsonl.gz", "the cuts, with its results")
    archives = Output("data/{name}/{prefix}_arrays_{set}", "if those are arrays")
    fitted: ClassVar[Output]  # if it has a `fit`

    rate: ClassVar[int | None]
    frame_shift: ClassVar[float | None]
    writes: ClassVar[str] = ""
    gigabytes: ClassVar[float]
    needs_modules: ClassVar[tuple[str, ...]]
    takes_samples: ClassVar[bool]
    reads_the_cut: ClassVar[bool]  # beyond what its audio settles
    read_fields: ClassVar[tuple[str, ...] | None]  # if it names those that it reads

    @property
    def shown_as(self) -> str:  # type: ignore[override]
        return self.name

    def packages(self) -> tuple[str, ...]:
        return ("soundfile", "soxr", "h5py", *self.needs_modules, *(["lhotse"] if self.reads_the_cut else []))

    def needs(self) -> list[Stage]:
        fitted_on = [self.earlier("cuts", self.settings.train_sets)] if "fitted" in self.special else []
        return super().needs() + fitted_on

    def prepare(self) -> list[str]:
        source = self.run.recipe.stages[self.features_from()]
        if self.rate and getattr(source, "rate", self.rate) != self.rate:
            raise UserError(
                f"{self.name} follows {source.info.name}, whose cuts are at {source.rate} Hz. Leave out its rate."
            )
        return super().prepare()

    def chain(self) -> list["PerCutStage"]:
        """The steps whose results it sees on a cut, in their order."""
        direct = [each for each in map(self.earlier, self.reads) if isinstance(each, PerCutStage) and not each.changes]
        found = {step.name: step for each in direct for step in (each, *each.chain())}
        return [found[name] for name in sorted(found, key=self.run.place)]

    def features_from(self) -> str:
        return next((each.name for each in (self, *reversed(self.chain())) if each.writes), "cuts")

    @classmethod
    def as_read(cls, cut: Cut) -> Cut:
        """The cut without the fields that the step says it does not read, so that it cannot rest on them."""
        return cut if cls.read_fields is None else with_only(cut, cls.read_fields)

    def computation(self) -> Computation:
        more, inputs = {}, {}
        if "fitted" in self.special:
            more, inputs = {"fitted": self.fitted()}, {"fitted_model": self.stamps.get(self.name, "fit/model").digest}
        frames: Framing | float | None = self.frame_shift
        if self.writes and self.rate and self.frame_shift:
            frames = Framing(self.name, self.rate, round(self.rate * self.frame_shift))
        takes_a_gpu: TakesAGpu = "if there is one" if "device" in self.special else "never"
        return Computation(
            self.call(**more),
            self.own_settings(),
            inputs,
            frames=frames,
            takes_a_gpu=takes_a_gpu,
            gigabytes=self.gigabytes,
        )

    def computing(self, sets: tuple[str, ...]) -> Iterator[Step]:
        if "fitted" in self.special:
            fitting = Computation(fit_own_step, self.own_settings(), params={"call": self.call()}, takes_a_gpu="never")
            yield from fitting_steps(self, "fit", self.name, _FITTED_UTTERANCES, fitting, self.fitted())
        yield Step([self._description(name) for name in sets if self.reads_the_cut], on_driver=True)
        yield from super().computing(sets)

    def joining(self, sets: tuple[str, ...]) -> Iterator[Step]:
        yield from super().joining(sets)
        for name in (name for name in sets if "summary" in self.join_stamp(name).facts):
            self.note(f"{name}: {msgspec.convert(self.join_stamp(name).facts['summary'], Summary)}")

    def plan_shards(self, cuts: Table) -> Shards:
        earlier = [(step, step.shards(cuts.name)) for step in self.chain()]
        fields = [shards.column(step.name, step.speeds) for step, shards in earlier if not step.writes]
        features = [column for step, _ in earlier if step.writes for column in step.columns(cuts.name)][-1:]
        sources = [shards for step, shards in earlier if not step.writes]
        sources += [shards for step, shards in earlier if step.writes and features[0].files]
        described = self.stamps.of(self._description(cuts.name)).facts["shards"] if self.reads_the_cut else None
        reused = self.part_results.of_shard(cuts)

        def of_shard(place: int, bits: int) -> tuple[dict[str, str], dict[str, Any]]:
            inputs, params = reused(place, bits)
            inputs = inputs | ({"supervisions": described[place]} if described else {})
            inputs |= {"earlier_results": digest([each.digest_of(place, bits) for each in sources])} if sources else {}
            own = {"fields": fields, "columns": features}
            return inputs, params | {name: [each.of_shard(place) for each in own[name]] for name in own}

        return Shards(self, cuts, self.computation(), archives=self.archives(cuts.name), of_shard=of_shard)

    def columns(self, set_name: str) -> list[Column]:
        left_out = self.join_stamp(set_name).facts["left_out"] if self.extends else ""
        return [self.shards(set_name).column(self.name, self.speeds, left_out=left_out)]

    def join(self, set_name: str) -> Task:
        if self.writes:
            return super().join(set_name)
        shards, cuts, (features, inputs) = self.shards(set_name), Table(self, set_name, True), self.features(set_name)
        params = {"fields": [*cuts.fields(), shards.column(self.name, self.speeds)], "columns": features}
        params |= {"files": shards.files, "manifest": self.manifest(set_name)}  # type: ignore[dict-item]
        return cuts.join(
            shards.group, join_results, order_settings(self, set_name), {"shards": shards.digest} | inputs, params
        )

    def _description(self, set_name: str) -> Task:
        cuts, name = Table(self, set_name, copies=False), f"{self.key(set_name)}/descriptions"
        settings = {} if self.read_fields is None else {"reads": self.read_fields}
        task = self.task(name, set_name, describe_shards, settings=settings, params={"sources": cuts.sources})
        return task.replace(inputs={"cuts": cuts.digest_of_all})  # without the code


def steps_in(stages: Mapping[str, Any]) -> list[str]:
    """Those that put a field on the cuts."""
    return [
        name for name, each in stages.items() if issubclass(each, PerCutStage) and each.extends and not each.changes
    ]


def with_only(cut: Cut, names: Collection[str]) -> Cut:
    def chosen(custom: dict[str, Any] | None) -> dict[str, Any] | None:
        wanted = {*names, *(("original_text", "normalized_text") if "text" in names else ())}
        return {name: value for name, value in (custom or {}).items() if name in wanted} or None

    unread = dict.fromkeys(name for name in OF_THE_SUPERVISION if name not in names)
    supervisions = [replace(each, **unread, custom=chosen(each.custom)) for each in cut.supervisions]
    return replace(cut, supervisions=supervisions, custom=chosen(cut.custom))


def describe_shards(job: Job) -> None:
    """A digest of all that a step reads of each shard's cuts, but for their paths."""
    job.facts["shards"] = []
    for source in job.param("sources", list[CutSource]):
        cuts = source.all_originals(job.work.root)
        cuts = [with_only(cut, job.settings["reads"]) for cut in cuts] if "reads" in job.settings else cuts
        job.facts["shards"].append(
            digest([(cut.supervisions, cut.recording.id, *filter(None, [cut.custom])) for cut in cuts])
        )


def fit_own_step(job: Job) -> None:
    from lhotse import CutSet

    from khumbu.table.runner import as_lhotses

    call, cuts = job.param("call", Call), job.param("sample", Sample).cuts(job.work.root)
    fit = call.function.load().fit
    with job.output(job.path("model")).open("wb") as file:
        fit(CutSet.from_cuts(map(as_lhotses, cuts)), file, **taken_by(fit, call.values()))
