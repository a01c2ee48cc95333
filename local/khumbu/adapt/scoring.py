"""A model's errors on a set, and the comparison of the first model with the one that is taken."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from khumbu.adapt.spelling import as_spoken
from khumbu.arrays import Array
from khumbu.engine.job import Job
from khumbu.storage import jsonl
from khumbu.table.columns import ShardFiles, rows_in
from khumbu.table.layout import CutSource
from khumbu.text.languages import language_or_unknown
from khumbu.text.profile import language_in
from khumbu.text.scoring import Score, characters, scoring_words, write_lines

_RESAMPLINGS, _ENOUGH_SPEAKERS, _SPEAKERS_SHOWN = 2000, 10, 100


class Errors(NamedTuple):
    """Of one utterance."""

    speaker: str
    counts: tuple[int, int, int, int]  # word errors, words, character errors and characters


def score_set(job: Job) -> None:
    """The words of an utterance that cannot be decoded count as deleted."""
    by_word, by_character, default = Score(), Score(), language_in(job.settings)
    with jsonl.Writer(job.output(job.path("errors"))) as writer:
        for source, files in job.param("shards", list[tuple[CutSource, ShardFiles]]):
            rows = rows_in(job.work.root, files)
            for cut in source.read(job.work.root):
                own, language = cut.supervisions[0], language_or_unknown(cut.language, default)
                texts = own.spoken_text or "", " ".join(rows[cut.id].tokens)
                meant, said = (scoring_words(as_spoken(text, cut.language, default), language) for text in texts)
                by_word.add(cut.id, meant, said)
                by_character.add(cut.id, characters(meant), characters(said))
                writer.write(Errors(str(own.speaker or ""), (*by_word.counts(cut.id), *by_character.counts(cut.id))))
    write_lines(job.output(job.path("details")), by_word.errs_lines())
    job.facts |= {"words": (by_word.errors, by_word.words), "characters": (by_character.errors, by_character.words)}


def _by_speaker(path: Path) -> dict[str, Array]:
    found = defaultdict(list)
    for each in jsonl.read(path, Errors):
        found[each.speaker].append(each.counts)
    return {speaker: np.array(counts) for speaker, counts in found.items()}


def _rates(by_speaker: dict[str, Array]) -> dict[str, list[float]]:
    """Each in %, with its interval. A speaker's errors go together, so speakers are resampled if there are enough."""
    own = list(by_speaker.values())
    units = np.array([each.sum(0) for each in own]) if len(own) >= _ENOUGH_SPEAKERS else np.concatenate(own)
    rng = np.random.default_rng(0)
    sums = np.array([units.sum(0), *(rng.choice(units, len(units)).sum(0) for _ in range(_RESAMPLINGS))])
    rates = (100 * sums[:, ::2] / sums[:, 1::2].clip(1)).T
    return {
        name: np.r_[each[0], np.quantile(each[1:], [0.025, 0.975])].round(2).tolist()
        for name, each in zip(("wer", "cer"), rates, strict=True)
    }


def _comparison(name: str, before: dict[str, Array], after: dict[str, Array]) -> dict[str, Any]:
    def wer(counts: Array) -> float:
        return float(100 * counts[:, 0].sum() / max(1, counts[:, 1].sum()))

    speakers = [
        (speaker or "no name", int(counts[:, 1].sum()), wer(before[speaker]) if before else None, wer(counts))
        for speaker, counts in after.items()
    ]
    worst = sorted(speakers, key=lambda each: -each[3])[:_SPEAKERS_SHOWN]
    return {"set": name, "before": _rates(before) if before else None, "after": _rates(after), "speakers": worst}


def in_words(rates: dict[str, list[float]] | None, name: str) -> str:
    return "{:.2f}% ({:.1f} to {:.1f})".format(*rates[name]) if rates else "none"


def write_results(job: Job) -> None:
    found = [
        _comparison(name, *(_by_speaker(job.work.root / each) if each else {} for each in files))
        for name, files in job.param("errors", dict[str, tuple[str, str]]).items()
    ]
    write_lines(job.output(job.path("results")), _lines(job.settings["verdict"], job.settings["rounds"], found))
    job.facts |= {"comparisons": found, "verdict": job.settings["verdict"]}
    job.facts["lines"] = [
        f"{each['set']}: {name.upper()} before {in_words(each['before'], name)}, after {in_words(each['after'], name)}"
        for each in found
        for name in ("wer", "cer")
    ]


def _lines(verdict: str, rounds: list[str], comparisons: list[dict[str, Any]]) -> Iterator[str]:
    yield f"# The adapted model\n\n{verdict}. In brackets is the interval that holds 95% of resamplings.\n"
    yield "| Set | WER before | WER after | CER before | CER after |\n|-|-|-|-|-|"
    for each in comparisons:
        cells = (in_words(each[when], name) for name in ("wer", "cer") for when in ("before", "after"))
        yield f"| {each['set']} | {' | '.join(cells)} |"
    yield ""
    yield from (f"- {line}" for line in rounds)
