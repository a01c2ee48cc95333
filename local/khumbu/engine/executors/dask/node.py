"""A Dask worker of a cluster that khumbu started: `python -m khumbu.engine.executors.dask.node FOLDER NUMBER`."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import msgspec

from khumbu.engine.launchers import late_files
from khumbu.processes import end_with_parent

ORDERS = "node.json"
# Dask only relays, so it needs no profiler, no web pages and no locks on scratch space.
DASK_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.worker.use-file-locking": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


class Orders(msgspec.Struct, kw_only=True):
    """Whoever can read them can join the cluster."""

    format: int = 1
    scheduler: str
    certificate: str
    key: str
    slots: int
    host: str | None = None
    interface: str | None = None
    death_timeout: float = 60.0


def security(certificate: str, key: str) -> Any:
    from distributed import Security

    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_cert": certificate for role in roles} | {f"tls_{role}_key": key for role in roles}
    return Security(require_encryption=True, tls_ca_file=certificate, **files)


async def _serve(orders: Orders, folder: Path) -> None:
    import dask
    from distributed import Worker

    dask.config.set(DASK_SETTINGS | {"temporary-directory": str(folder)})
    async with Worker(
        orders.scheduler,
        nthreads=orders.slots,
        security=security(str(folder / orders.certificate), str(folder / orders.key)),
        host=orders.host,
        interface=orders.interface,
        protocol="tls",
        dashboard_address="127.0.0.1:0",
        memory_limit=0,
        death_timeout=orders.death_timeout,
    ) as worker:
        worker.http_server.stop()  # it opens one even without a dashboard
        await worker.finished()
    # Idle workers are given time to clear up. Busy ones end with this process.
    for process, _ in vars(worker).get("khumbu_children", {}).values():
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            process.stdin.close()
            process.wait(1)


def main(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the driver too, which stops its workers
    end_with_parent(os.getppid())
    if not late_files.wait_to_see(folder / ORDERS, late_files.patience()):
        sys.exit(f"{os.uname().nodename} does not see {folder}. The run has ended, or the folder is not shared.")
    orders = msgspec.json.decode((folder / ORDERS).read_bytes(), type=Orders)
    try:
        asyncio.run(_serve(orders, folder))
    except (OSError, RuntimeError) as error:
        sys.exit(f"cannot join the Dask scheduler at {orders.scheduler}: {error.__cause__ or error}")
    os._exit(0)  # a thread may still be waiting for a shard


if __name__ == "__main__":
    main(Path(sys.argv[1]))
