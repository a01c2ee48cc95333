"""Stage 14: pre-train a HuBERT/MERT model."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from khumbu.digests import digest, file_state
from khumbu.distill.teacher_config import read_teacher_config
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError, did_you_mean
from khumbu.export.hubert.description import SEQUENCE, Description
from khumbu.export.hubert.plan import FOLDER_TASK, HubertExport
from khumbu.models.store import find_model
from khumbu.paths import HubertDir, RunFolder
from khumbu.pretrain.options import HOP, RECEPTIVE_FIELD, DataOptions
from khumbu.pretrain.presets import with_preset
from khumbu.settings.stages import STAGES
from khumbu.training.plan import Plan
from khumbu.training.runs import require_same_settings
from khumbu.training.tasks import describe_run, require_enough_jobs, training_step

# A run may go on after these change: they say where the data is, or how it is held.
_NOT_OF_A_RUN = (
    "data",
    "label_dir",
    "label_rate",
    "audio_rate",
    "store_labels",
    "numpy_memmap_label",
    "pretrain_epochs",
)
_OF_THE_COUNT = (
    *("sample_rate", "min_sample_size", "max_keep_size", "max_sample_size", "dynamic_crops"),
    *("sharding_data", "do_valid_set_test", "fine_tuning"),
)


class PretrainStage(Stage):
    info = STAGES["pretrain"]
    pools_training_sets = True

    @property
    def _has_data(self) -> bool:
        return bool(self.settings.data or self.train_sets)

    @property
    def _data(self) -> Path:
        return self.settings.data or self.work.hubert.root

    @property
    def _label_dir(self) -> Path:
        return self.settings.label_dir or self._data

    def needs(self) -> list[Stage]:
        return [HubertExport(self.run)] if self.train_sets and not self.settings.data else []

    def modules(self) -> tuple[str, ...]:
        return ("torch", "transformers", "lhotse", "scipy", "soxr", "tensorboard")

    def prepare(self) -> list[str]:
        settings = self.settings
        if self.needs() and settings.exports is not None and "hubert" not in settings.exports:
            raise UserError("stage 14 (pretrain) needs hubert among stage 10's --exports, or a folder in --data.")
        self._options(settings.labels)
        require_enough_jobs(self)
        if settings.init_model:
            self._check_init_model(settings.init_model)
        if self._has_data and not self.run.options.force:
            with suppress(NotReady):
                if all(stage.is_current() for stage in self.needs()) and not self.stale_tasks(self._checking()):
                    values = self._run_settings(*self._chosen_labels())
                    require_same_settings(self._folder(values), values)
        return []

    def _check_init_model(self, folder: Path) -> None:
        find_model(self.work, str(folder), "--init-model")
        config, values = read_teacher_config(folder, str(folder)), with_preset(self.settings)
        if (config.model_type, config.hop, config.receptive_field) != ("hubert", HOP, RECEPTIVE_FIELD):
            raise UserError(f"--init-model {folder} is not a HuBERT model with the usual convolutions.")
        if (config.sampling_rate, config.do_normalize) != (values["sample_rate"], self.settings.normalize):
            wanted = f"--sample-rate {config.sampling_rate} --normalize {str(config.do_normalize).lower()}"
            raise UserError(f"--init-model {folder} was trained on other input; give {wanted}.")

    def _options(self, labels: tuple[str, ...], audio_rate: int = 0) -> DataOptions:
        values: dict[str, Any] = vars(self.settings) | with_preset(self.settings) | {"audio_rate": audio_rate}
        values |= {"data": str(self._data), "label_dir": str(self._label_dir), "labels": labels}
        return DataOptions(**{name: values[name] for name in DataOptions.__struct_fields__})

    def _files_state(self) -> str:
        for flag, folder in (("--data", self._data), ("--label-dir", self._label_dir)):
            if not folder.is_dir():
                raise UserError(f"{flag} {folder} is not a folder.")
        files = (path for folder in {self._data, self._label_dir} for path in folder.iterdir() if path.is_file())
        starts = ("dict.", "export.json", *(f"{split}." for split in HubertDir(self._data).splits()))
        return digest(sorted(file_state(path) for path in files if path.name.startswith(starts)))

    def _checking(self) -> Step:
        """Stage 10's own folder is right by construction."""
        if not (self.settings.data or self.settings.label_dir or self.settings.label_rate):
            return Step([])
        task = self.task(
            "check",
            "the folder",
            "khumbu.pretrain.survey:check_folder",
            settings=self.pick("labels", "label_rate"),
            inputs={"its files": self._files_state()},
            params={"data": str(self._data), "label_dir": str(self._label_dir)},
        )
        return Step([task], on_driver=True)

    def _chosen_labels(self) -> tuple[DataOptions, Description]:
        checks, fine_tuning = self._checking().tasks, self.settings.fine_tuning
        stamp = self.stamps.of(checks[0]) if checks else self.stamps.get("export", FOLDER_TASK)
        description = msgspec.convert(stamp.facts["description"], Description)
        suitable = tuple(name for name, each in description.labels.items() if (each.rate == SEQUENCE) == fine_tuning)
        options = self._options(self.settings.labels or suitable, description.sample_rate or 0)
        for name in options.targets:
            if name not in description.labels:
                raise UserError(f"--labels: {self._label_dir} has no {name}.{did_you_mean(name, description.labels)}")
        if not options.targets or not set(options.targets) <= set(suitable):
            raise UserError(
                "--fine-tuning needs sequence labels. Add ltr to --label-sets, or name them in --labels."
                if fine_tuning
                else "pre-training needs frame labels. Name those in --labels, or give --fine-tuning for sequences."
            )
        return options, description

    def _run_settings(self, options: DataOptions, description: Description) -> dict[str, Any]:
        """All that makes one run differ from another, and so may not change within one."""
        settings = self.settings
        values = with_preset(settings) | msgspec.structs.asdict(options) | self.pick("seed", "world_size", "num_nodes")
        values |= {"labels": options.targets, "label_origins": digest([description.labels[n] for n in options.targets])}
        values["source"] = settings.data.name if settings.data else settings.train_sets
        values["init_model"] = (
            settings.init_model and find_model(self.work, str(settings.init_model), "--init-model").identity
        )
        return {name: value for name, value in values.items() if name not in _NOT_OF_A_RUN}

    def _identity_of(self, options: DataOptions) -> str:
        """Of the data. It is free of paths, so that it outlasts a move."""
        for check in self._checking().tasks:
            return str(self.stamps.of(check).facts["contents"])
        export = self.stamps.get("export", FOLDER_TASK)
        files = (self.work.hubert.labels(split, name) for split in export.facts["rows"] for name in options.targets)
        return digest([export.inputs["the audio"], [export.outputs[self.work.relative(file)] for file in files]])

    def _folder(self, values: dict[str, Any]) -> RunFolder:
        words = self.settings.pretrain_preset, values["labels"][0].removesuffix("_0"), digest(values)[:6]
        return self.work.pretrained(self.settings.tag or "-".join(words))

    def steps(self) -> Iterator[Step]:
        self._findings = []
        if not self._has_data:
            self._findings.append("there is no training set among the sets")
            return
        yield self._checking()
        options, description = self._chosen_labels()
        identity = self._identity_of(options)
        counting = self.task(
            "rows",
            "rows",
            "khumbu.pretrain.survey:count_rows",
            settings={name: getattr(options, name) for name in _OF_THE_COUNT},
            inputs={"the tables": identity},
            params={"options": options},
        )
        yield Step([counting], on_driver=True)
        values = self._run_settings(options, description)
        folder, start = self._folder(values), str(self.settings.init_model or "")
        params = {"label_dir": str(self._label_dir), "init_model": start}
        yield Step([self._run_task(folder, "start", "start_run", params, settings=values)])
        data = {"options": msgspec.to_builtins(options), "identity": identity, "init_model": start}
        plan, seconds = self._plan(values), self.stamps.of(counting).facts["epoch_seconds"]
        if plan.max_updates:
            an_update = values["pretrain_max_duration"] * plan.accum_grad * values["world_size"] * values["num_nodes"]
            seconds = min(seconds, plan.max_updates * an_update / plan.num_epochs)
        yield (step := training_step(self, folder, "khumbu.pretrain.course:PretrainingCourse", plan, data, seconds))
        weights = {"the weights": self.stamps.of(step.tasks[0]).digest}
        yield Step([saving := self._run_task(folder, "model", "save_model", {}, inputs=weights)])
        self._findings += describe_run(self, folder, step, identity, None if plan.max_updates else "--pretrain-epochs")
        if "valid_accuracy" in (last := self.stamps.of(step.tasks[0]).facts["history"][-1]):
            self._findings.append(
                f"masked accuracy on the valid set's {options.targets[0]} is {last['valid_accuracy']:.1%}, "
                f"where the commonest label has {last['valid_commonest']:.1%}"
            )
        size = self.stamps.of(saving).facts["parameters"]
        self._findings.append(f"the folder loads with transformers ({size:,} parameters), and can be a --teacher")

    def _run_task(self, folder: RunFolder, name: str, function: str, params: dict[str, str], **fields: Any) -> Task:
        tag, params = folder.root.name, params | {"folder": self.work.relative(folder.root)}
        return self.task(f"{tag}/{name}", tag, f"khumbu.pretrain.model_files:{function}", params=params, **fields)

    def _plan(self, values: dict[str, Any]) -> Plan:
        return Plan(
            num_epochs=with_preset(self.settings)["pretrain_epochs"],
            lr=values["pretrain_lr"],
            lr_schedule="warmup",
            max_updates=values["max_updates"],
            warmup_steps=values["pretrain_warmup_steps"],
            weight_decay=0.01,
            flags="--pretrain-",
            eps=1e-6,
            grad_clip=10.0,
            accum_grad=values["pretrain_accum_grad"],
            **self.pick("precision", "seed"),
        )
