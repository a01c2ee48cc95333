"""The steps that make data/hubert/: its audio, any k-means labels, and then the folder itself."""

from collections.abc import Generator, Iterator
from typing import Any

from khumbu.counts import Amount
from khumbu.deferred import on_first_use
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.features.frames import HOP, SAMPLING_RATE
from khumbu.hubert_data.folder import HubertDir
from khumbu.pretrain.presets import sample_rate_of
from khumbu.steps.exports.export import Export
from khumbu.steps.exports.labels import TEXT_LABELS, Family, Shard
from khumbu.steps.parts.sets import weights_of, weights_setting
from khumbu.steps.sample import DRAW, Sample, sample_task
from khumbu.steps.shards import ShardedSet, Shards, extraction, fields_input, tasks_of
from khumbu.steps.teacher.base import PACKAGES, ChosenTeacher
from khumbu.teachers.choice import sources_in

with on_first_use():
    from khumbu.steps.exports.clusters import cluster_labels, clustered_frames, fit_centres
    from khumbu.steps.exports.hubert_audio import write_audio
    from khumbu.steps.exports.hubert_folder import write_folder
    from khumbu.steps.extraction import extract_shard

LABEL_SETS = ("codec", "teacher", "kmeans", *TEXT_LABELS)
FOLDER_TASK = "hubert/folder"
_TEACHERS_CODEBOOK_SIZE, _KMEANS_UTTERANCES = 256, 1000

_Source = tuple[Family, dict[str, Shards]]


class HubertExport(Export):
    """It is of all the training and dev sets, whichever a run works on."""

    may_be_left_out = True
    takes = ("label_sets", "sample_rate", "export_window", "sharding_data", "kmeans_layer", "num_clusters")

    def __init__(self, stage: Stage) -> None:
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
        audio = {
            name: Shards(
                stage,
                ShardedSet(stage, name, copies=False),
                write_audio,
                form,
                variant="hubert/audio",
                params={"audio": HubertDir(stage.hubert()).audio(stage.key(name))},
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
            for place, (cuts, files) in enumerate(zip(audio[name].cuts.sources, audio[name].files, strict=True)):
                labels = [own[name].files[place] for _, own in sources]
                yield Shard(
                    cuts, files, labels, [field.of_shard(place) for field in fields[name]], *weights_of(stage, [name])
                )

        stage, settings = self.stage, self.settings
        splits = {"train": settings.train_sets, "valid": settings.dev_sets}
        shards = settings.sharding_data if settings.sharding_data > 1 else 0
        weights = weights_setting(weights_of(stage, settings.train_sets))
        task: Task = stage.task(
            FOLDER_TASK,
            "hubert",
            write_folder,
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
        return task

    def _codes(self) -> _Source:
        codec = self.stage.earlier("codec", self._sets)
        rate, hop, books, size = codec.codes
        return Family(codec.codec, books, size, rate / hop, codec.model()[1]), {n: codec.shards(n) for n in self._sets}

    def _indexes(self) -> _Source:
        indexes = (stage := self.stage.earlier("codebooks", self._sets)).source.indexes()
        books, rate = self.settings.num_codebooks, round(1 / indexes.frame_shift, 6)
        family = Family("teacher", books, _TEACHERS_CODEBOOK_SIZE, rate, digest(indexes.origin))
        return family, {name: stage.shards(name, indexes) for name in self._sets}

    def _clusters(self) -> Generator[Step, None, _Source]:
        stage, count, layer = self.stage, self.settings.num_clusters, self.settings.kmeans_layer
        settings: dict[str, Any] = stage.pick("num_clusters", "seed")
        variant, rate, inputs, arguments, gigabytes = f"mfcc_km{count}", SAMPLING_RATE / HOP, {}, {}, 0.7
        if layer:
            teacher, variant = self._teacher.in_use(), f"{self._teacher.name}_layer{layer}_km{count}"
            rate, gigabytes = teacher.config.sampling_rate / teacher.config.hop, teacher.gigabytes + 1
            settings |= teacher.settings | {"embedding_layer": layer}
            inputs, arguments = teacher.inputs, teacher.arguments | {"layer": layer}
        arguments["takes_a_gpu"] = "if there is one" if layer else "never"
        group, centres = f"hubert/{variant}", stage.clusters(name=variant)
        earlier = self.stamps.find(stage.info.name, f"{group}/model")
        sampling = {"num_utts": _KMEANS_UTTERANCES} | stage.pick("seed")
        drawing = sample_task(stage, f"{group}/sample", self.settings.train_sets, sampling, [earlier])
        yield Step([drawing], on_driver=True)

        sample = Sample.of(self.stamps.of(drawing))
        fitting = stage.lasting_task(
            f"{group}/model",
            "k-means",
            fit_centres,
            settings=settings,
            inputs=inputs | {DRAW: sample.draw},
            params=extraction(clustered_frames, **arguments) | {"sample": sample, "model": centres},
        )
        yield Step([fitting], uses_model=bool(layer), gigabytes=gigabytes)

        origin = self.stamps.of(fitting).digest
        sets = {
            name: Shards(
                stage,
                ShardedSet(stage, name, copies=False),
                extract_shard,
                settings,
                variant=group,
                inputs=inputs | {"centres": origin},
                params=extraction(cluster_labels, centres=centres, **arguments),
                archives=stage.work.interim_folder(stage.info.name) / group / stage.key(name),
            )
            for name in self._sets
        }
        yield Step(tasks_of(sets.values()), uses_model=bool(layer), gigabytes=gigabytes)
        return Family("km", None, count, rate, origin), sets
