"""A node's part of training: in the worker itself, or in several processes under torchrun."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import msgspec

from khumbu.engine.executors.gpus import gpus, own_gpu
from khumbu.engine.executors.machine import stop
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.hardware import thread_count
from khumbu.processes import describe_exit
from khumbu.storage.atomic import write_atomically
from khumbu.training import checkpoints
from khumbu.training.folder import RunFolder
from khumbu.training.plan import Session
from khumbu.training.process import ADVANCED, FAILED, run_session

_MEETING_SECONDS = 24 * 3600  # nodes may wait long in a queue


def train(job: Job) -> None:
    session, node = job.param("session", Session), job.param("node", int)
    folder = RunFolder(job.work.root / session.folder)
    has_trained = folder.checkpoint("averaged").exists() or max(folder.epochs(), default=0) > 1
    if has_trained and not folder.checkpoint("last").exists():
        raise UserError(
            f"{folder.checkpoint('last')} is gone, so the run cannot go on. Give another --tag, or --force."
        )
    for unfinished in folder.root.glob(".*.tmp") if node == 0 else ():
        unfinished.unlink()
    cards = _cards(job, folder)
    if job.param("processes", int) * job.param("nodes", int) == 1:
        run_session(session, job.work.root, cards, thread_count(), job.advance, under_torchrun=False)
    else:
        _under_torchrun(job, session, folder, node, cards)
    if node:
        return
    history = checkpoints.load(folder.checkpoint("last"))["position"]["history"]
    epochs = [epoch for epoch in folder.epochs() if epoch <= len(history)][-session.plan.average_epochs :]
    weights = checkpoints.averaged(list(map(folder.epoch, epochs)) or [folder.checkpoint("last")])
    checkpoints.write(job.output(folder.checkpoint("averaged")), model=weights, epochs=epochs)
    job.facts |= {"history": history, "averaged": epochs, "data": session.data}


def _cards(job: Job, folder: RunFolder) -> list[int]:
    if job.context.device == "cpu":
        return []
    processes = job.param("processes", int)
    found = own_gpu(0) if processes * job.param("nodes", int) == 1 else gpus()
    if 0 < len(found.cards) < processes:
        raise UserError(f"{os.uname().nodename} has {len(found.cards)} GPUs for this job, too few for --world-size.")
    if not found.cards and job.context.device == "cuda":
        raise UserError(f"--device cuda: {found.why_none()}")
    if found.fault:
        with folder.log.open("a", encoding="utf-8") as log:
            log.write(f"running on the CPU, since {found.fault}\n")
    return list(found.cards)


def _under_torchrun(job: Job, session: Session, folder: RunFolder, node: int, cards: list[int]) -> None:
    processes, nodes = job.param("processes", int), job.param("nodes", int)
    variables, note = {}, job.work.meeting(job.task.stage, job.context.run)
    if nodes == 1:
        meeting = ["--master-addr", "127.0.0.1", "--master-port", str(_free_port())]
        variables = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}  # the loopback
    else:
        host, port = _meeting_place(note, node)
        meeting = ["--master-addr", host, "--master-port", port, "--rdzv-conf", f"timeout={_MEETING_SECONDS}"]
    threads = max(1, thread_count() // processes)
    order = [session, str(job.work.root), cards, threads, os.getpid()]
    command = [sys.executable, "-P", "-m", "torch.distributed.run", *meeting, "--nnodes", str(nodes)]
    command += ["--node-rank", str(node), "--nproc-per-node", str(processes), "-m", "khumbu.training.process"]
    failure = ""
    with subprocess.Popen(
        [*command, msgspec.json.encode(order).decode()], stdout=subprocess.PIPE, text=True, env=os.environ | variables
    ) as torchrun:
        try:
            for line in torchrun.stdout or ():
                if line.startswith(ADVANCED):
                    note.unlink(missing_ok=True)  # all have met, and a retry must not find the old place
                    job.advance(float(line.removeprefix(ADVANCED)))
                elif line.startswith(FAILED):
                    failure = failure or line.removeprefix(FAILED).strip()
                else:
                    print(line, end="", flush=True)
            torchrun.wait()
        finally:
            stop(torchrun)
    if torchrun.returncode:
        raise UserError(failure or f"torchrun {describe_exit(torchrun.returncode)} while training {folder.root.name}.")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _meeting_place(file: Path, node: int) -> list[str]:
    """The first node's host and port, which it leaves in a file for the others."""
    if node == 0:
        write_atomically(file, f"{socket.gethostname()} {_free_port()}".encode())
    deadline = time.monotonic() + _MEETING_SECONDS
    while not (file.parent.is_dir() and file.name in os.listdir(file.parent)):  # listing refreshes NFS's view
        if time.monotonic() > deadline:
            raise UserError("the first node of the training never started. Can the grid run all --num-nodes at once?")
        time.sleep(0.2)
    return file.read_text().split()
