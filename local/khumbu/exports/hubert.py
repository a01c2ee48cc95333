"""The steps that make data/hubert/: its audio, any k-means labels, and then the folder itself."""

import dataclasses
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

from khumbu import stages
from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.exports.export import Export
from khumbu.exports.labels import TEXT_LABELS, Family, Shard
from khumbu.features.stage import HOP, SAMPLING_RATE
from khumbu.hubert_data.folder import FOLDER_TASK, HubertDir
from khumbu.pretrain.presets import sample_rate_of
from khumbu.table.calls import Call
from khumbu.table.columns import fields_input
from khumbu.table.parts import weights_of, weights_setting
from khumbu.table.sample import fitting_steps
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.table import Table
from khumbu.teachers.choice import sources_in
from khumbu.teachers.stage import PACKAGES, ChosenTeacher

if TYPE_CHECKING:
    from export_data import ExportData

LABEL_SETS = ("codec", "teacher", "kmeans", *TEXT_LABELS)
_TEACHERS_CODEBOOK_SIZE, _KMEANS_UTTERANCES = 256, 1000

_Source = tuple[Family, dict[str, Shards]]


class HubertExport(Export):
    """It is of all the training and dev sets, whichever a run works on."""

    may_be_left_out = True
    takes = ("label_sets", "sample_rate", "export_window", "sharding_data", "kmeans_layer", "num_clusters")

    def __init__(self, stage: "ExportData") -> None:
        super().__init__(stage)
        self._sets, self._kinds = self.settings.train_sets + self.settings.dev_sets, self.settings.label_sets
        self._teacher = ChosenTeacher(
            stage, sources_in(self.settings.teacher)[0], ("--kmeans-layer", self.settings.kmeans_layer)
        )
        self._runs_teacher = "kmeans" in self._kinds and self.settings.kmeans_layer > 0

    @property
    def is_made_unasked(self) -> bool:
        return bool(self.stage.train_sets)

    def needs(self) -> list[Stage]:
        makers = (name for kind, name in (("codec", "codec"), ("teacher", "codebooks")) if kind in self._kinds)
        return [self.stage.earlier(name, self._sets) for name in ("cuts", *makers)]

    def packages(self) -> tuple[str, ...]:
        return PACKAGES if self._runs_teacher else ("soundfile", "soxr", "h5py")

    def prepare(self) -> None:
        if not self._kinds or not self.settings.train_sets:
            raise UserError("the hubert export needs a training set, and at least one of --label-sets.")
        if self.settings.context_window and set(TEXT_LABELS) & set(self._kinds):
            raise UserError("ltr and wrd labels would lack the words in a --context-window. Set that to 0.")
        if self._runs_teacher:
            self._teacher.fetch()

    def steps(self) -> Iterator[Step]:
        stage = self.stage
        # A transcript cannot be divided among windows.
        window = 0 if set(TEXT_LABELS) & set(self._kinds) else self.settings.export_window
        form = {"sample_rate": sample_rate_of(vars(self.settings)), "export_window": window}
        folder_of, writing = HubertDir(stage.hubert()).audio, "khumbu.exports.hubert_audio:write_audio"
        audio = {
            name: Shards(
                stage,
                Table(stage, name, copies=False),
                Computation(writing, form, params={"audio": folder_of(stage.key(name))}),
                variant="hubert/audio",
            )
            for name in self._sets
        }
        yield Step(tasks_of(audio.values()))
        sources = [make() for kind, make in (("codec", self._codes), ("teacher", self._indexes)) if kind in self._kinds]
        if "kmeans" in self._kinds:
            sources.append((yield from self._clusters()))
        yield Step([folder := self._folder(form, audio, sources)], on_driver=True)

        rows = " and ".join(f"{count:,} {split}" for split, count in self.stamps.of(folder).facts["rows"].items())
        labels = [" to ".join(dict.fromkeys([family.names[0], family.names[-1]])) for family, _ in sources]
        labels += [name for name in TEXT_LABELS if name in self._kinds]
        stage.note(f"data/hubert has {rows} rows at {form['sample_rate']} Hz, labelled {', '.join(labels)}")

    def _folder(self, form: dict[str, int], audio: dict[str, Shards], sources: list[_Source]) -> Task:
        fields = {name: each.cuts.fields() for name, each in audio.items()}

        def shards_of(name: str) -> Iterator[Shard]:
            rows = zip(
                audio[name].cuts.sources, audio[name].files, *(own[name].files for _, own in sources), strict=True
            )
            for place, (cuts, files, *labels) in enumerate(rows):
                yield Shard(
                    cuts, files, labels, [field.of_shard(place) for field in fields[name]], *weights_of(stage, [name])
                )

        stage, settings = self.stage, self.settings
        splits = {"train": settings.train_sets, "valid": settings.dev_sets}
        shards = settings.sharding_data if settings.sharding_data > 1 else 0
        weights = weights_setting(weights_of(stage, settings.train_sets))
        return stage.task(
            FOLDER_TASK,
            "hubert",
            "khumbu.exports.hubert_folder:write_folder",
            settings=form
            | stage.pick("train_sets", "dev_sets")
            | {"label_sets": sorted(self._kinds), "sharding_data": shards}
            | (weights and weights | stage.pick("seed")),
            inputs={
                "cuts": digest([each.cuts.digest for each in audio.values()]),
                "exported_audio": digest([each.digest for each in audio.values()]),
                "labels": digest([[family, *(each.digest for each in own.values())] for family, own in sources]),
                "work_dir": str(stage.work.root),
            }
            | fields_input([field for own in fields.values() for field in own]),
            params={
                "folder": stage.hubert(),
                "families": [family for family, _ in sources],
                "splits": {split: [s for n in sets for s in shards_of(n)] for split, sets in splits.items() if sets},
                "taken": (taken := sum((each.cuts.amount for each in audio.values()), Amount())),
            },
            seconds=taken.seconds,
        )

    def _codes(self) -> _Source:
        codec = self.stage.earlier(stages.CODEC, self._sets)
        rate, hop, books, size = codec.codes
        return Family(codec.codec, books, size, rate / hop, codec.model()[1]), {n: codec.shards(n) for n in self._sets}

    def _indexes(self) -> _Source:
        stage = self.stage.earlier(stages.CODEBOOKS, self._sets)
        frame_shift = stage.computation().frames
        assert isinstance(frame_shift, float)
        books, rate = self.settings.num_codebooks, round(1 / frame_shift, 6)
        family = Family("teacher", books, _TEACHERS_CODEBOOK_SIZE, rate, digest(stage.source.origin()))
        return family, {name: stage.shards(name) for name in self._sets}

    def _clusters(self) -> Generator[Step, None, _Source]:
        stage, count, layer = self.stage, self.settings.num_clusters, self.settings.kmeans_layer
        variant, rate, frames = f"mfcc_km{count}", SAMPLING_RATE / HOP, Call.to("khumbu.features.mfcc:Mfcc")
        settings, function = stage.pick("num_clusters", "seed"), "khumbu.exports.clusters:fit_centres"
        fitting = Computation(function, settings, {}, {"call": frames}, takes_a_gpu="never", gigabytes=0.7)
        if layer:
            teacher, variant = self._teacher.in_use(), f"{self._teacher.name}_layer{layer}_km{count}"
            rate, frames = teacher.config.sampling_rate / teacher.config.hop, teacher.call(layer=layer)
            settings |= teacher.settings | {"embedding_layer": layer}
            fitting = Computation(function, settings, teacher.inputs, {"call": frames}, gigabytes=teacher.gigabytes + 1)
        group, centres = f"hubert/{variant}", stage.clusters(name=variant)
        origin = yield from fitting_steps(stage, group, "k-means", _KMEANS_UTTERANCES, fitting, centres)

        call = Call.to("khumbu.exports.clusters:cluster_labels", source=frames, centres=centres)
        labelling = dataclasses.replace(fitting, function=call, inputs=fitting.inputs | {"centres": origin}, params={})
        folder = stage.work.interim_folder(stage.info.name) / group
        sets = {
            name: Shards(stage, Table(stage, name, False), labelling, variant=group, archives=folder / stage.key(name))
            for name in self._sets
        }
        yield Step(tasks_of(sets.values()), uses_model=bool(layer), gigabytes=fitting.gigabytes)
        return Family("km", None, count, rate, origin), sets
