"""The stages by number, and the run that they belong to."""

from collections.abc import Mapping
from typing import Any

from khumbu.codec.stage import CodecStage
from khumbu.corpora.download_stage import DownloadStage
from khumbu.corpora.manifests_stage import ManifestsStage
from khumbu.corpora.registry import corpus_class
from khumbu.cuts.stage import CutsStage
from khumbu.distill.codebooks_stage import CodebooksStage
from khumbu.distill.quantizer_stage import QuantizerStage
from khumbu.distill.teacher_stage import TeacherStage
from khumbu.engine.stage import Run, Stage
from khumbu.errors import UserError
from khumbu.features.fbank_stage import FbankStage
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
)
STAGE_CLASSES = {stage.info.number: stage for stage in _CLASSES}


def start_run(command_line: Mapping[str, Any]) -> Run:
    configuration = configure(command_line)
    settings = configuration.settings
    if settings.corpus_dir and configuration.work_dir.is_relative_to(settings.corpus_dir.resolve()):
        raise UserError(f"--work-dir {configuration.work_dir} is inside --corpus-dir, which is never written to.")
    return Run(configuration, settings.prefix or corpus_class(configuration.recipe.corpus).prefix)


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
