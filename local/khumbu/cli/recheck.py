"""Running a stage unasked, where only that can tell whether its results still stand."""

from collections.abc import Iterable
from functools import partial

from khumbu.cli import preflight
from khumbu.engine.executors.choice import check_executors
from khumbu.engine.run import Run
from khumbu.engine.runner import StageRunner
from khumbu.engine.stage import Stage
from khumbu.recipe.with_musan import WithMusan


def recheck(run: Run, stages: list[Stage]) -> None:
    for stage in _that_may_ask(stages):
        is_chosen = any(chosen.info == stage.info for chosen in stages)
        if stage.unfinished_upstream() or not (asked := stage.recheck(is_chosen)):
            continue
        why, checking = asked
        if run.options.status or run.options.dry_run:
            print(f"{stage.info}: {why}; the next run reads the audio, and redoes only what differs")
            continue
        print(f"{stage.info}: {why}; reading the audio, to redo only what differs", flush=True)
        check_executors(run.options, run.work.root)
        StageRunner(checking).run(partial(preflight.require_inputs, checking))
        run.forget()


def _that_may_ask(stages: list[Stage]) -> Iterable[Stage]:
    """For the corpus and for MUSAN, each over all the sets that any of the stages reads."""
    parts = (part for stage in stages for part in (stage.parts() if isinstance(stage, WithMusan) else [stage]))
    found: dict[tuple[str, str], Stage] = {}
    for each in (each for part in parts for each in (*part.upstream(optional=True), part)):
        if type(each).recheck is not Stage.recheck:
            known = found.get(key := (each.info.name, each.work.prefix), each)
            found[key] = each.earlier(each.info.name, (*known.sets, *each.sets))
    return found.values()
