"""The utterances that a student can learn from: choosing them, and reading them by number."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from khumbu.asr import runtime
from khumbu.asr.architecture import Architecture
from khumbu.asr.vocabulary import Vocabulary, least_frames
from khumbu.counts import Amount
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import Cut, num_frames, to_samples
from khumbu.storage import jsonl, packs
from khumbu.table.held_out import Stretch, identities_in, stretch_of
from khumbu.table.weighting import weighted
from khumbu.training.folder import RunFolder

_CUTS_A_BLOCK = 16
_PLACE = np.dtype([("seconds", "<f4"), ("offset", "<i8"), ("length", "<i4")])  # the last two are its block's


def write_examples(cuts: Iterator[Cut], path: Path, output: Callable[[Path], Path]) -> float:
    """`output` gives the name under which to write a file. Gives their seconds."""
    blocks = [np.zeros(0, _PLACE)]
    with output(path).open("wb") as pack:
        while block := list(itertools.islice(cuts, _CUTS_A_BLOCK)):
            extent = packs.append(pack, jsonl.encode_all(block))
            blocks.append(np.array([(cut.supervisions[0].duration, *extent) for cut in block], _PLACE))
    with output(_places_file(path)).open("wb") as file:
        np.save(file, places := np.concatenate(blocks))
    return float(places["seconds"].sum(dtype=np.float64))


def _places_file(path: Path) -> Path:
    return path.with_name(path.name.replace(".jsonl.gz", ".npy"))


class Examples:
    def __init__(self, path: Path) -> None:
        self._path, self._places = path, np.load(_places_file(path), mmap_mode="r")
        self.seconds = self._places["seconds"]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: int) -> Cut:
        _, offset, length = self._places[place].tolist()
        return packs.read(self._path, (offset, length), Cut)[place % _CUTS_A_BLOCK]


def pack_examples(job: Job) -> None:
    with Accounts(job, role := job.param("role", str), job.param("taken", Amount)) as accounts:
        job.facts["seconds"] = write_examples(_usable(job, accounts), job.path("examples"), job.output)
    if not accounts.counts.kept.utterances:
        raise UserError(f"no utterance of the {role} sets can be trained on ({', '.join(accounts.counts.notes)}).")


def note_training_audio(job: Job) -> None:
    """Adds the examples to what the run has heard, so that none is scored on if it moves to dev or test."""
    path, identities = (
        RunFolder(job.path("folder")).training_audio,
        dict(identities_in(job.work, job.param("sets", list[str]))),
    )
    stretches = set(jsonl.read(path, Stretch)) if path.is_file() else set()
    stretches.update(stretch_of(cut, identities) for cut in jsonl.read(job.path("examples"), Cut) if cut.speed == 1)
    jsonl.write(job.output(path), sorted(stretches))


def _usable(job: Job, accounts: Accounts) -> Iterator[Cut]:
    vocabulary, architecture = Vocabulary(job.path("vocabulary")), job.param("architecture", Architecture)
    short_by = 2 if job.settings["features"] == "spectrogram" else 0  # its frames do not overhang the ends
    for place, manifest in enumerate(job.param("manifests", list[str])):
        weight = job.settings["weights"][place] if "weights" in job.settings else 1
        for cut in jsonl.read(job.work.root / manifest, Cut):
            seconds = cut.supervisions[0].duration
            frames = num_frames(to_samples(seconds, runtime.RATE), runtime.HOP) - short_by
            if not (cut.text or job.settings.get("takes_untranscribed")):
                accounts.drop(cut.duration, "no text")
            elif seconds > job.settings["max_utterance"]:
                accounts.drop(cut.duration, "longer than --max-utterance")
            elif architecture.output_frames(frames) < least_frames(vocabulary.encode(cut.text or "")):
                accounts.drop(cut.duration, "too few frames for their text")
            elif not (turns := list(weighted([cut], weight, job.settings.get("seed", 0)))):
                accounts.drop(cut.duration, "by --weights")
            else:
                accounts.keep(cut.duration)
                if len(turns) > 1:
                    accounts.note("repeated by --weights", len(turns) - 1)
                yield from (msgspec.structs.replace(each, supervisions=each.supervisions[:1]) for each in turns)
