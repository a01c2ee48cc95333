"""Tasks as an array job through a Kaldi-style launcher. Each job has a share of them, and loads a model once."""

import contextlib
import heapq
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from khumbu.engine.executors import machine
from khumbu.engine.executors.base import Workplace
from khumbu.engine.executors.launch import Launch, Launcher
from khumbu.engine.executors.messages import TASK_FAILED, Assignment, Event, Remote, report_seconds
from khumbu.engine.launchers import late_files
from khumbu.engine.launchers.logs import Ending
from khumbu.engine.lease import Lease
from khumbu.engine.ledger import Ledger
from khumbu.engine.task import Step, Task

# Each launcher polls the scheduler, so later retries wait and go together.
_MOST_LAUNCHES = 4
_FILES_A_SECOND = 500


@dataclass
class _Share:
    worker: int  # kept through retries, as it chooses the GPU
    tasks: list[Task]


@dataclass
class _Job:
    """Followed through the file of events that it appends to."""

    share: _Share
    lease: Lease
    events: Path
    log: Path
    read_so_far: int = 0

    def follow(self, ledger: Ledger) -> None:
        for event in self._new_events():
            task = self.share.tasks[event.task]
            if event.kind == "started":
                ledger.started(task, self.log)
            elif event.kind == "advanced":
                ledger.advanced(task, event.seconds)
            elif event.kind == "done":
                ledger.finished(task)
            else:
                ledger.failed(task, event.text, self.log, event.says_all)

    def _new_events(self) -> list[Event]:
        try:
            with self.events.open("rb") as file:
                file.seek(self.read_so_far)
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            return []
        self.read_so_far += sum(len(line) + 1 for line in lines)
        events = []
        for line in lines:
            with contextlib.suppress(msgspec.DecodeError):  # a full disk cuts lines short
                events.append(msgspec.json.decode(line, type=Event))
        return events


class LauncherExecutor:
    def __init__(self, place: Workplace, cmd: str) -> None:
        self._place, self._launcher = place, Launcher(cmd)
        self._remote = Remote.of_this_driver()
        self._launches: dict[Launch, dict[int, _Job]] = {}  # each with its jobs that have not ended
        self.is_remote = not self._launcher.is_local
        self._retries = place.retries(default=machine.GRID_RETRIES if self.is_remote else 0)
        # A second array would run past the user's limit on jobs at a time.
        limited = any(word.startswith(("--max-jobs-run", "-tc")) for word in self._launcher.options)
        self._most_launches = 1 if limited else _MOST_LAUNCHES

    def run(self, step: Step, ledger: Ledger) -> None:
        place = self._place
        default = machine.GRID_WORKERS if self.is_remote else machine.default_workers(step, place.context.device)
        waiting = _share_out(ledger.tasks, min(len(ledger.tasks), place.options.nj or default))
        stem, rounds, pause = ledger.tasks[0].function.name, 0, 0.05
        longest_pause = min(2.0, max(0.25, len(waiting) / _FILES_A_SECOND))
        while waiting or self._launches:
            if waiting and len(self._launches) < self._most_launches:
                self._launch(waiting, f"{stem}.retry{rounds}" if rounds else stem)
                waiting, rounds = [], rounds + 1
            time.sleep(pause)
            pause = min(1.1 * pause, longest_pause)
            for launch in list(self._launches):
                waiting += self._follow(launch, ledger)
            ledger.publish()

    def _launch(self, shares: list[_Share], stem: str) -> None:
        place = self._place
        launch = Launch(place, self._launcher, stem, len(shares))
        jobs = self._launches[launch] = {}
        threads = 1 if self.is_remote else place.options.nj or machine.cores()
        for number, share in enumerate(shares, 1):
            jobs[number] = _Job(share, place.new_lease(), launch.folder / f"{number}.events", launch.log(number))
            assignment = Assignment(
                context=place.context,
                lease=jobs[number].lease.name,
                tasks=share.tasks,
                number=share.worker,
                threads=threads,
                report_seconds=report_seconds(len(shares)),
                remote=self._remote,
            )
            (launch.folder / f"{number}.json").write_bytes(msgspec.json.encode(assignment))
        launch.start("khumbu.engine.executors.worker", threads)

    def _follow(self, launch: Launch, ledger: Ledger) -> list[_Share]:
        """Gives what must be run again."""
        jobs = self._launches[launch]
        endings = launch.endings(jobs, ledger.say)
        late_files.refresh(launch.folder)
        for job in jobs.values():  # after the endings, so that no last event is missed
            job.follow(ledger)
        again = [self._settle(jobs.pop(number), ending, ledger) for number, ending in endings.items()]
        if not jobs:
            # Kaldi's launchers wait long for a task that was lost, so they get no time to.
            launch.stop(grace=0 if any(share.tasks for share in again) else 5)
            del self._launches[launch]
        return [share for share in again if share.tasks]

    def _settle(self, job: _Job, ending: Ending, ledger: Ledger) -> _Share:
        tasks = job.share.tasks
        if ending.code == 0:
            for task in tasks:
                ledger.finished(task)
            return _Share(job.share.worker, [])
        if ending.code == TASK_FAILED:  # and its event is late, or there was no room for it
            task = next((task for task in tasks if not ledger.is_done(task)), tasks[-1])
            ledger.failed(task, f"the job on {task} failed.", job.log)
        return _Share(job.share.worker, ledger.lost(tasks, job.lease, ending.fate, job.log, self._retries))

    def close(self) -> None:
        while self._launches:
            self._launches.popitem()[0].stop()


def _share_out(tasks: list[Task], count: int) -> list[_Share]:
    """Each task, longest first, goes to the job with the least audio so far."""
    shares = [_Share(number + 1, []) for number in range(count)]
    loads = [(0.0, 0, number) for number in range(count)]
    for task in tasks:
        seconds, size, number = loads[0]
        shares[number].tasks.append(task)
        heapq.heapreplace(loads, (seconds + task.seconds, size + 1, number))
    return shares
