"""The utterances that a student can learn from, packed so that any one of them is read at once."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from khumbu.asr import runtime
from khumbu.asr.architecture import Architecture
from khumbu.asr.vocabulary import Vocabulary, least_frames
from khumbu.engine.accounts import Accounts
from khumbu.engine.counts import Amount
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import Cut, num_frames, to_samples
from khumbu.storage import jsonl, packs

_CUTS_A_BLOCK = 16
_PLACE = np.dtype([("seconds", "<f4"), ("offset", "<i8"), ("length", "<i4")])  # the last two are its block's


def pack_examples(job: Job) -> None:
    path, role = job.path("examples"), job.param("role", str)
    blocks = [np.zeros(0, _PLACE)]
    with Accounts(job, role, job.param("taken", Amount)) as accounts, job.output(path).open("wb") as pack:
        cuts = _usable(job, accounts)
        while block := list(itertools.islice(cuts, _CUTS_A_BLOCK)):
            extent = packs.append(pack, jsonl.encode_all(block))
            blocks.append(np.array([(cut.supervisions[0].duration, *extent) for cut in block], _PLACE))
    places = np.concatenate(blocks)
    if not len(places):
        raise UserError(f"no utterance of the {role} sets can be trained on ({', '.join(accounts.counts.notes)}).")
    with job.output(_places_file(path)).open("wb") as file:
        np.save(file, places)
    job.facts["seconds"] = float(places["seconds"].sum(dtype=np.float64))


def _usable(job: Job, accounts: Accounts) -> Iterator[Cut]:
    vocabulary, architecture = Vocabulary(job.path("vocabulary")), job.param("architecture", Architecture)
    short_by = 2 if job.settings["features"] == "spectrogram" else 0  # its frames do not overhang the ends
    for manifest in job.param("manifests", list[str]):
        for cut in jsonl.read(job.work.root / manifest, Cut):
            seconds = cut.supervisions[0].duration
            frames = num_frames(to_samples(seconds, runtime.RATE), runtime.HOP) - short_by
            if not cut.text:
                accounts.drop(cut.duration, "no text")
            elif seconds > job.settings["max_utterance"]:
                accounts.drop(cut.duration, "longer than --max-utterance")
            elif architecture.output_frames(frames) < least_frames(vocabulary.encode(cut.text)):
                accounts.drop(cut.duration, "too few frames for their text")
            else:
                accounts.keep(cut.duration)
                yield msgspec.structs.replace(cut, supervisions=cut.supervisions[:1])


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
