"""Stage 11: train the student."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from khumbu.asr.architecture import Architecture, with_preset
from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import CutsStage
from khumbu.digests import digest
from khumbu.distill.codebooks_stage import CodebooksStage
from khumbu.engine.counts import Amount
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.features.fbank_stage import FbankStage
from khumbu.paths import RunFolder
from khumbu.settings.stages import STAGES
from khumbu.text.normalize import in_order
from khumbu.text.tokens_stage import VocabularyStage
from khumbu.text.vocabulary import FITTED, vocabulary_size
from khumbu.training.plan import Plan
from khumbu.training.runs import require_same_settings
from khumbu.training.tasks import describe_run, require_enough_jobs, training_step

CODEBOOK_LOSS_SCALE = 0.1
# Every run is named after these and the preset's, so a new one may join only where it is not at its default.
_OF_A_RUN = (
    *("train_sets", "perturb_speed", "token_type", "features", "max_utterance", "seed", "world_size", "num_nodes"),
    *("lr_schedule", "accum_grad", "sortagrad", "shuffle_method", "spec_augment", "freeze_norm"),
)


class TrainStage(Stage):
    info = STAGES["train"]
    pools_training_sets = True

    def needs(self) -> list[Stage]:
        if not self.train_sets:
            return []
        train, source = self.settings.train_sets, FbankStage if self.settings.features == "fbank" else CutsStage
        stages = [source(self.run, train + self.settings.dev_sets), VocabularyStage(self.run, train)]
        return [*stages, *([CodebooksStage(self.run, self.settings.all_sets)] if self._scale else [])]

    def may_use(self) -> list[Stage]:
        undecided = self.train_sets and self.settings.codebook_loss_scale is None
        return [CodebooksStage(self.run, self.settings.all_sets)] if undecided else []

    def modules(self) -> tuple[str, ...]:
        return ("torch", "lhotse", "lilcom", "h5py", "tensorboard")

    def prepare(self) -> list[str]:
        settings, layers = self.settings, with_preset(self.settings)["num_rnn_layers"]
        if settings.token_types is not None and settings.token_type not in settings.token_types:
            raise UserError(f"--token-type {settings.token_type} needs that among stage 6's --token-types.")
        if (settings.distillation_layer or 0) > layers:
            raise UserError(
                f"--distillation-layer {settings.distillation_layer}: the student has layers 1 to {layers}."
            )
        if settings.distillation_target == "centres" and settings.joint_codebook_loss:
            raise UserError(
                "--joint-codebook-loss predicts indexes, so it does not go with --distillation-target centres."
            )
        if settings.distillation_target == "centres" and settings.codebook_indexes:
            raise UserError(
                "--distillation-target centres needs stage 9's own indexes; --codebook-indexes has no centres."
            )
        require_enough_jobs(self)
        if self.train_sets and not self.run.options.force:
            with suppress(NotReady):
                require_same_settings(self.folder, self.run_settings())
        return []

    @property
    def folder(self) -> RunFolder:
        """Without --tag, other settings get another folder."""
        if self.settings.tag:
            return self.work.student(self.settings.tag)
        words = (
            self.settings.model_type,
            self.settings.preset,
            self.settings.token_type,
            *["distilled"] * bool(self._scale),
        )
        return self.work.student(f"{'-'.join(words)}-{digest(self.run_settings())[:6]}")

    def run_settings(self) -> dict[str, Any]:
        """All that makes one run differ from another, and so may not change within one."""
        settings = self.settings
        values = with_preset(settings) | self.pick(*_OF_A_RUN)
        values["text_rules"] = in_order(settings.text_rules)
        del values["num_epochs"]
        has_musan = settings.musan is not False and self.stamps.find("fbank", "musan/manifest")
        values["musan_prob"] = settings.musan_prob if has_musan else 0.0
        if settings.features == "fbank":
            values |= self.pick("num_mel_bins")
        if settings.token_type == "bpe":
            model = self.work.relative(self.work.bpe_model(vocabulary_size(self)))
            stamp = self._vocabulary_stamp
            values["bpe_model"] = stamp.facts.get(FITTED) or stamp.outputs[model].checksum
        values["codebook_loss_scale"] = self._scale
        if self._scale:
            values["distillation_layer"] = settings.distillation_layer or math.ceil(values["num_rnn_layers"] * 2 / 3)
            origin = self.stamps.get("codebooks", f"{self._indexes_variant}/cleared").settings
            values |= self.pick("joint_codebook_loss") | {"indexes": digest([origin, self._indexes_variant])}
            if "quantizer" in origin and settings.distillation_target != "indexes" and not settings.joint_codebook_loss:
                values["distillation_target"] = "centres"
        return values

    @property
    def _indexes_variant(self) -> str:
        return f"layer{self.settings.embedding_layer}_cb{self.settings.num_codebooks}"

    @property
    def _scale(self) -> float:
        if self.settings.codebook_loss_scale is not None:
            return self.settings.codebook_loss_scale
        names = (f"{self._indexes_variant}/{self.key(name)}/manifest" for name in self.settings.train_sets)
        return CODEBOOK_LOSS_SCALE if any(self.stamps.find("codebooks", name) for name in names) else 0.0

    @property
    def _vocabulary_stamp(self) -> Stamp:
        is_bpe = self.settings.token_type == "bpe"
        return self.stamps.get("tokens", f"bpe_{vocabulary_size(self)}" if is_bpe else "char")

    @property
    def _vocabulary_folder(self) -> str:
        is_bpe = self.settings.token_type == "bpe"
        return self.work.relative(
            (self.work.bpe_model(vocabulary_size(self)) if is_bpe else self.work.char_tokens).parent
        )

    def steps(self) -> Iterator[Step]:
        self._findings = []
        if not self.train_sets:
            self._findings.append("there is no training set among the sets")
            return
        folder, values = self.folder, self.run_settings()
        roles = {"train": self.settings.train_sets, "dev": self.settings.dev_sets}
        packing = {role: self._packing_task(role, sets, values) for role, sets in roles.items() if sets}
        yield Step(list(packing.values()), on_driver=True)

        examples = {role: task.params["examples"] for role, task in packing.items()}
        start = self.task(
            f"{folder.root.name}/start",
            folder.root.name,
            "khumbu.asr.start:start_run",
            settings=values,
            params={
                "folder": self.work.relative(folder.root),
                "vocabulary": self._vocabulary_folder,
                "examples": examples["train"],
                "quantizer": CodebooksStage(self.run, ()).quantizer()[2] if "distillation_target" in values else "",
            },
        )
        yield Step([start], on_driver=True)

        epochs = {"num_epochs": with_preset(self.settings)["num_epochs"]}
        plan = msgspec.convert(values | epochs | self.pick("precision", "average_epochs"), Plan)
        data = {
            "examples": examples,
            "musan": self.work.relative(self.work.musan_cuts),
            "identity": self._data_identity,
        }
        seconds = self.stamps.of(packing["train"]).facts["seconds"]
        step = training_step(self, folder, "khumbu.asr.course:StudentCourse", plan, data, seconds)
        yield step
        self._findings += describe_run(self, folder, step, self._data_identity, "--num-epochs")

    @property
    def _data_identity(self) -> str:
        """Free of paths, so that it outlasts a move."""
        sets = (ShardedSet(self, name, copies=True) for name in self.settings.train_sets)
        return digest([(shard.everything.audio, shard.text) for each in sets for shard in each.shards])

    def _source(self, role: str, name: str) -> tuple[Path, Stamp]:
        settings, key = self.settings, self.key(name)
        if role == "train" and self._scale:
            manifest = self.work.vq_cuts(settings.embedding_layer, settings.num_codebooks, name)
            return manifest, self.stamps.get("codebooks", f"{self._indexes_variant}/{key}/manifest")
        if settings.features == "fbank":
            return self.work.fbank_cuts(name), self.stamps.get("fbank", f"{key}/manifest")
        return self.work.cuts(name), self.stamps.get("cuts", key)

    def _packing_task(self, role: str, sets: tuple[str, ...], values: dict[str, Any]) -> Task:
        """Runs on the same utterances share its result."""
        sources = dict(self._source(role, name) for name in sets)
        settings = {name: values[name] for name in ("front", "token_type", "features", "max_utterance")}
        manifests = [self.work.relative(path) for path in sources]
        name = f"examples/{role}-{digest([settings, manifests, self._vocabulary_folder])[:8]}"
        return self.task(
            name,
            role,
            "khumbu.asr.examples:pack_examples",
            settings=settings,
            inputs={
                "the cuts": digest([stamp.digest for stamp in sources.values()]),
                "the vocabulary": self._vocabulary_stamp.digest,
            },
            params={
                "role": role,
                "manifests": manifests,
                "taken": sum((stamp.given for stamp in sources.values()), Amount()),
                "vocabulary": self._vocabulary_folder,
                "architecture": msgspec.convert(values, Architecture),
                "examples": self.work.relative(self.work.interim(self.info.name, name)),
            },
        )


class TrainedStudent(Stage):
    """All that decoding and packing need of stage 11: a checkpoint, even if the training data is gone."""

    info = STAGES["train"]

    @property
    def folder(self) -> RunFolder:
        return TrainStage(self.run, ()).folder

    def steps(self) -> Iterator[Step]:
        folder, wanted = self.folder, self.settings.checkpoint
        if not (folder.checkpoint(wanted).is_file() and folder.record.is_file()):
            hint = "; --checkpoint last takes the unfinished run's" if folder.checkpoint("last").is_file() else ""
            if others := [tag for tag in self.work.student_tags() if tag != folder.root.name]:
                hint = hint or f"; --tag names another student: {', '.join(others)}"
            raise NotReady(f"there is no {self.work.relative(folder.checkpoint(wanted))}{hint}")
        training = self.stamps.find(self.info.name, f"{folder.root.name}/training")
        if wanted == "averaged" and training and max(folder.epochs(), default=0) > len(training.facts["history"]):
            raise NotReady(f"{folder.root.name} has gone on since it was averaged; --checkpoint last takes it as it is")
        return iter(())
