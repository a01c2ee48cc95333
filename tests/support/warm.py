"""An interpreter for `run.sh` whose scripts and workers start at once. See `warm_server`."""

import atexit
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from khumbu.engine.executors.machine import WORKER_VARIABLES

HERE = Path(__file__).resolve().parent
_VARIABLE = "KHUMBU_TEST_WARM_PYTHON"  # so that the processes of one test run share it
_IN_HUGE_PAGES = {"PYTHONMALLOC": "malloc", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # for a quicker fork
_servers = []


def warm_python():
    if _VARIABLE not in os.environ:
        os.environ[_VARIABLE] = str(_start() if sys.platform == "linux" else sys.executable)
    return Path(os.environ[_VARIABLE])


def _start():
    folder = Path(tempfile.mkdtemp(prefix="warm"))
    atexit.register(shutil.rmtree, folder)
    variables = os.environ | WORKER_VARIABLES | _IN_HUGE_PAGES | {"HF_HUB_OFFLINE": "1"}
    for kind in ("light", "full"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(str(folder / kind))
            listener.listen()
            command = [sys.executable, "-P", HERE / "warm_server.py", kind, str(number := listener.fileno())]
            _servers.append(subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[number], env=variables))
    client = shlex.join(map(str, [sys.executable, "-IS", HERE / "warm_client.py", folder, sys.executable]))
    (folder / "python3").write_text(
        f'#!/bin/sh\n[ "$1" != -S ] || exec {shlex.quote(sys.executable)} "$@"\nexec {client} "$@"\n'
    )
    (folder / "python3").chmod(0o755)
    return folder / "python3"
