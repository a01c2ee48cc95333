#!/usr/bin/env python3
"""Stage 14: pre-train a HuBERT/MERT model on data/hubert/, or on any such folder, in exp/pretrain/{tag}/.

An option without a default takes the preset's value. Those from --data on have fairseq's and MERT's names.
"""

from collections.abc import Iterator
from pathlib import Path

from khumbu import Output, Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.errors import UserError
from khumbu.pretrain.options import EFFECTS
from khumbu.pretrain.plan import PretrainingPlan
from khumbu.pretrain.presets import PRESETS
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.training.step import describe_run, require_enough_jobs

_SAMPLES = v.integer(0, 10**12)


@stage(14, "pretrain")
class PretrainHubert(Stage):
    """pre-train a HuBERT/MERT model on those labels"""

    reads = ("export",)
    run_folder = Output("exp/pretrain/{tag}", "checkpoints, and a model that transformers loads")
    sections = (sections.TRAINING,)
    pools_training_sets = True

    pretrain_preset: str = option("small", "the model, and how to train it", v.Choice(*PRESETS))
    pretrain_epochs: int | None = option(
        None, "the total number of epochs; raise it to continue a finished run", v.integer(1, 10**6)
    )
    max_updates: int | None = option(
        None, "stop after this many updates; the learning rate falls to zero by then", v.integer(1)
    )
    pretrain_lr: float | None = option(None, "Adam's learning rate", v.number(1e-9, 10))
    pretrain_warmup_steps: int | None = option(None, "updates over which the learning rate rises", v.integer(0))
    pretrain_max_duration: float | None = option(None, "the most seconds in a process's batch", v.number(0.1, 1e5))
    pretrain_accum_grad: int | None = option(None, "the number of batches in one update", v.integer(1, 10_000))
    mask_prob: float | None = option(None, "the share of frames masked, before spans overlap", v.number(0.01, 1))
    mask_length: int | None = option(None, "the number of frames in a masked span", v.integer(1, 1000))
    init_model: Path | None = option(None, "a HuBERT folder to start from, in place of the preset's model")

    data: Path | None = option(None, "a folder with train.tsv and valid.tsv; by default data/hubert")
    label_dir: Path | None = option(None, "the folder of labels and dictionaries; by default that of --data")
    labels: tuple[str, ...] = option(
        (), "the names of the labels to predict; by default all frame labels, or ltr for fine-tuning", v.ListOf(v.name)
    )
    label_rate: float | None = option(
        None, "labels a second, or -1 for sequences; by default as recorded, or as measured", v.number(-1, 1e4)
    )
    normalize: bool = option(False, "give each clip zero mean and unit variance")
    min_sample_size: int | None = option(None, "leave out shorter rows, in samples at --sample-rate", _SAMPLES)
    max_keep_size: int | None = option(None, "leave out rows with more samples than this", _SAMPLES)
    max_sample_size: int | None = option(None, "crop each clip to at most this many samples; 0 for no limit", _SAMPLES)
    pad_audio: bool = option(False, "pad a batch to its longest clip, instead of cropping it to its shortest")
    enable_padding: bool = option(False, "the same as --pad-audio")
    random_crop: bool = option(True, "crop at a random place, instead of from the start")
    store_labels: bool = option(False, "hold the labels in memory")
    numpy_memmap_label: bool = option(
        False, "read the labels from memory-mapped .npy files, instead of from the text files"
    )
    load_random_data_shard: bool = option(True, "take the shards in a shuffled order, each once before any is repeated")
    dynamic_crops: tuple[float, ...] = option((), "crop lengths, in seconds", v.Series(v.number(0.1, 3600)))
    dynamic_crops_epoches: tuple[int, ...] = option(
        (), "the epoch at which each length of --dynamic-crops starts", v.Series(v.integer(1))
    )
    augmentation_effects: tuple[str, ...] | None = option(
        None, "the effects to apply, in the order given", v.Series(v.Choice(*EFFECTS))
    )
    augmentation_probs: tuple[float, ...] | None = option(
        None, "the probability that each effect is applied to a clip", v.Series(v.number(0, 1))
    )
    inbatch_noise_augment_len_range: tuple[int, ...] | None = option(
        None, "the least and the most samples in a span that is mixed in or muted", v.Series(v.integer(1), 2)
    )
    inbatch_noise_augment_number_range: tuple[int, ...] | None = option(
        None, "the least and the most spans of other clips to mix into a clip", v.Series(v.integer(1, 1000), 2)
    )
    inbatch_noise_augment_volume: float = option(1.0, "the gain of the spans that are mixed in", v.number(0, 100))
    cqt_loss_bin_dataloader: int | None = option(None, "bins of the CQT target; -1 for none", v.integer(-1, 1400))
    single_target: bool = option(False, "predict the first of the labels alone")
    fine_tuning: bool = option(False, "train a CTC head on the first dictionary's sequence labels")
    do_valid_set_test: bool = option(False, "train on the valid set, as a quick test")
    also_takes = ("tag", "training_seed", "sample_rate", "sharding_data", "precision", "world_size", "num_nodes")

    def needs(self) -> list[Stage]:
        sets = self.settings.train_sets + self.settings.dev_sets
        return [self.earlier("export", sets, "hubert")] if self.train_sets and not self.data else []

    def packages(self) -> tuple[str, ...]:
        return ("torch", "transformers", "lhotse", "scipy", "soxr", "tensorboard")

    def prepare(self) -> list[str]:
        if self.needs() and self.settings.exports is not None and "hubert" not in self.settings.exports:
            raise UserError("stage 14 (pretrain) needs hubert among stage 10's --exports, or a folder in --data.")
        require_enough_jobs(self)
        PretrainingPlan(self, self.run_folder).check_options()
        return []

    def steps(self) -> Iterator[Step]:
        if not (self.data or self.train_sets):
            self.note("there is no training set among the sets")
            return
        plan = PretrainingPlan(self, self.run_folder)
        yield plan.checking()
        yield Step([counting := plan.counting()], on_driver=True)
        yield Step([plan.start()])
        yield (training := plan.training(self.stamps.of(counting).facts["epoch_seconds"]))
        trained = self.stamps.of(training.tasks[0])
        yield Step([saving := plan.saving(trained)])

        more = None if plan.settings["max_updates"] else "--pretrain-epochs"
        self.findings += describe_run(self, plan.folder, training, plan.data_identity, more)
        if "valid_accuracy" in (last := trained.facts["history"][-1]):
            self.note(
                f"masked accuracy on the valid set's {plan.settings['labels'][0]} is {last['valid_accuracy']:.1%}, "
                f"where the commonest label has {last['valid_commonest']:.1%}"
            )
        size = self.stamps.of(saving).facts["parameters"]
        self.note(f"the folder loads with transformers ({size:,} parameters), and can be a --teacher")


if __name__ == "__main__":
    run_stage(PretrainHubert)
