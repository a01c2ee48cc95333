"""Sending each task to a free thread of a Dask worker, and hearing what becomes of it.

The driver names the worker, and Dask never runs a task again by itself: it would do so for finished
work whenever a worker dies, and could not take the dead one's lease back first.
"""

import functools
import itertools
import os
import pickle
import queue
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from khumbu import places
from khumbu.engine.executors import machine
from khumbu.engine.executors.base import Workplace
from khumbu.engine.executors.messages import Assignment, Event, Remote, report_seconds
from khumbu.engine.lease import Lease
from khumbu.engine.ledger import Ledger
from khumbu.engine.task import Task
from khumbu.processes import describe_exit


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


class Slots:
    def __init__(self, place: Workplace, client: Any, retries: int) -> None:
        from khumbu.engine.executors.dask.relay import relay

        self._place, self._client, self._retries = place, client, retries
        self._relay, self._remote = _ByValue(relay), Remote.of_this_driver()
        self._slots: dict[str, _Slot] = {}  # by lease
        self._dismissed: set[str] = set()  # workers not to use, though Dask lists them
        self._serials = itertools.count(1)
        self.waiting: deque[Task] = deque()
        self.threads = 1  # for each khumbu worker
        self._topic = f"khumbu-{os.urandom(6).hex()}"
        self._events: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        client.subscribe_topic(self._topic, lambda event: self._events.put(tuple(event[1])))

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def unfinished(self) -> int:
        return len(self.waiting) + sum(slot.task is not None for slot in self._slots.values())

    def drop_the_lost(self, addresses: Collection[str], ledger: Ledger) -> None:
        """`addresses` are those of the workers that the scheduler still has."""
        for slot in list(self._slots.values()):
            status = slot.futures[-1].status if slot.task else None
            if slot.task and status == "error":
                error = slot.futures[-1].exception(timeout=30)
                if type(error).__name__ != "KilledWorker":
                    ledger.failed(slot.task, f"Dask could not run {slot.task} on {slot.address}: {error}", slot.log)
            if slot.address not in addresses or status in ("error", "cancelled"):
                self._drop(slot, f"went with the Dask worker at {slot.address}", ledger)
            elif slot.sent_at and time.monotonic() - slot.sent_at > self._place.options.worker_timeout:
                self._dismissed.add(slot.address)
                self._drop(slot, f"never began, as {slot.address} is busy or paused", ledger)

    def fill(self, threads: dict[str, int], wanted: int) -> None:
        """Take a first thread of every worker before a second of any, and give each free slot a task."""
        if len(self._slots) < wanted:
            in_use = Counter(slot.address for slot in self._slots.values())
            numbers = {(slot.host, slot.number) for slot in self._slots.values()}
            usable = threads.keys() - self._dismissed
            free = sorted((turn, address) for address in usable for turn in range(in_use[address], threads[address]))
            for _, address in free[: wanted - len(self._slots)]:
                log = self._place.logs / f"worker.{next(self._serials)}.log"
                slot = _Slot(address, 1, self._place.new_lease(), log)
                while (slot.host, slot.number) in numbers:
                    slot.number += 1
                numbers.add((slot.host, slot.number))
                self._slots[slot.lease.name] = slot
        for slot in self._slots.values():
            self._feed(slot)

    def hear(self, ledger: Ledger) -> bool:
        """Wait a moment for one event. Gives whether it was a task's end."""
        try:
            lease, line = self._events.get(timeout=0.1)
        except queue.Empty:
            return False
        if not (slot := self._slots.get(lease)) or not slot.task:
            return False
        event, slot.sent_at = msgspec.json.decode(line, type=Event), None
        if event.kind == "started":
            ledger.started(slot.task, slot.log)
        elif event.kind == "advanced":
            ledger.advanced(slot.task, event.seconds)
        elif event.kind == "failed":
            ledger.failed(slot.task, event.text, slot.log, event.says_all)
        elif event.kind == "died":
            self._drop(slot, describe_exit(event.code), ledger)
        else:
            ledger.finished(slot.task)
            slot.task = None
            self._feed(slot)
        return event.kind == "done"

    def dismiss(self, addresses: Collection[str]) -> None:
        """Give up every slot, and use neither their workers nor these again."""
        self._dismissed.update(addresses, (slot.address for slot in self._slots.values()))
        while self._slots:
            self._slots.popitem()[1].lease.revoke()

    def _feed(self, slot: _Slot) -> None:
        if slot.task or not self.waiting:
            return
        slot.task, slot.sent_at = self.waiting.popleft(), time.monotonic()
        assignment = Assignment(
            context=self._place.context,
            lease=slot.lease.name,
            tasks=[slot.task],
            number=slot.number,
            threads=self.threads,
            report_seconds=report_seconds(len(self._slots)),
            remote=self._remote,
        )
        variables = machine.WORKER_VARIABLES | {"PYTHONPATH": str(places.SCRIPTS)}
        orders = (self._topic, slot.lease.name, msgspec.json.encode(assignment))
        # Bound here, so that Dask does not search the arguments for its own keys.
        call = functools.partial(self._relay, *orders, sys.executable, variables, str(slot.log))
        key = f"{slot.task.stage}-{os.urandom(16).hex()}"
        slot.futures.append(self._client.submit(call, key=key, workers=[slot.address]))

    def _drop(self, slot: _Slot, fate: str, ledger: Ledger) -> None:
        del self._slots[slot.lease.name]
        slot.futures.clear()
        again = ledger.lost([slot.task] if slot.task else [], slot.lease, fate, slot.log, self._retries)
        self.waiting.extendleft(again)
