"""Stage 12's tasks on a shard's stored posteriors: a search, or a trial of the LM's weights."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import kaldialign

from khumbu.arrays import Array
from khumbu.asr.runtime import greedy_words
from khumbu.asr.vocabulary import Vocabulary
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.storage.archives import load_array
from khumbu.table.columns import Row, ShardFiles, index_output, rows_in
from khumbu.table.shards import cuts_of
from khumbu.text.scoring import characters, words_by_rules


@lru_cache(maxsize=1)
def _beam_search(folder: Path, lm: Path | None, lm_unit: str) -> Callable[..., list[str]]:
    from khumbu.asr.beam_search import BeamSearch

    return BeamSearch(Vocabulary(folder), lm, lm_unit)


def _search_for(job: Job) -> Callable[..., list[str]]:
    lm = job.path("lm") if job.task.params["lm"] else None
    limits = {name: job.settings[name] for name in ("beam_size", "cutoff_top_n", "cutoff_prob")}
    return partial(_beam_search(job.path("folder"), lm, job.settings["lm_unit"]), **limits)


def _posteriors(job: Job) -> Iterator[tuple[Cut, Row, Array | None]]:
    rows = rows_in(job.work.root, job.param("posteriors", ShardFiles))
    for cut in cuts_of(job):
        yield cut, (row := rows[cut.id]), None if row.fault else load_array(row.archive, row.key)
        job.advance(cut.duration)


def search_shard(job: Job) -> None:
    tokens = Vocabulary(job.path("folder")).tokens

    def words(log_probs: Array) -> list[str]:
        if "beam_size" not in job.settings:
            return greedy_words(log_probs.argmax(1).tolist(), tokens)
        return _search_for(job)(log_probs, job.settings["alpha"], job.settings["beta"])

    rows = (row if scores is None else Row(cut.id, tokens=words(scores)) for cut, row, scores in _posteriors(job))
    jsonl.write(index_output(job), rows)


def try_weights(job: Job) -> None:
    """The errors with each pair of alpha and beta."""
    search, words_of = _search_for(job), words_by_rules(**job.settings)
    units = characters if job.settings["lm_unit"] == "char" else list
    grid = [(alpha, beta) for alpha in job.settings["alphas"] for beta in job.settings["betas"]]
    errors = [0] * len(grid)
    for cut, _, scores in _posteriors(job):
        for place, weights in enumerate(grid) if scores is not None and cut.text is not None else ():
            texts = cut.text or "", " ".join(search(scores, *weights))
            meant, said = (units(words_of(text, cut.language)) for text in texts)
            errors[place] += sum(a != b for a, b in kaldialign.align(meant, said, "\0"))
    job.facts["trials"] = [(count, *weights) for count, weights in zip(errors, grid, strict=True)]
