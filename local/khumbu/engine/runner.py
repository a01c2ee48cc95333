"""Running a stage: lock it, redo what is stale and say why, clear up, and give the accounts."""

import os
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

from khumbu.code.folders import OwnCodeError
from khumbu.counts import clock
from khumbu.engine import recovery
from khumbu.engine.cleanup import Cleanup, withdraw_everywhere
from khumbu.engine.executors.base import Executor, Workplace
from khumbu.engine.executors.choice import Executors
from khumbu.engine.executors.machine import cores
from khumbu.engine.job import Context, Job
from khumbu.engine.launchers import late_files
from khumbu.engine.lease import Lease
from khumbu.engine.ledger import Ledger
from khumbu.engine.locks import stage_lock
from khumbu.engine.mixing import remove_other_forms
from khumbu.engine.stage import Detail, Stage, Verdict, explain, settings_in_force
from khumbu.engine.stamps import NEW, NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import DISK_FULL, UserError
from khumbu.storage.atomic import write_atomically
from khumbu.storage.background import spare_core

_NEARLY_FULL_BYTES = 4 << 20


@dataclass
class _Effort:
    tasks: int = 0
    audio_seconds: float = 0.0
    peak_megabytes: int = 0


class StageRunner:
    def __init__(self, stage: Stage, force: bool = False, executors: type[Executors] = Executors) -> None:
        self._stage, self._force = stage, force
        run = stage.run
        self._context = Context(
            work_dir=str(run.work.root),
            force=force,
            device=run.options.device,
            max_reject_rate=run.settings.max_reject_rate,
            batch_duration=run.options.batch_duration,
            run=os.urandom(6).hex(),
        )
        self._executors = executors(Workplace(self._context, stage.work, stage.info.name, run.options))
        self._cleanup = Cleanup(stage.work, stage.stamps, stage.info.name, self._say)
        self._effort, self._has_begun = _Effort(), False
        self._redone: set[str] = set()  # labels whose redo has been explained

    def run(self, check_inputs: Callable[[], None]) -> None:
        """`check_inputs` is called once the locks are held, when its answer can no longer change."""
        try:
            self._run(check_inputs)
        except Exception as error:
            is_explained = isinstance(error, UserError | OSError | NotReady) and not isinstance(error, OwnCodeError)
            with suppress(OSError):
                self._record(f"failed: {error if is_explained else traceback.format_exc()}")
                if self._has_begun:
                    write_atomically(
                        self._stage.work.failure(self._stage.info.name), str(error).encode(errors="replace")
                    )
            raise

    def _run(self, check_inputs: Callable[[], None]) -> None:
        stage, work = self._stage, self._stage.work
        started = time.monotonic()
        read = stage.upstream() + [other for other in stage.upstream(optional=True) if other.is_current()]
        earlier = list(dict.fromkeys(other.info for other in read))
        with ExitStack() as stack:
            for info in (stage.info, *earlier):
                stack.enter_context(stage_lock(work, info, holder=stage.info))
            stack.callback(recovery.remove_unfinished, work, stage.info.name)
            recovery.take_over(work, stage.info.name)
            stage.run.forget()
            check_inputs()
            work.failure(stage.info.name).unlink(missing_ok=True)
            self._has_begun = True
            with suppress(OSError):  # a full disk is for the work itself to report
                self._record("settings: " + " ".join(map("=".join, settings_in_force([stage]).items())))
            lease = Lease.grant(work, stage.info.name)
            stack.enter_context(lease.temporary_folder())
            stack.callback(self._executors.close)
            verdict, done = Verdict(), set[str]()
            try:
                for step in stage.plan():
                    self._run_step(step, lease)
                    verdict.add_finished(step, stage.stamps)
                    done.update(task.name for task in step.tasks)
            finally:
                for line in remove_other_forms(stage, done, self._context.run) if stage.form else ():
                    self._say(f"{stage.info.name}: {line}")
            work.activity(stage.info.name).unlink(missing_ok=True)
            # Earlier stages' files may have been kept only for the manifests that were just replaced.
            for info in (stage.info, *earlier):
                Cleanup(work, stage.stamps, info.name).sweep()
            self._sum_up(verdict, time.monotonic() - started)

    def _run_step(self, step: Step, lease: Lease) -> None:
        stage, stale = self._stage, self._stale(step)
        if step.gone:
            withdraw_everywhere(stage.work, stage.stamps, step.gone, self._say)
        self._say_why(step, stale)
        self._redo(step, [task for task, _ in stale], lease)

    def _stale(self, step: Step) -> list[tuple[Task, str]]:
        return [(task, "--force") for task in step.tasks] if self._force else self._stage.stale_tasks(step)

    def _redo(self, step: Step, tasks: list[Task], lease: Lease) -> None:
        self._cleanup.make_way(tasks)
        earlier, tasks = list[Step](), self._not_in_the_cache(tasks)
        if tasks and step.divide:
            earlier, tasks = step.divide(tasks)
        for each in earlier:
            self._redo(each, [task for task, _ in self._stale(each)], lease)
        if tasks:
            with closing(Ledger(self._stage.work, self._context.run, step, tasks, self._record)) as ledger:
                if executor := None if step.on_driver else self._executors.for_step(step):
                    self._run_on_workers(step, ledger, executor)
                else:
                    self._run_on_driver(tasks, ledger, lease)
            self._take_stock(tasks, late_files.patience() if executor and executor.is_remote else 0)
        self._cleanup.discard_former_shards(step.tasks)
        self._cleanup.discard([*step.withdrawn, *(task.name for each in earlier for task in each.tasks)])

    def _not_in_the_cache(self, tasks: list[Task]) -> list[Task]:
        """The others are taken back from there."""
        result_cache, left = self._cleanup.result_cache, []
        for task in tasks:
            if not self._force and (kept := result_cache.find(task)):
                result_cache.restore(kept)
            else:
                result_cache.drop(task.name, task)  # it must not vouch for files that are about to be written
                left.append(task)
        if count := len(tasks) - len(left):
            self._stage.stamps.forget()
            self._effort.tasks += count
            self._say(f"{self._stage.info.name}: results kept from these settings, and not computed again: {count:,}")
        return left

    def _run_on_driver(self, tasks: list[Task], ledger: Ledger, lease: Lease) -> None:
        for task in tasks:
            ledger.started(task, log=None)
            ledger.publish(at_once=True)
            try:
                with spare_core(self._stage.run.options.nj != 1 and cores() > 1):
                    Job(task, self._context, partial(ledger.advanced, task), lease).run()
            except UserError as error:
                ledger.note_failure(task, str(error))
                raise
            ledger.finished(task)

    def _run_on_workers(self, step: Step, ledger: Ledger, executor: Executor) -> None:
        try:
            executor.run(step, ledger)
        except UserError as error:
            disk = os.statvfs(self._stage.work.root)  # a job on a full disk has nowhere to say so
            if DISK_FULL not in str(error) and disk.f_bavail * disk.f_frsize < _NEARLY_FULL_BYTES:
                raise UserError(f"{error}\nThe likely cause is that the {DISK_FULL}.") from None
            raise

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

    def _take_stock(self, tasks: list[Task], patience: float) -> None:
        """Results from other machines have `patience` seconds to show here."""
        stamps, unseen = self._stage.stamps, list(tasks)

        def all_shown() -> bool:
            stamps.forget()
            unseen[:] = [task for task in unseen if not stamps.was_made_by(self._context.run, task)]
            return not unseen

        if not late_files.wait_until(all_shown, lambda: stamps.folders_of(unseen), patience):
            reason = stamps.why_stale(unseen[0], self._context.max_reject_rate) or "its stamp is an earlier run's"
            raise UserError(f"{unseen[0]} ended, but its result is not in place: {reason}.")
        for task in tasks:
            stamp = self._stage.stamps.of(task)
            self._effort.tasks += 1
            self._effort.audio_seconds += stamp.audio_seconds
            self._effort.peak_megabytes = max(self._effort.peak_megabytes, stamp.peak_megabytes)

    def _sum_up(self, verdict: Verdict, wall_seconds: float) -> None:
        stage, effort = self._stage, self._effort
        for line in stage.findings:
            is_quiet = isinstance(line, Detail) and line.run != self._context.run
            (self._record if is_quiet else self._say)(f"{stage.info.name}: {line}")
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
        self._record(line)

    def _record(self, line: str) -> None:
        logs = self._stage.work.logs(self._stage.info.name)
        logs.mkdir(parents=True, exist_ok=True)
        with (logs / "stage.log").open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n")


def lines_if_done(stage: Stage) -> list[str]:
    verdict = stage.verdict()
    lines = (f"{stage.info.name}: {line}" for line in verdict.findings if not isinstance(line, Detail))
    return [*lines, summary(stage, verdict, "up to date")]


def summary(stage: Stage, verdict: Verdict, outcome: str) -> str:
    places = f"in {', '.join(verdict.places)}" if verdict.places else ""
    return f"{stage.info}: " + "; ".join(str(each) for each in (verdict.counts, places, outcome) if each)
