#!/usr/bin/env python3
"""Repair every path after the work directory or the corpus was moved or copied, recomputing nothing.

Name the new places. The audio is read once, and a file that differs is left for run.sh to redo.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from khumbu.cli import display, preflight
from khumbu.cli.main import run_tool
from khumbu.corpora.musan import Musan
from khumbu.corpora.steps.reader import corpus_of, require_same_corpus
from khumbu.corpora.steps.released import carry_times_over, released_stamp
from khumbu.engine.cleanup import all_results
from khumbu.engine.executors.base import Executor
from khumbu.engine.executors.choice import Executors
from khumbu.engine.locks import require_free, stage_lock
from khumbu.engine.run import Run
from khumbu.engine.runner import StageRunner
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady, Stamps
from khumbu.engine.task import Step
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError
from khumbu.files import LISTING
from khumbu.maintenance.relocation import moved, places_with_old_paths, repair_other_manifests
from khumbu.models.folder import model_source
from khumbu.models.records import record_folders
from khumbu.recipe.configuring import configure
from khumbu.recipe.decorators import tool
from khumbu.recipe.running import stage_as_run, start_run
from khumbu.recipe.with_musan import musan_run, wants_musan
from khumbu.settings import values
from khumbu.table.whole_sets import WholeSetStage
from khumbu.teachers.choice import as_one_value, sources_in

_PLACES = """corpus_dir musan_dir fbank_dir teacher aligner transcriber codec_model quantizer codebook_indexes word_list
    lm lm_text"""


class _NoWorkers(Executors):
    """Lets the engine write manifests again, which it does on the driver, and stops it at any computing."""

    def for_step(self, step: Step) -> Executor:
        if step.only_writes_paths:
            return super().for_step(step)
        raise NotReady("some of its shards are out of date")


@tool("work_dir", "recipe", "nj", *_PLACES.split())
def relocate(command_line: Mapping[str, Any]) -> None:
    run = start_run(_with_moved_settings(command_line))
    display.print_heading(run)
    for info in run.all_stages():
        require_free(run.work, info)
    corpus_moves: dict[str, str] = {}
    for each in (run, *([musan_run(run)] if wants_musan(run.settings) else [])):
        corpus_moves |= _follow_corpus(each)
    run.configuration.remember()

    current, left = set[tuple[str, str]](), list[str]()
    for name in run.recipe.stages:
        run.forget()
        stage = stage_as_run(run, name)
        if stage.verdict().begun and _write_again(stage):
            current |= {(task.stage, task.name) for step in stage.plan() for task in step.tasks}
        elif isinstance(stage, WholeSetStage) and stage.verdict().begun:
            left.append(name)
    record_folders(run.work)
    run.forget()
    with ExitStack() as stack:
        for info in run.all_stages():
            stack.enter_context(stage_lock(run.work, info, holder=info))
        roots = {stamp.work_dir: str(run.work.root) for _, _, stamp in all_results(run.stamps)}
        others = repair_other_manifests(run.work, run.stamps, corpus_moves, current)
    also = f", also in {others} manifests of other settings" if others else ""
    left += places_with_old_paths(run.work, run.stamps, roots | corpus_moves, current)
    if left:
        print(
            f"relocate: paths are repaired{also}, but not those of {' and '.join(left)}. "
            "run.sh writes those again, once it is asked for them"
        )
    else:
        print(f"relocate: all paths are repaired{also}")


def _with_moved_settings(command_line: Mapping[str, Any]) -> dict[str, Any]:
    """A corpus or a model that lay inside the work directory has moved with it."""
    before = configure({key: value for key, value in command_line.items() if key not in _PLACES.split()})
    stamps = Stamps(WorkDir(before.work_dir))
    roots = {
        stamp.work_dir for name in stamps.names("manifests", shards=False) if (stamp := stamps.find("manifests", name))
    }
    if not roots:
        raise UserError(f"{before.work_dir} holds no results to repair. Is --work-dir right?")
    moves = dict.fromkeys(roots, str(before.work_dir))
    places = {
        key: getattr(before.settings, each.key)
        for key, each in before.recipe.options.items()
        if each.parse in (values.path, model_source)
    }
    inside = {key: type(old)(new) for key, old in places.items() if old and (new := moved(str(old), moves)) != str(old)}
    for key in ("teacher", "quantizer"):
        sources = sources_in(getattr(before.settings, key) or "")
        if sources != (now := [moved(each, moves) for each in sources]):
            inside[key] = as_one_value(now)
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
            is_released = released_stamp(run.work, run.stamps, name) and LISTING(run.work, name).is_file()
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
    if stage.info.name == "manifests":  # only reading the audio tells whether it is the same
        StageRunner(stage).run(lambda: preflight.require_inputs(stage))
        return True
    try:
        StageRunner(stage, executors=_NoWorkers).run(lambda: preflight.require_inputs(stage))
    except NotReady as why:
        print(f"{stage.info}: {why}, and are left for run.sh")
        return False
    return True


if __name__ == "__main__":
    run_tool(relocate)
