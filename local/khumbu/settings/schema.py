"""Every option, defined once: its type, default, help, and the stages it bears on.

A work directory stores only what its user chose, so a changed default would redo users' work.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from khumbu.settings import values as v
from khumbu.settings.option import option
from khumbu.settings.pretraining import PretrainingSettings
from khumbu.settings.stages import STAMPED, stage_number
from khumbu.settings.student import StudentSettings

T = TypeVar("T")
EVERY_STAGE = " ".join(STAMPED)


def _per_run(default: T, parse: Callable[[str], Any], about: str, stages: str = EVERY_STAGE) -> T:
    return option(default, parse, "This run only", stages, about)


def _custom(default: T, parse: Callable[[str], Any], about: str, group: str = "Your own corpus") -> T:
    return option(default, parse, group, "download manifests", about)


def _tokens(default: T, parse: Callable[[str], Any], about: str) -> T:
    return option(default, parse, "Tokens", "tokens", about)


@dataclass(frozen=True)
class RunOptions:
    """How to run. Never remembered, and never part of a stamp."""

    stage: int | None = _per_run(None, stage_number, "first stage, by number or name", "")
    stop_stage: int | None = _per_run(None, stage_number, "last stage; by default the recipe's last", "")
    skip_stages: tuple[int, ...] = _per_run((), v.ListOf(stage_number), "stages to leave out", "")
    only_sets: tuple[str, ...] = _per_run((), v.ListOf(v.name), "work on these sets alone")
    nj: int | None = _per_run(
        None, v.integer(1, 100_000), "workers; by default one a core, as memory allows, or 32 on a grid"
    )
    cmd: str | None = _per_run(None, str, 'a Kaldi-style launcher such as "queue.pl --mem 4G"; by default cmd.sh\'s')
    dask: str | None = _per_run(None, str, "local, sge, slurm, or a running cluster's address or scheduler file")
    dask_options: str | None = _per_run(
        None, str, 'what a Dask job asks of the grid, such as "queue=long memory=8GB"; by default cmd.sh\'s'
    )
    dask_dashboard: str | None = _per_run(None, v.address, "serve Dask's dashboard at this PORT or HOST:PORT")
    worker_timeout: float = _per_run(600.0, v.number(1, 1e7), "seconds to go without any Dask worker before failing")
    retries: int | None = _per_run(
        None, v.integer(0, 100), "more tries for a shard whose worker dies; by default 2, or 0 on the pool and run.pl"
    )
    device: str = _per_run(
        "auto",
        v.Choice("auto", "cpu", "cuda"),
        "where models run; fbank takes a GPU only with cuda",
        "fbank codec teacher quantizer codebooks export train decode pretrain audit",
    )
    batch_duration: float = _per_run(
        200.0, v.number(0.01, 1e5), "the most seconds of audio in a batch", "fbank codec teacher codebooks decode"
    )
    force: bool = _per_run(False, v.boolean, "redo the chosen stages, and refit what they fitted")
    replace_corpus: bool = _per_run(
        False, v.boolean, "let --corpus-dir name another corpus than the work directory has", "download manifests"
    )
    dry_run: bool = _per_run(False, v.boolean, "say what would be done and why; change nothing")
    status: bool = _per_run(False, v.boolean, "say what is done and what is not; change nothing")
    report: bool = _per_run(True, v.boolean, "bring exp/report/index.html up to date at the end")
    redo: bool = _per_run(False, v.boolean, "validate.py: mark damaged results for run.sh to redo", "")
    output: Path | None = _per_run(None, v.path, "decode_codes.py: the WAV file to write", "")
    model: Path | None = _per_run(None, v.path, "transcribe.py: a folder that stage 13 packed", "")
    config: Path | None = _per_run(None, v.path, "a YAML file of options; the command line overrides it")
    work_dir: Path | None = option(
        None, v.path, "Where", EVERY_STAGE, "where results go; by default the recipe's folder"
    )


@dataclass(frozen=True)
class Settings(PretrainingSettings, StudentSettings):
    """What to make. The work directory remembers these."""

    recipe: str = option("demo", v.name, "Where", EVERY_STAGE, "a folder of egs/")
    corpus_dir: Path | None = option(
        None, v.path, "Where", "download manifests", "a corpus already on disk; it is never written to"
    )
    fbank_dir: Path | None = option(
        None, v.path, "Made elsewhere", "download fbank", "icefall's data/fbank, in place of stage 4's own features"
    )
    musan_dir: Path | None = option(None, v.path, "Where", "download", "a copy of MUSAN on disk")
    musan: bool | None = option(
        None, v.boolean, "Where", "download", "prepare MUSAN; by default if it is on disk or the corpus is downloaded"
    )
    check_md5: bool = option(False, v.boolean, "Where", "download", "check each file of a corpus that states its md5")
    mirror: str = option(
        "https://www.openslr.org/resources",
        str,
        "Where",
        "download",
        "the OpenSLR site, or another that holds the archives",
    )
    prefix: str | None = option(
        None, v.name, "Where", EVERY_STAGE, "the first word of manifests' names; by default the corpus's"
    )

    train_sets: tuple[str, ...] = option((), v.ListOf(v.name), "Sets", EVERY_STAGE, "sets to train on")
    dev_sets: tuple[str, ...] = option((), v.ListOf(v.name), "Sets", EVERY_STAGE, "sets to tune on")
    test_sets: tuple[str, ...] = option((), v.ListOf(v.name), "Sets", EVERY_STAGE, "sets to test on")
    dev_fraction: float = _custom(
        0.05, v.number(0, 0.9), "where a corpus names no sets, the share of it that becomes dev", "Sets"
    )
    test_fraction: float = _custom(0.05, v.number(0, 0.9), "the same for test, where a TTS recipe makes one", "Sets")
    tier: str = _custom(
        "premium", v.Choice("premium", "standard", "basic"), "WenetSpeech4TTS's lowest quality to take", "Sets"
    )
    demo_utterances: int = option(
        120, v.integer(1, 100_000), "Sets", "download", "the size of the demo's synthetic training set"
    )

    corpus_format: str | None = _custom(
        None, v.Choice("kaldi", "lhotse", "table", "transcripts", "audio"), "its form, if not the one recognised"
    )
    path_column: str | None = _custom(None, v.text, "the column or key with the audio's path, by name or number")
    text_column: str | None = _custom(None, v.text, "the one with the text, or none")
    speaker_column: str | None = _custom(None, v.text, "the one with the speaker")
    start_column: str | None = _custom(None, v.text, "the one with a segment's start")
    end_column: str | None = _custom(None, v.text, "the one with a segment's end")
    set_column: str | None = _custom(None, v.text, "the one with the set, or none")
    channel_column: str | None = _custom(None, v.text, "the one with the channel, or none")
    first_channel: int | None = _custom(None, v.Choice(0, 1), "the number that it gives the first channel")
    table_quotes: str | None = _custom(None, v.Choice("csv", "text"), "whether quotes are a table's own, or its text's")
    transcript_times: bool | None = _custom(None, v.boolean, "whether transcripts' lines start with times")
    sets_by_name: bool | None = _custom(None, v.boolean, "whether a folder or table such as my_test is a set")
    text_encoding: str | None = option(
        None, v.encoding, "Your own corpus", "manifests", "the encoding of files that are not Unicode"
    )
    allow_commands: bool = _custom(False, v.boolean, "run the commands in a Kaldi wav.scp")

    language: str | None = option(
        None,
        v.text,
        "Data",
        "normalize tokens teacher decode audit",
        "of utterances that name none, such as fr, pt-BR or German; by default English, or Chinese with pypinyin",
    )
    text_rules: tuple[str, ...] = option(
        ("unicode", "quotes"),
        v.ListOf(
            v.Choice(
                "gigaspeech",
                "prosody",
                "unicode",
                "quotes",
                "abbreviations",
                "numbers",
                "punctuation",
                "upper",
                "lower",
            )
        ),
        "Data",
        "normalize",
        "normalisation rules; empty for none",
    )
    perturb_speed: bool = option(False, v.boolean, "Data", "cuts", "add 0.9 and 1.1 speed copies to training sets")
    context_window: float = option(
        0.0, v.number(0, 3600), "Data", "cuts", "extend shorter cuts to this many seconds of real audio"
    )
    context_direction: str = option(
        "center", v.Choice("left", "right", "center", "random"), "Data", "cuts", "the side that context is taken from"
    )
    exclude_ids: Path | None = option(
        None, v.path, "The audit", "cuts", "leave out the utterances that this file's lines start with"
    )
    max_audit_score: float | None = option(
        None, v.number(0, 1e6), "The audit", "cuts", "leave out training utterances that the audit scored higher"
    )
    audit_teacher: str | None = option(None, v.model, "The audit", "audit", "a CTC model; by default --teacher")
    shuffle: bool = option(False, v.boolean, "Data", "cuts fbank codebooks", "shuffle the training manifests")
    seed: int = option(0, v.integer(0), "Data", EVERY_STAGE, "seeds every shuffle, sample and fit")
    precomputed_features: bool = option(
        True, v.boolean, "Data", "fbank", "false writes cuts for on-the-fly extraction instead"
    )
    num_mel_bins: int = option(80, v.integer(4, 256), "Data", "fbank", "mel bins of the fbank features")
    storage_type: str = option(
        "lilcom_chunky", v.Choice("lilcom_chunky", "lilcom_hdf5"), "Data", "fbank", "how fbank features are stored"
    )
    split_sets: tuple[str, ...] = option(
        (), v.ListOf(v.name), "Data", "fbank codebooks", "training sets whose manifests are also written in pieces"
    )
    shard_seconds: float = option(
        600.0, v.number(0.01, 1e6), "Data", "cuts audit", "the most audio in a shard, speed copies aside"
    )
    max_reject_rate: float = option(
        0.05, v.number(0, 1), "Data", EVERY_STAGE, "a stage fails when it rejects more of a set's utterances"
    )

    codec: str = option(
        "encodec", v.Choice("encodec", "mel_vq", "auto"), "Tokens", "codec", "auto takes EnCodec if it can be had"
    )
    codec_model: str = option(
        "facebook/encodec_24khz", v.model, "Tokens", "codec", "EnCodec: a hub name, a folder or a .th checkpoint"
    )
    codec_engine: str = option("khumbu", v.Choice("khumbu", "encodec"), "Tokens", "codec", "whose code runs EnCodec")
    bandwidth: float = option(
        6.0, v.Choice(1.5, 3.0, 6.0, 12.0, 24.0), "Tokens", "codec", "EnCodec's kbps; 6 is 8 codebooks, for mel_vq too"
    )
    token_types: tuple[str, ...] | None = option(
        None,
        v.ListOf(v.Choice("bpe", "char", "phonemes")),
        "Tokens",
        "tokens",
        "what stage 6 makes; by default all that have their inputs",
    )
    vocab_size: int | None = _tokens(
        None,
        v.integer(4, 1_000_000),
        "BPE pieces, if the text has as many; by default 500, or more for a large alphabet",
    )
    word_list: Path | None = _tokens(None, v.path, "more words for the BPE lexicon: the first of each line")
    text_extractor: str = _tokens(
        "espeak", v.Choice("espeak", "pypinyin", "pypinyin_initials_finals"), "pypinyin gives Chinese as pinyin"
    )
    with_stress: bool | None = _tokens(
        None, v.boolean, "keep the marks of stress; by default where they tell words apart"
    )
    tie: bool = _tokens(False, v.boolean, "espeak: write a phone of several letters with a tie")
    language_switch: str = _tokens(
        "remove-flags",
        v.Choice("keep-flags", "remove-flags", "remove-utterance"),
        "espeak: what to do where it reads a word as another language",
    )
    keep_punctuation: bool = _tokens(True, v.boolean, "punctuation marks become tokens")
    split: int | None = _tokens(None, v.integer(1, 100_000), "also write each tokenized set in this many pieces")

    teacher: str = option(
        "facebook/wav2vec2-base-960h",
        v.model,
        "Distillation",
        "teacher quantizer codebooks",
        "a wav2vec2, HuBERT or WavLM model, by hub name or folder",
    )
    teacher_precision: str = option(
        "auto",
        v.Choice("auto", "float32", "bfloat16", "int16"),
        "Distillation",
        "teacher codebooks audit",
        "auto keeps the work directory's, or else takes bfloat16 where this machine has it, and int16 on other x86",
    )
    scoring_rules: str = option(
        "general",
        v.Choice("general", "gigaspeech"),
        "Distillation",
        "teacher decode",
        "how words are compared for a WER",
    )
    max_teacher_wer: float | None = option(
        None,
        v.number(0, 1000),
        "Distillation",
        "teacher",
        "stop if the teacher's WER on a set is above this, in %; by default 50",
    )
    embedding_layer: int = option(
        9, v.integer(1, 1000), "Distillation", "teacher quantizer codebooks", "the teacher's layer, counted from 1"
    )
    num_utts: int = option(1000, v.integer(1), "Distillation", "teacher quantizer", "utterances in the saved sample")
    num_codebooks: int = option(
        8, v.Choice(1, 2, 4, 8, 16, 32), "Distillation", "quantizer codebooks", "codebooks of 256 entries"
    )
    quantizer_trainer: str = option(
        "khumbu", v.Choice("khumbu", "multi_quantization"), "Distillation", "quantizer", "whose trainer to use"
    )
    quantizer_steps: int | None = option(
        None,
        v.integer(2),
        "Distillation",
        "quantizer",
        "khumbu's alternations (by default 20), or multi_quantization's batches (20000)",
    )

    quantizer: Path | None = option(
        None, v.path, "Made elsewhere", "teacher quantizer codebooks", "a multi_quantization checkpoint for stage 9"
    )
    codebook_indexes: Path | None = option(
        None, v.path, "Made elsewhere", "teacher quantizer codebooks", "a manifest or a folder of cuts with indexes"
    )

    exports: tuple[str, ...] | None = option(
        None,
        v.ListOf(v.Choice("kaldi", "hubert")),
        "Exports",
        "export",
        "what stage 10 makes; by default all that it can",
    )
    kaldi_feats: bool = option(False, v.boolean, "Exports", "export", "also write feats.scp and its archives")

    @property
    def all_sets(self) -> tuple[str, ...]:
        return self.train_sets + self.dev_sets + self.test_sets


@dataclass(frozen=True)
class Recipe:
    """What only a recipe's conf.yaml can say."""

    corpus: str = option("", v.name, "", "", "the reader of the corpus")
    default_stages: tuple[int, ...] = option((), v.ListOf(stage_number), "", "", "what runs without --stop-stage")
    self_sufficient: bool = option(
        False, v.boolean, "", "", "run missing earlier stages, and leave out those whose models cannot be had"
    )


class Option(NamedTuple):
    name: str
    owner: type
    default: object
    parse: Callable[[str], Any]
    group: str
    stages: str
    about: str

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def bears_on(self, stage: str) -> bool:
        return stage in self.stages.split()


def _options_of(*owners: type) -> dict[str, Option]:
    """A class's own come before those that it inherits, which is the order of the stages."""
    return {
        f.name: Option(f.name, owner, f.default, **f.metadata)
        for owner in owners
        for f in sorted(fields(owner), key=lambda f: f.name not in owner.__annotations__)
    }


OPTIONS = _options_of(RunOptions, Settings)
RECIPE_KEYS = _options_of(Recipe)
