"""Kills and full disks at seeded moments, with a check of everything each time a stage gets done."""

import itertools
import os
import random
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from support.driving import ROOT, Recipe, parent_of, processes_in_session, variables_of, wait_for

DISK = "disk"
_DRIVER_KILLS = ("driver", "driver and its children", "driver, by SIGTERM")


class Fault(NamedTuple):
    stage: int
    executor: str
    victim: str


@contextmanager
def small_disk(folder):
    """Gives whether the folder could be made a file system of its own, which may then be filled."""
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]
    mounted = bool(shutil.which("mount")) and subprocess.run(command, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


class FaultRun:
    def __init__(self, folder, disk, options, stages, grid, seed):
        self._folder, self._disk, self._stages, self._grid = folder, disk, stages, grid
        self._random, self._serials = random.Random(seed), itertools.count()
        self._trace = folder / "trace"
        self.struck = []
        for name in ("hooks", "temporary"):
            (folder / name).mkdir()
        shutil.copy(ROOT / "tests/support/trip_wire.py", folder / "hooks/sitecustomize.py")

        clean = Recipe(folder / "clean", *options)
        self._changes, self._expected, self._stamps = {}, {}, {}
        for stage in stages:
            run, wire = self._start(clean, stage, "pool", "--nj", "1")
            assert self._outcome(run)[0] == 0
            self._changes[stage] = {role.name: role.stat().st_size for role in wire.iterdir()}
            self._expected[stage], self._stamps[stage] = clean.outputs(), _stamps(clean)
        self._recipe = Recipe(disk / "work", *options)

    def plan(self, executors, kills, fills):
        """Stages, executors and victims each come round in turn, in a shuffled order."""
        with_workers = [stage for stage in self._stages if "worker" in self._changes[stage]]
        alone = [stage for stage in self._stages if stage not in with_workers]
        stages = self._in_turn(with_workers * 2 + alone if kills > 2 * len(self._stages) else self._stages)
        executors, victims = self._in_turn(executors), self._in_turn(["worker", "task", "driver"])
        driver_kills, faults = self._in_turn(_DRIVER_KILLS), []
        for stage in itertools.islice(stages, kills):
            executor, victim = (next(executors), next(victims)) if stage in with_workers else ("pool", "driver")
            if (executor, victim) == ("pool", "task"):
                victim = "worker"
            faults.append(Fault(stage, executor, next(driver_kills) if victim == "driver" else victim))
        faults += [Fault(stage, next(executors), DISK) for stage in itertools.islice(stages, fills)]
        self._random.shuffle(faults)
        return faults

    def _in_turn(self, choices):
        while True:
            yield from self._random.sample(choices, len(choices))

    def go_through(self, faults):
        """A stage that gets done with faults still to come is checked, and put back as it was before."""
        work, before = self._recipe.work, self._folder / "before"
        for stage in self._stages:
            shutil.rmtree(before, ignore_errors=True)
            work.mkdir(exist_ok=True)
            shutil.copytree(work, before, symlinks=True)
            self._trace.write_text("")
            pending, done = [fault for fault in faults if fault.stage == stage], False
            while pending:
                if done:
                    shutil.rmtree(work)
                    shutil.copytree(before, work, symlinks=True)
                    self._trace.write_text("")
                struck, done = self._attempt(pending[0])
                self.struck += [pending.pop(0)] if struck else []
                if done:
                    self._check(stage, Recipe(before))
            if not done:
                code, output = self._outcome(self._start(self._recipe, stage, "pool")[0])
                assert code == 0, output
                self._check(stage, Recipe(before))

    def _attempt(self, fault):
        """Gives whether the fault struck, and whether the stage got done."""
        draw, changes = self._random, self._changes[fault.stage]
        role = "worker" if fault.victim in ("worker", "task") else draw.choice(sorted(changes))
        first = _stamps(self._recipe)
        earlier = self._stamps.get(self._stages[self._stages.index(fault.stage) - 1]) if fault.stage else set()
        left = len(self._stamps[fault.stage] - first) / len(self._stamps[fault.stage] - earlier)
        moment = f"{role} {1 + int(draw.random() * changes[role] * left)}"
        delay, retries = draw.choice([0, draw.uniform(0, 0.05)]), draw.choice([0, 2])
        options = ("--nj", draw.choice([1, 2]), "--retries", retries)
        run, wire = self._start(self._recipe, fault.stage, fault.executor, *options, at=moment, delay=delay)
        wait_for(lambda: (wire / "tripped").is_symlink() or run.poll() is not None, 600, pause=0.05)
        struck = (wire / "tripped").is_symlink() and self._strike(fault, run, int(os.readlink(wire / "tripped")))
        code, output = self._outcome(run)
        (self._disk / "filling").unlink(missing_ok=True)
        print(f"{fault}, {moment} + {delay:.3f} s, {options}: {'struck' if struck else 'missed'}, code {code}")
        if not struck or (fault.victim in ("worker", "task") and retries):
            assert code == 0, output
        elif code and fault.victim == DISK:
            assert "disk is full" in output, output
        elif code and fault.victim not in _DRIVER_KILLS:
            assert re.search(r"\nkhumbu: .*log is ", output), output
        return struck, code == 0

    def _strike(self, fault, run, tripped):
        wait_for(lambda: _state(tripped) in "TZ")
        if _state(tripped) == "Z":  # it was already on its way out
            return False
        cluster, victim = self._grid.cluster_of(fault.executor), fault.victim
        if victim == DISK:
            _fill(self._disk / "filling")
        elif victim == "worker":
            os.kill(tripped, signal.SIGKILL)
        elif victim == "task" and cluster:
            cluster.delete(cluster.task_of(variables_of(tripped)))
            wait_for(lambda: _state(tripped) != "T")
        elif victim == "task":  # run.pl itself, or the Dask worker
            os.kill(parent_of(tripped), signal.SIGKILL)
        elif victim == "driver and its children":
            os.killpg(run.pid, signal.SIGKILL)
        else:
            driver = next(pid for pid, _ in processes_in_session(run.pid) if _is_script(pid))
            os.kill(driver, signal.SIGKILL if victim == "driver" else signal.SIGTERM)
        with suppress(ProcessLookupError):
            os.kill(tripped, signal.SIGCONT)
        return True

    def _start(self, recipe, stage, executor, *options, at="never", delay=0):
        wire = self._folder / f"wires/{next(self._serials)}"
        wire.mkdir(parents=True)
        variables = {"FOLDER": wire, "WORK": recipe.work, "TRACE": self._trace, "LIBRARY": ROOT / "local"}
        variables = {f"TRIP_{name}": str(value) for name, value in (variables | {"AT": at, "DELAY": delay}).items()}
        variables |= {"PYTHONPATH": str(self._folder / "hooks"), "TMPDIR": str(self._folder / "temporary")}
        where = self._grid.options(executor, whole_environment=True)
        return recipe.start("--stage", stage, "--stop-stage", stage, *where, *options, **variables), wire

    def _outcome(self, run):
        output = run.communicate(timeout=600)[0]
        assert "Traceback" not in output, output
        return run.returncode, output

    def _check(self, stage, before):
        recipe = self._recipe
        wait_for(lambda: not self._processes() and not self._grid.jobs(), pause=0.2)
        assert recipe.outputs() == self._expected[stage]
        assert not recipe.leftovers() and not list((self._folder / "temporary").iterdir())
        beginnings = [line.split(" ", 1) for line in self._trace.read_text().splitlines()]
        assert not [name for how, name in beginnings if how == "again"], "finished tasks were computed again"
        assert {name for _, name in beginnings} == _stamps(recipe) - _stamps(before) != set()

    def _processes(self):
        pids = (name for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in pids if variables_of(pid).get("TRIP_TRACE") == str(self._trace)]

    def summary(self):
        kinds = {name: Counter(getattr(fault, name) for fault in self.struck) for name in Fault._fields}
        return "\n".join(f"by {name}: {dict(sorted(counts.items()))}" for name, counts in kinds.items())


def _stamps(recipe):
    return {str(path.relative_to(recipe.work)) for path in recipe.work.glob("state/stamps/**/*.json")}


def _state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "Z"


def _is_script(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0--")[0].endswith(b".py")
    return False


def _fill(path):
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
