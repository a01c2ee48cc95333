"""Slurm, for slurm.pl. It needs no accounting database."""

import os
import re
from collections.abc import Sequence

from khumbu.engine.launchers.scheduler import (
    Phase,
    Refused,
    Scheduler,
    Submission,
    TaskState,
    ask,
    output_option,
    task_numbers,
)
from khumbu.processes import describe_exit

# Slurm takes such jobs, in case an administrator changes the cluster. InvalidAccount is not among them:
# without accounting, 23.11 gives that reason for jobs that then start.
_NEVER_STARTS = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|DependencyNeverSatisfied|InvalidQOS"
    r"|(QOS|Assoc)Max\w+PerJob(Limit)?|QOSMin\w+"
)
_KILLED = {
    "CANCELLED": "was cancelled",
    "TIMEOUT": "was killed at its time limit",
    "DEADLINE": "was killed at its deadline",
    "OUT_OF_MEMORY": "was killed at its memory limit",
    "PREEMPTED": "was preempted",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
}


class Slurm(Scheduler):
    launcher, title, config_file = "slurm.pl", "Slurm", "conf/slurm.conf"
    # Unlike Kaldi's, it names no partition.
    built_in_config = """
        command sbatch --export=PATH --ntasks-per-node=1
        option mem=* --mem-per-cpu $0
        option mem=0
        option num_threads=* --cpus-per-task $0
        option time=* --time $0
        option gpu=* --gres=gpu:$0
        option gpu=0
    """
    index_variable, logged_variables = "SLURM_ARRAY_TASK_ID", "SLURM_"
    limit_is_in_config = False
    _SUBMITTED = r"^(?:Submitted batch job |(?=\d+(?:;\S+)?$))(\d+)"  # the second form is that of --parsable

    def submit(self, submission: Submission) -> str:
        words = [*submission.command, *submission.options]
        if not any(word.startswith(("-J", "--job-name")) for word in words):
            words += ["--job-name", submission.name]
        words += ["--open-mode=append", "--output", output_option(submission.output)]
        if tasks := submission.tasks:
            words += ["--array", f"{tasks[0]}-{tasks[-1]}" + (f"%{submission.at_once}" if submission.at_once else "")]
        return ask(*words, *submission.script)

    def array_limit(self) -> int | None:
        settings = ask("scontrol", "show", "config")
        limits = [int(size) - 1 for size in re.findall(r"(?m)^MaxArraySize\s*= (\d+)", settings)]
        limits += map(int, re.findall(r"max_array_tasks=(\d+)", settings))
        return min((limit for limit in limits if limit > 0), default=None)

    def survey(self, jobs: Sequence[str]) -> dict[tuple[str, int], TaskState]:
        fields = "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,Reason:"
        rows = _queue("--states=all", "--array", f"--jobs={','.join(jobs)}", f"--Format={fields}", columns=5)
        return {(job, task): _state(*rest) for job, tasks, *rest in rows for task in task_numbers(tasks)}

    def why_waiting(self, job: str) -> str:
        return ", ".join(sorted({f"{state} ({why})" for state, why in _queue(f"--jobs={job}", "--format=%T|%r")}))

    def scripts(self) -> dict[str, str]:
        return {row[0]: row[1] for row in _queue(f"--user={os.getuid()}", "--format=%F|%o")}

    def cancel(self, jobs: Sequence[str]) -> None:
        ask("scancel", *jobs, check=False)

    def cancel_tasks(self, job: str, tasks: Sequence[int]) -> None:
        self.cancel([f"{job}_{task}" for task in tasks])


def _queue(*options: str, columns: int = 2) -> list[list[str]]:
    # A user's SQUEUE_PARTITION and the like would hide jobs, which would then be taken for lost.
    unset = [f"--unset={name}" for name in os.environ if name.startswith("SQUEUE_")]
    try:
        answer = ask(*(["env", *unset] if unset else []), "squeue", "--noheader", "--all", *options)
    except Refused as refusal:
        if "Invalid job id" in str(refusal):  # it has forgotten the job
            return []
        raise
    rows = ([cell.strip() for cell in line.split("|", columns - 1)] for line in answer.splitlines())
    return [row for row in rows if len(row) == columns]


def _code_and_signal(exit_code: str) -> tuple[int, int]:
    """It is `code:signal` from 23.02 on, and before that wait()'s status."""
    numbers = [int(part) for part in exit_code.split(":") if part.isdigit()] or [0]
    return (numbers[0], numbers[1]) if len(numbers) > 1 else (numbers[0] >> 8, numbers[0] & 0x7F)


def _state(state: str, exit_code: str, reason: str) -> TaskState:
    code, signal = _code_and_signal(exit_code)
    if state in _KILLED:
        return TaskState(Phase.KILLED, _KILLED[state])
    if state == "COMPLETED":
        return TaskState(Phase.SUCCEEDED)
    if state == "PENDING" and _NEVER_STARTS.fullmatch(reason):
        return TaskState(Phase.IMPOSSIBLE, reason)
    if state == "PENDING" and "requeued held" in reason.replace("_", " "):
        return TaskState(Phase.STUCK, f"was held ({reason})")
    if state in ("FAILED", "COMPLETING") and signal:
        fate = _KILLED["TIMEOUT"] if reason == "TimeLimit" else describe_exit(-signal)
        return TaskState(Phase.KILLED, fate)
    if state == "FAILED":
        return TaskState(Phase.FAILED, f"{describe_exit(code)} ({reason})")
    return TaskState(Phase.LIVE)
