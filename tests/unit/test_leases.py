"""What a worker can still do once the driver has given it up, and how its tries are counted."""

import pytest

from khumbu.code.reference import Reference
from khumbu.engine.job import Context, Job
from khumbu.engine.lease import Lease
from khumbu.engine.ledger import Ledger
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError

STAGE = "fbank"


def write_name(job):
    job.output(job.work.root / f"{job.task.file_stem}.txt").write_text(job.context.run)


def shard(name):
    return Task(stage=STAGE, name=f"a/shards/{name}", prefix="a", label="a", function=Reference.to(write_name))


@pytest.fixture
def state(tmp_path):
    return WorkDir(tmp_path)


def run(state, task, lease, name="this run"):
    Job(task, Context(str(state.root), run=name), lambda seconds: None, lease).run()


def files(state):
    return {path: path.read_bytes() for path in state.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("moment", ["scratch", "_commit", "_draft", "_void"])
def test_a_worker_whose_lease_is_revoked_changes_nothing(state, monkeypatch, moment):
    """Just before each of its steps, a second worker takes over and finishes the task."""
    old, step, after = Lease.grant(state, STAGE), getattr(Job, moment), {}

    def overtaken(job, *arguments):
        monkeypatch.undo()
        old.revoke()
        run(state, job.task, Lease.grant(state, STAGE), "second")
        after.update(files(state))
        return step(job, *arguments)

    monkeypatch.setattr(Job, moment, overtaken)
    with pytest.raises(UserError):
        run(state, shard("x"), old, "first")
    assert files(state) == after and b"second" in after.values() and len(after) == 2


def test_only_the_shard_in_hand_counts_a_try_and_a_stamp_counts_as_done(state, tmp_path):
    tasks = [shard(name) for name in "wxyz"]
    ledger = Ledger(state, "this run", Step(tasks), tasks, record=lambda line: None)

    def lose(share):
        ledger.started(share[0], tmp_path / "log")
        return ledger.lost(share, Lease.grant(state, STAGE), "was killed", tmp_path / "log", retries=1)

    run(state, tasks[1], Lease.grant(state, STAGE), "an earlier run")  # as under --force
    assert lose(tasks) == tasks
    run(state, tasks[0], Lease.grant(state, STAGE))  # and it dies before it can say so
    assert lose(tasks) == tasks[1:] and ledger.is_done(tasks[0])
    with pytest.raises(UserError, match=r"shard x was killed\. That was try 2"):
        lose(tasks[1:])
