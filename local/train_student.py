#!/usr/bin/env python3
"""Stage 11: train a DeepSpeech2 student, with or without the teacher's codebook indexes, in exp/asr/{tag}/.

An option without a default takes the preset's value.
"""

from collections.abc import Iterator
from contextlib import suppress

from khumbu import Output, Stage, Step, option, stage, stages
from khumbu.asr.architecture import PRESETS
from khumbu.asr.run import StudentRun
from khumbu.cli.main import run_stage
from khumbu.engine.stamps import NotReady
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.training.runs import require_same_settings
from khumbu.training.step import describe_run, require_enough_jobs, training_step


@stage(11, "train")
class TrainStudent(Stage):
    """train a DeepSpeech2 student, with or without the indexes"""

    reads = ("fbank", "tokens", "codebooks")
    run_folder = Output("exp/asr/{tag}", "checkpoints, train.log and curves")
    sections = (sections.TRAINING,)
    pools_training_sets = True

    tag: str | None = option(
        None, "the name of the training run's folder; by default it is made from the settings", v.name
    )
    training_seed: int | None = option(
        None, "a seed for training alone, to repeat a run on the same data", v.integer(0)
    )
    model_type: str = option("offline", "bidirectional, or streaming", v.Choice("offline", "online"))
    preset: str = option("small", "the model's size, and the training settings that suit it", v.Choice(*PRESETS))
    rnn_type: str | None = option(None, "the recurrent cell", v.Choice("rnn", "gru", "lstm"))
    rnn_size: int | None = option(None, "units in each direction", v.integer(1, 16384))
    num_rnn_layers: int | None = option(None, "recurrent layers", v.integer(1, 64))
    token_type: str = option("char", "whether the student writes characters or BPE pieces", v.Choice("char", "bpe"))
    features: str = option("fbank", "the student's input features", v.Choice("fbank", "spectrogram"))

    codebook_loss_scale: float | None = option(
        None, "the weight of distillation; by default 0.1 once stage 9 has run, and otherwise 0", v.number(0, 1000)
    )
    distillation_layer: int | None = option(
        None,
        "the student's layer that learns from the teacher, counted from 1; by default two thirds of the way up",
        v.integer(1, 64),
    )
    distillation_target: str | None = option(
        None,
        "what that layer predicts; by default centres, if the quantizer is at hand",
        v.Choice("centres", "indexes"),
    )
    joint_codebook_loss: bool = option(False, "predict each index from the earlier codebooks' too")

    num_epochs: int | None = option(
        None, "the total number of epochs; raise it to continue a finished run", v.integer(1, 100_000)
    )
    lr: float | None = option(None, "Adam's learning rate", v.number(1e-9, 10))
    lr_schedule: str = option(
        "decay",
        "how the rate falls after warm-up: decay uses --lr-decay, and warmup the inverse square root of the step",
        v.Choice("decay", "warmup"),
    )
    lr_decay: float | None = option(None, "the learning rate's factor for each epoch", v.number(1e-3, 1))
    warmup_steps: int | None = option(None, "updates over which the learning rate rises", v.integer(0))
    weight_decay: float | None = option(
        None,
        "the weight decay: an L2 penalty in the presets base and published, and AdamW's in the others",
        v.number(0, 10),
    )
    grad_clip: float | None = option(None, "the largest allowed norm of the gradient; 0 for no limit", v.number(0, 1e9))
    accum_grad: int = option(1, "the number of batches in one update", v.integer(1, 10_000))
    batch_size: int | None = option(None, "the most utterances in a process's batch", v.integer(1, 100_000))
    max_duration: float | None = option(
        None, "the most seconds of audio in a process's batch, padding included", v.number(0.1, 1e5)
    )
    max_utterance: float = option(
        60.0, "leave out utterances that are longer than this many seconds", v.number(0.1, 1e4)
    )
    sortagrad: bool = option(True, "in the first epoch, go from the shortest utterances to the longest")
    shuffle_method: str = option(
        "batch_shuffle",
        "batch_shuffle keeps utterances of similar length together, and instance_shuffle does not",
        v.Choice("batch_shuffle", "instance_shuffle"),
    )
    dropout: float | None = option(None, "the dropout after each recurrent layer", v.number(0, 0.9))
    spec_augment: bool = option(True, "mask bands and stretches of the features")
    warp: float | None = option(
        None, "stretch time by up to this share, and frequency by up to half of it", v.number(0, 0.3)
    )
    musan_prob: float = option(0.5, "the share of utterances mixed with MUSAN, if stage 4 has it", v.number(0, 1))
    freeze_norm: bool = option(False, "keep batch normalisation's statistics as they are")
    average_epochs: int = option(5, "how many of the last epochs to keep and average", v.integer(1, 1000))

    precision: str = option(
        "auto",
        "the precision of training; auto uses mixed precision if the hardware supports it",
        v.Choice("auto", "float32", "bfloat16", "float16"),
    )
    world_size: int = option(1, "processes on a node, each with a GPU if there are any", v.integer(1, 1024))
    num_nodes: int = option(1, "the number of jobs, each with --world-size processes", v.integer(1, 1024))

    @property
    def student(self) -> StudentRun:
        return StudentRun(self, self.run_folder)

    def needs(self) -> list[Stage]:
        if not self.train_sets:
            return []
        train, settings = self.settings.train_sets, self.settings
        needed = [
            self.earlier(self.student.source, train + settings.dev_sets),
            self.earlier("tokens", train, self.token_type),
        ]
        return needed + ([self.earlier("codebooks", settings.all_sets)] if self.student.scale else [])

    def may_use(self) -> list[Stage]:
        is_undecided = self.train_sets and self.codebook_loss_scale is None
        return [self.earlier("codebooks", self.settings.all_sets)] if is_undecided else []

    def packages(self) -> tuple[str, ...]:
        return ("torch", "lhotse", "lilcom", "h5py", "tensorboard")

    def prepare(self) -> list[str]:
        self.student.check_options()
        require_enough_jobs(self)
        if self.train_sets and not self.run.options.force:
            with suppress(NotReady):
                require_same_settings(self.student.folder, self.student.settings)
        return []

    def steps(self) -> Iterator[Step]:
        student = self.student
        if self.part:  # all that decoding and packing need is a checkpoint, even if the training data is gone
            student.require_checkpoint()
            return
        if not self.train_sets:
            self.note("there is no training set among the sets")
            return
        roles = {"train": self.settings.train_sets, "dev": self.settings.dev_sets}
        packing = {role: student.packing(role, sets) for role, sets in roles.items() if sets}
        yield Step(list(packing.values()), on_driver=True)

        examples = {role: task.params["examples"] for role, task in packing.items()}
        yield Step([student.start(examples["train"])], on_driver=True)

        musan, identity = self.work.relative(self.earlier(stages.FBANK).musan_cuts()), student.data_identity()
        data = {"examples": examples, "musan": musan, "identity": identity}
        seconds = self.stamps.of(packing["train"]).facts["seconds"]
        step = training_step(
            self, student.folder, "khumbu.asr.experiment:StudentExperiment", student.plan(), data, seconds
        )
        has_epochs_left = bool(step.tasks[0].seconds)
        yield Step([student.noting(packing["train"])] if has_epochs_left else [], on_driver=True)
        yield step
        self.findings += describe_run(self, student.folder, step, identity, "--num-epochs")


if __name__ == "__main__":
    run_stage(TrainStudent)
