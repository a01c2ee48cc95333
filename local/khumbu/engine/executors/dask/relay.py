"""The one function that runs in a Dask worker: it hands an assignment to a khumbu worker beside it.

That process lives from task to task, so it loads a model once. It has khumbu's thread limits whoever
started the cluster, and its crash spares the Dask worker. This module travels by value and imports
nothing of khumbu, so a cluster needs no set-up, and never holds on to an old version.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from typing import IO, Any

from distributed import get_worker


def relay(topic: str, lease: str, assignment: bytes, python: str, variables: dict[str, str], log: str) -> None:
    """Events go to the driver under `topic`. Nothing else returns through Dask."""
    worker = get_worker()
    children: dict[str, tuple[subprocess.Popen[bytes], IO[bytes]]] = vars(worker).setdefault("khumbu_children", {})

    def send(event: bytes | dict[str, Any]) -> None:
        worker.log_event(topic, [lease, event if isinstance(event, bytes) else json.dumps(event).encode()])

    for name, (process, _) in list(children.items()):
        if name != lease and process.returncode is not None:
            children.pop(name, None)
    if lease not in children or children[lease][0].returncode is not None:
        try:
            children[lease] = _start(python, variables, log)
        except OSError as error:
            send({"kind": "failed", "text": f"cannot start a worker on {os.uname().nodename}: {error}"})
            return
    process, events = children[lease]
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):  # a dead worker shows below
        process.stdin.write(assignment + b"\n")
        process.stdin.flush()
    for line in events:
        send(line)
        if json.loads(line)["kind"] in ("done", "failed"):
            return
    send({"kind": "died", "code": process.wait()})


def _start(python: str, variables: dict[str, str], log: str) -> "tuple[subprocess.Popen[bytes], IO[bytes]]":
    interpreter = python if os.path.exists(python) else sys.executable
    search_path = os.pathsep.join(filter(None, [variables["PYTHONPATH"], os.environ.get("PYTHONPATH")]))
    os.makedirs(os.path.dirname(log), exist_ok=True)
    read_end, write_end = os.pipe()
    events = os.fdopen(read_end, "rb")
    with os.fdopen(write_end, "wb"), open(log, "ab") as output:
        process = subprocess.Popen(
            [interpreter, "-P", "-m", "khumbu.engine.executors.worker", "pipe", str(write_end), str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[write_end],
            env=os.environ | variables | {"PYTHONPATH": search_path},
        )
    threading.Thread(target=process.wait, daemon=True).start()  # it ends by itself when its run does
    return process, events
