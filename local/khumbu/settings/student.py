"""The settings of stages 11 to 13. Those without a default take the preset's value."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from khumbu.settings import values as v
from khumbu.settings.option import option

T = TypeVar("T")


def _model(default: T, parse: Callable[[str], Any], about: str) -> T:
    return option(default, parse, "The student", "train", about)


def _training(default: T, parse: Callable[[str], Any], about: str) -> T:
    return option(default, parse, "Training it (an option without a default takes the preset's value)", "train", about)


def _any_training(default: T, parse: Callable[[str], Any], about: str) -> T:
    return option(default, parse, "Hardware for training", "train pretrain", about)


def _decoding(default: T, parse: Callable[[str], Any], about: str) -> T:
    return option(default, parse, "Decoding", "decode", about)


@dataclass(frozen=True)
class StudentSettings:
    tag: str | None = option(
        None, v.name, "The student", "train decode pack pretrain", "a run's folder; by default named after its settings"
    )
    model_type: str = _model("offline", v.Choice("offline", "online"), "bidirectional, or streaming")
    preset: str = _model("small", v.Choice("demo", "small", "base", "published"), "its size, and how to train that")
    rnn_type: str | None = _model(None, v.Choice("rnn", "gru", "lstm"), "the recurrent cell")
    rnn_size: int | None = _model(None, v.integer(1, 16384), "units in each direction")
    num_rnn_layers: int | None = _model(None, v.integer(1, 64), "recurrent layers")
    token_type: str = _model("char", v.Choice("char", "bpe"), "what it outputs")
    features: str = _model("fbank", v.Choice("fbank", "spectrogram"), "what it takes")
    codebook_loss_scale: float | None = _model(
        None, v.number(0, 1000), "the weight of distillation; by default 0.1 once stage 9 has run, and otherwise 0"
    )
    distillation_layer: int | None = _model(
        None, v.integer(1, 64), "the layer that learns from the teacher, from 1; by default two thirds of the way up"
    )
    distillation_target: str | None = _model(
        None, v.Choice("centres", "indexes"), "what it predicts; by default centres, where stage 9 had a quantizer"
    )
    joint_codebook_loss: bool = _model(False, v.boolean, "predict each index from the earlier codebooks' too")

    num_epochs: int | None = _training(None, v.integer(1, 100_000), "epochs in all; more continue a run")
    lr: float | None = _training(None, v.number(1e-9, 10), "Adam's learning rate")
    lr_schedule: str = _training(
        "decay", v.Choice("decay", "warmup"), "after the warm-up: --lr-decay, or the inverse root of the step"
    )
    lr_decay: float | None = _training(None, v.number(1e-3, 1), "the learning rate's factor for each epoch")
    warmup_steps: int | None = _training(None, v.integer(0), "updates over which the learning rate rises")
    weight_decay: float | None = _training(None, v.number(0, 10), "decoupled weight decay")
    grad_clip: float | None = _training(None, v.number(0, 1e9), "the most norm of the gradient; 0 for no limit")
    accum_grad: int = _training(1, v.integer(1, 10_000), "batches to an update")
    batch_size: int | None = _training(None, v.integer(1, 100_000), "the most utterances in a process's batch")
    max_duration: float | None = _training(None, v.number(0.1, 1e5), "the most seconds in it, padding included")
    max_utterance: float = _training(60.0, v.number(0.1, 1e4), "longer utterances are left out, in seconds")
    sortagrad: bool = _training(True, v.boolean, "take the first epoch from the shortest to the longest")
    shuffle_method: str = _training(
        "batch_shuffle", v.Choice("batch_shuffle", "instance_shuffle"), "batches of like lengths, or of any"
    )
    dropout: float | None = _training(None, v.number(0, 0.9), "after each recurrent layer")
    spec_augment: bool = _training(True, v.boolean, "mask bands and stretches of the features")
    warp: float | None = _training(None, v.number(0, 0.3), "stretch time by up to this share, and frequency by half")
    musan_prob: float = _training(0.5, v.number(0, 1), "the share of utterances mixed with MUSAN, if stage 4 has it")
    freeze_norm: bool = _training(False, v.boolean, "keep batch normalisation's statistics as they are")
    precision: str = _any_training(
        "auto", v.Choice("auto", "float32", "bfloat16", "float16"), "auto is mixed where the hardware has it"
    )
    average_epochs: int = _training(5, v.integer(1, 1000), "the last epochs that are kept, and averaged")
    world_size: int = _any_training(1, v.integer(1, 1024), "processes on a node, each with a GPU if there are any")
    num_nodes: int = _any_training(1, v.integer(1, 1024), "jobs of that many processes")

    checkpoint: str = option(
        "averaged", v.Choice("averaged", "best", "last"), "Decoding", "decode pack", "which of the student's to use"
    )
    decoding_method: tuple[str, ...] = _decoding(
        ("ctc_greedy", "ctc_beam_search"), v.ListOf(v.Choice("ctc_greedy", "ctc_beam_search")), "one or both"
    )
    lm: Path | None = _decoding(None, v.path, "an ARPA or KenLM binary file; by default one is estimated")
    lm_text: Path | None = _decoding(None, v.path, "sentences to estimate it from; by default the training text")
    lm_order: int = _decoding(3, v.Choice(2, 3, 4, 5, 6), "of the estimated one")
    lm_unit: str | None = _decoding(
        None, v.Choice("word", "char", "none"), "what the LM counts; by default words if the text has spaces; or none"
    )
    alpha: float | None = _decoding(None, v.number(0, 100), "the LM's weight; by default tuned on the dev sets")
    beta: float | None = _decoding(None, v.number(-100, 100), "the bonus for a word; by default tuned too")
    beam_size: int = _decoding(100, v.integer(1, 100_000), "hypotheses kept")
    cutoff_prob: float = _decoding(1.0, v.number(1e-6, 1), "a frame's likeliest tokens are tried, up to this sum")
    cutoff_top_n: int = _decoding(40, v.integer(1, 1_000_000), "and at most this many")
