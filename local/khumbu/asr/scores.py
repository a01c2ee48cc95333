"""A set's score files, and the table of all the work directory's students."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from khumbu.arrays import Array
from khumbu.counts import Amount
from khumbu.digests import rank
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.errors import Dropped, Rejected
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.table.columns import Column, Row, ShardFiles, rows_of, with_fields
from khumbu.table.held_out import Stretch, identities_in, overlap_test, stretch_of
from khumbu.table.joining import accounted
from khumbu.table.layout import CutSource
from khumbu.text.scoring import Score, characters, score_file, summary_lines, words_by_rules, write_lines

_RESAMPLINGS = 2000
_EXAMPLES, _EXAMPLE_WORDS = 12, 80


def score_set(job: Job) -> None:
    """An utterance that could not be decoded is a reject, and its words count as deleted."""
    name, method, folder = job.param("set", str), job.param("method", str), job.path("folder")
    by_word, by_character, said = Score(), Score(), {}
    words_of = words_by_rules(**job.settings)
    identities = dict(identities_in(job.work, [name]))
    stretches, wanted = (
        jsonl.read(path, Stretch) if (path := job.path("heard")).is_file() else (),
        set(identities.values()),
    )
    was_trained_on = overlap_test(each for each in stretches if each[0] in wanted)

    def note(cut: Cut, words: list[str]) -> None:
        said[cut.id] = " ".join(words)
        if cut.text is not None:
            meant, heard = words_of(cut.text, cut.language), words_of(said[cut.id], cut.language)
            by_word.add(cut.id, meant, heard)
            by_character.add(cut.id, characters(meant), characters(heard))

    def add(row_of: Callable[[Cut], Row], cut: Cut) -> None:
        if was_trained_on(stretch_of(cut, identities)):
            job.facts["trained_on"] = job.facts.get("trained_on", 0) + 1
            raise Dropped("utterances that the student was trained on")
        try:
            note(cut, row_of(cut).tokens)
        except Rejected:
            note(cut, [])
            raise

    fields, shards = job.param("fields", list[Column]), job.param("files", list[ShardFiles])
    with Accounts(job, f"{folder.parent.name}_{method}_{name}", job.param("taken", Amount)) as accounts:
        for place, source in enumerate(job.param("sources", list[CutSource])):
            score = with_fields(job, fields, place, partial(add, rows_of(job, shards[place])))
            deque(accounted(source.read(job.work.root), accounts, score), 0)
    files: dict[str, Iterator[str]] = {
        "text": (f"{utterance} {text}".rstrip() for utterance, text in sorted(said.items()))
    }
    if by_word.utterances:
        counts = ((u, *by_word.counts(u), *by_character.counts(u)) for u in sorted(by_word.utterances))
        files["counts"] = ("\t".join(map(str, row)) for row in counts)
        files |= {"recogs": by_word.recogs_lines(), "errs": by_word.errs_lines(), "cer-errs": by_character.errs_lines()}
        job.facts |= {"wer": by_word.wer, "cer": by_character.wer, "line": by_word.log_line(f"{name}-{method}")}
        # The same few for every student, so that the report can set them side by side.
        shown = heapq.nsmallest(_EXAMPLES, by_word.utterances, rank)
        job.facts["examples"] = {each: by_word.utterances[each][:_EXAMPLE_WORDS] for each in shown}
    for kind, lines in files.items():
        write_lines(job.output(score_file(folder, kind, name, method)), lines)


def write_summaries(job: Job) -> None:
    name, checkpoint = job.param("set", str), job.param("checkpoint", str)
    for rate in ("wer", "cer"):
        rates = {method: facts[rate] for method, facts in job.task.params["results"].items()}
        path = score_file(job.path("folder"), f"{rate}-summary", name, checkpoint)
        write_lines(job.output(path), summary_lines(rates, rate.upper()))


def write_results(job: Job) -> None:
    write_lines(job.output(job.path("results")), _results(job.work.root, job.task.params["rows"]))


def _results(root: Path, rows: list[dict[str, Any]]) -> Iterator[str]:
    yield "# Students\n"
    yield "The last column is the change in character errors from the first row of the same decoding, with the interval"
    yield "that holds 95% of resamplings of the utterances. It does not show how much another seed would differ."
    for set_name in dict.fromkeys(row["set"] for row in rows):
        yield f"\n## {set_name}\n\n| Student | Decoding | WER | CER | Change |\n|-|-|-|-|-|"
        firsts: dict[str, dict[str, Any]] = {}
        for row in (row for row in rows if row["set"] == set_name):
            first = firsts.setdefault(row["method"], row)
            change = (
                "" if first is row else _change(*(_character_errors(root / each["counts"]) for each in (first, row)))
            )
            yield "| `{tag}` | {method}{weights} | {wer:.2f} | {cer:.2f} | {0} |".format(change, **row)


def _character_errors(path: Path) -> dict[str, int]:
    rows = (line.rsplit("\t", 4) for line in path.read_text(encoding="utf-8").split("\n")[:-1]) if path.exists() else ()
    return {row[0]: int(row[3]) for row in rows}


def _change(before: dict[str, int], after: dict[str, int]) -> str:
    if before.keys() != after.keys() or not sum(before.values()):
        return ""
    old, new = (np.array([each[name] for name in before]) for each in (before, after))
    low, high = relative_change_interval(old, new)
    return f"{new.sum() / old.sum() - 1:+.1%} ({low:+.1%} to {high:+.1%})"


def relative_change_interval(old: Array, new: Array) -> tuple[float, float]:
    """A paired bootstrap of two systems' errors in each utterance."""
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(old), size=len(old)) for _ in range(_RESAMPLINGS))
    low, high = np.quantile([new[drawn].sum() / max(1, old[drawn].sum()) - 1 for drawn in draws], [0.025, 0.975])
    return float(low), float(high)
