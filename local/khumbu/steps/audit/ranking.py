"""The shards' findings as each set's scores, for stage 3, and as one ranked table. It is sorted on disk."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from khumbu.audit.findings import SUSPECT_SCORE, Finding
from khumbu.audit.overlap import Overlap
from khumbu.counts import Amount
from khumbu.cuts.shards import CutSource
from khumbu.engine.accounts import Accounts, table_cell
from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.manifests import Cut
from khumbu.steps.files import AUDIT_SCORES
from khumbu.steps.index import ShardFiles, joined
from khumbu.storage import jsonl
from khumbu.storage.database import database

_COLUMNS = ("id", "set", "score", "flags", "text", "heard", "audio", "start", "duration", "same audio as")
_WORST_SHOWN, _SHOWN_CHARACTERS = 6, 600


def _findings(job: Job, files: ShardFiles) -> dict[str, Finding]:
    return {finding.id: finding for finding in jsonl.read(job.work.root / files.index, Finding)}


def list_scores(job: Job) -> None:
    name, files = job.param("set", str), job.param("files", list[ShardFiles])

    def lister_for(shard: int) -> Callable[[Cut], Cut]:
        findings = _findings(job, files[shard])

        def add(cut: Cut) -> Cut:
            if (finding := findings[cut.id]).fault:
                raise Rejected(finding.fault)
            if finding.score is not None:
                scores.write((cut.id, finding.score))
            return cut

        return add

    with (
        Accounts(job, f"audio_{name}", job.param("taken", Amount)) as accounts,
        jsonl.Writer(job.output(AUDIT_SCORES(job.work, name))) as scores,
    ):
        for _ in joined(job, accounts, lister_for):
            pass


def write_ranking(job: Job) -> None:
    overlap, shards = Overlap(), job.param("shards", dict[str, list[tuple[CutSource, ShardFiles]]])
    train_sets = job.settings["train_sets"]

    def utterances(name: str) -> Iterator[tuple[Cut, Finding]]:
        for source, files in shards[name]:
            findings = _findings(job, files)
            yield from ((cut, findings[cut.id]) for cut in source.read(job.work.root) if not findings[cut.id].fault)

    for name in sorted(shards, key=lambda name: name in train_sets):
        note = overlap.note_training if name in train_sets else overlap.note_held_out
        for cut, finding in utterances(name):
            note((name, cut.id), cut, finding.fingerprint)
    flags, flagged = Counter[str](), {}
    with database() as db:
        db.execute("CREATE TABLE rows (score REAL, flags INTEGER, line TEXT, shown BLOB)")
        for name in shards:
            for cut, finding in utterances(name):
                finding.flags += overlap.flags((name, cut.id), cut.supervisions[0].speaker)
                flags.update(finding.flags)
                for flag in finding.flags:
                    if flag not in flagged:
                        flagged[flag] = _case(name, cut, finding)
                _insert(db, name, cut, finding, " ".join(overlap.twins.get((name, cut.id), ())))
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


def _insert(db: sqlite3.Connection, set_name: str, cut: Cut, finding: Finding, twin: str) -> None:
    score, audio = finding.score, cut.recording.sources[0].source
    cells = cut.id, set_name, "" if score is None else f"{score:.2f}", "; ".join(finding.flags), cut.text or ""
    line = "\t".join(map(table_cell, (*cells, finding.heard, audio, f"{cut.start:.3f}", f"{cut.duration:.3f}", twin)))
    shown = msgspec.json.encode(_case(set_name, cut, finding)) if (score or 0) > SUSPECT_SCORE else None
    db.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", (score, len(finding.flags), f"{line}\n", shown))
