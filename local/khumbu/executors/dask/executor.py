"""Sending each task to a free Dask worker.

The driver names the worker, and Dask never runs a task again by itself: it would do so for finished
work whenever a worker dies, and could not take the dead one's lease back first.
"""

import contextlib
import functools
import itertools
import os
import pickle
import queue
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from khumbu import paths
from khumbu.engine.lease import Lease
from khumbu.engine.ledger import Ledger
from khumbu.engine.progress import clock
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.executors import machine
from khumbu.executors.base import Workplace
from khumbu.executors.dask.checks import OWN_CLUSTERS
from khumbu.executors.dask.cluster import Cluster
from khumbu.executors.dask.fleet import Fleet
from khumbu.executors.dask.resources import LAUNCHERS, Resources, grid_resources
from khumbu.executors.messages import Assignment, Event, Remote, report_seconds
from khumbu.processes import describe_exit

_NOTICE_AFTER_SECONDS = 30.0
_IDLE_SECONDS = 60.0  # after which a grid gets its slots back, while the driver works alone


@dataclass
class _Slot:
    """A thread of a Dask worker, and the khumbu worker that it relays to."""

    address: str
    number: int  # on its host
    lease: Lease
    log: Path
    task: Task | None = None
    sent_at: float | None = None  # until the task starts
    futures: deque[Any] = field(default_factory=lambda: deque(maxlen=2))  # the one before may not have returned

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0]


class _ByValue:
    """Arrives as the function itself, where Dask would send only its name."""

    def __init__(self, function: Callable[..., None]) -> None:
        import cloudpickle

        cloudpickle.register_pickle_by_value(sys.modules[function.__module__])
        self._function, self._pickled = function, cloudpickle.dumps(function)

    def __call__(self, *arguments: object) -> None:
        self._function(*arguments)

    def __reduce__(self) -> tuple[Callable[[bytes], object], tuple[bytes]]:
        return pickle.loads, (self._pickled,)


