"""Stage 0's account of a set: its audio files and the hours that their headers declare."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

from khumbu.audio.files import AudioFile, BadAudio
from khumbu.corpora.corpus import is_audio
from khumbu.corpora.registry import corpus_in
from khumbu.engine.counts import Amount, Counts
from khumbu.engine.job import Job
from khumbu.errors import UserError

_THREADS = 8  # to hide a network file system's delays
_LONGEST_CREDIBLE_SECONDS = 10**6


def survey_set(job: Job) -> None:
    corpus, name = corpus_in(job), job.param("set", str)
    files = (os.path.join(corpus.folder, file) for file, _ in corpus.files(name) if is_audio(file))
    found = Amount()
    with ThreadPoolExecutor(_THREADS) as threads:
        while batch := list(itertools.islice(files, 1000)):
            for seconds in threads.map(_declared_seconds, batch):
                found.add(seconds)
                job.advance(seconds)
    if not found.utterances:
        raise UserError(f"{corpus.folder} has no audio files for the set {name}.")
    job.counts = Counts(taken=found, kept=found)


def _declared_seconds(path: str) -> float:
    """A bad file counts for nothing here. Stage 1 judges it, and names it."""
    try:
        with AudioFile(path) as file:
            seconds = float(file.frames / file.samplerate)
    except (BadAudio, FileNotFoundError):
        return 0.0
    return seconds if seconds < _LONGEST_CREDIBLE_SECONDS else 0.0
