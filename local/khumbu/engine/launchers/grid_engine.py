"""Grid Engine, for queue.pl."""

import contextlib
import getpass
import re
from collections.abc import Sequence
from xml.etree import ElementTree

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

_ACCOUNTING_SECONDS = 2.0  # qacct reads the whole history of the cluster
_OVER_A_LIMIT = "37"


class GridEngine(Scheduler):
    launcher, title, config_file = "queue.pl", "Grid Engine", "conf/queue.conf"
    # Unlike Kaldi's, it asks for no ram_free, which only some sites define.
    built_in_config = """
        command qsub -v PATH -cwd -S /bin/bash -j y
        option mem=* -l mem_free=$0
        option mem=0
        option num_threads=* -pe smp $0
        option num_threads=1
        option max_jobs_run=* -tc $0
        option time=* -l h_rt=$0
        option gpu=* -l gpu=$0
        option gpu=0
    """
    index_variable = "SGE_TASK_ID"
    limit_is_in_config = True
    _SUBMITTED = r"^(?:Your job\S* |(?=[\d.:-]+$))(\d+)"  # the second form is that of -terse

    def submit(self, submission: Submission) -> str:
        words = [*submission.command, *submission.options]
        rest = [] if "-N" in words else ["-N", submission.name]
        rest += ["-o", output_option(submission.output)]
        rest += ["-t", f"{submission.tasks[0]}:{submission.tasks[-1]}"] if submission.tasks else []
        rest += submission.script
        if "-w" in words:  # the site has its own rule for requests that no queue suits
            return ask(*words, *rest)
        try:
            return ask(*words, "-w", "e", *rest)
        except Refused as refusal:
            if "no suitable queues" not in str(refusal):
                raise
        _require_possible(words, rest)
        return ask(*words, "-w", "n", *rest)

    def array_limit(self) -> int | None:
        found = re.search(r"(?m)^max_aj_tasks\s+(\d+)", ask("qconf", "-sconf"))
        return int(found[1]) or None if found else None

    def survey(self, jobs: Sequence[str]) -> dict[tuple[str, int], TaskState]:
        states: dict[tuple[str, int], TaskState] = {}
        for job, state, tasks in _listing():
            if job in jobs:
                found = TaskState(Phase.LIVE)
                if "E" in state:
                    found = TaskState(Phase.STUCK, f"was stuck in {state} ({_detail(job, 'error reason')})")
                elif "d" in state:  # a node that is down never confirms it
                    found = TaskState(Phase.KILLED, "was deleted")
                states |= {(job, task): found for task in task_numbers(tasks)}
        return states

    def post_mortem(self, job: str) -> dict[int, TaskState]:
        states = {}
        with contextlib.suppress(Refused):  # accounts are written late, and at some sites never
            for record in re.split(r"(?m)^=+$", ask("qacct", "-j", job, seconds=_ACCOUNTING_SECONDS))[1:]:
                fields = dict(re.findall(r"(?m)^(\w+) +(\S+)", record))
                failed, status = fields.get("failed"), fields.get("exit_status")
                if failed == _OVER_A_LIMIT:
                    state = TaskState(Phase.KILLED, "was killed at its time or memory limit")
                elif failed != "0":
                    state = TaskState(Phase.KILLED, f"was deleted or killed (qacct: failed {failed}, exit {status})")
                else:
                    state = TaskState(Phase.SUCCEEDED if status == "0" else Phase.FAILED, f"exited with code {status}")
                states[task_numbers(fields.get("taskid", ""))[0]] = state
        return states

    def why_waiting(self, job: str) -> str:
        return " ".join(ask("qalter", "-w", "p", job, check=False).split())[:500]

    def scripts(self) -> dict[str, str]:
        if not (jobs := sorted({job for job, _, _ in _listing()})):
            return {}
        details = ask("qstat", "-j", ",".join(jobs), check=False)  # some may have ended since
        records = (dict(re.findall(r"(?m)^(\w+): +(.*)", part)) for part in re.split(r"(?m)^=+$", details))
        return {record["job_number"]: record["script_file"] for record in records if "script_file" in record}

    def cancel(self, jobs: Sequence[str]) -> None:
        ask("qdel", *jobs, check=False)

    def cancel_tasks(self, job: str, tasks: Sequence[int]) -> None:
        self.cancel([f"{job}.{task}" for task in tasks])


def _listing() -> list[tuple[str, str, str]]:
    """Job, state and tasks. The states are named in case the user's .sge_qstat narrows them."""
    try:
        rows = ElementTree.fromstring(ask("qstat", "-xml", "-s", "prs", "-u", getpass.getuser()))
    except ElementTree.ParseError as error:
        raise Refused(f"cannot read the answer of qstat -xml: {error}") from None
    if rows.tag != "job_info":  # an error comes as XML too
        raise Refused(" ".join("".join(rows.itertext()).split()))
    return [
        (row.findtext("JB_job_number", ""), row.findtext("state", ""), row.findtext("tasks", ""))
        for row in rows.iter("job_list")
    ]


def _detail(job: str, heading: str) -> str:
    found = re.search(rf"(?m)^{heading}[^:]*: +(?:.*?\]: )?(.*)", ask("qstat", "-j", job, check=False))
    return found[1].strip() if found else f"qstat gives no {heading}"


def _require_possible(words: list[str], rest: list[str]) -> None:
    """Raise with the reason why no queue suits, unless that check itself was wrong.

    It imagines an empty cluster, in which measured values such as mem_free are unknown.
    """
    if not (objection := _objection(words, "v", rest)) or not _objection(words, "p", rest):  # p: as it is now
        return
    # The reason that it gives for a parallel job names no resource.
    suspects = re.findall(r"unknown resource \((\w+)\)", objection) + re.findall(r"\b(\w+_free)=", " ".join(words))
    measured = {name for name in set(suspects) if f"l:{name}=" in ask("qhost", "-F", name)}
    if not measured:
        raise Refused(objection[:1000])
    others, amounts = _without_resources(words, measured)
    for name, amount in amounts.items():
        total = name.replace("_free", "_total")
        if name in ("mem_free", "virtual_free") and not _hosts_with(f"{total}={amount}"):
            raise Refused(f"no host can offer {name}={amount}: none has that {total}")
    if amounts:
        _require_possible(others, rest)


def _objection(words: list[str], level: str, rest: list[str]) -> str:
    """At the levels v and p, qsub only says what it would do."""
    try:
        ask(*words, "-w", level, *rest)
    except Refused as refusal:
        return str(refusal)
    return ""


def _without_resources(words: list[str], names: set[str]) -> tuple[list[str], dict[str, str]]:
    kept: list[str] = []
    amounts: dict[str, str] = {}
    for word in words:
        if kept and kept[-1] == "-l":
            requests = {request: request.partition("=") for request in word.split(",")}
            amounts |= {name: amount for name, _, amount in requests.values() if name in names}
            others = ",".join(request for request, (name, _, _) in requests.items() if name not in names)
            kept[-1:] = ["-l", others] if others else []
        else:
            kept.append(word)
    return kept, amounts


def _hosts_with(request: str) -> list[str]:
    return [line for line in ask("qhost", "-l", request).splitlines()[2:] if not line.startswith("global ")]
