"""Running the recipe as a user does, and looking at what it left."""

import gzip
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from support.warm import warm_python

ROOT = Path(__file__).resolve().parents[2]
ANY_WER = "--max-teacher-wer", "1000"


def environment(**extra):
    return os.environ | {"KHUMBU_PYTHON": sys.executable, "HF_HUB_OFFLINE": "1"} | extra


def warm_environment(**extra):
    """For a test that does not look at processes, their memory or their imports."""
    path = f"{warm_python().parent}{os.pathsep}{os.environ['PATH']}"
    return environment(KHUMBU_PYTHON=str(warm_python()), PATH=path, **extra)


class Recipe:
    checkout = ROOT

    def __init__(self, work, *first_options):
        self.work = Path(work)
        self._first_options = first_options

    def command(self, *options):
        """The first options are given until the work directory remembers them.

        One worker unless a test asks for more: tests run side by side, and each worker imports torch.
        Nor is there a report unless it asks for one. A teacher with seeded weights gets every word wrong.
        """
        first = () if (self.work / "settings.yaml").exists() else self._first_options
        for flag in {"--corpus-dir", "--train-sets", "--dev-sets"} & set(first) & set(options):  # may not come twice
            first = first[: first.index(flag)] + first[first.index(flag) + 2 :]
        first = (*ANY_WER, *first) if "--teacher" in (*first, *options) else first
        words = (self.checkout / "run.sh", "--work-dir", self.work, "--nj", "1", "--report", "false", *first, *options)
        return [str(word) for word in words]

    def attempt(self, *options, env=None, **keywords):
        """With `env`, or with limits of its own, every process of the run is a real one."""
        env = env or (environment() if keywords.keys() - {"cwd"} else warm_environment())
        return subprocess.run(self.command(*options), capture_output=True, text=True, env=env, timeout=900, **keywords)

    def run(self, *options, **keywords):
        result = self.attempt(*options, **keywords)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def fail(self, *options, **keywords):
        """The one message of a run that must fail."""
        result = self.attempt(*options, **keywords)
        assert result.returncode != 0, result.stdout
        assert "Traceback" not in result.stderr and result.stderr.count("khumbu: ") == 1, result.stderr
        return result.stderr

    def start(self, *options, **variables):
        return subprocess.Popen(
            self.command(*options),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=environment(**variables),
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as at a terminal
        )

    def script(self, name, *options):
        command = [warm_python(), ROOT / "local" / name, "--work-dir", self.work, *options]
        return subprocess.run(command, capture_output=True, text=True, env=warm_environment(), timeout=900)

    def clean(self):
        result = self.script("clean.py")
        assert result.returncode == 0, result.stderr

    def manifest(self, folder, set_name="train-clean-5", kind="cuts"):
        (path,) = (self.work / "data" / folder).glob(f"*_{kind}_{set_name}.jsonl.gz")
        return path

    def records(self, folder, set_name="train-clean-5", kind="cuts"):
        with gzip.open(self.manifest(folder, set_name, kind), "rt", encoding="utf-8") as file:
            return {record["id"]: record for record in map(json.loads, file)}

    def cuts(self, folder, set_name="train-clean-5"):
        import lhotse
        from lhotse.features.io import close_cached_file_handles

        close_cached_file_handles()
        return lhotse.load_manifest(self.manifest(folder, set_name))

    def arrays(self, folder, set_name="train-clean-5"):
        load = "load_codebook_indexes" if folder.startswith("vq_") else "load_features"
        return {cut.id: getattr(cut, load)() for cut in self.cuts(folder, set_name)}

    def stamp(self, path):
        return json.loads((self.work / path).read_text())

    def rejects(self):
        """(id, stage, reason) of every table."""
        tables = sorted(self.work.glob("data/rejects/*.tsv"))
        return [tuple(line.split("\t")) for table in tables for line in table.read_text().splitlines()]

    def snapshot(self, pattern="**/*"):
        """Tells a file that was written again from one that was not, even with the same bytes."""
        files = (path for path in self.work.glob(pattern) if not path.is_dir())
        return {str(path.relative_to(self.work)): (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in files}

    def leftovers(self):
        places = ("**/*.tmp", "state/unfinished/*/*", "state/jobs/*", "exp/log/*/q/sync/*")
        return [path for pattern in places for path in self.work.glob(pattern)]

    def outputs(self):
        """A digest of every byte of every result, but for the work directory's own path in manifests."""
        found = {}
        for path in (*self.work.glob("data/**/*"), *self.work.glob("exp/**/*")):
            name = str(path.relative_to(self.work))
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file() and not name.startswith(("exp/log/", "exp/report/")):
                data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
                found[name] = hashlib.sha256(data.replace(os.fsencode(self.work), b"")).hexdigest()
        return found

    @contextmanager
    def held(self, *options, at_shard):
        """A run whose worker stands still in the middle of an fbank shard. Gives it, and that worker's process id."""
        hooks = self.work.parent / "hooks"
        run = self.start(*options, **self.hold_variables(at_shard))
        try:
            wait_for(lambda: (hooks / "held").exists() or run.poll() is not None)
            assert run.poll() is None, run.stdout.read()
            yield run, int((hooks / "held").read_text())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            run.wait()

    def hold_variables(self, at_shard):
        hooks = self.work.parent / "hooks"
        hooks.mkdir(exist_ok=True)
        for name in ("held", "released"):
            (hooks / name).unlink(missing_ok=True)
        shutil.copy(ROOT / "tests/support/hold_worker.py", hooks / "sitecustomize.py")
        return {"PYTHONPATH": str(hooks), "HOLD_AT_SHARD": str(at_shard), "HOLD_FILE": str(hooks / "held")}

    def release(self):
        (self.work.parent / "hooks/released").touch()


def online(recipe, *options):
    """For a test that is marked `hub`."""
    offline = os.environ.get("HF_HUB_OFFLINE", "0")
    result = recipe.attempt(*options, env=warm_environment() | {"HF_HUB_OFFLINE": offline})
    if "the hub does not give it" in result.stderr:
        pytest.skip("the model cannot be downloaded here")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_of_checkout(folder):
    return shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "tests", "data", "exp", "download"))


def rewritten(before, after):
    return sorted(name for name in after if after[name] != before.get(name))


def assert_same_arrays(ours, theirs):
    assert ours and ours.keys() == theirs.keys()
    for name, array in ours.items():
        np.testing.assert_array_equal(array, theirs[name], err_msg=name)


def wait_for(condition, seconds=120, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def processes_in_session(session):
    """(pid, command) of the live processes of a run that `Recipe.start` began."""
    # Without -ww, ps cuts each command at $COLUMNS.
    listing = subprocess.run(["ps", "-A", "-ww", "-o", "pid=,stat=,args="], capture_output=True, text=True).stdout
    found = []
    for pid, state, command in (line.split(None, 2) for line in listing.splitlines()):
        try:
            if os.getsid(int(pid)) == session and not state.startswith("Z"):
                found.append((int(pid), command))
        except (ProcessLookupError, PermissionError):
            continue
    return found


def variables_of(pid):
    """The environment that a process started with; empty if it has ended."""
    with suppress(OSError):
        entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
        return dict(entry.partition("=")[::2] for entry in entries)
    return {}


def is_alive(pid):
    return bool(variables_of(pid))


def parent_of(pid):
    return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def listening_addresses(pids):
    import psutil

    sockets = (socket for pid in pids if is_alive(pid) for socket in psutil.Process(pid).net_connections())
    return [f"{socket.laddr.ip}:{socket.laddr.port}" for socket in sockets if socket.status == "LISTEN"]
