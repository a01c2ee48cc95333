"""Running a stage: lock it, redo what is stale and say why, clear up, and give the accounts."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from khumbu.engine import cleanup
from khumbu.engine.job import Context, Job
from khumbu.engine.locks import stage_lock
from khumbu.engine.progress import Progress, clock
from khumbu.engine.stage import Stage, Verdict, explain
from khumbu.engine.stamps import NEW
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.executors.base import Executor


@dataclass
class _Effort:
    tasks: int = 0
    audio_seconds: float = 0.0
    peak_megabytes: int = 0


class StageRunner:
    def __init__(self, stage: Stage, make_executor: Callable[[Context], Executor], force: bool) -> None:
        self._stage, self._force = stage, force
        run = stage.run
        self._context = Context(
            str(run.work.root), force, run.options.device, run.settings.max_reject_rate, run.options.batch_duration
        )
        self._make_executor = make_executor
        self._effort = _Effort()
        self._redone: set[str] = set()  # labels whose redo has been explained

    def run(self, check_inputs: Callable[[], None]) -> None:
        """`check_inputs` is called once the locks are held, when its answer can no longer change."""
        stage, work = self._stage, self._stage.work
        started = time.monotonic()
        read = stage.upstream() + [other for other in stage.upstream(optional=True) if other.is_current()]
        earlier = list(dict.fromkeys(other.info for other in read))
        with ExitStack() as stack:
            for info in (stage.info, *earlier):
                stack.enter_context(stage_lock(work, info, holder=stage.info))
            stage.run.forget()
            check_inputs()
            cleanup.remove_unfinished(work, stage.info.name)
            stack.callback(cleanup.remove_unfinished, work, stage.info.name)
            executor = stack.enter_context(closing(self._make_executor(self._context)))
            verdict = Verdict()
            for step in stage.steps():
                self._run_step(step, executor)
                verdict.add_finished(step, stage.stamps)
            # Earlier stages' files may have been kept only for the manifests that were just replaced.
            for info in (stage.info, *earlier):
                cleanup.sweep(work, stage.stamps, info.name)
            self._sum_up(verdict, time.monotonic() - started)

    def _run_step(self, step: Step, executor: Executor) -> None:
        stage = self._stage
        stale = [(task, "--force") for task in step.tasks] if self._force else stage.stale_tasks(step)
        tasks = [task for task, _ in stale]
        if tasks:
            self._say_why(step, stale)
            cleanup.retire(stage.work, stage.stamps, stage.info.name, [task.name for task in tasks])
            with closing(Progress(stage.info.name, sum(task.seconds for task in tasks))) as progress:
                if step.on_driver:
                    for task in tasks:
                        Job(task, self._context, progress.advance).run()
                else:
                    executor.run(step, sorted(tasks, key=lambda task: -task.seconds), progress.advance)
            stage.stamps.forget()
            self._take_stock(tasks)
        cleanup.discard_former_shards(stage.work, stage.stamps, stage.info.name, step.tasks)
        cleanup.discard(stage.work, stage.stamps, stage.info.name, list(step.withdrawn))

    def _say_why(self, step: Step, stale: list[tuple[Task, str]]) -> None:
        """A first run needs no reason, and nor does a single task that follows from an explained redo."""
        groups = {task.group for task, _ in stale if task.is_shard}
        begun = {group for group in groups if any(self._stage.stamps.names(self._stage.info.name, group))}
        worth_a_line = [
            (task, reason)
            for task, reason in stale
            if (task.group in begun if task.is_shard else reason != NEW and task.label not in self._redone)
        ]
        for line in explain(step, worth_a_line):
            self._say(line)
        self._redone.update(task.label for task, _ in worth_a_line)

    def _take_stock(self, tasks: list[Task]) -> None:
        for task in tasks:
            if reason := self._stage.stamps.why_stale(task, self._context.max_reject_rate):
                raise UserError(f"{task} ended, but its result is not in place: {reason}.")
            stamp = self._stage.stamps.of(task)
            self._effort.tasks += 1
            self._effort.audio_seconds += stamp.audio_seconds
            self._effort.peak_megabytes = max(self._effort.peak_megabytes, stamp.peak_megabytes)

    def _sum_up(self, verdict: Verdict, wall_seconds: float) -> None:
        stage, effort = self._stage, self._effort
        for line in stage.findings():
            self._say(line)
        if not effort.tasks:
            self._say(summary(stage, verdict, "up to date"))
            return
        if verdict.counts:
            for note, times in sorted(verdict.counts.notes.items()):
                self._say(f"{stage.info.name}: {note}: {times:,}")
            if verdict.counts.rejected.utterances:
                self._say(f"{stage.info.name}: the rejects are named in {stage.work.rejects(stage.info.name, '*')}")
        cost = [clock(wall_seconds), f"peak {effort.peak_megabytes:,} MB"]
        if effort.audio_seconds:
            speed = effort.audio_seconds / wall_seconds
            cost.insert(1, f"{speed:,.{1 if speed < 100 else 0}f}x real time")
        self._say(summary(stage, verdict, ", ".join(cost)))

    def _say(self, line: str) -> None:
        print(line, flush=True)
        logs = self._stage.work.logs(self._stage.info.name)
        logs.mkdir(parents=True, exist_ok=True)
        with (logs / "stage.log").open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n")


def summary(stage: Stage, verdict: Verdict, outcome: str) -> str:
    return f"{stage.info}: {verdict.counts}; {outcome}" if verdict.counts else f"{stage.info}: {outcome}"
