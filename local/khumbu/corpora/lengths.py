"""How long audio files say that they are."""

import itertools
from collections.abc import Iterator

_THREADS = 8  # to hide a network file system's delays
_LONGEST_CREDIBLE_SECONDS = 10**6


def declared_seconds(paths: Iterator[str]) -> Iterator[float]:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_THREADS) as threads:
        while batch := list(itertools.islice(paths, 1000)):
            yield from threads.map(_declared_seconds, batch)


def _declared_seconds(path: str) -> float:
    """A bad file counts for nothing here. Stage 1 judges it, and names it."""
    from khumbu.audio.files import AudioFile, BadAudio  # planning imports this module, and no numpy

    try:
        with AudioFile(path) as file:
            seconds = float(file.frames / file.samplerate)
    except (BadAudio, FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return 0.0
    return seconds if seconds < _LONGEST_CREDIBLE_SECONDS else 0.0
