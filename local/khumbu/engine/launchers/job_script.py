"""The script that a scheduler runs for each task, and the q/ folder that holds it."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from khumbu.engine.launchers.command_line import Request
from khumbu.engine.launchers.scheduler import Scheduler

# The log is opened once, so that a job which outlives its run cannot write into the next run's.
# The status is in the marker's name, so that one listing tells how every task ended.
# The script never exits with 99 or 100, which Grid Engine takes as orders.
_SCRIPT = """\
#!/bin/bash
# Written by {launcher}. To run a task again by hand: {variable}=INDEX bash THIS-FILE
marker={sync}/done.${{1:-by-hand}}
index=$((${{{variable}:-1}} + ${{2:-0}}))
log={log}
khumbu_command={command}
set --
cd {folder} && mkdir -p "${{log%/*}}/" {sync} && : >"$log" && exec >>"$log" 2>&1 || exit 1
echo "# Running on $(uname -n)"
echo "# Started at $(date)"
{variables}printf '# %s\\n' "$khumbu_command"
SECONDS=0
{{ (
  if [ -f path.sh ]; then set -a; . ./path.sh; fi
  exec bash -c "$khumbu_command"
) 2>&1; }} 2>/dev/null
status=$?
[ -z "$(tail -c 1 "$log")" ] || echo
echo "# Accounting: time=$SECONDS threads={threads}"
echo "# Finished at $(date) with status $status"
exec >/dev/null 2>&1
: >"$marker.$index.$status"
exit $((status != 0))
"""


@dataclass(frozen=True)
class QueueFiles:
    """Where Kaldi's launchers keep them."""

    script: Path
    output: Path  # the scheduler's own messages
    sync: Path

    @classmethod
    def beside(cls, log: str, index_name: str | None) -> "QueueFiles":
        folder, name = Path(log).parent, Path(log).name
        if index_name:
            name = re.sub(rf"\.?{index_name}", "", name).lstrip(".") or "job"
            while index_name in str(folder):
                folder = folder.parent
        queue = (folder.parent if folder.name in ("log", "LOG") else folder).absolute() / "q"
        stem = re.sub(r"\.[A-Za-z]{1,5}$", "", name)
        return cls(queue / f"{stem}.sh", queue / (f"{stem}.log" if name.endswith(".sh") else name), queue / "sync")

    @property
    def job_name(self) -> str:
        """Grid Engine refuses many characters, and a digit at the start."""
        return re.sub(r"^(?=[^A-Za-z])|[^A-Za-z0-9_.-]", "_", self.script.name)


def job_script(request: Request, scheduler: Scheduler, files: QueueFiles, threads: int) -> bytes:
    def with_index(text: str, before: str = "") -> str:
        first, *parts = text.split(request.index_name) if request.index_name else [text]
        return "${index}".join(map(_literal, [before + first, *parts]))

    prefix = scheduler.logged_variables
    script = _SCRIPT.format(
        launcher=scheduler.launcher,
        variable=scheduler.index_variable if request.index_name else "KHUMBU_TASK",
        sync=_literal(str(files.sync)),
        log=with_index(request.log, before="" if os.path.isabs(request.log) else "./"),
        command=with_index(request.command),
        folder=_literal(os.getcwd()),
        variables=f"env | sed -n 's/^{prefix}/# &/p' | sort\n" if prefix else "",
        threads=threads,
    )
    return os.fsencode(script)


def _literal(text: str) -> str:
    """Quoted for bash, on one line, and with no `#$`: schedulers look for directives in the whole script."""
    if text.isprintable() and "#$" not in text:
        return shlex.quote(text)
    return "$'" + "".join(chr(b) if bytes([b]).isalnum() else f"\\x{b:02x}" for b in os.fsencode(text)) + "'"
