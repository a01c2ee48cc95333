"""What the audit finds of each utterance, as each set's scores and as one ranked table, which is sorted on disk."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from khumbu.counts import Amount
from khumbu.engine.accounts import Accounts, table_cell
from khumbu.engine.job import Job
from khumbu.files import AUDIT_SCORES
from khumbu.manifests import Cut, without_context
from khumbu.storage import jsonl
from khumbu.storage.database import database
from khumbu.table.columns import ShardFiles
from khumbu.table.layout import CutSource

SUSPECT_SCORE = 6.0  # docs/audit.md has how it was set


class Finding(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    score: float | None = None
    heard: str = ""
    flags: list[str] = []
    fault: str | None = None


_COLUMNS = ("id", "set", "score", "flags", "text", "heard", "audio", "start", "duration")
_WORST_SHOWN, _SHOWN_CHARACTERS = 6, 600


def _findings(job: Job, shards: Iterable[tuple[CutSource, ShardFiles]]) -> Iterator[tuple[Cut, Finding]]:
    for source, files in shards:
        found = {each.id: each for part in files.parts for each in jsonl.read(job.work.root / part.index, Finding)}
        yield from ((without_context(cut), found[cut.id]) for cut in source.read(job.work.root))


def list_scores(job: Job) -> None:
    name, sources = job.param("set", str), job.param("sources", list[CutSource])
    with (
        Accounts(job, f"audio_{name}", job.param("taken", Amount)) as accounts,
        jsonl.Writer(job.output(AUDIT_SCORES(job.work, name))) as scores,
    ):
        for cut, finding in _findings(job, zip(sources, job.param("files", list[ShardFiles]), strict=True)):
            accounts.reject(cut.id, cut.duration, finding.fault) if finding.fault else accounts.keep(cut.duration)
            if finding.score is not None:
                scores.write((cut.id, finding.score))


def write_ranking(job: Job) -> None:
    shards = job.param("shards", dict[str, list[tuple[CutSource, ShardFiles]]])
    training, held_out = set[str | None](), set[str | None]()
    for name, own in shards.items():
        speakers = (cut.supervisions[0].speaker for source, _ in own for cut in source.read(job.work.root))
        (training if name in job.settings["train_sets"] else held_out).update(speakers)
    shared = (training & held_out) - {None, "", "N/A"}
    flags, flagged = Counter[str](), {}
    with database() as db:
        db.execute("CREATE TABLE rows (score REAL, flags INTEGER, line TEXT, shown BLOB)")
        for name in shards:
            for cut, finding in (pair for pair in _findings(job, shards[name]) if not pair[1].fault):
                if cut.supervisions[0].speaker in shared:
                    finding.flags.append("speaker in both training and held-out sets")
                flags.update(finding.flags)
                for flag in finding.flags:
                    if flag not in flagged:
                        flagged[flag] = _case(name, cut, finding)
                _insert(db, name, cut, finding)
        worst: list[dict[str, Any]] = []
        with job.output(job.path("table")).open("w", encoding="utf-8") as table:
            table.write("\t".join(_COLUMNS) + "\n")
            for line, shown in db.execute("SELECT line, shown FROM rows ORDER BY score DESC, flags DESC, rowid"):
                table.write(line)
                if shown and len(worst) < _WORST_SHOWN:
                    worst.append(msgspec.json.decode(shown))
        scored, suspects = db.execute("SELECT COUNT(score), COUNT(shown) FROM rows").fetchone()
    cases = {(case["set"], case["cut"]["id"]): case for case in (*worst, *flagged.values())}
    job.facts |= {"scored": scored, "suspects": suspects, "flags": dict(flags), "cases": list(cases.values())}


def _case(set_name: str, cut: Cut, finding: Finding) -> dict[str, Any]:
    """What the report needs to show it."""
    text, bare = cut.text or "", msgspec.to_builtins(msgspec.structs.replace(cut, supervisions=[]))
    texts = {"text": text[:_SHOWN_CHARACTERS], "heard": finding.heard[:_SHOWN_CHARACTERS]}
    return {"set": set_name, "cut": bare, "score": finding.score, "flags": finding.flags} | texts


def _insert(db: sqlite3.Connection, set_name: str, cut: Cut, finding: Finding) -> None:
    score, audio = finding.score, cut.recording.sources[0].source
    cells = cut.id, set_name, "" if score is None else f"{score:.2f}", "; ".join(finding.flags), cut.text or ""
    line = "\t".join(map(table_cell, (*cells, finding.heard, audio, f"{cut.start:.3f}", f"{cut.duration:.3f}")))
    shown = msgspec.json.encode(_case(set_name, cut, finding)) if (score or 0) > SUSPECT_SCORE else None
    db.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", (score, len(finding.flags), f"{line}\n", shown))
