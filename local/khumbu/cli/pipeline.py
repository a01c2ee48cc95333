"""The stages by number, and the run that they belong to."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from khumbu.asr.decode_stage import DecodeStage
from khumbu.asr.pack_stage import PackStage
from khumbu.asr.train_stage import TrainStage
from khumbu.audit.stage import AuditStage
from khumbu.cli import with_musan
from khumbu.codec.stage import CodecStage
from khumbu.corpora.download_stage import DownloadStage
from khumbu.corpora.manifests_stage import ManifestsStage
from khumbu.corpora.registry import corpus_class, corpus_of
from khumbu.corpora.sameness import is_in_a_new_place, require_same_corpus
from khumbu.cuts.stage import CutsStage
from khumbu.distill.codebooks_stage import CodebooksStage
from khumbu.distill.quantizer_stage import QuantizerStage
from khumbu.distill.teacher_stage import TeacherStage
from khumbu.engine.stage import Run, Stage
from khumbu.errors import UserError, did_you_mean
from khumbu.export.stage import ExportStage
from khumbu.features.fbank_stage import FbankStage
from khumbu.pretrain.stage import PretrainStage
from khumbu.settings.layers import configure
from khumbu.settings.stages import LAST_STAGE
from khumbu.text.normalize_stage import NormalizeStage
from khumbu.text.tokens_stage import TokensStage

_CLASSES: tuple[type[Stage], ...] = (
    DownloadStage,
    ManifestsStage,
    NormalizeStage,
    CutsStage,
    FbankStage,
    CodecStage,
    TokensStage,
    TeacherStage,
    QuantizerStage,
    CodebooksStage,
    ExportStage,
    TrainStage,
    DecodeStage,
    PackStage,
    PretrainStage,
)
STAGE_CLASSES = {stage.info.number: stage for stage in _CLASSES}


def start_run(command_line: Mapping[str, Any]) -> Run:
    configuration = configure(command_line)
    settings = configuration.settings
    if settings.corpus_dir and configuration.work_dir.is_relative_to(settings.corpus_dir.resolve()):
        raise UserError(f"--work-dir {configuration.work_dir} is inside --corpus-dir, which is never written to.")
    run = Run(configuration, settings.prefix or corpus_class(configuration.recipe.corpus).prefix)
    _settle_sets(run)
    if is_in_a_new_place(run) and not run.options.replace_corpus:
        require_same_corpus(run)
    if not (run.options.status or run.options.dry_run):
        corpus_of(run).remember()
    return run


def _settle_sets(run: Run) -> None:
    """Fill the roles that nobody has stated with the sets that the corpus has, and check the result."""
    configuration, options = run.configuration, run.options
    if "dev_sets" in configuration.stated and not run.settings.dev_sets:  # so hold nothing out for one
        configuration.settings = dataclasses.replace(run.settings, dev_fraction=0.0)
    if not run.settings.test_sets:
        configuration.settings = dataclasses.replace(run.settings, test_fraction=0.0)
    found = corpus_of(run).found_sets()
    named = run.settings.all_sets
    unstated = {
        role: tuple(n for n in names if n not in named)
        for role, names in found.items()
        if role not in configuration.stated
    }
    configuration.settings = dataclasses.replace(run.settings, **unstated)  # type: ignore[arg-type]

    sets = run.settings.all_sets
    for name in sets:
        if sets.count(name) > 1:
            raise UserError(f"{name} is in more than one of --train-sets, --dev-sets and --test-sets; keep it in one.")
    if not sets:
        raise UserError("--train-sets, --dev-sets and --test-sets are all empty; name at least one set.")
    known = (*sets, with_musan.NAME) if with_musan.wants_musan(run.settings) else sets
    for name in options.only_sets:
        if name not in known:
            raise UserError(f"--only-sets: {name} is not among this work directory's sets.{did_you_mean(name, known)}")


def make_stage(run: Run, number: int, sets: tuple[str, ...] | None = None) -> Stage:
    if number == AuditStage.info.number:
        return AuditStage(run, sets or run.sets)
    stage = STAGE_CLASSES[number](run, sets or run.sets)
    return with_musan.WithMusan(stage) if number <= with_musan.LAST_STAGE else stage


def chosen_stages(run: Run) -> list[int]:
    """The numbers that the options ask for."""
    options, defaults = run.options, run.configuration.recipe.default_stages
    first = options.stage or 0
    if first > LAST_STAGE:
        raise UserError(f"--stage {first}: the last stage is {LAST_STAGE}.")
    if options.stop_stage is None:
        numbers = sorted({*(n for n in defaults or STAGE_CLASSES if n >= first), max(0, first)})
    elif options.stop_stage < max(0, first):
        raise UserError(
            f"--stage {first} --stop-stage {options.stop_stage} is an empty range: it ends before it starts."
        )
    else:
        numbers = [number for number in STAGE_CLASSES if first <= number <= options.stop_stage]
    if not (numbers := [number for number in numbers if number not in options.skip_stages]):
        raise UserError("--skip-stages leaves no stage to run.")
    return numbers
