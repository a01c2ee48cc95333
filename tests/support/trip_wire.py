"""Loaded into a run's processes as `sitecustomize`, for the fault run.

It counts the changes that the driver, or the workers together, make to the work directory. TRIP_DELAY
seconds after the one numbered TRIP_AT begins, the process that makes it stops until the test has
struck. So a seed picks much the same moments on any machine, between two renames as well as in
mid-shard. It also notes each task that is begun, and whether that already had a stamp.
"""

import os
import re
import signal
import sys
import threading
from pathlib import Path

_CHANGES = ("open", "os.rename", "os.remove")


def _role():
    if "khumbu.engine.executors.worker" in sys.orig_argv[:4]:
        return "worker"
    return "driver" if re.search(r"/local/\w+\.py$", "".join(sys.orig_argv[1:2])) else None


def _append(path, data):
    """Gives the file's new length."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(descriptor, data)
        return os.lseek(descriptor, 0, os.SEEK_CUR)
    finally:
        os.close(descriptor)


def _lay(role, folder, work):
    def stand_still():
        (folder / "tripped").symlink_to(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)

    def count(event, arguments):
        if event not in _CHANGES or not str(arguments[0]).startswith(work):
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        if f"{role} {_append(folder / role, b'.')}" == os.environ["TRIP_AT"]:
            if delay := float(os.environ["TRIP_DELAY"]):
                timer = threading.Timer(delay, stand_still)
                timer.daemon = True
                timer.start()
            else:
                stand_still()

    sys.addaudithook(count)


def _note_beginnings(trace):
    sys.path.append(os.environ["TRIP_LIBRARY"])
    from khumbu.engine.job import Job

    run = Job.run

    def note_and_run(job):
        stamp = job.stamps.path(job.task.stage, job.task.name)
        _append(trace, f"{'again' if stamp.exists() else 'begun'} {job.work.relative(stamp)}\n".encode())
        run(job)

    Job.run = note_and_run


if "TRIP_FOLDER" in os.environ and _role():
    _lay(_role(), Path(os.environ["TRIP_FOLDER"]), os.environ["TRIP_WORK"])
    _note_beginnings(os.environ["TRIP_TRACE"])
