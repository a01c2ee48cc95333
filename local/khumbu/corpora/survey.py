"""Stage 0's account of a set: the utterances and hours that the corpus declares."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from khumbu.audio.files import AudioFile, BadAudio
from khumbu.corpora.registry import corpus_in
from khumbu.engine.counts import Amount, Counts
from khumbu.engine.job import Job
from khumbu.errors import UserError

_THREADS = 8  # to hide a network file system's delays
_LONGEST_CREDIBLE_SECONDS = 10**6


def survey_set(job: Job) -> None:
    corpus, name = corpus_in(job), job.param("set", str)
    found = Amount()
    for seconds in corpus.utterance_seconds(name):
        found.add(seconds)
    if not found.utterances:
        raise UserError(f"{corpus.folder} holds nothing{f' for the set {name}' if name else ' that can be used'}.")
    job.advance(found.seconds)
    job.counts = Counts(taken=found, kept=found)


def declared_seconds(paths: Iterator[str]) -> Iterator[float]:
    with ThreadPoolExecutor(_THREADS) as threads:
        while batch := list(itertools.islice(paths, 1000)):
            yield from threads.map(_declared_seconds, batch)


def _declared_seconds(path: str) -> float:
    """A bad file counts for nothing here. Stage 1 judges it, and names it."""
    try:
        with AudioFile(path) as file:
            seconds = float(file.frames / file.samplerate)
    except (BadAudio, FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return 0.0
    return seconds if seconds < _LONGEST_CREDIBLE_SECONDS else 0.0
