"""The driver's end of a Dask cluster: a client, and for a cluster of its own, the scheduler."""

import contextlib
import logging
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from khumbu.engine.executors.dask.checks import OWN_CLUSTERS, scheduler_address
from khumbu.engine.executors.dask.node import DASK_SETTINGS
from khumbu.engine.executors.dask.resources import import_dask, site_settings
from khumbu.errors import UserError

LOOPBACK = "127.0.0.1"
_ANSWER_SECONDS = 60
_SCHEDULER_SETTINGS = {
    "distributed.scheduler.work-stealing": False,  # each task is sent to one worker
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.worker-ttl": "60s",  # a relay is never too busy to answer
}


class Cluster(contextlib.ExitStack):
    def __init__(self, name: str, log: Path) -> None:
        super().__init__()
        self._name, self._log = name, log
        self.address = ""  # as workers reach it
        self.security: Any = None
        self.dashboard = ""
        self.client: Any = None

    def connect(self, interface: str | None, dashboard: str | None) -> None:
        dask = import_dask()
        import distributed

        self._keep_messages_in_log()
        try:
            if self._name in OWN_CLUSTERS:
                routes: dict[str, Any] = {} if dashboard else {"distributed.scheduler.http.routes": []}
                self.enter_context(dask.config.set(DASK_SETTINGS | _SCHEDULER_SETTINGS | routes))
                target = self._start_scheduler(interface, dashboard)
            else:
                target = self.address = scheduler_address(self._name)
            self.client = distributed.Client(target, timeout=_ANSWER_SECONDS, set_as_default=False, name="khumbu")
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            raise UserError(f"--dask {self._name}: cannot start: {error.__cause__ or error}") from None
        self.callback(_quietly, lambda: self.client.close(timeout=5))

    def _start_scheduler(self, interface: str | None, dashboard: str | None) -> Any:
        """Dask runs whatever it is sent, so it admits only holders of a key that is made for this stage of this run."""
        import distributed

        self.security = distributed.Security.temporary()
        where: dict[str, Any] = {"host": LOOPBACK}
        if self._name != "local":
            site = site_settings(self._name).get("scheduler_options") or {}
            where = {key: site[key] for key in ("host", "interface", "port") if site.get(key)}
            if not where.keys() & {"host", "interface"}:
                where |= {"interface": interface} if interface else {"host": "0.0.0.0"}
        options = {"port": 0} | where | {"protocol": "tls", "security": self.security, "allowed_failures": 0}
        options |= {"dashboard": bool(dashboard), "dashboard_address": dashboard or f"{LOOPBACK}:0"}
        cluster: Any = distributed.SpecCluster(
            scheduler={"cls": distributed.Scheduler, "options": options},
            security=self.security,
            shutdown_on_close=False,
            scheduler_sync_interval=3600,
        )
        self.callback(_quietly, lambda: cluster.close(timeout=5))
        scheduler = cluster.scheduler
        if dashboard:
            self.dashboard = f"http://{dashboard.rpartition(':')[0]}:{scheduler.http_server.port}/status"
        else:
            cluster.loop.add_callback(scheduler.http_server.stop)  # it opens one even without a dashboard
        everywhere = where.get("host") == "0.0.0.0"
        self.address = f"tls://{socket.gethostname()}:{scheduler.port}" if everywhere else scheduler.address
        return cluster

    def threads_by_worker(self) -> dict[str, int]:
        try:
            if self.client.status != "running":
                raise OSError("the connection has closed")
            return dict(self.client.sync(self.client.scheduler.ncores, callback_timeout=_ANSWER_SECONDS))
        except (OSError, AttributeError, RuntimeError) as error:  # a client that has just lost it has no scheduler
            why = error if isinstance(error, OSError) and str(error) else "it does not answer"
            raise UserError(f"the Dask scheduler at {self.address} is gone: {why}. See {self._log}") from None

    def _keep_messages_in_log(self) -> None:
        self._log.parent.mkdir(parents=True, exist_ok=True)
        handler = logging.FileHandler(self._log, encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
        logging.raiseExceptions = False  # a full disk is for the work itself to report
        logging.captureWarnings(True)
        logging.root.handlers = [handler]
        for name in list(logging.root.manager.loggerDict):  # Dask gives several their own way to the terminal
            if name.startswith(("distributed", "tornado", "bokeh")):
                logger = logging.getLogger(name)
                logger.handlers, logger.propagate = [], True


def _quietly(close: Callable[[], object]) -> None:
    """An error in closing must not hide the one that led to it."""
    with contextlib.suppress(Exception):
        close()