class DaskExecutor:
    def __init__(self, place: Workplace, name: str, options_of: Callable[[Step], str]) -> None:
        self._place, self._name, self._options_of = place, name, options_of
        self.is_remote = name != "local"
        self._remote, self._retries = Remote.of_this_driver(), place.retries(default=machine.GRID_RETRIES)
        self._cluster = Cluster(name, place.logs / "dask.log")
        self._fleet = Fleet(place, name, self._cluster, self._retries) if name in OWN_CLUSTERS else None
        self._topic = f"khumbu-{os.urandom(6).hex()}"
        self._events: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._slots: dict[str, _Slot] = {}  # by lease
        self._dismissed: set[str] = set()  # workers not to use, though Dask lists them
        self._serials = itertools.count(1)
        self._threads = 1
        self._at_rest = False
        self._idle_timer: threading.Timer | None = None

    def run(self, step: Step, ledger: Ledger) -> None:
        size = self._prepare(step, ledger)
        waiting, timeout = deque(ledger.tasks), self._place.options.worker_timeout
        next_check, unserved_since, noticed = 0.0, time.monotonic(), False
        while not ledger.complete:
            if (now := time.monotonic()) >= next_check:
                self._check_workers(size, waiting, ledger)
                next_check = now + (1.0 if len(self._slots) >= min(size, len(ledger.tasks)) or noticed else 0.2)
                if self._slots:
                    unserved_since = now
                elif now - unserved_since > timeout:
                    why = self._fleet.why_none_came() if self._fleet else f"{self._cluster.address} has none free."
                    raise UserError(f"no Dask worker came in {clock(timeout)} (--worker-timeout). {why}")
                elif now - unserved_since > _NOTICE_AFTER_SECONDS and not noticed:
                    noticed = True
                    ledger.say(f"waiting for Dask's workers, for up to {clock(timeout)}")
                for slot in self._slots.values():
                    self._feed(slot, waiting)
            with contextlib.suppress(queue.Empty):
                self._hear(*self._events.get(timeout=0.1), waiting, ledger)
            ledger.publish()
        self._at_rest = True
        if self._name in LAUNCHERS:
            self._idle_timer = threading.Timer(_IDLE_SECONDS, self._dismiss_workers)
            self._idle_timer.daemon = True
            self._idle_timer.start()

    def _prepare(self, step: Step, ledger: Ledger) -> int:
        """Gives the number of workers to use."""
        place = self._place
        self._at_rest = False
        self._stop_idle_timer()
        if self._name in LAUNCHERS:
            resources, size = grid_resources(self._name, self._options_of(step), step.gigabytes), machine.GRID_WORKERS
        elif self._name == "local":
            resources = Resources(threads=place.options.nj or machine.cores())
            size = machine.default_workers(step, place.context.device)
        else:
            resources, size = Resources(), len(ledger.tasks)
        if self._cluster.client is None:
            self._connect(resources, ledger)
        if self._fleet and self._fleet.resources != resources:
            self._dismiss_workers()
            self._fleet.resources = resources
        self._threads = resources.threads
        return place.options.nj or size

    def _connect(self, resources: Resources, ledger: Ledger) -> None:
        self._cluster.connect(resources.interface, self._place.options.dask_dashboard)
        from khumbu.executors.dask.relay import relay

        self._relay = _ByValue(relay)
        self._cluster.client.subscribe_topic(self._topic, lambda event: self._events.put(tuple(event[1])))
        if self._cluster.dashboard:
            ledger.say(f"Dask's dashboard is at {self._cluster.dashboard}")

    def _check_workers(self, size: int, waiting: deque[Task], ledger: Ledger) -> None:
        threads = self._cluster.threads_by_worker()
        for slot in list(self._slots.values()):
            failure = slot.task and slot.futures[-1].status in ("error", "cancelled")
            if slot.address not in threads or (failure and self._was_lost(slot, ledger)):
                self._drop(slot, f"went with the Dask worker at {slot.address}", waiting, ledger)
            elif slot.sent_at and time.monotonic() - slot.sent_at > self._place.options.worker_timeout:
                self._dismissed.add(slot.address)
                self._drop(slot, f"never began: {slot.address} is busy or paused", waiting, ledger)
        busy = sum(slot.task is not None for slot in self._slots.values())
        wanted = min(size, busy + len(waiting))
        if self._fleet:
            self._fleet.keep_up(wanted, ledger)
        self._add_slots({a: n for a, n in threads.items() if a not in self._dismissed}, wanted)

    def _was_lost(self, slot: _Slot, ledger: Ledger) -> bool:
        future = slot.futures[-1]
        error = None if future.status == "cancelled" else future.exception(timeout=30)
        if slot.task and error and type(error).__name__ != "KilledWorker":
            ledger.failed(slot.task, f"Dask could not run {slot.task} on {slot.address}: {error!r}", slot.log)
        return True

    def _add_slots(self, threads: dict[str, int], wanted: int) -> None:
        """A first thread of every worker, before a second of any."""
        if len(self._slots) >= wanted:
            return
        in_use = Counter(slot.address for slot in self._slots.values())
        numbers = {(slot.host, slot.number) for slot in self._slots.values()}
        free = sorted((turn, address) for address, count in threads.items() for turn in range(in_use[address], count))
        for _, address in free[: wanted - len(self._slots)]:
            log = self._place.logs / f"worker.{next(self._serials)}.log"
            slot = _Slot(address, 1, self._place.new_lease(), log)
            while (slot.host, slot.number) in numbers:
                slot.number += 1
            numbers.add((slot.host, slot.number))
            self._slots[slot.lease.name] = slot

    def _feed(self, slot: _Slot, waiting: deque[Task]) -> None:
        if slot.task or not waiting:
            return
        slot.task, slot.sent_at = waiting.popleft(), time.monotonic()
        assignment = Assignment(
            context=self._place.context,
            lease=slot.lease.name,
            tasks=[slot.task],
            number=slot.number,
            threads=self._threads,
            report_seconds=report_seconds(len(self._slots)),
            remote=self._remote,
        )
        variables = machine.WORKER_VARIABLES | {"PYTHONPATH": str(paths.LIBRARY)}
        call = functools.partial(
            self._relay,
            *(self._topic, slot.lease.name, msgspec.json.encode(assignment), sys.executable, variables, str(slot.log)),
        )
        key = f"{slot.task.stage}-{os.urandom(16).hex()}"
        slot.futures.append(self._cluster.client.submit(call, key=key, workers=[slot.address]))

    def _hear(self, lease: str, line: bytes, waiting: deque[Task], ledger: Ledger) -> None:
        if not (slot := self._slots.get(lease)) or not slot.task:
            return
        event, slot.sent_at = msgspec.json.decode(line, type=Event), None
        if event.kind == "started":
            ledger.started(slot.task, slot.log)
        elif event.kind == "advanced":
            ledger.advanced(slot.task, event.seconds)
        elif event.kind == "failed":
            ledger.failed(slot.task, event.text, slot.log)
        elif event.kind == "died":
            self._drop(slot, describe_exit(event.code), waiting, ledger)
        else:
            ledger.finished(slot.task)
            slot.task = None
            if self._fleet:
                self._fleet.note_progress()
            self._feed(slot, waiting)

    def _drop(self, slot: _Slot, fate: str, waiting: deque[Task], ledger: Ledger) -> None:
        del self._slots[slot.lease.name]
        slot.futures.clear()
        waiting.extendleft(ledger.lost([slot.task] if slot.task else [], slot.lease, fate, slot.log, self._retries))

    def _dismiss_workers(self) -> None:
        assert self._fleet
        self._dismissed.update(slot.address for slot in self._slots.values())
        with contextlib.suppress(UserError):  # the next step finds that out again
            self._dismissed.update(self._cluster.threads_by_worker())
        self._fleet.disband()
        while self._slots:
            self._slots.popitem()[1].lease.revoke()

    def _stop_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer.join()

    def close(self) -> None:
        """On a cluster that lives on, khumbu's workers end when their leases do."""
        self._stop_idle_timer()
        self._slots.clear()
        try:
            if self._fleet and not self._at_rest:
                self._fleet.disband()
            self._cluster.close()
        finally:
            if self._fleet:
                self._fleet.disband(grace=2)  # they leave when their scheduler does
