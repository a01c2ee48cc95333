"""The workers of a cluster that khumbu started: one array job, through its own launchers, and replacements."""

import math
import os
import shlex
from collections import Counter
from pathlib import Path

import msgspec

from khumbu.engine.executors.base import Workplace
from khumbu.engine.executors.dask import node
from khumbu.engine.executors.dask.cluster import LOOPBACK, Cluster
from khumbu.engine.executors.dask.resources import LAUNCHERS, Resources
from khumbu.engine.executors.launch import Launch, Launcher
from khumbu.engine.ledger import Ledger, log_tail
from khumbu.errors import UserError

# Each launcher polls the scheduler, so later replacements wait and go together.
_MOST_LAUNCHES = 4


class Fleet:
    def __init__(self, place: Workplace, name: str, cluster: Cluster, retries: int) -> None:
        self._place, self._name, self._cluster, self._retries = place, name, cluster, retries
        self.resources = Resources()
        self._launches: dict[Launch, dict[int, int]] = {}  # each with the berths of its live jobs
        self._started = 0
        self._deaths: Counter[int] = Counter()  # by berth, since a task was last finished
        self._last_death = ""

    def note_progress(self) -> None:
        """Jobs that end at a time limit are replaced without end, so long as they get work done."""
        self._deaths.clear()

    def keep_up(self, workers: int, ledger: Ledger) -> None:
        for launch, berths in list(self._launches.items()):
            for number, ending in launch.endings(berths, ledger.say).items():
                self._deaths[berths.pop(number)] += 1
                log = launch.log(number)
                ledger.say(f"a Dask worker's job {ending.fate}. Its log is {log}")
                self._last_death = f"The last {ending.fate}. Its log is {log}{log_tail(log)}"
            if not berths:
                launch.stop(grace=2)
                del self._launches[launch]
        taken = {berth for berths in self._launches.values() for berth in berths.values()}
        jobs = math.ceil(workers / self.resources.slots)
        free = [berth for berth in range(jobs + len(taken)) if berth not in taken]
        wanted = [berth for berth in free[: max(0, jobs - len(taken))] if self._deaths[berth] <= self._retries]
        if wanted and len(self._launches) < _MOST_LAUNCHES:
            self._launch(wanted)
        elif jobs and not taken:
            raise UserError(f"Dask's workers keep ending with no work done. {self._last_death}")

    def _launch(self, berths: list[int]) -> None:
        resources, is_local = self.resources, self._name == "local"
        self._started += 1
        config = self._place.state.jobs(self._place.stage) / f"dask{self._started}.conf"
        if is_local:
            cmd = f"run.pl --max-jobs-run {len(berths)}"
        else:
            config.write_text(f"command {shlex.join(resources.submit)}\n", encoding="utf-8")
            cmd = shlex.join([LAUNCHERS[self._name], "--config", str(config)])
        launch = Launch(self._place, Launcher(cmd), f"dask{self._started}", len(berths))
        self._launches[launch] = dict(enumerate(berths, 1))
        orders = node.Orders(
            scheduler=self._cluster.address,
            certificate="certificate.pem",
            key="key.pem",
            slots=resources.slots,
            host=LOOPBACK if is_local else None,
            interface=resources.interface,
            death_timeout=resources.death_timeout,
        )
        _write_privately(launch.folder / orders.key, self._cluster.security.tls_worker_key)
        _write_privately(launch.folder / orders.certificate, self._cluster.security.tls_worker_cert)
        (launch.folder / node.ORDERS).write_bytes(msgspec.json.encode(orders))
        launch.start(node.__name__, resources.threads, resources.prologue)

    def why_none_came(self) -> str:
        for launch, berths in self._launches.items():
            if logs := [log for log in map(launch.log, berths) if log.exists()]:
                address = self._cluster.address
                return f"A job runs, but has not reached {address}. Its log is {logs[0]}{log_tail(logs[0])}"
            if reason := launch.why_waiting():
                return reason
        return self._last_death

    def disband(self, grace: float = 0.0) -> None:
        while self._launches:
            self._launches.popitem()[0].stop(grace)


def _write_privately(path: Path, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
