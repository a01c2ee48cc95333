"""A student's run: what makes it differ from others, its folder, and the tasks before its training."""

import math
from collections.abc import Callable, Generator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from khumbu import stages
from khumbu.asr.architecture import PUBLISHED_PRESETS, Architecture, with_preset
from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.table.parts import weights_of, weights_setting
from khumbu.table.table import Table, changes_chosen, latest_cuts
from khumbu.text.normalize import in_order
from khumbu.text.profile import text_of
from khumbu.tokens.vocabulary import FITTED
from khumbu.training.folder import RunFolder, runs_in
from khumbu.training.plan import Plan
from khumbu.training.runs import seed_of_run

TRAINED = "trained"  # the part of stage 11 that later stages read
CODEBOOK_LOSS_SCALE = 0.1
# Every run is named after these and the preset's, so a new one may join only where it is not at its default.
_OF_A_RUN = (
    *("train_sets", "perturb_speed", "token_type", "features", "max_utterance", "world_size", "num_nodes"),
    *("lr_schedule", "accum_grad", "sortagrad", "shuffle_method", "spec_augment", "freeze_norm"),
)
_OF_A_SUBSET = ("keep", "max_hours", "max_hours_per_speaker", "weights")


class StudentRun:
    def __init__(self, stage: Stage, place: Callable[..., Path]) -> None:
        self._stage, self._given, self._place = stage, stage.settings, place
        self._codebooks = stage.earlier(stages.CODEBOOKS)
        self.source = "fbank" if self._given.features == "fbank" else "cuts"

    def check_options(self) -> None:
        settings, layers = self._given, with_preset(vars(self._given))["num_rnn_layers"]
        if settings.token_types is not None and settings.token_type not in settings.token_types:
            raise UserError(
                f"--token-type {settings.token_type} needs those tokens. Add them to --token-types, and rerun stage 6."
            )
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

    @cached_property
    def scale(self) -> float:
        """Of the loss on the teacher's indexes."""
        if self._given.codebook_loss_scale is not None:
            return float(self._given.codebook_loss_scale)
        has_run = any(self._codebooks.has_results(name, any_variant=True) for name in self._given.train_sets)
        return CODEBOOK_LOSS_SCALE if has_run else 0.0

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that makes one run differ from another, and so may not change within one."""
        stage, given = self._stage, self._given
        values = with_preset(vars(given)) | stage.pick(*_OF_A_RUN) | seed_of_run(given)
        values |= {name: value for name, value in stage.pick(*_OF_A_SUBSET).items() if value}
        values |= {"changes": changes} if (changes := changes_chosen(stage)) else {}
        values["text_rules"] = in_order(given.text_rules)
        del values["num_epochs"]
        has_musan = given.musan is not False and stage.stamps.find("fbank", "musan/manifest")
        values["musan_prob"] = given.musan_prob if has_musan else 0.0
        if given.features == "fbank":
            values |= stage.pick("num_mel_bins")
        if given.token_type == "bpe":
            folder, stamp = self._vocabulary()
            values["bpe_model"] = stamp.facts.get(FITTED) or stamp.outputs[f"{folder}/bpe.model"].checksum
        values["codebook_loss_scale"] = self.scale
        if self.scale:
            values["distillation_layer"] = given.distillation_layer or math.ceil(values["num_rnn_layers"] * 2 / 3)
            origin = stage.stamps.get("codebooks", f"{self._codebooks.variant}/cleared").settings
            values |= stage.pick("joint_codebook_loss") | {"indexes": digest([origin, self._codebooks.variant])}
            if given.copy_indexes == "stretch" and given.perturb_speed:
                values |= stage.pick("copy_indexes")
            if given.missing_text in ("keep", "label"):
                values["takes_untranscribed"] = True
            if (count := len(self._codebooks.each_teacher())) > 1:
                values["teachers"] = count
            if "quantizer" in origin and given.distillation_target != "indexes" and not given.joint_codebook_loss:
                values["distillation_target"] = "centres"
        return values

    @cached_property
    def folder(self) -> RunFolder:
        """Without --tag, other settings get another folder."""
        given = self._given
        words = given.model_type, given.preset, given.token_type, *(["distilled"] if self.scale else [])
        return RunFolder(self._place(tag=given.tag or f"{'-'.join(words)}-{digest(self.settings)[:6]}"))

    def all_runs(self) -> list[RunFolder]:
        return runs_in(self._place(tag=""))

    def require_checkpoint(self) -> RunFolder:
        folder, wanted, stage = self.folder, self._given.checkpoint, self._stage
        if not (folder.checkpoint(wanted).is_file() and folder.record.is_file()):
            hint = "; --checkpoint last takes the unfinished run's" if folder.checkpoint("last").is_file() else ""
            if wanted.startswith("epoch-") and (kept := folder.epochs()):
                hint = f"; the run keeps epochs {kept[0]} to {kept[-1]}"
            if others := [other.root.name for other in self.all_runs() if other != folder]:
                hint = hint or f"; --tag names another student: {', '.join(others)}"
            raise NotReady(f"there is no {stage.work.relative(folder.checkpoint(wanted))}{hint}")
        training = stage.stamps.find(stage.info.name, f"{folder.root.name}/training")
        if wanted == "averaged" and training and max(folder.epochs(), default=0) > len(training.facts["history"]):
            raise NotReady(f"{folder.root.name} has gone on since it was averaged; --checkpoint last takes it as it is")
        return folder

    def checkpoint(self, stage: Stage) -> Generator[Step, None, str]:
        """For a later stage: gives the name of the one to use, first averaging other epochs than the run has."""
        folder, wanted, count = self.require_checkpoint(), self._given.checkpoint, self._given.average_epochs
        training = stage.stamps.find("train", f"{folder.root.name}/training")
        if wanted != "averaged" or not training or count == training.settings["average_epochs"]:
            return str(wanted)
        if len(epochs := folder.epochs()[-count:]) < min(count, len(training.facts["history"])):
            stage.note(f"--average-epochs {count} takes {len(epochs)}, since the run has kept no more")
        if epochs in ([], training.facts["averaged"]):
            return str(wanted)
        name, params = f"averaged-{epochs[0]}-{epochs[-1]}", {"folder": folder.root, "epochs": epochs}
        inputs = {"weights": training.digest}
        task = stage.task(
            f"{folder.root.name}/{name}",
            name,
            "khumbu.asr.packing:average",
            inputs=inputs,
            params=params | {"name": name},
        )
        yield Step([task], gigabytes=2, in_summary=False)
        return name

    def packing(self, role: str, sets: tuple[str, ...]) -> Task:
        """Runs on the same utterances share its result."""
        stage, (vocabulary, stamp) = self._stage, self._vocabulary()
        source = "codebooks" if role == "train" and self.scale else self.source
        sources = dict(filter(None, (latest_cuts(stage, source, name) for name in sets)))
        settings = {name: self.settings[name] for name in ("front", "token_type", "features", "max_utterance")}
        if role == "train" and "takes_untranscribed" in self.settings:
            settings["takes_untranscribed"] = True
        if weights := weights_setting(weights_of(stage, sets)):
            settings |= weights | stage.pick("seed")
        manifests = [stage.work.relative(path) for path in sources]
        name = f"examples/{role}-{digest([settings, manifests, vocabulary])[:8]}"
        return stage.task(
            name,
            role,
            "khumbu.asr.examples:pack_examples",
            settings=settings,
            inputs={"cuts": digest([each.digest for each in sources.values()]), "vocabulary": stamp.digest},
            params={
                "role": role,
                "manifests": manifests,
                "taken": sum((each.given for each in sources.values()), Amount()),
                "vocabulary": vocabulary,
                "architecture": msgspec.convert(self.settings, Architecture),
                "examples": stage.work.interim(stage.info.name, name),
            },
        )

    def start(self, examples: str) -> Task:
        teachers = self._codebooks.each_teacher() if "distillation_target" in self.settings else []
        params = {
            "folder": self.folder.root,
            "vocabulary": self._vocabulary()[0],
            "examples": examples,
            "texts": [self._stage.work.relative(text_of(self._stage, name).path) for name in self._given.train_sets],
            "quantizers": [self._stage.work.relative(each.computed.quantizer().path) for each in teachers],
        }
        tag = self.folder.root.name
        return self._stage.task(
            f"{tag}/start", tag, "khumbu.asr.start:start_run", settings=self.settings, params=params
        )

    def noting(self, packing: Task) -> Task:
        tag, inputs = self.folder.root.name, {"cuts": self._stage.stamps.of(packing).digest}
        params = {"folder": self.folder.root, "examples": packing.params["examples"], "sets": self._given.train_sets}
        return self._stage.task(
            f"{tag}/audio", tag, "khumbu.asr.examples:note_training_audio", inputs=inputs, params=params
        )

    def plan(self) -> Plan:
        epochs = {"num_epochs": with_preset(vars(self._given))["num_epochs"]}
        decay = {"is_decay_coupled": self._given.preset in PUBLISHED_PRESETS}
        return msgspec.convert(self.settings | epochs | decay | self._stage.pick("precision", "average_epochs"), Plan)

    def data_identity(self) -> str:
        """Free of paths, so that it outlasts a move."""
        sets = [Table(self._stage, name, copies=True) for name in self._given.train_sets]
        left_out = [field.left_out for each in sets for field in each.fields() if field.left_out]
        left_out += [each.selection for each in sets if each.selection]
        return digest([*((shard.audio(copies=True), shard.text) for each in sets for shard in each.shards), *left_out])

    def _vocabulary(self) -> tuple[str, Stamp]:
        folder, name = self._stage.earlier(stages.TOKENS).vocabulary(self._given.token_type)
        return self._stage.work.relative(folder), self._stage.stamps.get("tokens", name)
