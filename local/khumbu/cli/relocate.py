"""local/relocate.py."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from khumbu.audit.stage import audited_sets
from khumbu.cli import display, preflight
from khumbu.cli.pipeline import STAGE_CLASSES, make_stage, start_run
from khumbu.cli.recheck import run_stage
from khumbu.cli.with_musan import musan_run, wants_musan
from khumbu.corpora.manifests_stage import ManifestsStage
from khumbu.corpora.musan import Musan
from khumbu.corpora.registry import corpus_of
from khumbu.corpora.released import carry_times_over, released_stamp
from khumbu.corpora.sameness import require_same_corpus
from khumbu.engine.ledger import Ledger
from khumbu.engine.locks import require_free, stage_lock
from khumbu.engine.runner import StageRunner
from khumbu.engine.stage import Run, Stage
from khumbu.engine.stamps import NotReady, Stamps
from khumbu.engine.task import Step
from khumbu.errors import UserError
from khumbu.models.store import record_folders
from khumbu.paths import StateDir
from khumbu.settings.layers import configure
from khumbu.settings.stages import AUDIT, STAMPED
from khumbu.upkeep.relocation import moved, repair_other_manifests

_PLACES = (
    "corpus_dir",
    "musan_dir",
    "teacher",
    "codec_model",
    "fbank_dir",
    "quantizer",
    "codebook_indexes",
    "word_list",
    "lm",
    "lm_text",
    "data",
    "label_dir",
    "init_model",
    "exclude_ids",
    "audit_teacher",
)


class _NoWorkers:
    """Lets the engine write manifests again, which it does on the driver, and stops it at any computing."""

    is_remote = False

    def run(self, step: Step, ledger: Ledger) -> None:
        raise NotReady(f"{len(ledger.tasks):,} of its shards are out of date")

    def close(self) -> None:
        pass


def relocate(command_line: Mapping[str, Any]) -> None:
    run = start_run(_with_moved_settings(command_line))
    display.print_heading(run)
    for info in STAMPED.values():
        require_free(run.work, info)
    corpus_moves: dict[str, str] = {}
    for each in (run, *([musan_run(run)] if wants_musan(run.settings) else [])):
        corpus_moves |= _follow_corpus(each)
    run.configuration.remember()

    current: set[tuple[str, str]] = set()
    numbers, audited = list(STAGE_CLASSES), audited_sets(run)
    if audited:
        numbers.insert(STAMPED["cuts"].number, AUDIT.number)  # which may read it
    for number in numbers:
        run.forget()
        stage = make_stage(run, number, audited if number == AUDIT.number else None)
        if stage.verdict().begun and _write_again(stage):
            current |= {(task.stage, task.name) for step in stage.steps() for task in step.tasks}
    record_folders(run.work)
    run.forget()
    with ExitStack() as stack:
        for info in STAMPED.values():
            stack.enter_context(stage_lock(run.work, info, holder=info))
        others = repair_other_manifests(run.work, run.stamps, corpus_moves, current)
    print(f"relocate: all paths are repaired{f', also in {others} manifests of other settings' if others else ''}")


def _with_moved_settings(command_line: Mapping[str, Any]) -> dict[str, Any]:
    """A corpus or a model that lay inside the work directory has moved with it."""
    before = configure({key: value for key, value in command_line.items() if key not in _PLACES})
    stamps = Stamps(StateDir(before.work_dir))
    roots = {
        stamp.work_dir for name in stamps.names("manifests", shards=False) if (stamp := stamps.find("manifests", name))
    }
    if not roots:
        raise UserError(f"{before.work_dir} holds no results to repair. Is --work-dir right?")
    moves = dict.fromkeys(roots, str(before.work_dir))
    places = {key: getattr(before.settings, key) for key in _PLACES}
    inside = {key: type(old)(new) for key, old in places.items() if old and (new := moved(str(old), moves)) != str(old)}
    return inside | dict(command_line)


def _follow_corpus(run: Run) -> dict[str, str]:
    """Gives the corpus's old folders, each with the new."""
    corpus, moves = corpus_of(run), {}
    if run.settings.corpus_dir:
        corpus.check_on_disk(run.sets)
    if run.work.prefix == Musan.prefix:  # a run checks only its own corpus as it starts
        require_same_corpus(run)
    for key in run.stamps.names("manifests", shards=False):  # also sets that the settings no longer name
        stamp, name = run.stamps.find("manifests", key), key.removeprefix(f"{run.work.prefix}_").partition("/")[0]
        if stamp and key == f"{run.work.prefix}_{name}/manifests":
            moves[stamp.facts["folder"]] = str(corpus.folder)
            is_released = released_stamp(run.work, run.stamps, name) and run.work.listing(name).is_file()
            if is_released and (count := carry_times_over(run.work, stamp, corpus.folder, name)):
                print(
                    f"relocate: khumbu 0.1.0 noted no contents, so {count:,} files of {name} are taken by their sizes"
                )
    return moves


def _write_again(stage: Stage) -> bool:
    if stage.unfinished_upstream():
        return False
    if stage.verdict().done:
        return True
    if stage.info == ManifestsStage.info:  # only reading the audio tells whether it is the same
        run_stage(stage)
        return True
    try:
        StageRunner(stage, lambda context: _NoWorkers(), force=False).run(lambda: preflight.require_inputs(stage))
    except NotReady as why:
        print(f"{stage.info}: {why}, and are left for run.sh")
        return False
    return True
