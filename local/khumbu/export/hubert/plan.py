"""The steps that make data/hubert/: its audio, any k-means labels, and then the folder itself."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import msgspec

from khumbu.codec.encodec_config import EncodecConfig, read_encodec_config
from khumbu.codec.stage import CodecStage
from khumbu.cuts.sample import DRAW, Sample, sample_task
from khumbu.cuts.shards import CutSource, ShardedSet
from khumbu.cuts.stage import CutsStage
from khumbu.digests import digest
from khumbu.distill.base import DistillationStage
from khumbu.distill.codebooks_stage import CodebooksStage
from khumbu.engine.counts import Amount
from khumbu.engine.stage import Run, Stage
from khumbu.engine.task import Step
from khumbu.errors import UserError
from khumbu.features.fbank_stage import HOP, SAMPLING_RATE
from khumbu.features.plan import SetPlan, ShardFiles
from khumbu.settings.pretraining import sample_rate_of
from khumbu.settings.stages import STAGES

TEXT_LABELS = ("ltr", "wrd")
FOLDER_TASK = "hubert/folder"
_OUR_CODEBOOK_SIZE, _KMEANS_UTTERANCES = 256, 1000


class Family(msgspec.Struct):
    """Frame labels that are the columns of one stored array."""

    prefix: str
    columns: int | None  # None for a single one without a number
    size: int
    rate: float
    origin: str

    @property
    def names(self) -> list[str]:
        return [f"{self.prefix}_{number}" for number in range(self.columns)] if self.columns else [self.prefix]


class Shard(msgspec.Struct):
    cuts: CutSource
    audio: ShardFiles
    labels: list[ShardFiles]  # of each family


_Source = tuple[Family, dict[str, SetPlan]]


class HubertExport(DistillationStage):
    """As much of stage 10 as pre-training reads. It is of all the training and dev sets, whichever a run works on."""

    info = STAGES["export"]
    pools_training_sets = True

    def __init__(self, run: Run, sets: tuple[str, ...] = ()) -> None:
        super().__init__(run, run.settings.train_sets + run.settings.dev_sets)
        self._kinds = self.settings.label_sets

    @property
    def layer(self) -> tuple[str, int]:
        return "--kmeans-layer", self.settings.kmeans_layer

    @property
    def _runs_teacher(self) -> bool:
        return "kmeans" in self._kinds and self.settings.kmeans_layer > 0

    def needs(self) -> list[Stage]:
        makers = (("codec", CodecStage), ("teacher", CodebooksStage))
        return [CutsStage(self.run, self.sets), *(m(self.run, self.sets) for kind, m in makers if kind in self._kinds)]

    def modules(self) -> tuple[str, ...]:
        return super().modules() if self._runs_teacher else ("soundfile", "soxr", "h5py")

    def prepare(self) -> list[str]:
        if not self._kinds or not self.train_sets:
            raise UserError("the hubert export needs a training set, and at least one of --label-sets.")
        if self.settings.context_window and set(TEXT_LABELS) & set(self._kinds):
            raise UserError("ltr and wrd labels would lack the words in a --context-window. Set that to 0.")
        if self._runs_teacher:
            self.fetch_teacher()
        return []

    def steps(self) -> Iterator[Step]:
        settings, self._findings = self.settings, []
        # A transcript cannot be divided among windows.
        window = 0 if set(TEXT_LABELS) & set(self._kinds) else settings.export_window
        form = {"sample_rate": sample_rate_of(settings), "export_window": window}
        audio = {
            name: SetPlan(
                self,
                ShardedSet(self, name, copies=False),
                "khumbu.export.hubert.audio:write_audio",
                form,
                variant="hubert/audio",
                params={"audio": self.work.relative(self.work.hubert.audio(self.key(name)))},
            )
            for name in self.sets
        }
        yield Step([task for plan in audio.values() for task in plan.tasks])
        sources = [make() for kind, make in (("codec", self._codes), ("teacher", self._indexes)) if kind in self._kinds]
        if "kmeans" in self._kinds:
            sources.append((yield from self._clusters()))

        def shards_of(name: str) -> Iterator[Shard]:
            labels = [plans[name].files for _, plans in sources]
            for cuts, files, *own in zip(audio[name].cuts.sources, audio[name].files, *labels, strict=True):
                yield Shard(cuts, files, own)

        splits = {"train": settings.train_sets, "valid": settings.dev_sets}
        shards = settings.sharding_data if settings.sharding_data > 1 else 0
        folder = self.task(
            FOLDER_TASK,
            "hubert",
            "khumbu.export.hubert.folder:write_folder",
            settings=form
            | self.pick("train_sets", "dev_sets")
            | {"label_sets": sorted(self._kinds), "sharding_data": shards},
            inputs={
                "the cuts": digest([plan.cuts.digest for plan in audio.values()]),
                "the audio": digest([plan.digest for plan in audio.values()]),
                "the labels": digest([[family, *(plan.digest for plan in own.values())] for family, own in sources]),
                "the work directory's path": str(self.work.root),
            },
            params={
                "families": [family for family, _ in sources],
                "splits": {split: [s for n in sets for s in shards_of(n)] for split, sets in splits.items() if sets},
                "taken": (taken := sum((plan.cuts.amount for plan in audio.values()), Amount())),
            },
            seconds=taken.seconds,
        )
        yield Step([folder], on_driver=True)
        stamp = self.stamps.of(folder)
        rows = " and ".join(f"{count:,} {split}" for split, count in stamp.facts["rows"].items())
        labels = ", ".join(" to ".join(dict.fromkeys([f.names[0], f.names[-1]])) for f, _ in sources)
        labels = ", ".join(filter(None, [labels, *(name for name in TEXT_LABELS if name in self._kinds)]))
        self._findings.append(f"data/hubert has {rows} rows at {form['sample_rate']} Hz, labelled {labels}")

    def _codes(self) -> _Source:
        codec = CodecStage(self.run, self.sets)
        plans = {name: codec.plan(name) for name in self.sets}
        task, stored = (first := plans[self.sets[0]]).tasks[0], codec.features(first)
        is_encodec = stored.type == "encodec"
        config = read_encodec_config(Path(task.params["model"])) if is_encodec else EncodecConfig()
        size = config.codebook_size if is_encodec else _OUR_CODEBOOK_SIZE
        books, rate = config.num_codebooks(self.settings.bandwidth), stored.sampling_rate / stored.hop
        return Family(stored.type, books, size, rate, task.inputs["the codec's model"]), plans

    def _indexes(self) -> _Source:
        stage = CodebooksStage(self.run, self.sets)
        for _ in stage.steps():
            pass
        plans, origin, frame_shift = stage.published
        rate = round(1 / frame_shift, 6)
        return Family("teacher", self.settings.num_codebooks, _OUR_CODEBOOK_SIZE, rate, digest(origin)), plans

    def _clusters(self) -> Generator[Step, None, _Source]:
        count, layer = self.settings.num_clusters, self.settings.kmeans_layer
        settings: dict[str, Any] = self.pick("num_clusters", "seed")
        variant, rate, inputs, params, gigabytes = f"mfcc_km{count}", SAMPLING_RATE / HOP, {}, {}, 0.7
        if layer:
            teacher = self.teacher()
            variant, rate = (
                f"{self.teacher_name}_layer{layer}_km{count}",
                teacher.config.sampling_rate / teacher.config.hop,
            )
            settings |= teacher.settings | {"embedding_layer": layer}
            inputs, params, gigabytes = teacher.inputs, teacher.params, teacher.gigabytes + 1
        group, params = f"hubert/{variant}", params | {"model": self.work.relative(self.work.kmeans_model(variant))}
        earlier = self.stamps.find(self.info.name, f"{group}/model")
        sampling = {"num_utts": _KMEANS_UTTERANCES} | self.pick("seed")
        yield Step(
            [drawing := sample_task(self, f"{group}/sample", self.train_sets, sampling, [earlier])], on_driver=True
        )
        sample = Sample.of(self.stamps.of(drawing))
        fitting = self.lasting_task(
            f"{group}/model",
            "k-means",
            "khumbu.export.hubert.kmeans:fit",
            settings=settings,
            inputs=inputs | {DRAW: sample.draw},
            params=params | {"sample": sample},
        )
        yield Step([fitting], uses_model=bool(layer), gigabytes=gigabytes)
        origin = self.stamps.of(fitting).digest
        plans = {
            name: SetPlan(
                self,
                ShardedSet(self, name, copies=False),
                "khumbu.export.hubert.kmeans:label_shard",
                settings,
                variant=group,
                inputs=inputs | {"the centres": origin},
                params=params,
                archives=(self.work.interim_folder(self.info.name) / group / self.key(name), ".h5"),
            )
            for name in self.sets
        }
        yield Step(
            [task for plan in plans.values() for task in plan.tasks], uses_model=bool(layer), gigabytes=gigabytes
        )
        return Family("km", None, count, rate, origin), plans
