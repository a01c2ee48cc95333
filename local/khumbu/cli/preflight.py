"""Checking, before the first stage, what all the chosen stages need, and whether their results still stand."""

from collections.abc import Iterable
from functools import partial

from khumbu.cli import preflight
from khumbu.engine.executors.choice import check_executors
from khumbu.engine.locks import require_free
from khumbu.engine.run import Run
from khumbu.engine.runner import StageRunner
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NEW
from khumbu.errors import Unavailable, UserError
from khumbu.extras import require_modules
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


def require_inputs(stage: Stage, planned: frozenset[str] = frozenset()) -> None:
    """Raise unless each stage that this one needs is done or `planned`, naming the one to run first."""
    waiting = stage.unfinished_upstream()
    missing = [other for other in waiting if other.info.name not in planned]
    for other in waiting if stage.run.options.only_sets else ():
        left_out = tuple(name for name in other.sets if name not in stage.run.sets and not other.pools_training_sets)
        if (
            other.run is stage.run
            and left_out
            and not other.earlier(other.info.name, left_out, other.part).is_current()
        ):
            raise UserError(
                f"{stage.info} needs all the training sets, and {other.info} is not done for {' '.join(left_out)}. "
                f"Add that to --only-sets, or stop before stage {stage.info.word}."
            )
    if not missing:
        return
    first, last = missing[0], missing[-1]
    if not (verdict := first.verdict()).begun:
        why = "" if first.sets else verdict.waits_for
        state = "has not been run" if why in ("", NEW) else f"has not finished: {why}"
    elif before := first.unfinished_upstream():
        state = f"must follow {before[-1].info}"
    else:
        state = f"is out of date ({verdict.reasons[0]})"
    corpus = "" if first.run is stage.run else f" for {first.work.prefix}"
    start, stop = first.info.word, last.info.word
    raise UserError(
        f"{stage.info} needs {first.info}{corpus}, which {state}. "
        f"Run --stage {start} --stop-stage {stop} first, or start this run at --stage {start}."
    )


def prepare(stages: list[Stage], may_leave_out: bool) -> tuple[list[Stage], list[str]]:
    """Gives the stages that can run, and notices. Everything that is missing is named in one message."""
    if stages:
        check_executors(stages[0].run.options, stages[0].work.root)
    for stage in stages:
        # Now, so that a run that will be refused does not change the settings under the one at work.
        require_free(stage.work, stage.info)
    ready, notices = [], []
    unavailable: dict[str, list[Stage]] = {}
    for stage in stages:
        try:
            left_out = {other.info.name: why for why, group in unavailable.items() for other in group}
            for other in (other for other in stage.upstream() if stage.code and other.info.name in left_out):
                raise Unavailable(left_out[other.info.name])
            notices += [notice for notice in stage.prepare() if notice not in notices]
            ready.append(stage)
        except Unavailable as error:
            unavailable.setdefault(str(error), []).append(stage)
    problems = [f"{_numbers(group)}: {why}" for why, group in unavailable.items()]
    if may_leave_out:
        notices, problems = notices + [f"leaving out {problem}" for problem in problems], []
    try:
        require_modules(module for stage in ready for module in stage.packages())
    except UserError as error:
        problems.append(str(error))
    if problems:
        raise UserError("nothing was run, because of what is missing:\n  " + "\n  ".join(problems))
    return ready, notices


def _numbers(stages: list[Stage]) -> str:
    if len(stages) == 1:
        return str(stages[0].info)
    return "stages " + ", ".join(str(stage.info).removeprefix("stage ") for stage in stages)
