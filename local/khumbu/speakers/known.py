"""Naming voices after samples of them, from --known-speakers."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.files import AudioFile, BadAudio, at_rate
from khumbu.corpora.files import is_audio, printable, walk
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import mono_recording
from khumbu.speakers.clustering import Clusters
from khumbu.speakers.listening import joined, listened, models_of
from khumbu.speakers.scale import Scale
from khumbu.speakers.survey import STRETCH_SECONDS, Item, stretches_of
from khumbu.speakers.turns import RATE
from khumbu.speakers.voices import voices_of
from khumbu.storage import jsonl

_LEAST_LEAD = 0.25  # of the gap between voices, by which the best sample must be nearer than the next


def embed_samples(job: Job) -> None:
    """`anna.wav` and `anna/*.wav` are both anna's. Of each file, the first five minutes' main voice counts."""
    folder, found = job.path("folder"), defaultdict[str, list[Clusters]](list)
    for name in (name for name, _ in walk(folder) if is_audio(name)):
        samples = _start_of(folder / name)
        seconds = len(samples) / RATE
        item = Item(name, name, mono_recording(name, name, RATE, len(samples)), 0, seconds, None, None, [(0, seconds)])
        voices = voices_of(*joined([listened(stretches_of(item)[0], samples, *models_of(job))])).clusters
        if not len(voices.counts):
            raise UserError(f"--known-speakers: no speech is heard in {folder / name}.")
        found[printable(name.partition("/")[0] if "/" in name else name.rpartition(".")[0])].append(voices.at([0]))
    if not found:
        raise UserError(f"--known-speakers {folder} holds no audio. It needs a file such as anna.wav for each voice.")
    sums = (
        (name, np.sum([each.sums for each in own], 0), sum(each.counts[0] for each in own))
        for name, own in found.items()
    )
    jsonl.write(job.output(job.path("results")), ((name, total.tobytes(), float(count)) for name, total, count in sums))


def _start_of(path: Path) -> Floats:
    try:
        with AudioFile(str(path)) as file:
            samples = file.mono(STRETCH_SECONDS * file.samplerate)
            return np.concatenate([np.zeros(1, np.float32), *at_rate(iter([samples]), file.samplerate, RATE)])
    except BadAudio as fault:
        raise UserError(f"--known-speakers: {path} cannot be read ({fault}). Save it as WAV or FLAC.") from None


def known_names(path: Path, voices: Clusters, scale: Scale) -> tuple[dict[int, str], list[str]]:
    """The names, by the voices' places. Also a line on each sample that names none."""
    names, sums, counts = zip(*jsonl.read(path, tuple[str, bytes, float]), strict=True)
    known = Clusters(np.stack([np.frombuffer(each, np.float32) for each in sums]), np.array(counts, np.float32))
    distances, found, doubts = voices.distances(known, scale), {}, dict[str, str]()
    for place in np.flatnonzero(distances.min(1) < scale.threshold).tolist():
        order = np.argsort(distances[place])
        rivals = [
            names[each] for each in order[distances[place, order] < distances[place].min() + _LEAST_LEAD * scale.gap]
        ]
        if rivals[1:]:
            doubts |= dict.fromkeys(rivals, f"one voice is about as near to {' and '.join(sorted(rivals))}")
        else:
            found[place] = rivals[0]
    unused = (name for name in names if name not in found.values())
    return found, [f"{name} names no voice: {doubts.get(name, 'none is near enough')}" for name in unused]
