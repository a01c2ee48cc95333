"""Tables in which a symbol keeps its id for as long as the table lives."""

from collections.abc import Iterable
from pathlib import Path

from khumbu.engine.job import Job
from khumbu.text.symbols import write_symbols

PHONEME_TABLE = "phoneme_symbols"  # its task's name


def grow_table(job: Job, path: Path, reserved: Iterable[str], needed: Iterable[str]) -> None:
    """Append the new symbols, sorted, to the task's earlier table. With other settings it starts afresh."""
    earlier = job.earlier_result()
    symbols: list[str] = list(earlier.facts["symbols"] if earlier else reserved)
    symbols += sorted(set(needed) - set(symbols))
    write_symbols(job.output(path), symbols)
    job.facts["symbols"] = symbols
    former = job.stamps.find(job.task.stage, job.task.name)
    job.facts["renumbered"] = bool(former and symbols[: len(former.facts["symbols"])] != former.facts["symbols"])


def write_phoneme_table(job: Job) -> None:
    grow_table(job, job.path("table"), ["<eps>"], job.param("symbols", list[str]))
    job.facts |= {name: job.param(name, list[str]) for name in ("text_rules", "languages")}  # for tokenising prompts
