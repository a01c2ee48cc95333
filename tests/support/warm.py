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
_servers = []


def warm_python():
    if _VARIABLE not in os.environ:
        os.environ[_VARIABLE] = str(_start() if sys.platform == "linux" else sys.executable)
    return Path(os.environ[_VARIABLE])


def _start():
    folder = Path(tempfile.mkdtemp(prefix="warm"))
    atexit.register(shutil.rmtree, folder)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        command = [sys.executable, "-P", HERE / "warm_server.py", str(listener.fileno())]
        variables = os.environ | WORKER_VARIABLES | {"HF_HUB_OFFLINE": "1"}
        _servers.append(subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=variables))
    client = shlex.join(map(str, [sys.executable, "-IS", HERE / "warm_client.py", folder / "socket", sys.executable]))
    (folder / "python3").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
    (folder / "python3").chmod(0o755)
    return folder / "python3"
