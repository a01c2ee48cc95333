"""A stage on Dask: its cluster from the first step that needs one, and enough workers for each step."""

import contextlib
import threading
import time
from collections.abc import Callable

from khumbu.counts import clock
from khumbu.engine.executors import machine
from khumbu.engine.executors.base import Workplace
from khumbu.engine.executors.dask.checks import OWN_CLUSTERS
from khumbu.engine.executors.dask.cluster import Cluster
from khumbu.engine.executors.dask.fleet import Fleet
from khumbu.engine.executors.dask.resources import LAUNCHERS, Resources, grid_resources
from khumbu.engine.executors.dask.slots import Slots
from khumbu.engine.ledger import Ledger
from khumbu.engine.task import Step
from khumbu.errors import UserError

_NOTICE_AFTER_SECONDS = 30.0
IDLE_SECONDS = 60.0  # after which a grid gets its slots back, while the driver works alone


class DaskExecutor:
    def __init__(self, place: Workplace, name: str, options_of: Callable[[Step], str]) -> None:
        self._place, self._name, self._options_of = place, name, options_of
        self.is_remote = name != "local"
        self._retries = place.retries(default=machine.GRID_RETRIES)
        self._cluster = Cluster(name, place.logs / "dask.log")
        self._fleet = Fleet(place, name, self._cluster, self._retries) if name in OWN_CLUSTERS else None
        self._slots: Slots | None = None
        self._at_rest = False
        self._idle_timer: threading.Timer | None = None

    def run(self, step: Step, ledger: Ledger) -> None:
        self._at_rest = False
        self._stop_idle_timer()
        resources, size = self._needs(step)
        slots = self._slots_for(resources, ledger)
        slots.waiting.extend(ledger.tasks)
        self._work_through(slots, self._place.options.nj or size, ledger)
        self._at_rest = True
        if self._name in LAUNCHERS:
            self._idle_timer = threading.Timer(IDLE_SECONDS, self._dismiss_workers)
            self._idle_timer.daemon = True
            self._idle_timer.start()

    def _needs(self, step: Step) -> tuple[Resources, int]:
        """Of a job, and the number of workers without --nj."""
        if self._name in LAUNCHERS:
            return grid_resources(self._name, self._options_of(step), step.gigabytes), machine.GRID_WORKERS
        if self._name == "local":
            threads = self._place.options.nj or machine.cores()
            return Resources(threads=threads), machine.default_workers(step, self._place.context.device)
        return Resources(), len(step.tasks)

    def _slots_for(self, resources: Resources, ledger: Ledger) -> Slots:
        if self._slots is None:
            self._cluster.connect(resources.interface, self._place.options.dask_dashboard)
            self._slots = Slots(self._place, self._cluster.client, self._retries)
            if self._cluster.dashboard:
                ledger.say(f"Dask's dashboard is at {self._cluster.dashboard}")
        if self._fleet and self._fleet.resources != resources:
            self._dismiss_workers()
            self._fleet.resources = resources
        self._slots.threads = resources.threads
        return self._slots

    def _work_through(self, slots: Slots, size: int, ledger: Ledger) -> None:
        timeout = self._place.options.worker_timeout
        next_check, unserved_since, noticed = 0.0, time.monotonic(), False
        while not ledger.complete:
            if (now := time.monotonic()) >= next_check:
                threads = self._cluster.threads_by_worker()
                slots.drop_the_lost(threads, ledger)
                wanted = min(size, slots.unfinished)
                if self._fleet:
                    self._fleet.keep_up(wanted, ledger)
                slots.fill(threads, wanted)
                next_check = time.monotonic() + (1.0 if len(slots) or noticed else 0.2)
                if len(slots) or ledger.complete:
                    unserved_since = now
                elif now - unserved_since > timeout:
                    why = self._fleet.why_none_came() if self._fleet else f"{self._cluster.address} has none free."
                    raise UserError(f"no Dask worker came in {clock(timeout)} (--worker-timeout). {why}")
                elif now - unserved_since > _NOTICE_AFTER_SECONDS and not noticed:
                    noticed = True
                    ledger.say(f"waiting for Dask's workers, for up to {clock(timeout)}")
            if slots.hear(ledger) and self._fleet:
                self._fleet.note_progress()
            ledger.publish()

    def _dismiss_workers(self) -> None:
        assert self._fleet and self._slots is not None
        with contextlib.suppress(UserError):  # the next step finds that out again
            self._slots.dismiss(self._cluster.threads_by_worker())
        self._fleet.disband()

    def _stop_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer.join()

    def close(self) -> None:
        """On a cluster that lives on, khumbu's workers end when their leases do."""
        self._stop_idle_timer()
        try:
            if self._fleet and not self._at_rest:
                self._fleet.disband()
            self._cluster.close()
        finally:
            if self._fleet:
                self._fleet.disband(grace=2)  # they leave when their scheduler does
