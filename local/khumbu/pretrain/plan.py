"""A run of pre-training: its data, what makes it differ from others, and its tasks."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from khumbu import stages
from khumbu.digests import digest, file_state
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError, did_you_mean
from khumbu.hubert_data.folder import FOLDER_TASK, SEQUENCE, Description, HubertDir
from khumbu.models.records import find_model
from khumbu.pretrain.options import HOP, RECEPTIVE_FIELD, DataOptions
from khumbu.pretrain.presets import with_preset
from khumbu.table.parts import weights_of, weights_setting
from khumbu.teachers.table import read_teacher_config
from khumbu.training.folder import RunFolder
from khumbu.training.plan import Plan
from khumbu.training.runs import require_same_settings, seed_of_run
from khumbu.training.step import training_step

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


class PretrainingPlan:
    def __init__(self, stage: Stage, place: Callable[..., Path]) -> None:
        self._stage, self._given, self._place = stage, stage.settings, place
        self._exported = HubertDir(stage.earlier(stages.EXPORT).hubert())
        self._data: Path = self._given.data or self._exported.root
        self._label_dir: Path = self._given.label_dir or self._data

    def check_options(self) -> None:
        stage, given = self._stage, self._given
        self._options(given.labels)
        if given.init_model:
            self._check_init_model(given.init_model)
        if (given.data or stage.train_sets) and not stage.run.options.force:
            with suppress(NotReady):
                if all(need.is_current() for need in stage.needs()) and not stage.stale_tasks(self.checking()):
                    require_same_settings(self.folder, self.settings)

    def _check_init_model(self, folder: Path) -> None:
        if not folder.exists():
            raise UserError(f"--init-model {folder} is not a folder. To fine-tune a model from the hub, give --adapt.")
        find_model(self._stage.work, str(folder), "--init-model")
        config, values = read_teacher_config(folder, f"--init-model {folder}"), with_preset(vars(self._given))
        if (config.model_type, config.hop, config.receptive_field) != ("hubert", HOP, RECEPTIVE_FIELD):
            raise UserError(f"--init-model {folder} is not a HuBERT or MERT model with the usual convolutions.")
        if (config.sampling_rate, config.do_normalize) != (values["sample_rate"], self._given.normalize):
            wanted = f"--sample-rate {config.sampling_rate} --normalize {str(config.do_normalize).lower()}"
            raise UserError(f"--init-model {folder} was trained on other input; give {wanted}.")

    def _options(self, labels: tuple[str, ...], audio_rate: int = 0) -> DataOptions:
        values: dict[str, Any] = vars(self._given) | with_preset(vars(self._given)) | {"audio_rate": audio_rate}
        values |= {"data": str(self._data), "label_dir": str(self._label_dir), "labels": labels}
        return DataOptions(**{name: values[name] for name in DataOptions.__struct_fields__})

    def _files_state(self) -> str:
        for flag, folder in (("--data", self._data), ("--label-dir", self._label_dir)):
            if not folder.is_dir():
                raise UserError(f"{flag} {folder} is not a folder.")
        files = (path for folder in {self._data, self._label_dir} for path in folder.iterdir() if path.is_file())
        starts = ("dict.", "export.json", *(f"{split}." for split in HubertDir(self._data).splits()))
        return digest(sorted(file_state(path) for path in files if path.name.startswith(starts)))

    def checking(self) -> Step:
        """Stage 10's own folder is right by construction."""
        if not (self._given.data or self._given.label_dir or self._given.label_rate):
            return Step([])
        task = self._stage.task(
            "check",
            "the folder",
            "khumbu.pretrain.survey:check_folder",
            settings=self._stage.pick("labels", "label_rate"),
            inputs={"data_files": self._files_state()},
            params={"data": str(self._data), "label_dir": str(self._label_dir)},
        )
        return Step([task], on_driver=True)

    @cached_property
    def _labelled(self) -> tuple[DataOptions, Description]:
        checks, fine_tuning = self.checking().tasks, self._given.fine_tuning
        stamp = self._stage.stamps.of(checks[0]) if checks else self._stage.stamps.get("export", FOLDER_TASK)
        description = msgspec.convert(stamp.facts["description"], Description)
        suitable = tuple(name for name, each in description.labels.items() if (each.rate == SEQUENCE) == fine_tuning)
        options = self._options(self._given.labels or suitable, description.sample_rate or 0)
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

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that makes one run differ from another, and so may not change within one."""
        given, (options, description) = self._given, self._labelled
        values = (
            with_preset(vars(given))
            | msgspec.structs.asdict(options)
            | self._stage.pick("world_size", "num_nodes")
            | seed_of_run(given)
        )
        values |= {"labels": options.targets, "label_origins": digest([description.labels[n] for n in options.targets])}
        values["source"] = given.data.name if given.data else given.train_sets
        values |= {} if given.data else weights_setting(weights_of(self._stage, given.train_sets))
        start = given.init_model and find_model(self._stage.work, str(given.init_model), "--init-model").identity
        return {name: value for name, value in values.items() if name not in _NOT_OF_A_RUN} | {"init_model": start}

    @cached_property
    def data_identity(self) -> str:
        """Free of paths, so that it outlasts a move."""
        for check in self.checking().tasks:
            return str(self._stage.stamps.of(check).facts["contents"])
        export, targets = self._stage.stamps.get("export", FOLDER_TASK), self._labelled[0].targets
        files = (self._exported.labels(split, name) for split in export.facts["rows"] for name in targets)
        return digest(
            [export.inputs["exported_audio"], [export.outputs[self._stage.work.relative(each)] for each in files]]
        )

    @property
    def folder(self) -> RunFolder:
        words = self._given.pretrain_preset, self.settings["labels"][0].removesuffix("_0"), digest(self.settings)[:6]
        return RunFolder(self._place(tag=self._given.tag or "-".join(words)))

    def counting(self) -> Task:
        options = self._labelled[0]
        settings, inputs = {name: getattr(options, name) for name in _OF_THE_COUNT}, {"tables": self.data_identity}
        return self._stage.task(
            "rows",
            "rows",
            "khumbu.pretrain.survey:count_rows",
            settings=settings,
            inputs=inputs,
            params={"options": options},
        )

    def start(self) -> Task:
        tag, start = self.folder.root.name, str(self._given.init_model or "")
        params = {"label_dir": str(self._label_dir), "init_model": start, "folder": self.folder.root}
        return self._stage.task(
            f"{tag}/start", tag, "khumbu.pretrain.model_files:start_run", settings=self.settings, params=params
        )

    def training(self, epoch_seconds: float) -> Step:
        values, plan, start = self.settings, self._plan(), str(self._given.init_model or "")
        data = {"options": msgspec.to_builtins(self._labelled[0]), "identity": self.data_identity, "init_model": start}
        if plan.max_updates:
            an_update = values["pretrain_max_duration"] * plan.accum_grad * values["world_size"] * values["num_nodes"]
            epoch_seconds = min(epoch_seconds, plan.max_updates * an_update / plan.num_epochs)
        return training_step(
            self._stage, self.folder, "khumbu.pretrain.experiment:PretrainingExperiment", plan, data, epoch_seconds
        )

    def saving(self, trained: Stamp) -> Task:
        tag, params = self.folder.root.name, {"folder": self.folder.root}
        return self._stage.task(
            f"{tag}/model",
            tag,
            "khumbu.pretrain.model_files:save_model",
            inputs={"weights": trained.digest},
            params=params,
        )

    def _plan(self) -> Plan:
        values = self.settings
        return Plan(
            num_epochs=with_preset(vars(self._given))["pretrain_epochs"],
            lr=values["pretrain_lr"],
            lr_schedule="warmup",
            max_updates=values["max_updates"],
            warmup_steps=values["pretrain_warmup_steps"],
            weight_decay=0.01,
            flags="--pretrain-",
            eps=1e-6,
            grad_clip=10.0,
            accum_grad=values["pretrain_accum_grad"],
            precision=self._given.precision,
            seed=values["seed"],
        )
