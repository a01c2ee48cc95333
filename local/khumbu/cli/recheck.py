"""Reading the audio again where only that can tell whether the results still stand."""

from collections.abc import Iterable

from khumbu.cli import preflight
from khumbu.cli.with_musan import WithMusan
from khumbu.corpora.manifests_stage import ManifestsStage
from khumbu.engine.job import Context
from khumbu.engine.runner import StageRunner
from khumbu.engine.stage import Run, Stage
from khumbu.executors.base import Workplace
from khumbu.executors.choice import ChosenExecutor, check_executors

_AS_RELEASED = "these results are khumbu 0.1.0's, which knew audio by its size and time"


def run_stage(stage: Stage, force: bool = False) -> None:
    def executor(context: Context) -> ChosenExecutor:
        return ChosenExecutor(Workplace(context, stage.work, stage.info.name, stage.run.options))

    StageRunner(stage, executor, force).run(check_inputs=lambda: preflight.require_inputs(stage))


def recheck(run: Run, stages: list[Stage]) -> None:
    """Run stage 1 unasked, if these stages read it and it has most likely nothing to change."""
    is_chosen = any(stage.info == ManifestsStage.info for stage in stages)
    for stage in _first_stages(stages):
        if stage.unfinished_upstream():
            continue
        if stage.is_as_released():
            why = _AS_RELEASED
        elif not is_chosen and stage.files_were_only_moved():
            why = "files of the corpus were moved, replaced or written to"
        else:
            continue
        if run.options.status or run.options.dry_run:
            print(f"{stage.info}: {why}; the next run reads the audio, and redoes only what differs")
            continue
        print(f"{stage.info}: {why}; reading the audio, to redo only what differs", flush=True)
        check_executors(run.options, run.work.root)
        run_stage(stage.upgrading())
        run.forget()


def _first_stages(stages: list[Stage]) -> Iterable[ManifestsStage]:
    """For the corpus and for MUSAN, each over all the sets that any of the stages reads."""
    parts = (part for stage in stages for part in (stage.parts() if isinstance(stage, WithMusan) else [stage]))
    found: dict[str, ManifestsStage] = {}
    for each in (each for part in parts for each in (*part.upstream(optional=True), part)):
        if isinstance(each, ManifestsStage):
            sets = (*found[each.work.prefix].sets, *each.sets) if each.work.prefix in found else each.sets
            found[each.work.prefix] = ManifestsStage(each.run, tuple(dict.fromkeys(sets)))
    return found.values()
